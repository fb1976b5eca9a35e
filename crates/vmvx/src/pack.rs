//! Copies between a matrix and its tiles, which is the layout that `mmt4d` multiplies.

use halvik_base::{Result, bail, ensure};
use halvik_vm::{Call, Word};

use crate::Builder;
use crate::matrix::Matrix;

const TRANSPOSE_INNER: u32 = 0x100;
const TRANSPOSE_OUTER: u32 = 0x200;

/// The most elements in a tile. The compiler's have a few hundred.
pub(crate) const LARGEST_TILE: u64 = 1 << 16;

pub(crate) fn add(module: Builder) -> Builder {
    module
        .function("pack", "0rIIIrIIIIIIIIIIi_v", |(), call| {
            let (plain, tiled) = (Matrix::strided(call)?, Matrix::strided(call)?);
            let (shape, tiled_shape, padding) = (sizes(call), sizes(call), call.u64());
            let tiling = Tiling::new(plain, shape, tiled, tiled_shape, call.u32())?;
            match tiling.element_size()? {
                1 => tiling.pack(padding as u8),
                2 => tiling.pack(padding as u16),
                _ => tiling.pack(padding as u32),
            }
        })
        .function("unpack", "0rIIIrIIIIIIIIIi_v", |(), call| {
            let (tiled, plain) = (Matrix::strided(call)?, Matrix::strided(call)?);
            let (tiled_shape, shape) = (sizes(call), sizes(call));
            let tiling = Tiling::new(plain, shape, tiled, tiled_shape, call.u32())?;
            match tiling.element_size()? {
                1 => tiling.unpack::<u8>(),
                2 => tiling.unpack::<u16>(),
                _ => tiling.unpack::<u32>(),
            }
        })
}

fn sizes<const N: usize>(call: &mut Call<'_>) -> [u64; N] {
    std::array::from_fn(|_| call.u64())
}

struct Tiling<'a> {
    plain: Matrix<'a>,
    shape: [u64; 2],
    /// Each of its rows is a row of tiles, or a column if the outer dimensions are transposed.
    tiled: Matrix<'a>,
    tiled_shape: [u64; 2],
    /// From one tile of such a row to the next.
    tile_stride: u64,
    /// How many tiles there are down and across the plain matrix, and the shape of each there.
    grid: [u64; 2],
    tile: [u64; 2],
    flags: u32,
}

impl<'a> Tiling<'a> {
    fn new(
        plain: Matrix<'a>,
        shape: [u64; 2],
        mut tiled: Matrix<'a>,
        [a, b, c, d]: [u64; 4],
        flags: u32,
    ) -> Result<Self> {
        let area = c.saturating_mul(d);
        ensure!(
            (1..=LARGEST_TILE).contains(&area),
            InvalidArgument,
            "a tile has 1 to {LARGEST_TILE} elements, not {c}x{d}"
        );
        let grid = if flags & TRANSPOSE_OUTER == 0 { [a, b] } else { [b, a] };
        let tile = if flags & TRANSPOSE_INNER == 0 { [c, d] } else { [d, c] };
        ensure!(
            (0..2).all(|at| grid[at].saturating_mul(tile[at]) >= shape[at]),
            InvalidArgument,
            "{grid:?} tiles of {tile:?} don't cover a matrix of {shape:?}"
        );
        let tile_stride = std::mem::replace(&mut tiled.strides[1], 1).max(area);
        let width =
            b.checked_sub(1).map_or(0, |it| it.saturating_mul(tile_stride).saturating_add(area));
        Ok(Self { plain, shape, tiled, tiled_shape: [a, width], tile_stride, grid, tile, flags })
    }

    fn element_size(&self) -> Result<usize> {
        Ok(match self.flags & 0xFF {
            2 => 1,
            4 | 5 => 2,
            1 | 3 => 4,
            other => bail!(Unimplemented, "there is no tiling of element type {other}"),
        })
    }

    /// Gives `visit` each tile's first row and column in the plain matrix, and those in the tiled.
    fn each_tile(&self, mut visit: impl FnMut([u64; 2], [u64; 2]) -> Result<()>) -> Result<()> {
        for down in 0..if self.grid[1] == 0 { 0 } else { self.grid[0] } {
            for across in 0..self.grid[1] {
                let is_plain = self.flags & TRANSPOSE_OUTER == 0;
                let (row, place) = if is_plain { (down, across) } else { (across, down) };
                let corner = [down * self.tile[0], across * self.tile[1]];
                visit(corner, [row, place * self.tile_stride])?;
            }
        }
        Ok(())
    }

    /// The rows and columns of the tile at `corner` that aren't padding.
    fn inside(&self, corner: [u64; 2]) -> [usize; 2] {
        [0, 1].map(|at| self.shape[at].saturating_sub(corner[at]).min(self.tile[at]) as usize)
    }

    fn pack<T: Word>(&self, padding: T) -> Result<()> {
        self.plain.check::<T>(self.shape)?;
        self.tiled.check_result::<T>(self.tiled_shape)?;
        let [height, width] = self.tile.map(|it| it as usize);
        let (mut tile, mut spare) = (vec![padding; height * width], vec![padding; height * width]);
        self.each_tile(|corner, [row, column]| {
            let inside @ [rows, columns] = self.inside(corner);
            if inside != [height, width] {
                tile.fill(padding);
            }
            for (at, line) in (corner[0]..).zip(tile.chunks_exact_mut(width).take(rows)) {
                self.plain.read(at, corner[1], &mut line[..columns])?;
            }
            self.tiled.write(row, column, self.transposed(&tile, width, &mut spare))
        })
    }

    fn unpack<T: Word>(&self) -> Result<()> {
        self.plain.check_result::<T>(self.shape)?;
        // As a result's, its size then bounds the number of tiles.
        self.tiled.check_result::<T>(self.tiled_shape)?;
        let [height, width] = self.tile.map(|it| it as usize);
        let mut tile = vec![T::zeroed(); height * width];
        let mut spare = tile.clone();
        self.each_tile(|corner, [row, column]| {
            self.tiled.read(row, column, &mut tile)?;
            let [rows, columns] = self.inside(corner);
            let lines = self.transposed(&tile, height, &mut spare).chunks_exact(width).take(rows);
            (corner[0]..)
                .zip(lines)
                .try_for_each(|(at, it)| self.plain.write(at, corner[1], &it[..columns]))
        })
    }

    /// A tile with rows of `width`, which is transposed into `spare` if the flags say so.
    fn transposed<'t, T: Copy>(&self, tile: &'t [T], width: usize, spare: &'t mut [T]) -> &'t [T] {
        let height = tile.len() / width;
        if self.flags & TRANSPOSE_INNER == 0 || height == 1 || width == 1 {
            return tile;
        }
        for (row, line) in tile.chunks_exact(width).enumerate() {
            spare[row..].iter_mut().step_by(height).zip(line).for_each(|(to, from)| *to = *from);
        }
        spare
    }
}
