//! Times opening each weight file that is named: the least CPU time of nine tries.

use std::time::Duration;

use cpu_time::ProcessTime;
use halvik_params::{Index, Mode};

fn main() -> halvik_status::Result<()> {
    for path in std::env::args_os().skip(1) {
        let (mut best, mut entries) = (Duration::MAX, 0);
        for _ in 0..9 {
            let start = ProcessTime::now();
            let index = Index::open(&path, Mode::Map)?;
            (best, entries) = (best.min(start.elapsed()), index.len());
        }
        println!("{}: {entries} entries in {best:.2?}", path.display());
    }
    Ok(())
}
