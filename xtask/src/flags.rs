//! The flags of a chore, which its usage text declares.

use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};

use crate::Result;

pub struct Flags(Vec<(String, OsString)>);

impl Flags {
    /// Reads `--name`, `--name VALUE` and `--name=VALUE`. A flag is known if a line of `usage`
    /// begins with it, and takes a value if one space and a word follow it there. For `--help` it
    /// prints `usage`, and returns `None`.
    pub fn parse(args: &[OsString], usage: &str) -> Result<Option<Self>> {
        let (mut found, mut args) = (Vec::new(), args.iter());
        while let Some(arg) = args.next() {
            let text = arg.to_str().ok_or_else(|| format!("{arg:?} is not UTF-8"))?;
            if matches!(text, "--help" | "-h") {
                println!("{usage}");
                return Ok(None);
            }
            let (name, joined) = text.split_once('=').map_or((text, None), |it| (it.0, Some(it.1)));
            let rest = usage.lines().find_map(|line| line.strip_prefix(&format!("  {name} ")));
            let value = match (rest.map(|rest| !rest.starts_with(' ')), joined) {
                (Some(true), Some(value)) => value.into(),
                (Some(true), None) => args.next().ok_or(format!("{name} needs a value"))?.clone(),
                (Some(false), None) => OsString::new(),
                _ => return Err(format!("unexpected `{text}`\n\n{usage}")),
            };
            found.push((name.to_owned(), value));
        }
        Ok(Some(Self(found)))
    }

    pub fn value(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_os_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// The value as an absolute path.
    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        self.value(name).map(path::absolute).transpose().map_err(|error| format!("{name}: {error}"))
    }
}
