//! The streaming kernel as a plain Rust loop, on every core.

use std::hint::black_box;
use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

/// Passes that each thread makes between starting and being joined, so that neither cost counts.
const PASSES: u32 = 16;

/// Runs for about `time`, adds the nanoseconds of a pass to `samples`, and gives the result.
pub fn stream(x: &[u32], y: &[u32], time: Duration, samples: &mut Vec<u64>) -> Vec<u32> {
    let mut output = vec![1; x.len()];
    let share = x.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
    let began = Instant::now();
    while began.elapsed() < time {
        let start = Instant::now();
        thread::scope(|scope| {
            for ((output, x), y) in
                output.chunks_mut(share).zip(x.chunks(share)).zip(y.chunks(share))
            {
                scope.spawn(move || (0..PASSES).for_each(|_| pass(black_box(&mut *output), x, y)));
            }
        });
        samples.push((start.elapsed() / PASSES).as_nanos() as u64);
    }
    output
}

fn pass(output: &mut [u32], x: &[u32], y: &[u32]) {
    for ((output, x), y) in output.iter_mut().zip(x).zip(y) {
        *output = (2.5 * f32::from_bits(*x) + f32::from_bits(*y)).to_bits();
    }
}
