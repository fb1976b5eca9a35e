//! The soak: threads mix every workload over the CPU and Vulkan devices, in rounds. Between rounds
//! they rest, and the process is measured.

mod growth;
mod mix;
mod watchdog;

use std::process::{self, ExitCode};
use std::thread;
use std::time::Duration;

use clap::Parser;
use halvik::Result;
use halvik_soak::Files;

use growth::Sample;
use mix::{Shared, Worker};
use watchdog::Watchdog;

const THREADS: usize = 8;
const ROUNDS: u32 = 12;

/// Mixes calls, queue operations and failures on 8 threads, and checks every result.
///
/// It fails on a wrong value, a hang, or growth in memory, threads or descriptors.
#[derive(Parser)]
#[command(name = "cargo xtask soak", bin_name = "cargo xtask soak")]
struct Flags {
    /// How long to run, not counting rests or any time for which the process is stopped
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// What the inputs and the choice of work are made from
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    // The runtime contains panics on its threads, and the soak must still fail for one.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1)
    }));
    match soak(&flags) {
        Ok(faults) if faults.is_empty() => return ExitCode::SUCCESS,
        Ok(faults) => faults.iter().for_each(|fault| eprintln!("error: {fault}")),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

/// Gives a line for each thing that grew.
fn soak(&Flags { seconds, seed }: &Flags) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let files = Files::make(folder.path())?;
    let watchdog = Watchdog::start(THREADS + 1);
    let shared = watchdog.watch(THREADS, "setting up", || Shared::new(files))?;
    let workers = (0..THREADS).map(|index| Worker::new(index, seed, &shared, &watchdog));
    let (mut workers, mut samples) = (workers.collect::<Result<Vec<_>>>()?, Vec::new());

    println!("round  workloads  {}", Sample::HEADINGS);
    for round in 1..=ROUNDS {
        let end = watchdog.now() + Duration::from_secs(seconds.into()) / ROUNDS;
        thread::scope(|scope| {
            for worker in &mut workers {
                scope.spawn(move || worker.run_until(end));
            }
        });
        let sample = watchdog.watch(THREADS, "coming to rest", || shared.at_rest(Sample::take))?;
        let count: u64 = workers.iter().flat_map(|worker| worker.tally.values()).sum();
        println!("{round:>5}  {count:>9}  {sample}");
        samples.push(sample);
    }

    let mut tally = mix::Tally::new();
    for (name, count) in workers.into_iter().flat_map(|worker| worker.tally) {
        *tally.entry(name).or_default() += count;
    }
    tally.iter().for_each(|(name, count)| println!("{count:>16}  {name}"));
    watchdog.watch(THREADS, "closing the devices", || drop(shared));
    let faults = growth::faults(&samples);
    if faults.is_empty() {
        println!("{seconds} s with seed {seed}: no wrong value, no hang and no growth");
    }
    Ok(faults)
}
