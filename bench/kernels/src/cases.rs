//! The kernels, and what each is run on. To measure another, add its WGSL and a line here.

/// What a buffer's words are.
#[derive(Clone, Copy, PartialEq)]
pub enum Words {
    /// Inputs are from 0 to 1, and results must be close.
    Floats,
    /// Inputs are any words, and results must be equal.
    Integers,
    /// Integers that a rounding error can change: all but a few results must be equal.
    Chaotic,
}

pub struct Case {
    pub name: &'static str,
    pub source: &'static str,
    pub words: Words,
    /// The words of each binding. The last is the result, and the others are random.
    pub lengths: &'static [usize],
    pub workgroups: [u32; 3],
}

macro_rules! cases {
    ($($name:ident: $words:ident, $lengths:expr, $workgroups:expr;)+) => {
        pub const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            source: include_str!(concat!("../wgsl/", stringify!($name), ".wgsl")),
            words: Words::$words,
            lengths: &$lengths,
            workgroups: $workgroups,
        }),+];
    };
}

const K: usize = 1 << 10;
const M: usize = 1 << 20;

cases! {
    stream: Floats, [4 * M; 3], [16384, 1, 1];
    transcendental: Floats, [M; 2], [16384, 1, 1];
    stencil: Floats, [M; 2], [64, 64, 1];
    matmul_tiled: Floats, [64 * K; 3], [16, 16, 1];
    matmul_plain: Floats, [64 * K; 3], [32, 32, 1];
    reduction: Floats, [M, 4 * K], [4096, 1, 1];
    scan: Integers, [M; 2], [4096, 1, 1];
    histogram: Integers, [4 * M, 256], [64, 1, 1];
    mandelbrot: Chaotic, [256 * K], [64, 64, 1];
    collatz: Integers, [128 * K], [2048, 1, 1];
    transpose: Floats, [M; 2], [64, 64, 1];
    nbody: Floats, [8 * K; 2], [32, 1, 1];
    softmax: Floats, [M; 2], [1024, 1, 1];
    gather: Integers, [64 * K, M], [16384, 1, 1];
}

impl Case {
    /// The contents of each binding before the first run.
    pub fn buffers(&self) -> Vec<Vec<u32>> {
        let mut state = 1u64;
        let mut word = || {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            let bits = (state >> 32) as u32;
            if self.words == Words::Floats { (bits as f32 / 2f32.powi(32)).to_bits() } else { bits }
        };
        let (result, inputs) = self.lengths.split_last().expect("a kernel has a result");
        let inputs = inputs.iter().map(|length| (0..*length).map(|_| word()).collect());
        inputs.chain([vec![0; *result]]).collect()
    }
}
