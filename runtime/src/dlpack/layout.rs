//! Where a strided tensor's elements lie, and how they become dense.

use halvik_base::{Result, ensure, error};
use halvik_hal::ElementType;

use super::types::DataType;
use crate::array::{dense_size, type_name, zeroed};

/// A shape with its strides, all of whose elements lie in `span` bytes.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub shape: Vec<u64>,
    /// In elements.
    pub strides: Vec<i64>,
    pub element_type: ElementType,
    pub data_type: DataType,
    /// The bits from one element to the next: 8 for a narrower one that is padded.
    pub pitch: u32,
    /// How far into the span the first element lies, in bytes. Only negative strides make it so.
    pub lead: usize,
    pub span: usize,
}

impl Layout {
    pub(super) fn dense(shape: &[u64], element_type: ElementType) -> Result<Self> {
        Self::new(shape, None, element_type, false)
    }

    /// No `strides` means dense and row-major.
    pub(super) fn new(
        shape: &[u64],
        strides: Option<&[i64]>,
        element_type: ElementType,
        padded: bool,
    ) -> Result<Self> {
        let too_large = || {
            let name = type_name(shape, element_type);
            error!(OutOfRange, "a {name} tensor with these strides is larger than memory")
        };
        let data_type = DataType::of(element_type)?;
        let is_empty = dense_size(shape, element_type)? == 0;
        ensure!(
            shape.iter().all(|&dim| i64::try_from(dim).is_ok()),
            OutOfRange,
            "DLPack can't describe the shape {shape:?}"
        );
        let strides = strides.map_or_else(|| row_major(shape), <[i64]>::to_vec);
        let pitch = if padded { element_type.bits().max(8) } else { element_type.bits() };

        // The bits before the first element, and from its start on.
        let mut reach = [0, u64::from(pitch)];
        for (&dim, &stride) in shape.iter().zip(&strides).filter(|_| !is_empty) {
            let side = &mut reach[usize::from(stride >= 0)];
            let elements = stride.unsigned_abs().checked_mul(dim - 1);
            let bits = elements.and_then(|it| it.checked_mul(pitch.into()));
            *side = bits.and_then(|it| it.checked_add(*side)).ok_or_else(too_large)?;
        }
        let [lead, rest] = if is_empty { [0, 0] } else { reach.map(|bits| bits.div_ceil(8)) };
        ensure!(lead + rest <= isize::MAX as u64 / 8, OutOfRange, "{}", too_large());
        let (lead, span) = (lead as usize, (lead + rest) as usize);
        Ok(Self { shape: shape.to_vec(), strides, element_type, data_type, pitch, lead, span })
    }

    /// Whether the span is the elements in row-major order, and nothing else.
    pub(super) fn is_dense(&self) -> bool {
        self.span == 0 || self.pitch == self.element_type.bits() && self.runs().0 == 0
    }

    /// How many dimensions are outside the innermost dense run, and that run's elements.
    fn runs(&self) -> (usize, usize) {
        let (mut outer, mut run) = (self.shape.len(), 1);
        while outer > 0 && (self.shape[outer - 1] == 1 || self.strides[outer - 1] == run as i64) {
            outer -= 1;
            run *= self.shape[outer];
        }
        (outer, run as usize)
    }

    /// The elements in `span`, which isn't empty, dense and in row-major order.
    pub(super) fn gather(&self, span: &[u8]) -> Result<Vec<u8>> {
        let mut dense = zeroed::<u8>(dense_size(&self.shape, self.element_type)?)?;
        let (bits, pitch) = (self.element_type.bits() as usize, self.pitch as isize);
        if bits.is_multiple_of(8) {
            let (outer, run) = self.runs();
            // A constant length makes each copy of a single element one move.
            match run * bits / 8 {
                1 => self.copy_runs(outer, 1, span, &mut dense),
                2 => self.copy_runs(outer, 2, span, &mut dense),
                4 => self.copy_runs(outer, 4, span, &mut dense),
                8 => self.copy_runs(outer, 8, span, &mut dense),
                length => self.copy_runs(outer, length, span, &mut dense),
            }
        } else {
            let mut to = 0;
            self.for_each_offset(self.shape.len(), |offset| {
                for from in ((self.lead * 8).wrapping_add_signed(offset * pitch)..).take(bits) {
                    dense[to / 8] |= (span[from / 8] >> (from % 8) & 1) << (to % 8);
                    to += 1;
                }
            });
        }
        Ok(dense)
    }

    #[inline(always)]
    fn copy_runs(&self, outer: usize, length: usize, span: &[u8], dense: &mut [u8]) {
        let (size, mut to) = (self.pitch as isize / 8, 0);
        self.for_each_offset(outer, |offset| {
            let from = self.lead.wrapping_add_signed(offset * size);
            dense[to..][..length].copy_from_slice(&span[from..][..length]);
            to += length;
        });
    }

    /// Visits each index of the first `rank` dimensions, with its offset in elements.
    #[inline(always)]
    fn for_each_offset(&self, rank: usize, mut visit: impl FnMut(isize)) {
        let (mut index, mut offset) = (vec![0; rank], 0_i64);
        'next: loop {
            visit(offset as isize);
            for axis in (0..rank).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    offset += self.strides[axis];
                    continue 'next;
                }
                offset -= self.strides[axis] * std::mem::take(&mut index[axis]) as i64;
            }
            return;
        }
    }
}

fn row_major(shape: &[u64]) -> Vec<i64> {
    let mut strides = vec![1_i64; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as i64);
    }
    strides
}
