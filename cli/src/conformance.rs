//! `halvik conformance`: holds one device, or all of them, to the conformance suite.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use halvik::{Code, Origin, Registry, Result};
use halvik_base::{bail, ensure};
use halvik_conformance::{Progress, Report, Suite, Verdict};
use serde_json::{Value, json};

use crate::devices::{PluginFlags, plugin_flag, warn_of_problems};
use crate::print::{self, redraw};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

#[derive(Args)]
#[command(after_help = "Examples:
  halvik conformance --device=local-task
  halvik conformance --plugin=./libmy_driver.so --filter=semaphore --format=junit")]
pub struct Flags {
    /// A device, such as local-task or vulkan://1; repeatable [default: all, or with --plugin all of its own]
    #[arg(long, value_name = "NAME")]
    device: Vec<String>,
    #[command(flatten)]
    plugins: PluginFlags,
    /// Run only the cases that have this text in their names
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// A folder with the suite's kernels in a format of yours: kernels.FORMAT.bin and constants.FORMAT.bin
    #[arg(long, value_name = "FOLDER")]
    kernels: Option<PathBuf>,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// What the random cases are made from
    #[arg(long, value_name = "N", default_value_t = Suite::DEFAULT_SEED)]
    seed: u64,
    /// How long a case may take before it counts as hung
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(default_value_t = Suite::DEFAULT_TIME_LIMIT.as_secs())]
    timeout: u64,
}

/// `program` is the command that comes before a subcommand.
pub fn run(flags: &Flags, program: &[OsString]) -> Result<()> {
    let registry = flags.plugins.registry()?;
    halvik_conformance::serve_if_worker(&registry);
    ensure!(!program.is_empty(), Unavailable, "the system doesn't say where this program is");
    let mut child = program.to_vec();
    child.push("conformance".into());
    child.extend(flags.plugins.plugin.iter().map(|path| plugin_flag(path)));
    let [device] = &flags.device[..] else { return run_all(flags, &registry, &child) };
    let report = run_one(flags, &registry, &child, device)?;
    print::line(match flags.format {
        Format::Text => report.to_string(),
        Format::Json => report.to_json(),
        Format::Junit => Report::to_junit([&report]),
    })?;
    let (failed, total) = (report.failed(), report.cases.len());
    ensure!(failed == 0, FailedPrecondition, "{failed} of {total} cases failed");
    Ok(())
}

fn run_one(flags: &Flags, registry: &Registry, child: &[OsString], device: &str) -> Result<Report> {
    let suite = Suite::new(registry, device)
        .filter(flags.filter.as_deref().unwrap_or(""))
        .child_command(child.iter().cloned())
        .seed(flags.seed)
        .time_limit(Duration::from_secs(flags.timeout));
    let suite = flags.kernels.iter().fold(suite, Suite::kernels);
    if !io::stderr().is_terminal() {
        return suite.run();
    }
    let report = suite.run_with_progress(|Progress { case, done, total, .. }| {
        let failed = done.iter().filter(|it| matches!(it.verdict, Verdict::Failed(_))).count();
        redraw(&format!("{device} {}/{total}, {failed} failed: {case}", done.len() + 1));
    });
    redraw("");
    report
}

fn run_all(flags: &Flags, registry: &Registry, child: &[OsString]) -> Result<()> {
    let (mut reports, mut broken, mut no_match) = (Vec::new(), Vec::new(), None);
    for device in device_names(flags, registry) {
        match run_one(flags, registry, child, &device) {
            Ok(report) => reports.push(report),
            // A filter can name a format that only some devices have.
            Err(error) if flags.filter.is_some() && error.code() == Code::NotFound => {
                no_match = Some(error);
            }
            Err(error) => broken.push(error),
        }
    }
    if reports.is_empty() && broken.is_empty() {
        no_match.map_or(Ok(()), Err)?;
        bail!(Unavailable, "there is no device to check");
    }
    print::line(match flags.format {
        Format::Text => table(&reports),
        Format::Json => all_json(&reports),
        Format::Junit => Report::to_junit(&reports),
    })?;
    broken.iter().for_each(|error| print::note(format_args!("error: {error}")));
    let failed = broken.len() + reports.iter().filter(|report| report.failed() > 0).count();
    let total = broken.len() + reports.len();
    ensure!(failed == 0, FailedPrecondition, "{failed} of {total} devices failed");
    Ok(())
}

/// Every device; or if plugins were named, those of their drivers.
fn device_names(flags: &Flags, registry: &Registry) -> Vec<String> {
    if !flags.device.is_empty() {
        return flags.device.clone();
    }
    let plugins = &flags.plugins.plugin;
    let mut names = Vec::new();
    for found in registry.drivers() {
        let named = matches!(&found.origin, Origin::Library(path) if plugins.contains(path));
        let name = found.driver.name();
        match (plugins.is_empty() || named).then(|| found.driver.devices()) {
            Some(Ok(devices)) => names.extend((0..devices.len()).map(|n| format!("{name}://{n}"))),
            Some(Err(why)) => print::note(format_args!("{name} has no devices: {why}")),
            None => {}
        }
    }
    warn_of_problems(registry);
    names
}

/// The reports that have failures or ran no kernel, and then a row for each.
fn table(reports: &[Report]) -> String {
    let mut rows =
        vec![["device", "passed", "failed", "skipped", "time", "name"].map(String::from)];
    let mut text = String::new();
    for report in reports {
        if report.failed() > 0 || report.lacked_kernels() {
            text += &format!("{report}\n\n");
        }
        rows.push([
            report.device.clone(),
            report.passed().to_string(),
            report.failed().to_string(),
            report.skipped().to_string(),
            format!("{:.1} s", report.time().as_secs_f64()),
            report.device_name.clone(),
        ]);
    }
    text + &print::table(&rows)
}

fn all_json(reports: &[Report]) -> String {
    let sum = |count: fn(&Report) -> usize| reports.iter().map(count).sum::<usize>();
    let parse = |report: &Report| serde_json::from_str(&report.to_json()).expect("it is JSON");
    let all = json!({
        "passed": sum(Report::passed),
        "failed": sum(Report::failed),
        "skipped": sum(Report::skipped),
        "devices": reports.iter().map(parse).collect::<Vec<Value>>(),
    });
    format!("{all:#}")
}
