//! Copies and fills, in blocks that different threads can run.

use std::ops::Range;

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
                Source::Memory(source) => target.copy_from(source.add(start), length),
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

/// Copies without reading the target into the caches first.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[cfg(target_arch = "x86_64")]
unsafe fn stream(source: *const u8, target: *mut u8, length: usize) {
    let head = (target.addr().wrapping_neg() % 64).min(length);
    let end = head + (length - head) / 64 * 64;
    // SAFETY: the three parts cover `length` bytes. The stores of the middle one are aligned, and
    // the fence puts them before whatever tells other threads that the copy has ended.
    unsafe {
        target.copy_from(source, head);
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
        target.add(end).copy_from(source.add(end), length - end);
    }
}
