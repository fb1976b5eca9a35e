//! The `halvik` program as a function, so that the Python package can provide the command too.
//!
//! **This crate is internal to Halvik.** Anything in it may change in any release.
//!
//! Each subcommand is a module with its flags and its `run`.

#![forbid(unsafe_code)]

mod array_files;
mod bench;
mod call;
mod check;
mod compile;
mod completions;
mod conformance;
mod demo;
mod devices;
mod dispatch;
mod flagfile;
mod inputs;
mod inspect;
mod output_file;
mod outputs;
mod params;
mod print;
mod profile;
mod ranks;
mod run;
mod selftest;
mod setup;
mod text_file;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use halvik::Result;
use halvik::compile::Python;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const MISUSE: u8 = 2;

/// Runs compiled tensor programs and compute kernels on any device.
#[derive(Parser)]
#[command(name = "halvik", bin_name = "halvik", version)]
#[command(after_help = "Examples:
  halvik demo
  halvik run --module=model.onnx --input=@x.npy --output=@y.npy
  halvik compile model.onnx -o model.vmfb
  halvik inspect model.vmfb

`halvik COMMAND --help` has each command's flags, and more examples.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile an ONNX model, or MLIR, to a module
    Compile(compile::Flags),
    /// Call a model, or a function of a compiled module
    Run(run::Flags),
    /// Time such calls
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
    /// Check every device of this machine, and print a report to send us
    Selftest(selftest::Flags),
    /// Run a small built-in program on every device, and check the results
    Demo(demo::Flags),
    /// Print a script that makes a shell complete this program's commands and flags
    Completions(completions::Flags),
}

/// Runs the program with `args`, of which the first is its name, and returns its exit status: 0 for
/// success, 1 for a failure and 2 for a mistake in the flags.
///
/// `program` is the command that runs this function, such as `python -m halvik`. `conformance` and
/// `selftest` run their cases in child processes, which they start with that. `python` is the one
/// that models are compiled with, if the program is running in it.
pub fn main(
    program: &[OsString],
    python: Option<&Python>,
    args: impl IntoIterator<Item = OsString>,
) -> u8 {
    let args: Vec<_> = args.into_iter().collect();
    let fail = |error, status| {
        print::note(format_args!("error: {}", ranks::blame(error)));
        halvik::channel::report_failure(status);
        status
    };
    let expanded = ranks::substitute(&args).and_then(|it| flagfile::expand(&it));
    let expanded = match expanded.and_then(|it| ranks::substitute(&it)) {
        Ok(expanded) => expanded,
        Err(error) => return fail(error, MISUSE),
    };
    match grammar().try_get_matches_from(expanded).and_then(|it| Arguments::from_arg_matches(&it)) {
        Ok(parsed) => run(&parsed.command, program, python)
            .inspect_err(compile::die_if_interrupted)
            .map_or_else(|it| fail(it, FAILURE), |()| SUCCESS),
        // Help and the version come this way too.
        Err(message) => {
            let _ = message.print();
            if message.use_stderr() { MISUSE } else { SUCCESS }
        }
    }
}

fn run(command: &Command, program: &[OsString], python: Option<&Python>) -> Result<()> {
    match command {
        Command::Compile(flags) => compile::run(flags, python),
        Command::Run(flags) => run::run(flags, python),
        Command::Bench(flags) => bench::run(flags, python),
        Command::Dispatch(flags) => dispatch::run(flags),
        Command::Params(flags) => params::run(flags),
        Command::Inspect(flags) => inspect::run(flags),
        Command::Check(flags) => check::run(flags, python),
        Command::Devices(flags) => devices::run(flags),
        Command::Conformance(flags) => conformance::run(flags, program),
        Command::Selftest(flags) => selftest::run(flags, program),
        Command::Demo(flags) => demo::run(flags),
        Command::Completions(flags) => completions::run(flags, grammar()),
    }
}

fn grammar() -> clap::Command {
    with_shared_rules(Arguments::command())
}

/// Every command takes flag files, choices in any case, and the later of two values for one flag.
fn with_shared_rules(command: clap::Command) -> clap::Command {
    if command.has_subcommands() {
        return command.mut_subcommands(with_shared_rules);
    }
    let any_case = |arg: clap::Arg| {
        let takes_values = arg.get_action().takes_values();
        arg.ignore_case(takes_values)
    };
    command.mut_args(any_case).arg(flagfile::flag()).args_override_self(true)
}
