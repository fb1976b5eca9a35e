//! Copies and fills, in blocks that different threads can run.

use std::ops::Range;

/// The bytes of a block. Every pattern's length divides it, and so does a cache line's.
const BLOCK: u64 = 4096;
/// A cautious figure for one core, by which transfers are judged tiny or worth sharing.
const BYTES_PER_NANOSECOND: u64 = 12;

pub(crate) struct Transfer {
    source: Source,
    target: *mut u8,
    length: u64,
}

enum Source {
    Memory(*const u8),
    Pattern([u8; 8]),
}

impl Transfer {
    pub(crate) fn copy(source: *const u8, target: *mut u8, length: u64) -> Self {
        Self { source: Source::Memory(source), target, length }
    }

    /// `pattern` is 1, 2, 4 or 8 bytes long.
    pub(crate) fn fill(pattern: &[u8], target: *mut u8, length: u64) -> Self {
        let word = std::array::from_fn(|index| pattern[index & (pattern.len() - 1)]);
        Self { source: Source::Pattern(word), target, length }
    }

    pub(crate) fn blocks(&self) -> u64 {
        self.length.div_ceil(BLOCK)
    }

    /// About how many nanoseconds one core takes for all of it.
    pub(crate) fn cost(&self) -> u64 {
        self.length / BYTES_PER_NANOSECOND
    }

    /// # Safety
    /// The source and target are valid and don't overlap, and `blocks` is a non-empty range of
    /// this transfer's blocks.
    pub(crate) unsafe fn run(&self, blocks: Range<u64>) {
        let start = (blocks.start * BLOCK) as usize;
        let length = (blocks.end * BLOCK).min(self.length) as usize - start;
        // SAFETY: the caller's promise; `start + length` is at most the transfer's length.
        unsafe {
            let target = self.target.add(start);
            match self.source {
                Source::Memory(source) => {
                    target.copy_from_nonoverlapping(source.add(start), length)
                }
                Source::Pattern(word) if word == [word[0]; 8] => {
                    target.write_bytes(word[0], length)
                }
                Source::Pattern(word) => {
                    let (words, tail) = (length / 8, length % 8);
                    for index in 0..words {
                        target.cast::<u64>().add(index).write_unaligned(u64::from_ne_bytes(word));
                    }
                    target.add(words * 8).copy_from_nonoverlapping(word.as_ptr(), tail);
                }
            }
        }
    }
}
