//! Features of 64-bit Arm.

use std::arch::is_aarch64_feature_detected as detected;

/// Runs of bits in the first word of a kernel's processor data: the first bit, and the features.
pub(super) const KERNEL_BITS: &[(u32, &str)] = &[
    (0, "fp-armv8 lse lse128"),
    (10, "fullfp16 fp16fml dotprod i8mm bf16"),
    (20, "sve sve2 sve2p1 sve2-bitperm f32mm f64mm"),
    (30, "sme sme2 sme2p1 sme-f16f16 sme-f64f64 sme-i16i64"),
];

pub(super) fn features() -> Vec<(&'static str, bool)> {
    let mut features = vec![
        ("fp-armv8", detected!("fp")),
        ("neon", detected!("neon")),
        ("lse", detected!("lse")),
        ("dotprod", detected!("dotprod")),
        ("sve", detected!("sve")),
        ("sve2", detected!("sve2")),
    ];
    // Windows doesn't report most of these, and "absent" would refuse modules that run.
    if cfg!(not(windows)) {
        features.extend([
            ("fullfp16", detected!("fp16")),
            ("fp16fml", detected!("fhm")),
            ("i8mm", detected!("i8mm")),
            ("bf16", detected!("bf16")),
            ("rdm", detected!("rdm")),
            ("rcpc", detected!("rcpc")),
            ("complxnum", detected!("fcma")),
            ("fptoint", detected!("frintts")),
            ("sha3", detected!("sha3")),
            ("sve2-bitperm", detected!("sve2-bitperm")),
            ("f32mm", detected!("f32mm")),
            ("f64mm", detected!("f64mm")),
        ]);
    }
    #[cfg(target_os = "linux")]
    {
        // SAFETY: it only reads the process's auxiliary vector.
        let capabilities = unsafe { libc::getauxval(libc::AT_HWCAP2) };
        let bits = [
            (23, "sme"),
            (24, "sme-i16i64"),
            (25, "sme-f64f64"),
            (34, "cssc"),
            (36, "sve2p1"),
            (37, "sme2"),
            (38, "sme2p1"),
            (42, "sme-f16f16"),
            (43, "mops"),
            (47, "lse128"),
        ];
        features.extend(bits.map(|(bit, name)| (name, capabilities >> bit & 1 == 1)));
    }
    features
}

#[cfg(target_vendor = "apple")]
pub(super) fn brand() -> Option<String> {
    let mut text = [0u8; 128];
    let mut size = text.len();
    let (key, none) = (c"machdep.cpu.brand_string".as_ptr(), std::ptr::null_mut());
    // SAFETY: it writes at most `size` bytes to `text`.
    let status = unsafe { libc::sysctlbyname(key, text.as_mut_ptr().cast(), &mut size, none, 0) };
    let text = std::ffi::CStr::from_bytes_until_nul(&text).ok().filter(|_| status == 0)?;
    Some(text.to_string_lossy().into_owned())
}

/// Arm processors hold part numbers, not names.
#[cfg(not(target_vendor = "apple"))]
pub(super) fn brand() -> Option<String> {
    None
}
