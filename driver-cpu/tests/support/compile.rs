//! Compiles the tests' kernels with `iree-compile`.

use std::path::Path;
use std::process::Command;

/// The ELF file for `tests/kernels/NAME.mlir`, for `triple` or else for this machine.
pub fn compile(name: &str, triple: Option<&str>) -> Vec<u8> {
    let tools = std::env::var_os("HALVIK_TOOLS").expect(
        "HALVIK_TOOLS must name the folder that holds iree-compile; run `cargo xtask test`",
    );
    let output = Command::new(Path::new(&tools).join("iree-compile"))
        .arg(format!("{}/tests/kernels/{name}.mlir", env!("CARGO_MANIFEST_DIR")))
        .args([
            "--compile-mode=hal-executable",
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=generic",
            "--iree-llvmcpu-stack-allocation-limit=2097152",
        ])
        .args(triple.map(|triple| format!("--iree-llvmcpu-target-triple={triple}")))
        .output()
        .expect("can't run iree-compile; run `cargo xtask test`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
