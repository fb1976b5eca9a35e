//! The second factor of a product, in each of its formats, as panels that a tile can read.

use std::ops::Range;

use crate::isa::Loops;
use crate::layout::{Affine, Call, Indices, Invalid, Space, Tensor, Windows, require};
use crate::vector::narrow::{Narrow, STEP};
use crate::vector::tile::Panels;
use crate::vector::{LANES, Lanes};

enum Format<'a> {
    /// In panels already: floats, or with `true` four signed bytes to a word.
    Words(bool),
    /// In panels of so many bits, with the tensor of their blocks.
    Narrow(Narrow, Tensor),
    /// Floats at any strides: these along the taps, and that along the depth.
    Strided(&'a [[i64; 1]], i64),
}

pub(super) struct Weights<'a> {
    tensor: Tensor,
    /// If they are in panels, it gives the number of the matrix, and else a float's position.
    position: Affine<'a>,
    format: Format<'a>,
    /// The words of each tap, and of all.
    depth: usize,
    terms: usize,
    columns: usize,
    column_stride: i64,
}

impl<'a> Weights<'a> {
    pub(super) fn read(
        call: &mut Call<'a>,
        space: &Space,
        windows: &Windows<'_>,
        mut depth: usize,
    ) -> Result<Self, Invalid> {
        let (tensor, position) = (call.tensor()?, Affine::read(call, space)?);
        let format = match call.word()? {
            0 => Format::Words(false),
            1 => {
                require(depth.is_multiple_of(4))?;
                depth /= 4;
                Format::Words(true)
            }
            2 => Format::Strided(call.records(windows.rank())?, call.word()?),
            3 => {
                let (bits, block, blocks, zero) =
                    (call.size()?, call.size()?, call.tensor()?, call.word()?);
                require([4, 8, 16].contains(&bits) && block > 0 && block.is_multiple_of(STEP))?;
                let (terms, none) =
                    ((windows.taps() * depth).next_multiple_of(STEP), std::ptr::null());
                let zero = (zero >= 0).then_some(zero as f32);
                Format::Narrow(
                    Narrow { bits, words: none, terms, block, blocks: none, zero },
                    blocks,
                )
            }
            _ => return Err(Invalid),
        };
        let (terms, column_stride) = (windows.taps() * depth, position.stride(space.rank - 1));
        Ok(Self { tensor, position, format, depth, terms, columns: space.columns(), column_stride })
    }

