//! Random kernels give the same words on the CPU driver as on Vulkan, and random constructors,
//! layouts and constant expressions give on every driver what the host computes.
//!
//! `HALVIK_RANDOM_KERNELS` sets how many are tried, and `HALVIK_RANDOM_SEED` the seed of the first.

#![cfg(all(feature = "jit", feature = "wgpu"))]

mod constructors;
mod generator;
mod layouts;

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use halvik::hal::Device;
use halvik::{Kernel, Result, Tensor};

use crate::generator::{Case, INPUT_WORDS, Random, TOTALS, WORKGROUPS};

fn setting(name: &str, usual: u64) -> u64 {
    env::var(name)
        .map_or(usual, |text| text.parse().unwrap_or_else(|e| panic!("{name}={text}: {e}")))
}

/// The results, then the totals.
fn run(device: &Device, case: &Case, input: &[u32]) -> Result<Vec<u32>> {
    let buffers = [input, &vec![0; case.output_words], &[0; TOTALS], &[0; 37]];
    let tensors = buffers.map(|words| Tensor::from_slice(device, &[words.len() as u64], words));
    let tensors = tensors.into_iter().collect::<Result<Vec<_>>>()?;
    let kernel = Kernel::from_wgsl(device, &case.source)?;
    kernel.dispatch(WORKGROUPS, &[], &tensors.iter().collect::<Vec<_>>())?;
    Ok([tensors[1].to_vec::<u32>()?, tensors[2].to_vec()?].concat())
}

/// Says how the devices differ, if they do.
fn compare(cpu: &Device, vulkan: &Device, seed: u64) -> Option<String> {
    let mut random = Random::new(seed);
    let input: Vec<u32> = (0..INPUT_WORDS).map(|_| random.word()).collect();
    let case = Case::new(random);
    let difference = match (run(cpu, &case, &input), run(vulkan, &case, &input)) {
        (Ok(found), Ok(expected)) => {
            let at = found.iter().zip(&expected).position(|(found, expected)| found != expected)?;
            format!("word {at} is {:#x} on the CPU and {:#x} on Vulkan", found[at], expected[at])
        }
        (Err(error), _) => format!("on the CPU: {error}"),
        (_, Err(error)) => format!("on Vulkan: {error}"),
    };
    Some(format!("seed {seed}: {difference}\n{}", case.source))
}

/// Says how a device differs from the host, if one does.
fn compare_with_host(devices: &[Device], seed: u64) -> Option<String> {
    let constructors::Case { source, given, expected } = constructors::Case::new(Random::new(seed));
    let run = |device| {
        let found = Tensor::new(device, &vec![constructors::PADDING; expected.len()])?;
        let kernel = Kernel::from_wgsl(device, &source)?;
        kernel.dispatch([1; 3], &[], &[&Tensor::new(device, &given)?, &found])?;
        found.to_vec::<u32>()
    };
    devices.iter().find_map(|device| {
        let difference = match run(device) {
            Ok(found) => {
                let at = found.iter().zip(&expected).position(|(a, b)| a != b)?;
                format!("word {at} is {:#x}, and not {:#x}", found[at], expected[at])
            }
            Err(error) => error.to_string(),
        };
        Some(format!("constructors, seed {seed}, on {}: {difference}\n{source}", device.uri()))
    })
}

#[test]
fn random_kernels_are_right() {
    // On processors with AVX-512, lavapipe 26.2's optimiser aborts on about one of these in 200.
    // SAFETY: this is the only test, and it has started no thread.
    unsafe { env::set_var("GALLIVM_PERF", "nopt") };
    let (first, count) = (setting("HALVIK_RANDOM_SEED", 0), setting("HALVIK_RANDOM_KERNELS", 200));
    let next = AtomicU64::new(0);
    let work = || {
        let all = ["local-task", "vulkan", "gl"].map(|uri| halvik::drivers().open(uri).unwrap());
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let seeds = numbers.take_while(|number| *number < count).map(|it| first.wrapping_add(it));
        let differences = seeds.filter_map(|seed| {
            compare_with_host(&all, seed).or_else(|| compare(&all[0], &all[1], seed))
        });
        differences.inspect(|difference| eprintln!("{difference}")).count()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(4);
    let failures: usize = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    assert_eq!(failures, 0, "of {count} kernels");
}
