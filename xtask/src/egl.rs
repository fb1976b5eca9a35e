//! Makes sure of headless EGL with Mesa's llvmpipe, on which the `gl` driver is tested.

use std::env;
use std::path::Path;

use crate::process::{files_named, has_system_library};
use crate::{Result, system};

const PACKAGES: [&str; 3] = ["libegl1", "libegl-mesa0", "libgl1-mesa-dri"];

pub fn set_up() -> Result {
    if is_installed() {
        Ok(())
    } else {
        system::provide("EGL with Mesa's software renderer", &PACKAGES)
    }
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
