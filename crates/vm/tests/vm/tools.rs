//! Builds test modules with IREE's assembler and compiler.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use halvik_base::{Code, Error, Result};
use halvik_vm::{Context, Module, Value};

pub fn tool(name: &str) -> Command {
    let folder = std::env::var_os("HALVIK_TOOLS").expect(
        "HALVIK_TOOLS must name the folder with IREE's tools; `cargo xtask test` sets it up",
    );
    Command::new(PathBuf::from(folder).join(name))
}

/// Runs a tool to its end and returns what it printed.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

fn build(name: &str, file: &str, source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), source).unwrap();
    output(tool(name).current_dir(folder.path()).args(flags).arg(file));
    fs::read(folder.path().join("out.vmfb")).unwrap()
}

pub fn assemble(source: &str) -> Vec<u8> {
    build("iree-as-module", "test.vmasm", source, &["--output=out.vmfb"])
}

pub fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    build("iree-compile", "test.mlir", source, &[flags, &["-o", "out.vmfb"]].concat())
}

pub fn module(source: &str) -> Module {
    Module::from_bytes(assemble(source)).unwrap()
}

pub fn context_of(module: &Module) -> Context {
    let mut context = Context::new();
    context.add_module(module).unwrap();
    context
}

pub fn call(context: &mut Context, name: &str, arguments: &[Value]) -> Result<Vec<Value>> {
    let function = context.function(name)?;
    context.call(&function, arguments)
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, code: Code, words: &str) -> Error {
    let error = result.expect_err(words);
    assert!(
        error.code() == code && error.message().contains(words),
        "expected {code} with {words:?}, got {error:?}"
    );
    error
}
