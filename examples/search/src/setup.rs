//! Downloads the model, once, into this example's `target/minilm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

const SOURCE: &str = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";

pub fn tokenizer() -> Result<PathBuf> {
    download("tokenizer.json", "tokenizer.json")
}

pub fn model() -> Result<PathBuf> {
    download("onnx/model.onnx", "minilm.onnx")
}

fn download(remote: &str, name: &str) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/minilm");
    let (path, partial) = (folder.join(name), folder.join(format!("partial-{name}")));
    if path.exists() {
        return Ok(path);
    }
    fs::create_dir_all(&folder)?;
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--progress-bar", &format!("{SOURCE}/{remote}"), "-o"]);
    let status = curl.arg(&partial).status().map_err(|why| format!("can't run curl: {why}"))?;
    if !status.success() {
        return Err(format!("curl failed ({status})").into());
    }
    fs::rename(partial, &path)?;
    Ok(path)
}
