//! The workloads. Each makes its inputs from `random`, and its expected values in plain Rust.

pub mod calls;
pub mod failures;
pub mod queue;

use fastrand::Rng;
use halvik::Result;
use halvik::hal::{Fence, Semaphore};

use crate::Station;

/// A use of the first station, which may involve the second.
pub type Workload = fn([&Station; 2], &mut Rng) -> Result<()>;

/// Those that succeed on a healthy device, with their names.
pub const USES: [(&str, Workload); 9] = [
    ("a call", calls::mix),
    ("a call with globals", calls::count),
    ("a call on narrow types", calls::narrow),
    ("kernels", calls::kernels),
    ("transients", queue::transients),
    ("a mapping", queue::mapping),
    ("a file", queue::file),
    ("an import", queue::import),
    ("two devices", queue::two_devices),
];

/// Those that bring a failure about, and check that it arrives.
pub const FAILURES: [(&str, Workload); 3] = [
    ("a failed chain", failures::chain),
    ("bad requests", failures::requests),
    ("a cancelled call", failures::cancellation),
];

/// A fence on a semaphore of its own, not yet reached.
pub fn point() -> Fence {
    Semaphore::new(0).at(1)
}

/// From 1 to `2^bits`, with small and large numbers equally likely.
fn size(random: &mut Rng, bits: u32) -> usize {
    let most = 1 << random.u32(..=bits);
    random.usize(1..=most)
}

fn noise(random: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

/// Like `assert_eq!`, but it shows only the first difference.
#[track_caller]
fn check<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) -> Result<()> {
    if found != expected {
        let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        let (length, found, expected) = (expected.len(), found.get(at), expected.get(at));
        panic!("a wrong value at {at} of {length}: expected {expected:?}, found {found:?}");
    }
    Ok(())
}
