//! Copies and fills, in blocks that different threads can run.

use std::ops::Range;

use halvik_driver_api::shared;

/// The bytes of a block. Every pattern's length divides it, and so does a cache line's.
const BLOCK: u64 = 4096;
/// A cautious figure for one core, by which transfers are judged tiny or worth sharing.
const BYTES_PER_NANOSECOND: u64 = 12;

/// A copy this long can't stay in the caches. `memcpy` would see that and write around them, but
/// it is only shown one tile at a time.
#[cfg(target_arch = "x86_64")]
const STREAM_FROM: u64 = 32 << 20;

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
    /// The source and target are valid, and `blocks` is a non-empty range of this transfer's
    /// blocks. Two imports of the same memory can overlap, which the host doesn't see.
    pub(crate) unsafe fn run(&self, blocks: Range<u64>) {
        let start = (blocks.start * BLOCK) as usize;
        let length = (blocks.end * BLOCK).min(self.length) as usize - start;
        // SAFETY: the caller's promise; `start + length` is at most the transfer's length.
        unsafe {
            let target = self.target.add(start);
            match self.source {
                #[cfg(target_arch = "x86_64")]
                Source::Memory(source) if self.length >= STREAM_FROM => {
                    stream(source.add(start), target, length)
                }
                Source::Memory(source) => shared::copy(source.add(start), target, length),
                Source::Pattern(word) => shared::fill(word, target, length),
            }
        }
    }
}

/// Copies without reading the target into the caches first.
///
/// # Safety
/// As for [`shared::copy`].
#[cfg(target_arch = "x86_64")]
unsafe fn stream(source: *const u8, target: *mut u8, length: usize) {
    let head = (target.addr().wrapping_neg() % 64).min(length);
    let end = head + (length - head) / 64 * 64;
    // SAFETY: the three parts cover `length` bytes. The stores of the middle one are aligned, and
    // the fence puts them before whatever tells other threads that the copy has ended.
    unsafe {
        shared::copy(source, target, head);
        std::arch::asm!(
            "jmp 3f",
            "2:",
            ".irp part, 0, 16, 32, 48",
            "movdqu {vector}, [{source} + {index} + \\part]",
            "movntdq [{target} + {index} + \\part], {vector}",
            ".endr",
            "add {index}, 64",
            "3:",
            "cmp {index}, {end}",
            "jb 2b",
            "sfence",
            source = in(reg) source,
            target = in(reg) target,
            index = inout(reg) head => _,
            end = in(reg) end,
            vector = out(xmm_reg) _,
            options(nostack),
        );
        shared::copy(source.add(end), target.add(end), length - end);
    }
}
