//! Runs other programs, and times the steps of a chore.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

/// Turns an I/O error into a message that names the path.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Runs a command to its end; a failure quotes the command line.
pub fn run(command: &mut Command) -> Result {
    verdict(command.status(), &command_line(command))
}

fn verdict(ended: io::Result<ExitStatus>, line: &str) -> Result {
    match ended {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})")),
        Err(error) => Err(format!("could not start `{line}`: {error}")),
    }
}

/// A command that runs beside others, with its output kept in a file until it ends.
pub struct Background {
    child: io::Result<Child>,
    line: String,
    log: PathBuf,
}

impl Background {
    pub fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log).map_err(at(&log))?;
        command.stdin(Stdio::null()).stderr(file.try_clone().map_err(at(&log))?).stdout(file);
        Ok(Self { child: command.spawn(), line: command_line(command), log })
    }

    /// Waits for it, and prints its output.
    pub fn finish(self) -> Result {
        let ended = self.child.and_then(|mut child| child.wait());
        print!("{}", String::from_utf8_lossy(&fs::read(&self.log).map_err(at(&self.log))?));
        verdict(ended, &self.line)
    }
}

/// Runs an installer. It prints to standard error, because a shell reads the output of `env`.
pub fn install(command: &mut Command) -> Result {
    eprintln!("running `{}`", command_line(command));
    run(command.stdin(Stdio::null()).stdout(io::stderr()))
}

/// What a command prints, if it starts and succeeds.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Whether the system's dynamic linker knows a library.
pub fn has_system_library(name: &str) -> bool {
    ["ldconfig", "/sbin/ldconfig"]
        .into_iter()
        .find_map(|ldconfig| output(Command::new(ldconfig).arg("-p")))
        .is_some_and(|list| list.split_whitespace().any(|word| word == name))
}

/// The files in a folder whose names start and end as given; none if there is no such folder.
pub fn files_named(folder: impl AsRef<Path>, start: &str, end: &str) -> Vec<PathBuf> {
    let entries = folder.as_ref().read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| {
            entry.file_name().to_str().is_some_and(|n| n.starts_with(start) && n.ends_with(end))
        })
        .map(|entry| entry.path())
        .collect()
}

/// The command as one would type it.
pub fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}

/// Quotes a word for a POSIX shell, where it needs that.
pub fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,+@".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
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

    pub fn run(&mut self, name: &'static str, command: &mut Command) -> Result {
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
    fn only_words_that_a_shell_would_change_are_quoted() {
        assert_eq!(quote("--prefix=/a/b.c"), "--prefix=/a/b.c");
        assert_eq!(quote(""), "''");
        assert_eq!(quote("mesa=26.*"), "'mesa=26.*'");
        assert_eq!(quote("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn a_missing_program_is_named_with_its_arguments() {
        let error = run(Command::new("no-such-program-here").arg("a b")).unwrap_err();
        assert!(error.starts_with("could not start `no-such-program-here 'a b'`"), "{error}");
    }
}
