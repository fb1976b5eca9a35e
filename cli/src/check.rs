//! `halvik check`: runs each function of a module as a test.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use halvik::Result;
use halvik::compile::Python;
use halvik_base::ensure;
use serde_json::json;

use crate::print::{self, Format};
use crate::setup::SetupFlags;

#[derive(Args)]
#[command(after_help = "A test is a function with no arguments that asserts with the `check` \
dialect. Each gets a context of its own.

Example:
  halvik check tests.vmfb --device=vulkan")]
pub struct Flags {
    /// The compiled tests (.vmfb)
    #[arg(value_name = "FILE", required_unless_present = "module")]
    file: Option<PathBuf>,
    /// The same, or with FILE, a module that the tests call [repeatable]
    #[arg(long, value_name = "FILE")]
    module: Vec<PathBuf>,
    #[command(flatten)]
    setup: SetupFlags,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    filter: String,
    /// Succeed only if a test fails
    #[arg(long = "expect_failure", alias = "expect-failure", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_default_value = true)]
    expect_failure: bool,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags, python: Option<&Python>) -> Result<()> {
    let paths: Vec<_> = flags.module.iter().chain(&flags.file).cloned().collect();
    let setup = flags.setup.open(&paths, python)?;
    let module = setup.modules().last().expect("clap requires one");
    let all: Vec<_> = halvik::entry_points(module).map(|export| export.name()).collect();
    let tests: Vec<_> = all.iter().filter(|name| name.contains(&flags.filter)).collect();
    ensure!(!all.is_empty(), NotFound, "the module exports no test");
    ensure!(
        !tests.is_empty(),
        NotFound,
        "no test matches the filter; they are: {}",
        all.join(", ")
    );

    let (mut failed, mut records) = (0, Vec::new());
    for name in &tests {
        let function = setup.builder().build()?.function(&format!("{}.{name}", module.name()))?;
        let problem = function.call(&[]).err().map(|error| error.to_string());
        failed += usize::from(problem.is_some());
        match (flags.format, problem) {
            (Format::Text, None) => print::line(format_args!("ok      {name}"))?,
            (Format::Text, Some(why)) => print::line(format_args!("FAILED  {name}: {why}"))?,
            (Format::Json, problem) => {
                records.push(json!({"name": name, "passed": problem.is_none(), "problem": problem}))
            }
        }
    }
    let passed = tests.len() - failed;
    match flags.format {
        Format::Text => print::line(format_args!("{passed} passed, {failed} failed"))?,
        Format::Json => {
            print::json(&json!({"passed": passed, "failed": failed, "tests": records}))?
        }
    }
    match flags.expect_failure {
        true => {
            ensure!(failed > 0, FailedPrecondition, "a failure was expected, but all tests passed")
        }
        false => {
            ensure!(failed == 0, FailedPrecondition, "{failed} of {} tests failed", tests.len())
        }
    }
    Ok(())
}
