//! `--flagfile`, as IREE's tools take it: a flag on each line, and comments after `#` or `//`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, value_parser};
use halvik::Result;
use halvik_base::{bail, ensure, error};
use os_str_bytes::OsStrBytesExt;

use crate::text_file;

const FLAG: &str = "--flagfile";
/// Which also ends files that name each other.
const MOST_FILES: usize = 100;

/// The flag for help and completions. It never reaches the parser.
pub fn flag() -> Arg {
    Arg::new("flagfile")
        .long("flagfile")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .action(ArgAction::Append)
        .help("Read flags from a file that has one on each line [repeatable]")
}

/// `args` with each flag file replaced by its flags.
pub fn expand(args: &[OsString]) -> Result<Vec<OsString>> {
    let (mut expansion, mut args) = (Expansion::default(), args.iter());
    while let Some(arg) = args.next() {
        let joined = arg.strip_prefix(FLAG).and_then(|it| it.strip_prefix('='));
        if arg == "--" {
            expansion.args.extend([arg].into_iter().chain(args.by_ref()).cloned());
        } else if arg == FLAG {
            let path = args.next().ok_or_else(|| error!(InvalidArgument, "{FLAG} needs a file"))?;
            expansion.include(path.as_ref())?;
        } else if let Some(path) = joined {
            expansion.include(path.as_ref())?;
        } else {
            expansion.args.push(arg.clone());
        }
    }
    Ok(expansion.args)
}

#[derive(Default)]
struct Expansion {
    args: Vec<OsString>,
    files: usize,
}

impl Expansion {
    fn include(&mut self, path: &Path) -> Result<()> {
        let name = path.display();
        self.files += 1;
        ensure!(
            self.files <= MOST_FILES,
            InvalidArgument,
            "over {MOST_FILES} flag files were read; does {name} name itself?"
        );
        let text = text_file::read(path)
            .map_err(|error| error.context(format_args!("can't read the flag file {name}")))?;
        let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
        for (number, line) in (1..).zip(lines) {
            if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
                continue;
            }
            if !line.starts_with("--") {
                bail!(
                    InvalidArgument,
                    "{name}:{number}: expected a flag, such as --device=vulkan, found \"{:.60}\"",
                    line.escape_debug().to_string()
                );
            }
            match split(line) {
                (FLAG, Some(inner)) => self.include(inner.as_ref())?,
                (FLAG, None) => bail!(InvalidArgument, "{name}:{number}: {FLAG} needs a file"),
                (flag, Some(value)) => self.args.push(format!("{flag}={value}").into()),
                (flag, None) => self.args.push(flag.into()),
            }
        }
        Ok(())
    }
}

/// The flag and its value, which follows `=` or a space, and may be in quotes.
fn split(line: &str) -> (&str, Option<&str>) {
    let Some(end) = line.find(|c: char| c == '=' || c.is_whitespace()) else { return (line, None) };
    let (flag, rest) = (&line[..end], line[end..].trim_start());
    let value = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    (flag, Some(inside('"').or_else(|| inside('\'')).unwrap_or(value)))
}
