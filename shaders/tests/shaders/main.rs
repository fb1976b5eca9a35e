//! The crate's tests, as one program. They run prepared IR in a small interpreter and compare with
//! plain Rust; the GPU driver's tests compare it with what Vulkan makes of the compiler's kernels.

mod assemble;
mod bad_input;
mod container;
mod dispatch;
mod interpret;
mod passes;
mod translation;
mod wgsl;

use std::path::PathBuf;

use halvik_shaders::{Kernel, Options, Source};

fn tool(name: &str) -> PathBuf {
    let tools = std::env::var_os("HALVIK_TOOLS");
    PathBuf::from(tools.expect("HALVIK_TOOLS is unset: run `cargo xtask test`")).join(name)
}

/// A module stores its executables uncompressed, each behind a header that gives its size.
fn executables(module: &[u8]) -> impl Iterator<Item = &[u8]> {
    module.windows(12).enumerate().filter_map(|(start, header)| {
        let size = header.strip_prefix(b"VKE1\0\0\0\0")?.try_into().unwrap();
        Some(&module[start..][..64 + u32::from_le_bytes(size) as usize])
    })
}

fn load_spirv(bytes: &[u8]) -> Kernel {
    halvik_shaders::load(&Source::new("spirv", bytes)).unwrap().remove(0)
}

fn load_wgsl(text: &str) -> Kernel {
    halvik_shaders::load(&Source::new("wgsl", text.as_bytes())).unwrap().remove(0)
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

#[track_caller]
fn assert_says(error: &halvik_base::Error, parts: &[&str]) {
    for part in parts {
        assert!(error.message().contains(part), "expected `{part}` in: {error}");
    }
}
