//! The `--profile` flag.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use halvik::hal::{Features, Profile, ProfileMode};
use halvik::{Device, Result};

use crate::print::{self, Format};

const KERNELS_SHOWN: usize = 10;

#[derive(Args)]
pub struct ProfileFlags {
    /// Write a trace that Perfetto opens, and print the kernels that took longest
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

impl ProfileFlags {
    /// Runs `work`, profiling it on each device if the flag is given. The traces of devices after
    /// the first get their number before the extension.
    pub fn around<T>(
        &self,
        devices: &[Device],
        format: Format,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(first) = &self.profile else { return work() };
        let path = |index: usize| match index {
            0 => first.clone(),
            _ => first.with_extension(format!("{index}.json")),
        };
        for (index, device) in devices.iter().enumerate() {
            device.begin_profiling(ProfileMode::Dispatch, Some(&path(index)))?;
        }
        let outcome = work();
        for (index, device) in devices.iter().enumerate() {
            let profile = device.end_profiling()?;
            if outcome.is_ok() {
                match format {
                    Format::Text => print::line(summary(device, &profile))?,
                    // Standard output holds the JSON alone.
                    Format::Json => print::note(summary(device, &profile)),
                }
                print::note(format_args!("wrote the trace to {}", path(index).display()));
            }
        }
        outcome
    }
}

fn summary(device: &Device, profile: &Profile) -> String {
    let uri = device.uri();
    if !device.info().features.contains(Features::TIMESTAMPS) {
        return format!("{uri} has no timestamps, so the trace holds only queue operations");
    }
    let kernels = profile.kernels();
    let total: Duration = kernels.iter().map(|kernel| kernel.total).sum();
    let milliseconds = |time: Duration| format!("{:.3} ms", time.as_secs_f64() * 1e3);
    let mut rows = vec![["time", "share", "calls", "kernel"].map(String::from)];
    rows.extend(kernels.iter().take(KERNELS_SHOWN).map(|kernel| {
        let share = 100.0 * kernel.total.as_secs_f64() / total.as_secs_f64().max(1e-12);
        let calls = kernel.dispatches.to_string();
        [milliseconds(kernel.total), format!("{share:.1}%"), calls, kernel.name.clone()]
    }));
    let cut = match profile.dropped_events() {
        0 => String::new(),
        dropped => format!(" (the last {dropped} events didn't fit in the trace)"),
    };
    let (count, table) = (kernels.len(), print::table(&rows));
    format!("{count} kernels took {} on {uri}{cut}; the longest:\n{table}", milliseconds(total))
}
