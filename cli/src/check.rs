//! `halvik check`: runs each function of a module as a test.

use std::path::PathBuf;

use clap::Args;
use halvik::Result;
use halvik_status::ensure;

use crate::print;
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
    #[arg(long = "expect_failure", alias = "expect-failure")]
    expect_failure: bool,
}

pub fn run(flags: &Flags) -> Result<()> {
    let paths: Vec<_> = flags.module.iter().chain(&flags.file).cloned().collect();
    let setup = flags.setup.open(&paths)?;
    let module = setup.modules.last().expect("clap requires one");
    let all: Vec<_> = halvik::entry_points(module).map(|export| export.name()).collect();
    let tests: Vec<_> = all.iter().filter(|name| name.contains(&flags.filter)).collect();
    ensure!(!all.is_empty(), NotFound, "the module exports no test");
    ensure!(
        !tests.is_empty(),
        NotFound,
        "no test matches the filter; they are: {}",
        all.join(", ")
    );

    let mut failed = 0;
    for name in &tests {
        let function = setup.context()?.function(&format!("{}.{name}", module.name()))?;
        match function.call(&[]) {
            Ok(_) => print::line(format_args!("ok      {name}"))?,
            Err(error) => {
                failed += 1;
                print::line(format_args!("FAILED  {name}: {error}"))?;
            }
        }
    }
    print::line(format_args!("{} passed, {failed} failed", tests.len() - failed))?;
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
