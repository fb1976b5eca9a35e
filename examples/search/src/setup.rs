//! Downloads and compiles the model, once, into this example's `target/minilm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

const SOURCE: &str = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";

pub fn tokenizer() -> Result<PathBuf> {
    download("tokenizer.json", "tokenizer.json")
}

pub fn module() -> Result<PathBuf> {
    make("minilm.vmfb", || {
        let mlir = make("minilm.mlir", || {
            let mut import = Command::new("iree-import-onnx");
            import.arg(download("onnx/model.onnx", "minilm.onnx")?).arg("--opset-version=17");
            Ok(import)
        })?;
        let mut compile = Command::new("iree-compile");
        compile.arg(mlir).args([
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            "--iree-opt-level=O3",
            // Its kernels need more stack than the compiler allows by default.
            "--iree-llvmcpu-stack-allocation-limit=131072",
        ]);
        Ok(compile)
    })
}

fn download(remote: &str, name: &str) -> Result<PathBuf> {
    make(name, || {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--progress-bar", &format!("{SOURCE}/{remote}")]);
        Ok(curl)
    })
}

/// A file, which the command writes to its `-o` unless an earlier run has.
fn make(name: &str, command: impl FnOnce() -> Result<Command>) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/minilm");
    let (path, partial) = (folder.join(name), folder.join(format!("partial-{name}")));
    if path.exists() {
        return Ok(path);
    }
    fs::create_dir_all(&folder)?;
    let mut command = command()?;
    let program = command.get_program().display().to_string();
    eprintln!("making {name} with {program}");
    let status = command.arg("-o").arg(&partial).status().map_err(|why| {
        format!(
            "can't run {program}: {why}\nthis example needs curl, and \
             `pip install \"iree-base-compiler[onnx]==3.14.0\"`"
        )
    })?;
    if !status.success() {
        return Err(format!("{program} failed ({status})").into());
    }
    fs::rename(partial, &path)?;
    Ok(path)
}
