//! The `halvik` program. Each subcommand is a module with its flags and its `run`.

#![forbid(unsafe_code)]

mod bench;
mod call;
mod check;
mod conformance;
mod demo;
mod devices;
mod dispatch;
mod inputs;
mod inspect;
mod output_file;
mod outputs;
mod params;
mod print;
mod profile;
mod run;
mod setup;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs compiled tensor programs and compute kernels on any device.
#[derive(Parser)]
#[command(name = "halvik", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Call a function of a compiled module
    Run(run::Flags),
    /// Time calls of a function of a compiled module
    Bench(bench::Flags),
    /// Run a WGSL kernel on tensors
    Dispatch(dispatch::Flags),
    /// List, convert or extract the parameters in weight files
    Params(params::Flags),
    /// Describe a compiled module, and say whether it can run here
    Inspect(inspect::Flags),
    /// Run each function of a compiled module as a test
    Check(check::Flags),
    /// List the drivers and their devices
    Devices(devices::Flags),
    /// Check that a driver keeps its contract
    Conformance(conformance::Flags),
    /// Run a small built-in program on every device, and check the results
    Demo(demo::Flags),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(flags) => run::run(&flags),
        Command::Bench(flags) => bench::run(&flags),
        Command::Dispatch(flags) => dispatch::run(&flags),
        Command::Params(flags) => params::run(&flags),
        Command::Inspect(flags) => inspect::run(&flags),
        Command::Check(flags) => check::run(&flags),
        Command::Devices(flags) => devices::run(&flags),
        Command::Conformance(flags) => conformance::run(&flags),
        Command::Demo(flags) => demo::run(&flags),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}
