//! The manual's Rust, run on the modules that the commands of `docs/rust.md` make.

use std::path::Path;
use std::process::Command;
use std::sync::Once;
use std::{env, fs};

const PAGE: &str = include_str!("../../../../docs/rust.md");

include!(concat!(env!("OUT_DIR"), "/manual.rs"));

/// Follows the page in a folder of its own, which becomes the working directory.
fn prepare() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual");
        fs::create_dir_all(&folder).unwrap();
        env::set_current_dir(folder).unwrap();
        let page = PAGE.replace("\r\n", "\n").replace("\\\n", "");
        let source = page.split("```mlir\n").nth(1).unwrap().split("```").next().unwrap();
        fs::write("model.mlir", source).unwrap();

        let program =
            env::var_os("HALVIK_BIN").expect("HALVIK_BIN is unset: run `cargo xtask test`");
        for arguments in page.lines().filter_map(|line| line.strip_prefix("halvik compile ")) {
            let mut compiler = Command::new(&program);
            assert!(
                compiler
                    .arg("compile")
                    .args(arguments.split_whitespace())
                    .status()
                    .unwrap()
                    .success()
            );
        }
    });
}
