//! The environment variables that the tests run with.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::process::quote;

/// Variables to give a command, or to print for a shell.
#[derive(Clone, Default)]
pub struct Environment {
    values: Vec<(&'static str, PathBuf)>,
    search_paths: Vec<(&'static str, PathBuf)>,
}

impl Environment {
    pub fn set(&mut self, name: &'static str, value: PathBuf) {
        self.values.push((name, value));
    }

    /// Puts a folder in front of those that a search path already has.
    pub fn prepend(&mut self, name: &'static str, folder: PathBuf) {
        self.search_paths.push((name, folder));
    }

    pub fn apply(&self, command: xshell::Cmd) -> Command {
        let mut command = Command::from(command);
        command.envs(self.values.iter().cloned());
        for (name, folder) in &self.search_paths {
            let mut joined = folder.clone().into_os_string();
            let earlier = command.get_envs().find(|it| it.0 == *name).and_then(|it| it.1);
            let rest = earlier.map(Into::into).or_else(|| env::var_os(name));
            if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                joined.push(if cfg!(windows) { ";" } else { ":" });
                joined.push(rest);
            }
            command.env(name, joined);
        }
        command
    }

    /// Lines for a POSIX shell. Search paths extend the shell's values and not this process's,
    /// to which `cargo run` has added folders of its own.
    pub fn shell_exports(&self) -> String {
        let export = |name, path: &PathBuf| format!("export {name}={}", quote(path.as_ref()));
        let values = self.values.iter().map(|(name, value)| export(name, value) + "\n");
        let extend = |name, folder| format!("{}\"${{{name}:+:${name}}}\"\n", export(name, folder));
        let search_paths = self.search_paths.iter().map(|(name, folder)| extend(name, folder));
        values.chain(search_paths).collect()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_what_was_exported() {
        let mut environment = Environment::default();
        environment.set("XTASK_VALUE", "/it's a $path".into());
        environment.prepend("XTASK_UNSET", "/first".into());
        environment.prepend("XTASK_LIST", "/my libs".into());
        let script =
            environment.shell_exports() + r#"echo "$XTASK_VALUE|$XTASK_UNSET|$XTASK_LIST""#;
        let printed = Command::new("sh").args(["-c", &script]).env("XTASK_LIST", "/old").output();
        assert_eq!(printed.unwrap().stdout, b"/it's a $path|/first|/my libs:/old\n");
    }
}
