//! Features of x86-64, from CPUID. The standard library's detection lacks AMX, AVX10 and APX.

use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};

/// Runs of bits in the first word of a kernel's processor data: the first bit, and the features.
pub(super) const KERNEL_BITS: &[(u32, &str)] = &[
    (0, "sse3 ssse3 sse4.1 sse4.2 sse4a"),
    (10, "avx fma fma4 xop f16c avx2"),
    (20, "avx512f avx512cd avx512vl avx512dq avx512bw avx512ifma avx512vbmi avx512vpopcntdq"),
    (28, "avx512vnni avx512vbmi2 avx512bitalg avx512bf16 avx512fp16"),
    (50, "amx-tile amx-int8 amx-bf16"),
];

const EXTENDED: u32 = 0x8000_0000;

pub(super) fn features() -> Vec<(&'static str, bool)> {
    let (last, last_extended) = (__cpuid(0).eax, __cpuid(EXTENDED).eax);
    let read = |leaf: u32, subleaf| {
        if leaf > if leaf < EXTENDED { last } else { last_extended } {
            return [0; 4];
        }
        let result = __cpuid_count(leaf, subleaf);
        [result.eax, result.ebx, result.ecx, result.edx]
    };
    let [_, _, c1, d1] = read(1, 0);
    let [last_subleaf, b7, c7, d7] = read(7, 0);
    let [a71, _, _, d71] = if last_subleaf >= 1 { read(7, 1) } else { [0; 4] };
    let [_, _, c_extended, _] = read(EXTENDED + 1, 0);

    // An instruction set can only be used if the system saves its registers.
    // SAFETY: the OSXSAVE bit says that the instruction exists and is enabled.
    let saved = if c1 >> 27 & 1 == 1 { unsafe { _xgetbv(0) } } else { 0 };
    let saves = |mask: u64| saved & mask == mask;
    let avx = saves(0b110);
    // macOS enables the AVX-512 state when it is first used.
    let avx512 = avx && (saves(0b1110_0000) || cfg!(target_vendor = "apple"));
    let amx = saves(0b11 << 17) && request_amx();
    let apx = saves(1 << 19) && d71 >> 21 & 1 == 1;
    let avx10 = if avx512 && d71 >> 19 & 1 == 1 { read(0x24, 0)[1] & 0xff } else { 0 };
    let a_amx = if amx { read(0x1e, 1)[0] } else { 0 };

    type Bits = &'static [(u32, &'static str)];
    #[rustfmt::skip]
    let registers: &[(u32, bool, Bits)] = &[
        (d1, true, &[(0, "x87"), (8, "cx8"), (15, "cmov"), (23, "mmx"), (25, "sse"), (26, "sse2")]),
        (c1, true, &[(0, "sse3"), (1, "pclmul"), (9, "ssse3"), (13, "cx16"), (19, "sse4.1")]),
        (c1, true, &[(20, "sse4.2"), (20, "crc32"), (22, "movbe"), (23, "popcnt")]),
        (c1, avx, &[(12, "fma"), (28, "avx"), (29, "f16c")]),
        (c_extended, true, &[(0, "sahf"), (5, "lzcnt"), (6, "sse4a"), (21, "tbm")]),
        (c_extended, avx, &[(11, "xop"), (16, "fma4")]),
        (b7, true, &[(3, "bmi"), (8, "bmi2"), (19, "adx")]),
        (b7, avx, &[(5, "avx2")]),
        (b7, avx512, &[(16, "avx512f"), (17, "avx512dq"), (21, "avx512ifma"), (28, "avx512cd")]),
        (b7, avx512, &[(30, "avx512bw"), (31, "avx512vl")]),
        (c7, true, &[(8, "gfni")]),
        (c7, avx, &[(10, "vpclmulqdq")]),
        (c7, avx512, &[(1, "avx512vbmi"), (6, "avx512vbmi2"), (11, "avx512vnni")]),
        (c7, avx512, &[(12, "avx512bitalg"), (14, "avx512vpopcntdq")]),
        (d7, avx512, &[(8, "avx512vp2intersect"), (23, "avx512fp16")]),
        (d7, amx, &[(22, "amx-bf16"), (24, "amx-tile"), (25, "amx-int8")]),
        (a71, avx, &[(4, "avxvnni"), (23, "avxifma")]),
        (a71, avx512, &[(5, "avx512bf16")]),
        (a71, amx, &[(21, "amx-fp16")]),
        (d71, avx, &[(4, "avxvnniint8"), (5, "avxneconvert"), (10, "avxvnniint16")]),
        (d71, amx, &[(8, "amx-complex")]),
        (a_amx, amx, &[(4, "amx-fp8"), (6, "amx-tf32"), (7, "amx-avx512"), (8, "amx-movrs")]),
    ];
    let mut features = Vec::new();
    for &(register, enabled, bits) in registers {
        features
            .extend(bits.iter().map(|&(bit, name)| (name, enabled && register >> bit & 1 == 1)));
    }
    features.extend(["avx10.1", "avx10.1-256", "avx10.1-512"].map(|name| (name, avx10 >= 1)));
    features.extend(["avx10.2", "avx10.2-256", "avx10.2-512"].map(|name| (name, avx10 >= 2)));
    let apx_parts = ["egpr", "push2pop2", "ppx", "ndd", "ccmp", "nf", "cf", "zu"];
    features.extend(apx_parts.map(|name| (name, apx)));
    features
}

/// Linux kills a process that uses AMX without having asked to.
#[cfg(target_os = "linux")]
fn request_amx() -> bool {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: the request takes no pointer.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn request_amx() -> bool {
    true
}

pub(super) fn brand() -> Option<String> {
    (__cpuid(EXTENDED).eax >= EXTENDED + 4).then(|| {
        let parts = (EXTENDED + 2..=EXTENDED + 4).map(__cpuid);
        let words = parts.flat_map(|part| [part.eax, part.ebx, part.ecx, part.edx]);
        words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).map(char::from).collect()
    })
}
