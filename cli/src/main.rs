//! The `halvik` program.

use std::process::ExitCode;

fn main() -> ExitCode {
    halvik_cli::main(std::env::args_os()).into()
}
