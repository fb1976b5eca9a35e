//! Where the sources, the build products and the installed tools are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::process::at;

/// The checkout and its target folder, both as absolute paths.
pub struct Project {
    pub root: PathBuf,
    pub target: PathBuf,
}

impl Project {
    pub fn locate() -> Result<Self> {
        // Cargo's value at run time stays right when a built checkout is moved.
        let manifest = env::var_os("CARGO_MANIFEST_DIR")
            .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
        let root = manifest.parent().ok_or("xtask is not inside a workspace")?.to_owned();
        let target = match env::var_os("CARGO_TARGET_DIR") {
            Some(folder) => std::path::absolute(&folder).map_err(at(Path::new(&folder)))?,
            None => root.join("target"),
        };
        Ok(Self { root, target })
    }

    /// The folder of something that setup installs.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.target.join("tools").join(name)
    }

    /// The `halvik` program in a Cargo profile's folder.
    pub fn program(&self, profile: &str) -> PathBuf {
        self.target.join(profile).join(format!("halvik{}", env::consts::EXE_SUFFIX))
    }

    /// A Cargo command for the workspace, which builds into the target folder.
    pub fn cargo(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        command.args(args).current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        // `cargo run` describes this crate in the environment. A build script that watches those
        // variables would run again whenever one switches between xtask and plain Cargo.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                command.env_remove(name);
            }
        }
        command
    }
}
