//! Notes what a call does with the buffers that it borrows, which tells if they are its storage.

use halvik_hal::Buffer;

#[derive(Default)]
pub(crate) struct Uses {
    /// For an allocation, 1 for each check of a buffer and -1 for each check of a tensor.
    pub(crate) checks: Vec<(usize, i32)>,
    /// The source and the target of each copy from the start of one.
    pub(crate) copies: Vec<(Buffer, Buffer)>,
}

impl Uses {
    pub(crate) fn note_check(&mut self, buffer: &Buffer, of_tensor: bool) {
        if buffer.is_copy_on_write() {
            self.checks.push((buffer.allocation_id(), if of_tensor { -1 } else { 1 }));
        }
    }

    pub(crate) fn note_copy(&mut self, source: &Buffer, target: &Buffer, offset: u64, length: u64) {
        if source.offset() == 0
            && source.has_been_copied()
            && let Ok(target) = target.subspan(offset, length)
        {
            self.copies.push((source.clone(), target));
        }
    }

    /// A copy to scratch memory is an ordinary part of the computation.
    pub(crate) fn note_dealloca(&mut self, buffer: &Buffer) {
        self.copies.retain(|(_, target)| !target.shares_allocation(buffer));
    }

    pub(crate) fn append(&mut self, other: &mut Self) {
        self.checks.append(&mut other.checks);
        self.copies.append(&mut other.copies);
    }
}
