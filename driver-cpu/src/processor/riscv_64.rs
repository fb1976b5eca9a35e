//! Features of 64-bit RISC-V, as Linux reports them. On any other machine, none is known.

/// Runs of bits in the first word of a kernel's processor data: the first bit, and the features.
pub(super) const KERNEL_BITS: &[(u32, &str)] = &[(0, "v zvfhmin zvfh zvfbfwma")];

#[cfg(all(target_arch = "riscv64", target_os = "linux"))]
pub(super) fn features() -> Vec<(&'static str, bool)> {
    const SYS_RISCV_HWPROBE: libc::c_long = 258;
    const KEY_EXTENSIONS: i64 = 4;

    // SAFETY: it only reads the process's auxiliary vector.
    let letters = unsafe { libc::getauxval(libc::AT_HWCAP) };
    let has_letter = |name: &str| letters >> (name.as_bytes()[0] - b'a') & 1 == 1;
    let mut features = ["m", "a", "f", "d", "c", "v"].map(|name| (name, has_letter(name))).to_vec();

    let mut pair = [KEY_EXTENSIONS, 0];
    // SAFETY: it fills in one key and value, for all processors as no set of them is given.
    if unsafe { libc::syscall(SYS_RISCV_HWPROBE, &raw mut pair, 1usize, 0usize, 0usize, 0usize) }
        == 0
    {
        let bits = [
            (3, "zba"),
            (4, "zbb"),
            (5, "zbs"),
            (17, "zvbb"),
            (27, "zfh"),
            (28, "zfhmin"),
            (30, "zvfh"),
            (31, "zvfhmin"),
            (32, "zfa"),
            (35, "zicond"),
            (54, "zvfbfwma"),
        ];
        features.extend(bits.map(|(bit, name)| (name, pair[1] >> bit & 1 == 1)));
    }
    features
}

#[cfg(not(all(target_arch = "riscv64", target_os = "linux")))]
pub(super) fn features() -> Vec<(&'static str, bool)> {
    Vec::new()
}

pub(super) fn brand() -> Option<String> {
    None
}
