//! A strided matrix in a `vm.buffer`.

use halvik_base::{Result, ensure};
use halvik_vm::{Buffer, Call, Word};

/// Its offset and strides count elements.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    buffer: &'a Buffer,
    offset: u64,
    pub(crate) strides: [u64; 2],
}

impl<'a> Matrix<'a> {
    /// Reads a buffer, an offset and two strides.
    pub(crate) fn strided(call: &mut Call<'a>) -> Result<Self> {
        Ok(Self { buffer: call.get()?, offset: call.u64(), strides: [call.u64(), call.u64()] })
    }

    /// Reads a buffer, an offset and the stride of rows that have no gaps.
    pub(crate) fn rows(call: &mut Call<'a>) -> Result<Self> {
        Ok(Self { buffer: call.get()?, offset: call.u64(), strides: [call.u64(), 1] })
    }

    /// Refuses a shape that reaches outside the buffer. After this no index can overflow.
    pub(crate) fn check<T>(&self, shape @ [rows, columns]: [u64; 2]) -> Result<()> {
        if shape.contains(&0) {
            return Ok(());
        }
        let (Self { offset, strides: [down, across], .. }, count) = (*self, self.capacity::<T>());
        let steps = [(rows - 1).saturating_mul(down), (columns - 1).saturating_mul(across)];
        ensure!(
            steps.into_iter().fold(offset, u64::saturating_add) < count,
            OutOfRange,
            "a {rows}x{columns} matrix at element {offset}, with strides of {down} and {across}, \
             is outside a vm.buffer of {count} elements"
        );
        Ok(())
    }

    /// The same for a result. It has a place for each element, which bounds a call's time.
    pub(crate) fn check_result<T>(&self, shape @ [rows, columns]: [u64; 2]) -> Result<()> {
        let count = self.capacity::<T>();
        ensure!(
            rows.saturating_mul(columns) <= count,
            OutOfRange,
            "a {rows}x{columns} result doesn't fit a vm.buffer of {count} elements"
        );
        self.check::<T>(shape)
    }

    fn capacity<T>(&self) -> u64 {
        (self.buffer.len() / size_of::<T>()) as u64
    }

    fn index(&self, row: u64, column: u64) -> u64 {
        self.offset + row * self.strides[0] + column * self.strides[1]
    }

    /// Reads part of a row, from `column` on.
    pub(crate) fn read<T: Word>(&self, row: u64, column: u64, target: &mut [T]) -> Result<()> {
        match self.strides[1] {
            _ if target.is_empty() => Ok(()),
            1 => {
                let offset = self.index(row, column) * size_of::<T>() as u64;
                self.buffer.read_at(offset, bytemuck::cast_slice_mut(target))
            }
            _ => (column..).zip(target).try_for_each(|(column, element)| {
                self.buffer.load(self.index(row, column)).map(|it| *element = it)
            }),
        }
    }

    /// Writes part of a row, from `column` on.
    pub(crate) fn write<T: Word>(&self, row: u64, column: u64, source: &[T]) -> Result<()> {
        match self.strides[1] {
            _ if source.is_empty() => Ok(()),
            1 => {
                let offset = self.index(row, column) * size_of::<T>() as u64;
                self.buffer.write_at(offset, bytemuck::cast_slice(source))
            }
            _ => (column..).zip(source).try_for_each(|(column, &element)| {
                self.buffer.store(self.index(row, column), element)
            }),
        }
    }
}
