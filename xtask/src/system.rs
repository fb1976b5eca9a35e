//! Makes sure of the system's packages that the tests need.

use std::env;
use std::process::Command;

use crate::Result;
use crate::process::{install, output};

/// Each program that the C tests run, with its package.
const C_TOOLS: [(&str, &str); 3] =
    [("c++", "g++"), ("pkg-config", "pkg-config"), ("valgrind", "valgrind")];

pub fn set_up_c_tools() -> Result {
    let is_missing = |program| output(Command::new(program).arg("--version")).is_none();
    let (programs, packages): (Vec<_>, Vec<_>) =
        C_TOOLS.into_iter().filter(|&(program, _)| is_missing(program)).unzip();
    if packages.is_empty() { Ok(()) } else { provide(&programs.join(" and "), &packages) }
}

/// Installs the packages of something that is missing in CI; anywhere else that is the user's
/// decision.
pub fn provide(what: &str, packages: &[&str]) -> Result {
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    let is_root = output(Command::new("id").arg("-u")).is_some_and(|id| id.trim() == "0");
    if !(in_ci && is_root) {
        return Err(format!(
            "the tests need {what}. On Debian or Ubuntu, run: sudo apt-get install {}",
            packages.join(" ")
        ));
    }
    install(Command::new("apt-get").args(["update", "-qq"]))?;
    install(
        Command::new("apt-get")
            .args(["install", "-qq", "--yes", "--no-install-recommends"])
            .args(packages)
            .env("DEBIAN_FRONTEND", "noninteractive"),
    )
}
