//! How long dispatches took when they last ran, which decides how they are scheduled next time.
//!
//! It is a fixed table with no lock. A lost or overwritten entry only makes a dispatch unknown
//! again, and an unknown dispatch is treated as a long one.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::plan::Cost;

const BUCKETS: usize = 1024;

/// One cache line of entries: each the top half of a hash over a time in [`UNIT`]s, or 0.
#[repr(align(64))]
struct Bucket([AtomicU64; 8]);

/// In nanoseconds. With it 32 bits hold over a minute.
const UNIT: u64 = 16;

/// A time up to this long may be the system's doing, and so can only double an estimate. One
/// interrupt would otherwise send a tiny dispatch to the pool, and leave the next ones queued.
const LONGEST_PAUSE: u64 = 5_000_000;

/// Shared by all devices, as the hashes name executables uniquely. Its pages cost nothing until
/// they are used.
static TABLE: [Bucket; BUCKETS] = [const { Bucket([const { AtomicU64::new(0) }; 8]) }; BUCKETS];

fn locate(hash: u64) -> (&'static [AtomicU64; 8], u64) {
    (&TABLE[hash as usize % BUCKETS].0, (hash >> 32).max(1))
}

/// About how many nanoseconds one core would take, if that is known.
pub(super) fn estimate(cost: Cost) -> Option<u64> {
    match cost {
        Cost::Known(nanoseconds) => Some(nanoseconds),
        Cost::Like(hash) => {
            let (bucket, tag) = locate(hash);
            let entry = bucket.iter().map(|it| it.load(Relaxed)).find(|it| it >> 32 == tag)?;
            Some(u64::from(entry as u32) * UNIT)
        }
    }
}

/// Notes that work which was `estimated` took `measured` nanoseconds.
pub(super) fn record(cost: Cost, estimated: Option<u64>, measured: u64) {
    let Cost::Like(hash) = cost else { return };
    // Skipping small changes keeps the line shared between the cores that read it.
    if estimated.is_some_and(|old| old.abs_diff(measured) <= old / 4 + 4 * UNIT) {
        return;
    }
    let measured = match estimated {
        Some(old) if measured < LONGEST_PAUSE => measured.min(2 * old + 4 * UNIT),
        _ => measured,
    };
    let (bucket, tag) = locate(hash);
    let find = |tag| bucket.iter().find(|entry| entry.load(Relaxed) >> 32 == tag);
    // The low bits of a time are as good as random, for picking an entry to evict.
    let entry = find(tag).or_else(|| find(0)).unwrap_or(&bucket[measured as usize % bucket.len()]);
    entry.store(tag << 32 | (measured / UNIT).min(u32::MAX.into()), Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_run_hardly_moves_an_estimate_unless_it_is_very_slow() {
        let cost = Cost::Like(0x1234_5678_9abc_def0);
        let after = |measured| {
            record(cost, estimate(cost), measured);
            estimate(cost).unwrap()
        };
        assert_eq!(after(1_600), 1_600);
        assert!(after(800_000) < 4_000);
        assert_eq!([800_000; 10].map(after)[9], 800_000);
        assert_eq!(after(1_600), 1_600);
        assert_eq!(after(8_000_000), 8_000_000);
    }
}
