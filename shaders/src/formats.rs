//! Picks the front end that loads a source, and the one that prepares a kernel.

use halvik_base::{Result, bail, ensure, error};

use crate::ir::{self, Ir};
use crate::kernel::{Code, Kernel, Layout, MAX_BYTES, Options, Prepared, Source};
use crate::{spirv, wgsl};

/// The formats that [`load`] takes: the two containers that `iree-compile` emits for Vulkan, WGSL
/// text, and one bare SPIR-V module.
pub const FORMATS: &[&str] = &["vulkan-spirv-fb", "vulkan-spirv-bda-v1", "wgsl", "spirv"];

/// Reads and checks a source, and describes its kernels.
pub fn load(source: &Source<'_>) -> Result<Vec<Kernel>> {
    ensure!(
        source.data.len() <= MAX_BYTES,
        ResourceExhausted,
        "the executable has {} bytes, over the limit of {MAX_BYTES}",
        source.data.len()
    );
    let kernels = match source.format {
        "vulkan-spirv-fb" | "vulkan-spirv-bda-v1" => spirv::container::load(source),
        "wgsl" => return wgsl::load(source),
        "spirv" => spirv::load(source),
        other => bail!(
            Unimplemented,
            "unknown kernel format `{}`; expected one of {}",
            other.escape_debug(),
            FORMATS.join(", ")
        ),
    };
    if let Some((name, _)) = source.overrides.first() {
        let name = name.escape_debug();
        bail!(InvalidArgument, "the override `{name}` was given, but only WGSL has overrides");
    }
    kernels.map_err(|error| match source.label {
        "" => error,
        label => error.context(label.escape_debug()),
    })
}

impl Kernel {
    /// Prepares a SPIR-V kernel for a Vulkan driver. WGSL is refused.
    pub fn spirv(&self, options: &Options) -> Result<Prepared<Vec<u32>>> {
        let code = match &self.code {
            Code::Spirv(words) => spirv::for_vulkan(self, words, options),
            Code::Wgsl(_) => Err(error!(InvalidArgument, "WGSL can only be prepared as naga IR")),
        };
        self.prepared(code, options)
    }

    /// Prepares the kernel as naga IR, with no overrides left in it.
    pub fn naga(&self, options: &Options) -> Result<Prepared<Ir>> {
        let code = ir::on_large_stack(|| match &self.code {
            Code::Spirv(words) => ir::from_spirv(&spirv::for_naga(self, words, options)?),
            Code::Wgsl(ir) if options.windows.is_empty() => wgsl::prepare(self, ir, options),
            // Windows are made in SPIR-V only.
            Code::Wgsl(ir) => {
                ir::from_spirv(&spirv::back_to_naga(self, &ir::to_spirv(ir)?, options)?)
            }
        });
        self.prepared(code, options)
    }

    fn prepared<C>(&self, code: Result<C>, options: &Options) -> Result<Prepared<C>> {
        let code = code.map_err(|error| self.blame(&error))?;
        Ok(Prepared { code, layout: Layout::new(self, options) })
    }
}
