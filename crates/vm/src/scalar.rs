//! How numbers lie in a frame's registers.

/// A number that lives in one 32-bit register, or in two with the low half first.
pub(crate) trait Scalar: Copy {
    fn load(words: &[u32], register: u16) -> Self;
    fn store(self, words: &mut [u32], register: u16);
}

impl Scalar for u32 {
    #[inline(always)]
    fn load(words: &[u32], register: u16) -> Self {
        words[usize::from(register)]
    }

    #[inline(always)]
    fn store(self, words: &mut [u32], register: u16) {
        words[usize::from(register)] = self;
    }
}

impl Scalar for u64 {
    #[inline(always)]
    fn load(words: &[u32], register: u16) -> Self {
        let halves = &words[usize::from(register)..usize::from(register) + 2];
        Self::from(halves[0]) | Self::from(halves[1]) << 32
    }

    #[inline(always)]
    fn store(self, words: &mut [u32], register: u16) {
        words[usize::from(register)..usize::from(register) + 2]
            .copy_from_slice(&[self as u32, (self >> 32) as u32]);
    }
}

macro_rules! scalar_as {
    ($($scalar:ty: $bits:ty, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Scalar for $scalar {
            #[inline(always)]
            fn load(words: &[u32], register: u16) -> Self {
                $from_bits(<$bits>::load(words, register))
            }

            #[inline(always)]
            fn store(self, words: &mut [u32], register: u16) {
                $to_bits(self).store(words, register)
            }
        }
    )*};
}

scalar_as! {
    i32: u32, u32::cast_signed, i32::cast_unsigned;
    i64: u64, u64::cast_signed, i64::cast_unsigned;
    f32: u32, f32::from_bits, f32::to_bits;
    f64: u64, f64::from_bits, f64::to_bits;
    bool: u32, |bits| bits != 0, u32::from;
}
