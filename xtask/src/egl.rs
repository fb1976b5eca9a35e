//! Makes sure of headless EGL with Mesa's llvmpipe, on which the `gl` driver is tested.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::Result;
use crate::process::{files_named, has_system_library, install, output};

const PACKAGES: [&str; 3] = ["libegl1", "libegl-mesa0", "libgl1-mesa-dri"];

/// Installs the system packages in CI; anywhere else that is the user's decision.
pub fn set_up() -> Result {
    if is_installed() {
        return Ok(());
    }
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    let is_root = output(Command::new("id").arg("-u")).is_some_and(|id| id.trim() == "0");
    if !(in_ci && is_root) {
        return Err(format!(
            "EGL with Mesa's software renderer is missing. On Debian or Ubuntu, run: \
             sudo apt-get install {}",
            PACKAGES.join(" ")
        ));
    }
    install(Command::new("apt-get").args(["update", "-qq"]))?;
    install(
        Command::new("apt-get")
            .args(["install", "-qq", "--yes", "--no-install-recommends"])
            .args(PACKAGES)
            .env("DEBIAN_FRONTEND", "noninteractive"),
    )
}

fn is_installed() -> bool {
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    // Since Mesa 24.2 every renderer is in one library.
    let has_renderer = [multiarch.as_str(), "/usr/lib64", "/usr/lib"].iter().any(|folder| {
        Path::new(folder).join("dri/swrast_dri.so").exists()
            || !files_named(folder, "libgallium", ".so").is_empty()
    });
    has_renderer && has_system_library("libEGL.so.1") && has_system_library("libEGL_mesa.so.0")
}
