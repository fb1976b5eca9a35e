//! The compiled kernels that are checked in are what their sources compile to.

#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn the_build_script_makes_the_same_files_again() {
    let tools = env::var("HALVIK_TOOLS").expect("HALVIK_TOOLS is unset; run `cargo xtask test`");
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels");
    let built = tempfile::tempdir().unwrap();
    let mut build = Command::new("sh");
    build.arg(sources.join("build.sh")).arg(built.path());
    assert!(
        build.env("PATH", tools + ":" + &env::var("PATH").unwrap()).status().unwrap().success()
    );

    let files = Vec::from_iter(fs::read_dir(built.path()).unwrap().map(Result::unwrap));
    assert_eq!(files.len(), 12);
    for file in files {
        let (new, name) = (fs::read(file.path()).unwrap(), file.file_name());
        assert!(fs::read(sources.join(&name)).unwrap() == new, "{name:?} is stale; run build.sh");
    }
}
