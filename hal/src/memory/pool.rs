//! Keeps freed driver buffers for reuse, and counts memory.
//!
//! Whole buffers are pooled, by size class, rather than carved out of larger ones. A program then
//! gets the same buffers on every call, so their pages stay mapped and a GPU driver's bind groups
//! stay valid.

use std::collections::{BTreeMap, VecDeque};

use halvik_status::{Code, Result};
use parking_lot::Mutex;

use crate::table::{RawBuffer, RawDevice};

/// The most that is ever kept: enough for the transients of a large model, and little enough that
/// freeing a model's weights gives the memory back.
const MOST_CACHED: u64 = 1 << 30;
/// When the pool has to grow, it keeps no more than the peak in use, or this if that is more. So
/// ever-changing shapes can't pile buffers up.
const ALWAYS_CACHED: u64 = 32 << 20;

/// Byte counts for one kind of memory, as they were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryCounters {
    /// All that was ever allocated.
    pub allocated: u64,
    /// All that was ever freed.
    pub freed: u64,
    /// The most that was in use at once.
    pub peak: u64,
}

impl MemoryCounters {
    /// What is in use now.
    pub fn in_use(&self) -> u64 {
        self.allocated.wrapping_sub(self.freed)
    }
}

/// What an allocator has done. Imported memory is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Buffers that were asked for as [`HOST_LOCAL`](crate::MemoryType::HOST_LOCAL).
    pub host: MemoryCounters,
    /// All other buffers.
    pub device: MemoryCounters,
    /// Bytes that are free, but kept for reuse until a trim.
    pub cached: u64,
}

/// How a block was taken from the pool, which is how it goes back.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    size: u64,
    class: u64,
    host_local: bool,
}

impl Lease {
    /// `size` is at most `limit`.
    pub(crate) fn new(size: u64, host_local: bool, limit: u64) -> Self {
        // Eight classes to each power of two waste at most an eighth, and never over 2 MiB.
        let step = ((1 << size.max(1).ilog2()) / 8u64).clamp(64, 2 << 20);
        let class = size.max(1).checked_next_multiple_of(step).filter(|&class| class <= limit);
        Self { size, class: class.unwrap_or(size.max(1)), host_local }
    }
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each size class, its free buffers with the time of their return, the oldest first.
    free: BTreeMap<u64, VecDeque<(u64, RawBuffer)>>,
    clock: u64,
    statistics: Statistics,
}

impl State {
    fn counters(&mut self, lease: Lease) -> &mut MemoryCounters {
        if lease.host_local { &mut self.statistics.host } else { &mut self.statistics.device }
    }

    fn count_allocation(&mut self, lease: Lease) {
        let counters = self.counters(lease);
        counters.allocated = counters.allocated.wrapping_add(lease.size);
        counters.peak = counters.peak.max(counters.in_use());
    }

    fn count_release(&mut self, lease: Lease) {
        let counters = self.counters(lease);
        counters.freed = counters.freed.wrapping_add(lease.size);
    }

    /// Takes out the longest-unused buffers until at most `limit` bytes are left.
    fn evict(&mut self, limit: u64) -> Vec<RawBuffer> {
        let mut evicted = Vec::new();
        if self.statistics.cached > limit {
            self.free.retain(|_, list| !list.is_empty());
        }
        while self.statistics.cached > limit {
            let lists = self.free.iter_mut().filter(|(_, list)| !list.is_empty());
            let Some((class, list)) = lists.min_by_key(|(_, list)| list[0].0) else { break };
            evicted.extend(list.pop_front().map(|(_, buffer)| buffer));
            self.statistics.cached -= class;
        }
        evicted
    }
}

impl Pool {
    pub(crate) fn take(&self, device: &RawDevice, lease: Lease) -> Result<RawBuffer> {
        let mut state = self.0.lock();
        if let Some((_, buffer)) = state.free.get_mut(&lease.class).and_then(VecDeque::pop_back) {
            state.statistics.cached -= lease.class;
            state.count_allocation(lease);
            return Ok(buffer);
        }
        let peak = state.statistics.host.peak.saturating_add(state.statistics.device.peak);
        let evicted = state.evict(peak.max(ALWAYS_CACHED));
        drop(state);
        free(device, evicted);

        let buffer = device.allocate(lease.class).or_else(|error| {
            if error.code() != Code::ResourceExhausted {
                return Err(error);
            }
            self.trim(device);
            device.allocate(lease.class)
        })?;
        self.0.lock().count_allocation(lease);
        Ok(buffer)
    }

    /// `buffer` came from [`take`](Self::take) with this lease, and no work uses it.
    pub(crate) fn give_back(&self, device: &RawDevice, lease: Lease, buffer: RawBuffer) {
        let mut state = self.0.lock();
        state.count_release(lease);
        let evicted = if lease.class > MOST_CACHED {
            vec![buffer]
        } else {
            state.clock += 1;
            let now = state.clock;
            state.free.entry(lease.class).or_default().push_back((now, buffer));
            state.statistics.cached += lease.class;
            state.evict(MOST_CACHED)
        };
        drop(state);
        free(device, evicted);
    }

    /// As [`give_back`](Self::give_back), for a buffer that must not be reused.
    pub(crate) fn write_off(&self, device: &RawDevice, lease: Lease, buffer: RawBuffer) {
        self.0.lock().count_release(lease);
        free(device, vec![buffer]);
    }

    pub(crate) fn trim(&self, device: &RawDevice) {
        let evicted = self.0.lock().evict(0);
        free(device, evicted);
        device.trim();
    }

    pub(crate) fn statistics(&self) -> Statistics {
        self.0.lock().statistics
    }
}

fn free(device: &RawDevice, buffers: Vec<RawBuffer>) {
    for buffer in buffers {
        // SAFETY: the pool holds only this device's unused buffers, and has let go of this one.
        unsafe { device.free_buffer(&buffer) }
    }
}

#[cfg(test)]
mod tests {
    use super::Lease;

    #[test]
    fn a_class_holds_its_size_and_wastes_little() {
        for size in (0..5000).chain((12..44).flat_map(|bits| [1 << bits, (1 << bits) + 1])) {
            let class = Lease::new(size, false, u64::MAX).class;
            assert!(class >= size.max(1), "{size} in {class}");
            assert!(class - size <= (size / 8).clamp(64, 2 << 20), "{size} in {class}");
        }
    }

    #[test]
    fn a_class_never_passes_the_limit_of_the_device() {
        assert_eq!(Lease::new(1001, false, 1001).class, 1001);
        assert_eq!(Lease::new(u64::MAX - 100, false, u64::MAX).class, u64::MAX - 100);
    }
}
