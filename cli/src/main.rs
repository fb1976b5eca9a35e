//! The `halvik` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    let program = Vec::from_iter(std::env::current_exe().map(Into::into));
    halvik_cli::main(&program, None, std::env::args_os()).into()
}
