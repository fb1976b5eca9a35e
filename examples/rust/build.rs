//! Makes a test of each block of Rust in the manual's pages, for `tests/examples/manual.rs`.

use std::path::Path;
use std::{env, fs};

fn main() {
    let tests = ["rust", "kernels"].map(tests_of).concat();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("manual.rs"), tests).unwrap();
}

fn tests_of(name: &str) -> String {
    let path = format!("../../docs/{name}.md");
    println!("cargo::rerun-if-changed={path}");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let mut tests = String::new();
    for (start, fence) in page.match_indices("```rust\n") {
        let code = page[start + fence.len()..].split("```").next().unwrap();
        let line = page[..start].lines().count() + 1;
        let program = match code.contains("fn main() ->") {
            true => code.to_owned(),
            false => {
                format!("fn main() -> Result<(), Box<dyn std::error::Error>> {{ {code} Ok(()) }}")
            }
        };
        tests += &format!(
            "#[test] fn {name}_line_{line}() {{ {program} prepare(); main().unwrap() }}\n"
        );
    }
    assert!(!tests.is_empty(), "{path} has no Rust");
    tests
}
