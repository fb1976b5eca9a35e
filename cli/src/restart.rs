//! Finds the command that starts this program again, which may be running inside an interpreter.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use halvik::Result;
use halvik_base::bail;

/// What goes before a subcommand, for a program that was given `args`, its name first.
pub fn command(args: &[OsString]) -> Result<Vec<OsString>> {
    let own: Vec<_> = env::args_os().collect();
    match args.split_first() {
        _ if own == args => Ok(vec![env::current_exe()?.into()]),
        // A script names its interpreter. `current_exe` would resolve the link that makes a Python
        // that of a virtual environment.
        Some((name, _)) if is_program(Path::new(name)) => Ok(vec![name.clone()]),
        // Such as `python -m halvik`.
        Some((_, rest)) if own.len() > rest.len() && own.ends_with(rest) => {
            Ok(own[..own.len() - rest.len()].to_vec())
        }
        _ => bail!(
            FailedPrecondition,
            "this runs inside another program, so it can't start workers; use the halvik command"
        ),
    }
}

#[cfg(unix)]
fn is_program(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let can_run = |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
    // A bare name would be looked up on the search path.
    path.components().count() > 1
        && path.extension().is_none()
        && path.metadata().is_ok_and(can_run)
}

#[cfg(not(unix))]
fn is_program(path: &Path) -> bool {
    path.components().count() > 1 && path.with_extension("exe").is_file()
}