    pub(super) fn are_bytes(&self) -> bool {
        matches!(self.format, Format::Words(true))
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    /// Whether [`panels`](Self::panels) gives them where they lie.
    pub(super) fn are_ready(&self) -> bool {
        matches!(self.format, Format::Words(_))
    }

    /// The number of a matrix's panel among those of all.
    fn number(&self, batch: &Indices, panel: usize) -> i64 {
        self.position.at(batch) * self.columns.div_ceil(LANES) as i64 + panel as i64
    }

    /// Where a panel's terms begin, if they are ready. It is unchecked, and only for hints.
    pub(super) fn hint(&self, known: Panels, (from, to): ([usize; 2], [usize; 2])) -> Panels {
        let vectors = |[term, panel]: [usize; 2]| (panel * self.terms + term) as isize;
        let first = known.first.wrapping_offset((vectors(to) - vectors(from)) * LANES as isize);
        Panels { first, ..known }
    }

    /// Some panels, if the weights are narrow.
    pub(super) fn narrow(
        &self,
        batch: &Indices,
        panels: Range<usize>,
    ) -> Result<Option<Narrow>, Invalid> {
        let Format::Narrow(mut narrow, blocks) = self.format else { return Ok(None) };
        let first = self.number(batch, panels.start);
        let part =
            |tensor: Tensor, each: usize| tensor.at(first * each as i64, panels.len() * each);
        narrow.words = part(self.tensor, narrow.words_in_a_panel())?;
        if narrow.bits < 16 {
            narrow.blocks = part(blocks, narrow.blocks_in_a_panel() * narrow.floats_in_a_block())?;
        }
        Ok(Some(narrow))
    }

    /// The vectors of scratch memory that so many terms of a panel need.
    pub(super) fn room_for(&self, terms: usize) -> usize {
        if self.are_ready() { 0 } else { terms + 2 * STEP }
    }

    /// Some terms of some panels, which are put in `scratch` unless they are ready.
    pub(super) fn panels(
        &self,
        loops: &Loops,
        (batch, windows): (&Indices, &Windows<'_>),
        (terms, panels): (Range<usize>, Range<usize>),
        scratch: &mut [Lanes],
    ) -> Result<Panels, Invalid> {
        let room = self.room_for(terms.len());
        let scratch = &mut scratch[..room * panels.len()];
        if let Format::Strided(taps, step) = self.format {
            let first = self.position.at(batch);
            let mut term = terms.start;
            while term < terms.end {
                let (tap, word) = (term / self.depth, term % self.depth);
                let start = first + windows.weigh(tap, |axis| taps[axis][0]) + step * word as i64;
                let (row, count) = (term - terms.start, (self.depth - word).min(terms.end - term));
                for (panel, to) in panels.clone().zip(scratch.chunks_exact_mut(room)) {
                    self.copy((start, step), panel * LANES, &mut to[row..][..count])?;
                }
                term += count;
            }
            return Ok(Panels {
                first: scratch.as_mut_ptr().cast(),
                row: LANES,
                panel: room * LANES,
            });
        }
        if let Some(narrow) = self.narrow(batch, panels.clone())? {
            let floats =
                Panels { first: scratch.as_mut_ptr().cast(), row: LANES, panel: room * LANES };
            let steps = terms.start / STEP..terms.end.div_ceil(STEP);
            require(terms.end <= narrow.terms)?;
            // SAFETY: the panels are in their tensors, and there is room for a step more at each end.
            unsafe { (loops.unpack)(&narrow, steps, panels.len(), floats) };
            return Ok(floats.from(terms.start % STEP, 0));
        }
        let panel = self.terms * LANES;
        let first = self
            .tensor
            .at::<f32>(self.number(batch, panels.start) * panel as i64, panels.len() * panel)?;
        Ok(Panels { first: first.cast_mut(), row: LANES, panel }.from(terms.start, 0))
    }

    /// Fills a panel's rows, of which the first is at `start` and the others `step` apart.
    fn copy(
        &self,
        (start, step): (i64, i64),
        column: usize,
        to: &mut [Lanes],
    ) -> Result<(), Invalid> {
        let (count, stride) = (LANES.min(self.columns - column), self.column_stride);
        let (first, reach) = (
            start + stride * column as i64,
            [step * (to.len() as i64 - 1), stride * (count as i64 - 1)],
        );
        let [least, most] =
            [i64::min, i64::max].map(|end| first + end(reach[0], 0) + end(reach[1], 0));
        let floats = self.tensor.spanning(least, most, 4)?.cast::<f32>();
        let at = |row: usize, lane: usize| {
            floats.wrapping_offset((first + step * row as i64 + stride * lane as i64) as isize)
        };
        let mut done = 0;
        if (count, stride) == (LANES, 1) {
            for (row, it) in to.iter_mut().enumerate() {
                // SAFETY: the corners are in the tensor, and so is all between them.
                *it = unsafe { at(row, 0).cast::<Lanes>().read() };
            }
            return Ok(());
        } else if (count, step) == (LANES, 1) {
            // A transposed matrix, as in every gradient. Its blocks of 4 by 4 turn in registers.
            done = to.len() / 4 * 4;
            for lane in (0..LANES).step_by(4) {
                for (block, rows) in to.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                    // SAFETY: as above.
                    let read = |it| unsafe { at(4 * block, lane + it).cast::<[f32; 4]>().read() };
                    for (row, part) in rows.iter_mut().zip(transposed(std::array::from_fn(read))) {
                        row[lane..][..4].copy_from_slice(&part);
                    }
                }
            }
        }
        for (row, it) in to.iter_mut().enumerate().skip(done) {
            // SAFETY: as above.
            let read = |lane| unsafe { at(row, lane).read() };
            *it = std::array::from_fn(|lane| if lane < count { read(lane) } else { 0.0 });
        }
        Ok(())
    }
}

#[inline(always)]
fn transposed(block: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    std::array::from_fn(|row| block.map(|it| it[row]))
}
