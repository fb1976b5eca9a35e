//! SPIR-V: reading it, reflecting on it, and the order of the passes that rewrite it.

mod module;
mod passes;
mod reflect;
mod types;

use halvik_status::{Result, ensure};

pub(crate) use module::Module;
pub(crate) use reflect::{Interface, kernel};

use crate::source::MAX_BYTES;
use crate::{Kernel, Layout, Options, Prepared, Source};

pub(crate) const NO_ADDRESSES: &str = "it takes its buffers by device address, which wgpu can't \
    bind; compile it with `--iree-vulkan-dispatch-abi=descriptors`";

/// Who reads the rewritten module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Vulkan,
    Naga,
}

/// Loads every entry point of a bare module.
pub(crate) fn load(source: &Source<'_>) -> Result<Vec<Kernel>> {
    let module = Module::parse(source.data)?;
    let names = module.entry_point_names();
    ensure!(!names.is_empty(), InvalidArgument, "the SPIR-V has no entry point");
    ensure!(
        names.len().saturating_mul(source.data.len()) <= 4 * MAX_BYTES,
        ResourceExhausted,
        "the SPIR-V has too many entry points for its size: {}",
        names.len()
    );
    names.iter().map(|name| kernel(module.clone(), name, source.constants, None)).collect()
}

pub(crate) fn prepare(
    kernel: &Kernel,
    words: &[u32],
    options: &Options,
    reader: Reader,
) -> Result<Prepared<Vec<u32>>> {
    let layout = Layout::new(kernel, options);
    let mut module = Module::from_words(words)?;
    let m = &mut module;
    if options.workgroup_base || reader == Reader::Naga {
        let immediates = passes::push_constants(m, layout.immediate_words)?;
        if let Some(immediates) = immediates.filter(|_| options.workgroup_base) {
            passes::workgroup_base(m, immediates, kernel.constant_count, kernel.workgroup_size)?;
        }
    }
    let variables: Vec<_> = kernel.views.iter().map(|view| view.variable).collect();
    passes::slots(m, &variables, &layout.slots)?;
    passes::prune(m);
    Ok(Prepared { code: module.into_words(), layout })
}
