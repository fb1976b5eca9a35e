//! `halvik bench`: times calls of a function, with its inputs already on the device.

use std::time::{Duration, Instant};

use clap::Args;
use cpu_time::ProcessTime;
use halvik::Result;
use halvik::compile::Python;
use serde_json::json;

use crate::call::{Call, CallFlags};
use crate::print::{self, Format};
use crate::profile::ProfileFlags;
use crate::ranks;

/// How long to go on for when no count is given.
const USUAL_TIME: Duration = Duration::from_secs(1);
/// The same for ranks, which must all make the same number of calls.
const USUAL_CALLS_OF_A_RANK: u32 = 100;

#[derive(Args)]
#[command(after_help = "The inputs are put on the device first, and each call is timed until its \
results are ready there.

Examples:
  halvik bench --module=model.vmfb --input=1x3x224x224xf32
  halvik bench --module=model.vmfb --device=vulkan --input=@x.npy --iterations=100 --format=json")]
pub struct Flags {
    #[command(flatten)]
    call: CallFlags,
    /// How many calls to time [default: as many as fit in a second, or 100 under mpirun]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    iterations: Option<u32>,
    /// How many calls to make first, untimed
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    warmup: u32,
    /// How to print the times; JSON has every call's
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    profile: ProfileFlags,
}

pub fn run(flags: &Flags, python: Option<&Python>) -> Result<()> {
    let Call { devices, function, arguments } = flags.call.prepare(python)?;
    let iterations = flags.iterations.or(ranks::among_others()?.map(|_| USUAL_CALLS_OF_A_RANK));
    (0..flags.warmup).try_for_each(|_| function.call(&arguments).map(drop))?;

    let (began, cpu, mut samples) = (Instant::now(), ProcessTime::try_now()?, Vec::new());
    let goes_on = |done: usize| match iterations {
        Some(count) => done < count as usize,
        None => done == 0 || began.elapsed() < USUAL_TIME,
    };
    let cpu = flags.profile.around(&devices, flags.format, || {
        while goes_on(samples.len()) {
            let start = Instant::now();
            function.call(&arguments)?;
            samples.push(start.elapsed());
        }
        Ok(cpu.try_elapsed()?)
    })?;
    let count = samples.len();

    let device = format!("{} ({})", devices[0].uri(), devices[0].info().name);
    if let Format::Json = flags.format {
        let samples: Vec<_> = samples.iter().map(|sample| sample.as_nanos() as u64).collect();
        let cpu = cpu.as_nanos() as u64;
        return print::line(json!({
            "function": function.name(), "device": device, "samples_ns": samples, "cpu_ns": cpu,
        }));
    }
    samples.sort_unstable();
    let percentile = |percent: usize| samples[(count * percent).div_ceil(100).max(1) - 1];
    print::line(format_args!(
        "{} on {device}, {count} calls\n  fastest {:.2?}, median {:.2?}, 99th percentile {:.2?}, \
         CPU time per call {:.2?}",
        function.name(),
        percentile(0),
        percentile(50),
        percentile(99),
        cpu / count as u32
    ))
}
