//! Which of the features that this processor lacks an x86-64 instruction needs.

use halvik_base::fork::Lazy;
use iced_x86::{CpuidFeature, Instruction};

use crate::processor;

/// With LLVM's names. `tzcnt` is left out, since LLVM emits it for processors that run it as `bsf`.
const FEATURES: &[(CpuidFeature, &str)] = {
    use CpuidFeature::*;
    #[rustfmt::skip]
    let features = &[
        (SSE3, "sse3"), (SSSE3, "ssse3"), (SSE4_1, "sse4.1"), (SSE4_2, "sse4.2"), (SSE4A, "sse4a"),
        (POPCNT, "popcnt"), (MOVBE, "movbe"), (BMI2, "bmi2"), (GFNI, "gfni"),
        (AVX, "avx"), (AVX2, "avx2"), (FMA, "fma"), (FMA4, "fma4"), (F16C, "f16c"),
        (AVX_VNNI, "avxvnni"), (AVX_IFMA, "avxifma"), (AVX_NE_CONVERT, "avxneconvert"),
        (AVX_VNNI_INT8, "avxvnniint8"), (AVX_VNNI_INT16, "avxvnniint16"),
        (AVX512F, "avx512f"), (AVX512CD, "avx512cd"), (AVX512VL, "avx512vl"),
        (AVX512DQ, "avx512dq"), (AVX512BW, "avx512bw"), (AVX512_IFMA, "avx512ifma"),
        (AVX512_VBMI, "avx512vbmi"), (AVX512_VBMI2, "avx512vbmi2"), (AVX512_VNNI, "avx512vnni"),
        (AVX512_BITALG, "avx512bitalg"), (AVX512_VPOPCNTDQ, "avx512vpopcntdq"),
        (AVX512_BF16, "avx512bf16"), (AVX512_FP16, "avx512fp16"),
        (AMX_TILE, "amx-tile"), (AMX_INT8, "amx-int8"), (AMX_BF16, "amx-bf16"),
    ];
    features
};

/// By a feature's number, its name if it is lacked.
static LACKED: Lazy<Vec<Option<&str>>> = Lazy::new(|| {
    let mut lacked = vec![None; CpuidFeature::values().len()];
    for &(feature, name) in FEATURES {
        lacked[feature as usize] =
            Some(name).filter(|it| processor::has_feature(it) == Some(false));
    }
    lacked
});

pub(super) fn lacked_by(instruction: &Instruction) -> Option<&'static str> {
    instruction.cpuid_features().iter().find_map(|&feature| LACKED[feature as usize])
}
