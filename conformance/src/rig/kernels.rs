//! The suite's own kernels, in each format that it has them for. `kernels/build.sh` makes them.

use std::path::Path;

use halvik_base::{Error, Result, ensure};

/// The same two executables in one format.
#[derive(Debug)]
pub(crate) struct Kernels {
    pub(crate) format: &'static str,
    /// Those that `kernels/kernels.wgsl` describes.
    pub(crate) main: &'static [u8],
    /// The one of `kernels/constants.wgsl`.
    pub(crate) constants: &'static [u8],
}

macro_rules! compiled {
    ($format:literal) => {
        compiled!($format, $format)
    };
    ($format:literal, $file:literal) => {
        Kernels {
            format: $format,
            main: include_bytes!(concat!("../../kernels/kernels.", $file, ".bin")),
            constants: include_bytes!(concat!("../../kernels/constants.", $file, ".bin")),
        }
    };
}

static ALL: [Kernels; 9] = [
    compiled!("embedded-elf-x86_64"),
    compiled!("embedded-elf-arm_64"),
    compiled!("embedded-elf-riscv_64"),
    // An embedded executable is a shared library that needs nothing, so the system can load it too.
    compiled!("system-elf-x86_64", "embedded-elf-x86_64"),
    compiled!("system-elf-arm_64", "embedded-elf-arm_64"),
    compiled!("vmvx-bytecode-fb"),
    compiled!("vulkan-spirv-fb"),
    compiled!("cuda-nvptx-fb"),
    Kernels {
        format: "wgsl",
        main: include_bytes!("../../kernels/kernels.wgsl"),
        constants: include_bytes!("../../kernels/constants.wgsl"),
    },
];

impl Kernels {
    pub(crate) fn of(format: &str) -> Option<&'static Self> {
        ALL.iter().find(|kernels| kernels.format == format)
    }

    /// Those that a driver's author has put in `folder`, in any of `formats`. They are never freed.
    pub(crate) fn read(folder: &Path, formats: &[String]) -> Result<&'static [Self]> {
        let path = |name: &str, format: &str| folder.join(format!("{name}.{format}.bin"));
        let read = |name: &str, format: &str| match std::fs::read(path(name, format)) {
            Ok(bytes) => Ok(&*bytes.leak()),
            Err(cause) => Err(Error::from(cause).context(path(name, format).display())),
        };
        let mut found = Vec::new();
        for format in formats.iter().filter(|format| path("kernels", format).exists()) {
            let (main, constants) = (read("kernels", format)?, read("constants", format)?);
            found.push(Self { format: format.clone().leak(), main, constants });
        }
        ensure!(
            !found.is_empty(),
            InvalidArgument,
            "{} has no kernels.FORMAT.bin for any of the device's formats: {}",
            folder.display(),
            formats.join(", ")
        );
        Ok(found.leak())
    }
}

/// What the kernel `churn` makes of a word.
pub(crate) fn churned(word: u32, [rounds, factor]: [u32; 2]) -> u32 {
    (0..rounds).fold(word, |value, _| (value ^ (value >> 13)).wrapping_mul(factor))
}
