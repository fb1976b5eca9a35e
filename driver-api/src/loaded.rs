//! A driver's executable, with its kernels as the C table describes them.

use crate::KernelInfo;
use crate::abi::{HalvikBinding, HalvikBytes, HalvikKernel};
use crate::raw::size_field;

/// What an executable handle points to.
pub(crate) struct Loaded<E> {
    pub(crate) executable: E,
    pub(crate) kernels: Vec<HalvikKernel>,
    /// The names and bindings that `kernels` point to.
    _parts: Vec<(String, Vec<HalvikBinding>)>,
}

impl<E> Loaded<E> {
    pub(crate) fn new(executable: E, infos: Vec<KernelInfo>) -> Self {
        let describe = |info: KernelInfo| {
            let bindings: Vec<HalvikBinding> = info.bindings.into_iter().map(Into::into).collect();
            let kernel = HalvikKernel {
                size: size_field::<HalvikKernel>(),
                constant_count: info.constant_count,
                name: HalvikBytes::new(&info.name),
                bindings: bindings.as_ptr(),
                binding_count: bindings.len() as u32,
                workgroup_size: info.workgroup_size,
            };
            (kernel, (info.name, bindings))
        };
        let (kernels, parts) = infos.into_iter().map(describe).unzip();
        Self { executable, kernels, _parts: parts }
    }
}
