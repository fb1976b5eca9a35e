//! `cargo xtask cross`: builds for a system that this machine isn't, and tests it in an emulator.

mod aarch64;
mod races;
mod toolchain;
mod windows;
mod wine;

use std::ffi::OsString;

use anyhow::{bail, ensure};

use self::toolchain::Toolchain;
use crate::process::{Steps, run};
use crate::project::Project;
use crate::{Result, help};

const USAGE: &str = "\
usage: cargo xtask cross SYSTEM [STEP...]

  aarch64  AArch64 Linux, under qemu-user
  windows  x86-64 Windows, under Wine
  check    Only run clippy for Windows, macOS and AArch64 Linux

The steps are named as they run. Name some to run only those.";

/// The targets that are type-checked, with the toolchains that users have there.
const CHECKED: [&str; 3] =
    ["x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu", "aarch64-apple-darwin"];

type Test = fn(&Project, &mut Plan) -> Result;

pub fn cross(project: &Project, args: &[OsString]) -> Result {
    let Some((system, wanted)) = args.split_first() else { bail!("name a system\n\n{USAGE}") };
    let (test, steps): (Test, &[&str]) = match &*system.to_string_lossy() {
        "--help" | "-h" => return help(USAGE),
        "check" if wanted.is_empty() => return clippy(project, &CHECKED),
        "aarch64" => (aarch64::test, &aarch64::STEPS),
        "windows" => (windows::test, &windows::STEPS),
        other => bail!("unknown system `{other}`\n\n{USAGE}"),
    };
    let are_known = wanted.iter().all(|it| steps.iter().any(|step| step == it));
    ensure!(are_known, "the steps are: {}", steps.join(", "));
    let mut plan = Plan { wanted: wanted.to_vec(), ..Plan::default() };
    test(project, &mut plan)?;
    ensure!(plan.failed.is_empty(), "these steps failed: {}", plan.failed.join(", "));
    Ok(())
}

/// CI has time only for the two systems that are emulated.
pub fn check(project: &Project) -> Result {
    clippy(project, &CHECKED[..2])
}

fn clippy(project: &Project, targets: &[&str]) -> Result {
    let clippy = Toolchain::install(project)?.cargo("clippy", targets);
    run(clippy.args("--workspace --all-targets --keep-going -- -D warnings".split(' ')))
}

/// The steps that were asked for. One that fails doesn't keep the others from running.
#[derive(Default)]
struct Plan {
    wanted: Vec<OsString>,
    failed: Vec<&'static str>,
    steps: Steps,
}

impl Plan {
    fn step(&mut self, name: &'static str, step: impl FnOnce() -> Result) {
        if (self.wanted.is_empty() || self.wanted.iter().any(|it| it == name))
            && let Err(error) = self.steps.time(name, step)
        {
            eprintln!("error: {error:#}");
            self.failed.push(name);
        }
    }
}
