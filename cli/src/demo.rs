//! `halvik demo`: runs `demo/layer.mlir` on every device, and checks it against plain Rust.

use std::time::{Duration, Instant};

use clap::Args;
use halvik::{Array, Context, Device, Module, Requirements, Result, Tensor, Tolerance};
use halvik_base::ensure;
use serde_json::{Value, json};

use crate::devices::{PluginFlags, warn_of_problems};
use crate::print::{self, Format};

/// The same program for each target, with native code before SPIR-V.
const MODULES: [&[u8]; 3] = [
    include_bytes!("../demo/x86_64.vmfb"),
    include_bytes!("../demo/aarch64.vmfb"),
    include_bytes!("../demo/vulkan.vmfb"),
];

const ROWS: usize = 32;
const WIDTH: usize = 64;

#[derive(Args)]
#[command(after_help = "Example:
  halvik demo")]
pub struct Flags {
    #[command(flatten)]
    plugins: PluginFlags,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

/// What happened on one device.
struct Trial {
    uri: String,
    name: String,
    outcome: Result<Option<Duration>>,
}

pub fn run(flags: &Flags) -> Result<()> {
    let registry = flags.plugins.registry()?;
    let modules: Vec<_> = MODULES.into_iter().map(Module::from_bytes).collect::<Result<_>>()?;
    let (mut trials, mut absent) = (Vec::new(), Vec::new());
    for driver in registry.drivers().into_iter().map(|found| found.driver) {
        let listings = driver.devices().unwrap_or_else(|why| {
            absent.push((driver.name().to_owned(), why.to_string()));
            Vec::new()
        });
        trials.extend((0..).zip(listings).map(|(ordinal, listing)| Trial {
            uri: format!("{}://{ordinal}", driver.name()),
            name: listing.name,
            outcome: driver.open(ordinal, &[]).and_then(|it| try_on(&it, &modules)),
        }));
    }
    match flags.format {
        Format::Text => print::line(text(&trials, &absent))?,
        Format::Json => print::json(&json(&trials, &absent))?,
    }
    warn_of_problems(&registry);
    let failure = |it: &Trial| Some(format!("\n  {}: {}", it.uri, it.outcome.as_ref().err()?));
    let failures: String = trials.iter().filter_map(failure).collect();
    ensure!(failures.is_empty(), Internal, "the demo failed:{failures}");
    let passed = trials.iter().any(|trial| matches!(trial.outcome, Ok(Some(_))));
    ensure!(passed, Unavailable, "no device here can run the demo");
    Ok(())
}

fn text(trials: &[Trial], absent: &[(String, String)]) -> String {
    let mut rows = vec![["device", "name", "result", "time"].map(String::from)];
    rows.extend(trials.iter().map(|Trial { uri, name, outcome }| {
        let (result, time) = match outcome {
            Ok(Some(time)) => ("ok", format!("{time:.1?}")),
            Ok(None) => ("not run: it loads none of the demo's formats", String::new()),
            Err(_) => ("FAILED", String::new()),
        };
        [uri.clone(), name.clone(), result.to_owned(), time]
    }));
    let mut text = format!(
        "softmax(x · w) for {ROWS} rows of {WIDTH}, checked against a host computation:\n\n{}",
        print::table(&rows)
    );
    if !absent.is_empty() {
        text += "\n\nDrivers with no device here:";
        text.extend(absent.iter().map(|(driver, why)| format!("\n  {driver}: {why}")));
    }
    text
}

fn json(trials: &[Trial], absent: &[(String, String)]) -> Value {
    let devices = trials.iter().map(|Trial { uri, name, outcome }| match outcome {
        Ok(Some(time)) => {
            json!({"uri": uri, "name": name, "result": "ok", "time_ns": time.as_nanos() as u64})
        }
        Ok(None) => json!({"uri": uri, "name": name, "result": "not run"}),
        Err(why) => json!({"uri": uri, "name": name, "result": "failed", "problem": why.message()}),
    });
    let absent = absent.iter().map(|(name, problem)| json!({"name": name, "problem": problem}));
    json!({"devices": Value::from_iter(devices), "drivers_without_devices": Value::from_iter(absent)})
}

/// The time of a call after the first, or `None` if no module suits the device.
fn try_on(device: &Device, modules: &[Module]) -> Result<Option<Duration>> {
    let Some(module) = modules.iter().find(|it| Requirements::of(it).check(device).is_ok()) else {
        return Ok(None);
    };
    let wave = |count: usize, step: f32| (0..count).map(|i| (i as f32 * step).sin()).collect();
    let (x, w): (Vec<f32>, Vec<f32>) = (wave(ROWS * WIDTH, 0.37), wave(WIDTH * WIDTH, 0.011));
    let shape = |rows: usize| [rows as u64, WIDTH as u64];
    let expected = Array::from_slice(&shape(ROWS), &on_the_host(&x, &w))?;

    let function = Context::new(module, device)?.only_function()?;
    let arguments = [
        Tensor::from_slice(device, &shape(ROWS), &x)?.into(),
        Tensor::from_slice(device, &shape(WIDTH), &w)?.into(),
    ];
    let mut time = Duration::ZERO;
    for _ in 0..2 {
        let start = Instant::now();
        let found = function.call(&arguments)?[0].as_tensor()?.to_array()?;
        time = start.elapsed();
        found.check_matches(&expected, Tolerance::of(found.element_type()))?;
    }
    Ok(Some(time))
}

fn on_the_host(x: &[f32], w: &[f32]) -> Vec<f32> {
    let softmax_of_product = |row: &[f32]| {
        let dot = |column: usize| (0..WIDTH).map(|k| row[k] * w[k * WIDTH + column]).sum::<f32>();
        let powers: Vec<f32> = (0..WIDTH).map(|column| dot(column).exp()).collect();
        let sum: f32 = powers.iter().sum();
        powers.into_iter().map(move |power| power / sum)
    };
    x.chunks(WIDTH).flat_map(softmax_of_product).collect()
}
