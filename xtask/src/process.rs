//! Runs other programs, and times the steps of a chore.
//!
//! `Cmd::run` would close the command's standard input, and can't redirect its output.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use xshell::{Cmd, Shell};

use crate::Result;

/// Runs a command to its end; a failure quotes the command line.
pub fn run(command: impl Into<Command>) -> Result {
    let mut command = command.into();
    verdict(command.status(), &command)
}

fn verdict(ended: io::Result<ExitStatus>, command: &Command) -> Result {
    let line = command_line(command);
    let status = ended.with_context(|| format!("could not start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Starts a command with its output going to `log`. The function returned waits, and prints that.
pub fn start(sh: &Shell, mut command: Command, log: &Path) -> Result<impl FnOnce() -> Result> {
    let file = File::create(log).with_context(|| log.display().to_string())?;
    let child = command.stdin(Stdio::null()).stderr(file.try_clone()?).stdout(file).spawn();
    Ok(move || {
        let ended = child.and_then(|mut child| child.wait());
        print!("{}", String::from_utf8_lossy(&sh.read_binary_file(log)?));
        verdict(ended, &command)
    })
}

/// Runs an installer. It prints to standard error, because a shell reads the output of `env`.
pub fn install(command: Cmd) -> Result {
    let mut command = Command::from(command);
    eprintln!("running `{}`", command_line(&command));
    verdict(command.stdin(Stdio::null()).stdout(io::stderr()).status(), &command)
}

/// The command as one would type it.
pub fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(quote).collect::<Vec<_>>().join(" ")
}

/// Quotes a word for a POSIX shell, where it needs that.
pub fn quote(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    shlex::try_quote(&word).expect("paths and arguments hold no NUL").into_owned()
}

/// The steps of a chore. Their times are printed when it ends, whether or not it succeeded.
#[derive(Default)]
pub struct Steps {
    finished: Vec<(&'static str, Duration, bool)>,
}

impl Steps {
    pub fn time<T>(&mut self, name: &'static str, step: impl FnOnce() -> Result<T>) -> Result<T> {
        eprintln!("\n==> {name}");
        let start = Instant::now();
        let result = step();
        eprintln!("<== {name}: {:.1} s", start.elapsed().as_secs_f64());
        self.finished.push((name, start.elapsed(), result.is_ok()));
        result
    }

    pub fn run(&mut self, name: &'static str, command: impl Into<Command>) -> Result {
        self.time(name, || run(command))
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        eprintln!();
        for (name, time, passed) in &self.finished {
            let verdict = if *passed { "ok" } else { "FAILED" };
            eprintln!("{name:<14}{:>8.1} s  {verdict}", time.as_secs_f64());
        }
        let total: Duration = self.finished.iter().map(|(_, time, _)| time).sum();
        eprintln!("{:<14}{:>8.1} s", "total", total.as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named_with_its_arguments() {
        let sh = Shell::new().unwrap();
        let error = run(xshell::cmd!(sh, "no-such-program-here 'a b'")).unwrap_err().to_string();
        assert!(error.starts_with("could not start `no-such-program-here 'a b'`"), "{error}");
    }
}
