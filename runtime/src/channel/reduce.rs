//! Combines the ranks' elements. Every channel of Halvik's does it here, so all give the same bits.

use std::ops::Div;

use bytemuck::Pod;
use half::{bf16, f16};
use halvik_base::{Result, bail};
use halvik_hal::{ElementType, HostBytes};

use super::Reduction;

/// How many elements are combined at a time. With their totals they fit the first-level cache.
const BLOCK: usize = 1024;

/// Takes a block of the result, with its offset in bytes.
pub(super) type Sink<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// Combines `parts`, of which there is one for each rank, in their order. Floats are combined as
/// `f64` and rounded once.
pub(super) fn reduce(
    how: Reduction,
    element_type: ElementType,
    parts: &[HostBytes],
    sink: Sink,
) -> Result<()> {
    macro_rules! integer {
        // Wrapping gives the same low bits in any width, but an average needs the whole sum.
        ($type:ty) => {
            match how {
                Reduction::Average => {
                    fold(how, parts, sink, <$type as Into<i128>>::into, |it| it as $type)
                }
                _ => fold(how, parts, sink, |it: $type| it, |it| it),
            }
        };
    }
    let is_one_rounding = match how {
        Reduction::Minimum | Reduction::Maximum => true,
        Reduction::Sum | Reduction::Product => parts.len() <= 2,
        Reduction::Average => false,
    };
    match element_type {
        ElementType::SI8 => integer!(i8),
        ElementType::UI8 => integer!(u8),
        ElementType::SI16 => integer!(i16),
        ElementType::UI16 => integer!(u16),
        ElementType::SI32 => integer!(i32),
        ElementType::UI32 => integer!(u32),
        ElementType::SI64 => integer!(i64),
        ElementType::UI64 => integer!(u64),
        ElementType::F16 => fold(how, parts, sink, f16::to_f64, f16::from_f64),
        ElementType::BF16 => {
            fold(how, parts, sink, |it: bf16| f64::from(it.to_f32()), bf16::from_f64)
        }
        // These round at most once, so a wider type would give the same bits.
        ElementType::F32 if is_one_rounding => fold(how, parts, sink, |it: f32| it, |it| it),
        ElementType::F32 => fold(how, parts, sink, |it: f32| f64::from(it), |it| it as f32),
        ElementType::F64 => fold(how, parts, sink, |it: f64| it, |it| it),
        other => {
            bail!(Unimplemented, "can't reduce {other}; expected floats, or integers with a sign")
        }
    }
}

/// A type that elements are combined in.
trait Total: Copy + Default + Div<Output = Self> {
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
    fn count(ranks: usize) -> Self;
}

macro_rules! totals {
    ($($type:ty),*: $sum:path, $product:path) => {$(
        impl Total for $type {
            fn sum(self, other: Self) -> Self {
                $sum(self, other)
            }

            fn product(self, other: Self) -> Self {
                $product(self, other)
            }

            fn least(self, other: Self) -> Self {
                self.min(other)
            }

            fn greatest(self, other: Self) -> Self {
                self.max(other)
            }

            fn count(ranks: usize) -> Self {
                ranks as Self
            }
        }
    )*};
}

totals!(i8, u8, i16, u16, i32, u32, i64, u64, i128: Self::wrapping_add, Self::wrapping_mul);
totals!(f32, f64: std::ops::Add::add, std::ops::Mul::mul);

fn fold<T: Pod, Wide: Total>(
    how: Reduction,
    parts: &[HostBytes],
    sink: Sink,
    widen: impl Fn(T) -> Wide,
    narrow: impl Fn(Wide) -> T,
) -> Result<()> {
    let count = parts[0].len() / size_of::<T>();
    let (mut block, mut totals) = ([T::zeroed(); BLOCK], [Wide::default(); BLOCK]);
    for start in (0..count).step_by(BLOCK) {
        let (offset, length) = ((start * size_of::<T>()) as u64, BLOCK.min(count - start));
        let (block, totals) = (&mut block[..length], &mut totals[..length]);
        for (rank, part) in parts.iter().enumerate() {
            part.read(offset, bytemuck::cast_slice_mut(block))?;
            // A loop for each, so that it is vectorised.
            match how {
                _ if rank == 0 => update(totals, block, |_, it| widen(it)),
                Reduction::Sum | Reduction::Average => {
                    update(totals, block, |total, it| total.sum(widen(it)))
                }
                Reduction::Product => update(totals, block, |total, it| total.product(widen(it))),
                Reduction::Minimum => update(totals, block, |total, it| total.least(widen(it))),
                Reduction::Maximum => update(totals, block, |total, it| total.greatest(widen(it))),
            }
        }
        match how {
            Reduction::Average => {
                update(block, totals, |_, total| narrow(total / Wide::count(parts.len())))
            }
            _ => update(block, totals, |_, total| narrow(total)),
        }
        sink(offset, bytemuck::cast_slice(block))?;
    }
    Ok(())
}

fn update<A: Copy, B: Copy>(targets: &mut [A], sources: &[B], new: impl Fn(A, B) -> A) {
    targets.iter_mut().zip(sources).for_each(|(target, &source)| *target = new(*target, source));
}
