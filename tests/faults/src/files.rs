//! The compiled program and its weights, on disk so that other processes can use them.

use std::path::{Path, PathBuf};
use std::process::Command;

use halvik::hal::DeviceKind;
use halvik::parameters::{Entry, Index};
use halvik::{Device, Module, Result};

/// A folder with `program.mlir` compiled for the CPU and for Vulkan, and a file for each weight.
#[derive(Clone, Debug)]
pub struct Files(pub PathBuf);

impl Files {
    /// The program's source.
    pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/program.mlir");
    /// The parameter `scale`.
    pub const SCALE: [i32; 16] = [3, -1, 4, 1, -5, 9, 2, 6, -5, 3, 5, 8, -9, 7, 9, 3];
    /// The parameter `shift`.
    pub const SHIFT: [i32; 16] = [2, 7, -1, 8, 2, 8, 1, -8, 2, 8, 4, 5, 9, 0, -4, 5];

    /// Fills `folder`.
    pub fn make(folder: &Path) -> Result<Self> {
        let tools = std::env::var_os("HALVIK_TOOLS");
        let tools = PathBuf::from(tools.expect("HALVIK_TOOLS is unset: run through `cargo xtask`"));
        for target in ["local", "vulkan"] {
            let status = Command::new(tools.join("iree-compile"))
                .args([Self::SOURCE, &format!("--iree-hal-target-device={target}")])
                .arg("--iree-hal-local-target-device-backends=llvm-cpu")
                .args(["--iree-llvmcpu-target-cpu=generic", "-o"])
                .arg(folder.join(format!("{target}.vmfb")))
                .status()?;
            assert!(status.success(), "the program doesn't compile for {target}");
        }
        let files = Self(folder.to_owned());
        for (key, values) in [("scale", Self::SCALE), ("shift", Self::SHIFT)] {
            let mut index = Index::new();
            index.add(Entry::from_memory(key, bytemuck::bytes_of(&values).to_vec()))?;
            index.save(files.weight(key))?;
        }
        Ok(files)
    }

    /// The module for `device`.
    pub fn module(&self, device: &Device) -> Result<Module> {
        let is_cpu = device.info().kind == DeviceKind::Cpu;
        Module::open(self.0.join(if is_cpu { "local.vmfb" } else { "vulkan.vmfb" }))
    }

    /// The archive that has this parameter.
    pub fn weight(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.irpa"))
    }
}
