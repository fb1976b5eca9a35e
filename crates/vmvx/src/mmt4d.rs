//! The product of two tiled matrices, the second of them transposed, and the tiles that suit it.

use halvik_base::{Result, bail, ensure, error};
use halvik_vm::{Call, Word};

use crate::Builder;
use crate::matrix::Matrix;
use crate::pack::LARGEST_TILE;

const ACCUMULATE: u32 = 0x100;

/// The rows and columns of a result's tile: a row is one 512-bit vector of 32-bit elements.
const SIDE: usize = 16;

pub(crate) fn add(module: Builder) -> Builder {
    module
        .function("query_tile_sizes.2d", "0IIi_II", |(), call| {
            let (_shape, role) = ([call.u64(), call.u64()], call.u32() & 0xFF);
            let width = match role {
                1 | 2 => 1,
                3 => SIDE,
                _ => bail!(InvalidArgument, "a product has no operand of role {role}"),
            };
            call.push(SIDE as i64);
            call.push(width as i64);
            Ok(())
        })
        .function("mmt4d", "0rIIrIIrIIIIIiiii_v", |(), call| {
            let matrices = [Matrix::rows(call)?, Matrix::rows(call)?, Matrix::rows(call)?];
            let counts = [call.u64(), call.u64(), call.u64()];
            let (tile, flags) = ([call.u32(), call.u32(), call.u32()].map(u64::from), call.u32());
            let product = Product { matrices, counts, tile, accumulates: flags & ACCUMULATE != 0 };
            match flags & 0xFF {
                1 => product.run(call, |sum: u32, a: u32, b| {
                    (f32::from_bits(sum) + f32::from_bits(a) * f32::from_bits(b)).to_bits()
                }),
                2 => product.run(call, |sum, a: u8, b| {
                    sum.wrapping_add_signed(i32::from(a as i8) * i32::from(b as i8))
                }),
                other => bail!(Unimplemented, "there is no product of element types {other}"),
            }
        })
}

struct Product<'a> {
    /// The two factors and the result. A row of each is a row of tiles.
    matrices: [Matrix<'a>; 3],
    /// The tiles along m, n and k, and a tile's own sizes in the same order.
    counts: [u64; 3],
    tile: [u64; 3],
    accumulates: bool,
}

impl Product<'_> {
    fn run<T: Word>(&self, call: &Call<'_>, step: impl Fn(u32, T, T) -> u32 + Copy) -> Result<()> {
        let Self { matrices: [left, right, result], counts: [m, n, k], tile: [m0, n0, k0], .. } =
            *self;
        ensure!(
            [m0 * n0, m0 * k0, n0 * k0].iter().all(|area| (1..=LARGEST_TILE).contains(area)),
            InvalidArgument,
            "a tile has 1 to {LARGEST_TILE} elements, but a product's are {m0}x{n0}x{k0}"
        );
        if m == 0 || n == 0 {
            return Ok(());
        }
        let lengths = [k.saturating_mul(m0 * k0), k.saturating_mul(n0 * k0)];
        left.check::<T>([m, lengths[0]])?;
        right.check::<T>([n, lengths[1]])?;
        result.check_result::<u32>([m, n.saturating_mul(m0 * n0)])?;
        let (mut a, mut b, mut sums) = (zeros(lengths[0])?, zeros(lengths[1])?, zeros(m0 * n0)?);
        for row in 0..m {
            call.check_interrupt()?;
            left.read(row, 0, &mut a)?;
            for column in 0..n {
                right.read(column, 0, &mut b)?;
                match self.accumulates {
                    true => result.read(row, column * m0 * n0, &mut sums)?,
                    false => sums.fill(0),
                }
                match self.tile.map(|it| it as usize) {
                    [SIDE, SIDE, 1] => vectorised(&a, &b, &mut sums, step),
                    tile => any_tile(tile, &a, &b, &mut sums, step),
                }
                result.write(row, column * m0 * n0, &sums)?;
            }
        }
        Ok(())
    }
}

fn zeros<T: Word>(length: u64) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(length as usize)
        .map_err(|()| error!(ResourceExhausted, "no memory for a panel of {length} elements"))
}

fn any_tile<T: Copy>(
    [m0, n0, k0]: [usize; 3],
    a: &[T],
    b: &[T],
    sums: &mut [u32],
    step: impl Fn(u32, T, T) -> u32,
) {
    for (a, b) in a.chunks_exact(m0 * k0).zip(b.chunks_exact(n0 * k0)) {
        for (a, sums) in a.chunks_exact(k0).zip(sums.chunks_exact_mut(n0)) {
            for (b, sum) in b.chunks_exact(k0).zip(sums) {
                *sum = a.iter().zip(b).fold(*sum, |sum, (&a, &b)| step(sum, a, b));
            }
        }
    }
}

/// The tile that `query_tile_sizes` asks for, `ROWS` rows at a time so that they stay in registers.
#[inline(always)]
fn own_tile<T: Copy, const ROWS: usize>(
    a: &[T],
    b: &[T],
    sums: &mut [u32],
    step: impl Fn(u32, T, T) -> u32,
) {
    let (a, b) = (a.as_chunks::<SIDE>().0, b.as_chunks::<SIDE>().0);
    for (block, place) in
        sums.as_chunks_mut::<SIDE>().0.as_chunks_mut::<ROWS>().0.iter_mut().enumerate()
    {
        let mut rows = *place;
        for (a, b) in a.iter().zip(b) {
            let a = &a.as_chunks::<ROWS>().0[block];
            for (row, &a) in rows.iter_mut().zip(a) {
                for (sum, &b) in row.iter_mut().zip(b) {
                    *sum = step(*sum, a, b);
                }
            }
        }
        *place = rows;
    }
}

#[allow(unsafe_code)]
fn vectorised<T: Copy>(a: &[T], b: &[T], sums: &mut [u32], step: impl Fn(u32, T, T) -> u32) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512<T: Copy>(a: &[T], b: &[T], sums: &mut [u32], step: impl Fn(u32, T, T) -> u32) {
            own_tile::<T, 4>(a, b, sums, step)
        }
        #[target_feature(enable = "avx2")]
        fn avx2<T: Copy>(a: &[T], b: &[T], sums: &mut [u32], step: impl Fn(u32, T, T) -> u32) {
            own_tile::<T, 4>(a, b, sums, step)
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has that feature.
            return unsafe { avx512(a, b, sums, step) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { avx2(a, b, sums, step) };
        }
    }
    own_tile::<T, 2>(a, b, sums, step)
}
