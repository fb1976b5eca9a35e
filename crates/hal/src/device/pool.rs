//! Keeps freed driver buffers for reuse, and counts memory.
//!
//! Whole buffers are pooled, by size class, rather than carved out of larger ones. A program then
//! gets the same buffers on every call, so their pages stay mapped and a GPU driver's bind groups
//! stay valid. The [trimmer](super::trimmer) frees those that stay unused.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, MutexGuard};

use halvik_base::fork::{self, Mutex};
use halvik_base::{Code, Result};

use super::trimmer::{self, Trimmer};
use crate::table::{RawBuffer, RawDevice};

/// The most that is ever kept: enough for the transients of a large model, and little enough that
/// freeing a model's weights gives the memory back.
const MOST_CACHED: u64 = 1 << 30;
/// When the pool has to grow, it keeps no more than the peak in use, or this if that is more. So
/// ever-changing shapes can't pile buffers up.
const ALWAYS_CACHED: u64 = 32 << 20;
/// Less than this is not worth a thread to give it back, nor a search of the heap.
const WORTH_TRIMMING: u64 = 8 << 20;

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
    /// Bytes that are free, but kept for reuse.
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

    pub(crate) fn is_host_local(self) -> bool {
        self.host_local
    }
}

pub(crate) struct Pool {
    pub(super) device: Arc<RawDevice>,
    state: Mutex<State>,
    trimmer: Trimmer,
}

/// The buffers that can take each other's place: a size class, and whether they are pinned.
type Bin = (u64, bool);

#[derive(Default)]
struct State {
    /// For each bin, its free buffers with the time of their return, the oldest first.
    free: BTreeMap<Bin, VecDeque<(u64, RawBuffer)>>,
    clock: u64,
    statistics: Statistics,
    /// Bytes that were freed, and that the driver or `malloc` may still be holding.
    freed: u64,
    /// The [`fork::generation`] in which a trimmer is running.
    trimmed_in: Option<u32>,
    /// Whether the device's last handle is gone, after which nothing is kept.
    is_closed: bool,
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
            let Some(((class, _), list)) = lists.min_by_key(|(_, list)| list[0].0) else { break };
            evicted.extend(list.pop_front().map(|(_, buffer)| buffer));
            self.statistics.cached -= class;
            self.freed = self.freed.saturating_add(*class);
        }
        evicted
    }

    /// Takes out the buffers that came back at `time` or before.
    fn evict_until(&mut self, time: u64) -> Vec<RawBuffer> {
        let mut evicted = Vec::new();
        self.free.retain(|(class, _), list| {
            let count = list.partition_point(|(returned, _)| *returned <= time);
            evicted.extend(list.drain(..count).map(|(_, buffer)| buffer));
            self.statistics.cached -= class * count as u64;
            self.freed = self.freed.saturating_add(class * count as u64);
            !list.is_empty()
        });
        evicted
    }

    fn is_worth_trimming(&self) -> bool {
        self.statistics.cached.max(self.freed) >= WORTH_TRIMMING && !self.is_closed
    }
}

impl Pool {
    pub(super) fn new(device: Arc<RawDevice>) -> Arc<Self> {
        Arc::new(Self { device, state: Mutex::default(), trimmer: Trimmer::default() })
    }

    fn bin(&self, lease: Lease) -> Bin {
        (lease.class, lease.host_local && self.device.has_pinned_memory())
    }

    pub(crate) fn take(&self, lease: Lease) -> Result<RawBuffer> {
        let (bin, mut state) = (self.bin(lease), self.state.lock());
        if let Some((_, buffer)) = state.free.get_mut(&bin).and_then(VecDeque::pop_back) {
            state.statistics.cached -= lease.class;
            state.count_allocation(lease);
            return Ok(buffer);
        }
        let peak = state.statistics.host.peak.saturating_add(state.statistics.device.peak);
        let evicted = state.evict(peak.max(ALWAYS_CACHED));
        drop(state);
        self.free(evicted);

        let buffer = self.device.allocate(lease.class, lease.host_local).or_else(|error| {
            if error.code() != Code::ResourceExhausted {
                return Err(error);
            }
            self.trim();
            self.device.allocate(lease.class, lease.host_local)
        })?;
        self.state.lock().count_allocation(lease);
        Ok(buffer)
    }

    /// `buffer` came from [`take`](Self::take) with this lease, and no work uses it.
    pub(crate) fn give_back(self: &Arc<Self>, lease: Lease, buffer: RawBuffer) {
        let mut state = self.state.lock();
        if lease.class > MOST_CACHED || state.is_closed {
            drop(state);
            return self.discard(lease, buffer);
        }
        state.count_release(lease);
        state.clock += 1;
        let now = state.clock;
        state.free.entry(self.bin(lease)).or_default().push_back((now, buffer));
        state.statistics.cached += lease.class;
        let evicted = state.evict(MOST_CACHED);
        self.start_trimmer(state);
        self.free(evicted);
    }

    /// As [`give_back`](Self::give_back), for a buffer that must not be reused.
    pub(crate) fn discard(self: &Arc<Self>, lease: Lease, buffer: RawBuffer) {
        self.state.lock().count_release(lease);
        self.free([buffer]);
        self.note_freed(lease.class);
    }

    /// Has the system get back, in time, what `malloc` keeps of `bytes` and of earlier frees.
    pub(crate) fn note_freed(self: &Arc<Self>, bytes: u64) {
        let mut state = self.state.lock();
        state.freed = state.freed.saturating_add(bytes);
        self.start_trimmer(state);
    }

    /// Starts a trimmer, if there is work for one and none is running.
    fn start_trimmer(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let this_process = Some(fork::generation());
        if !state.is_worth_trimming() || state.trimmed_in == this_process {
            return;
        }
        state.trimmed_in = this_process;
        let time = state.clock;
        drop(state);
        if self.trimmer.start(self, time).is_err() {
            // With nothing to give it back later, it goes back now.
            self.sweep(u64::MAX);
            self.state.lock().trimmed_in = None;
        }
    }

    /// Gives back what has been unused since `time`. Returns the present time, unless the trimmer
    /// has no more to do and must end.
    pub(super) fn sweep(&self, time: u64) -> Option<u64> {
        let mut state = self.state.lock();
        let (evicted, now) = (state.evict_until(time), state.clock);
        let has_freed = state.freed >= WORTH_TRIMMING;
        if has_freed {
            state.freed = 0;
        }
        drop(state);
        self.free(evicted);
        if has_freed {
            self.device.trim();
            trimmer::trim_heap();
        }
        let mut state = self.state.lock();
        state.trimmed_in = state.trimmed_in.filter(|_| state.is_worth_trimming());
        state.trimmed_in.map(|_| now)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Ends the trimmer and frees all, for a device whose buffers may outlive its handles.
    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.trimmer.join();
        self.sweep(u64::MAX);
    }

    pub(crate) fn trim(&self) {
        let evicted = self.state.lock().evict(0);
        self.free(evicted);
        self.device.trim();
    }

    pub(crate) fn statistics(&self) -> Statistics {
        self.state.lock().statistics
    }

    fn free(&self, buffers: impl IntoIterator<Item = RawBuffer>) {
        // SAFETY: the pool holds only this device's unused buffers, and has let go of these.
        buffers.into_iter().for_each(|buffer| unsafe { self.device.free_buffer(&buffer) });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // It is empty by now, unless there was no thread to close it on.
        self.trim();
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
