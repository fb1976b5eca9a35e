//! Verifies a module and prints its bytecode: `cargo run -p halvik-vm --example disassemble FILE`.

use std::io::{self, Write};
use std::time::Instant;

use halvik_base::{Result, error};
use halvik_vm::Module;

fn main() -> Result<()> {
    let path =
        std::env::args_os().nth(1).ok_or_else(|| error!(InvalidArgument, "name a .vmfb file"))?;
    let start = Instant::now();
    let module = Module::open(path)?;
    eprintln!("verified {} bytes of bytecode in {:.0?}", module.bytecode_size(), start.elapsed());
    Ok(write!(io::BufWriter::new(io::stdout()), "{}", module.disassemble())?)
}
