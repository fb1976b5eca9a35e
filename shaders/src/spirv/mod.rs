//! SPIR-V: reading it, reflecting on it, and the order of the passes that rewrite it.

pub(crate) mod container;
mod flow;
pub(crate) mod matrices;
mod module;
mod passes;
mod reflect;
mod subgroup_size;
mod typing;
mod uniformity;
mod widened;

use halvik_base::{Code, Result, ensure};
use rspirv::spirv::Decoration;

use self::module::Module;
use self::reflect::{Interface, kernel};
use crate::kernel::{ENTRY_POINT, Feature, Kernel, Layout, MAX_BYTES, Options, Source, View};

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

impl Kernel {
    /// The same kernel with no 8- or 16-bit type, if it is SPIR-V and `has` refuses one of those.
    /// One that can't be made so stays as it is, for [`require`](Self::require) to refuse.
    pub fn emulating(self, has: impl Fn(Feature) -> bool) -> Result<Self> {
        let crate::kernel::Code::Spirv(words) = &self.code else { return Ok(self) };
        if self.features.iter().all(|feature| !feature.is_narrow() || has(*feature)) {
            return Ok(self);
        }
        let mut module = Module::from_words(words)?;
        let emulated = match passes::narrow_types::run(&mut module) {
            Err(error) if error.code() == Code::Unimplemented => return Ok(self),
            done => done.and_then(|()| self.with_code(module)),
        };
        let emulated = emulated.map_err(|error| self.blame(&error))?;
        Ok(Self { subgroup_size: self.subgroup_size, ..emulated })
    }

    /// The same kernel with no subgroup operation, and more workgroup memory, if it assumes a
    /// [`subgroup_size`](Self::subgroup_size). If it can't be made so, the error is `Unimplemented`
    /// and says only why not.
    pub fn emulating_subgroups(&self) -> Result<Self> {
        let (crate::kernel::Code::Spirv(words), Some(size)) = (&self.code, self.subgroup_size)
        else {
            return Ok(self.clone());
        };
        ensure!(
            !self.features.contains(&Feature::CooperativeMatrix),
            Unimplemented,
            "it has cooperative matrices"
        );
        let mut module = Module::from_words(words)?;
        passes::subgroups::run(&mut module, size, self.workgroup_size)?;
        self.with_code(module)
    }

    fn with_code(&self, module: Module) -> Result<Self> {
        let (bindings, constant_count) = (self.bindings.clone(), self.constant_count);
        let interface = Interface { bindings, constant_count, subgroup_size: 0 };
        Ok(Self { name: self.name.clone(), ..kernel(module, ENTRY_POINT, &[], Some(interface))? })
    }
}

/// Rewrites a kernel's module for a Vulkan driver.
pub(crate) fn for_vulkan(kernel: &Kernel, words: &[u32], options: &Options) -> Result<Vec<u32>> {
    let mut module = Module::from_words(words)?;
    if options.workgroup_base || options.immediates_in_buffer {
        immediates(&mut module, kernel, options)?;
    }
    buffers(&mut module, kernel, &kernel.views, options)?;
    let widths = [16, 32, 64].into_iter().zip(options.special_floats).filter(|it| it.1);
    passes::float_controls::keep_special_floats(
        &mut module,
        &Vec::from_iter(widths.map(|it| it.0)),
    );
    Ok(module.into_words())
}

/// Rewrites a kernel's module so that it means the same to naga.
pub(crate) fn for_naga(kernel: &Kernel, words: &[u32], options: &Options) -> Result<Vec<u32>> {
    use Feature::{CooperativeMatrix, Int8, IntegerDotProduct, Storage8};
    kernel
        .require(|need| !matches!(need, Int8 | Storage8 | IntegerDotProduct | CooperativeMatrix))?;
    legalise(Module::from_words(words)?, kernel, &kernel.views, options)
}

/// The same, for a module that naga wrote from a WGSL kernel.
pub(crate) fn back_to_naga(kernel: &Kernel, words: &[u32], options: &Options) -> Result<Vec<u32>> {
    let module = Module::from_words(words)?;
    let mut views = kernel.views.clone();
    for (variable, _) in module.variables() {
        let number = module.number(variable, None, Decoration::Binding);
        if let Some(view) = number.and_then(|number| views.get_mut(number as usize)) {
            view.variable = variable;
        }
    }
    legalise(module, kernel, &views, options)
}

fn legalise(
    mut module: Module,
    kernel: &Kernel,
    views: &[View],
    options: &Options,
) -> Result<Vec<u32>> {
    let m = &mut module;
    immediates(m, kernel, options)?;
    passes::extended_arithmetic::run(m)?;
    passes::signedness::signed_modulo(m)?;
    passes::constants::constant_operands(m)?;
    passes::signedness::run(m)?;
    passes::signed_atomics::run(m)?;
    passes::nan::nan_min_max(m)?;
    passes::nan::float_comparisons(m)?;
    passes::nan::float_classes(m)?;
    if kernel.features.contains(&Feature::Subgroups) {
        passes::subgroup_barriers::run(m)?;
    }
    passes::constants::run_time_constants(m)?;
    buffers(m, kernel, views, options)?;
    // naga refuses an extension that it doesn't know, and needs none to be declared.
    m.raw.extensions.clear();
    Ok(module.into_words())
}

fn immediates(m: &mut Module, kernel: &Kernel, options: &Options) -> Result<()> {
    match passes::push_constants::run(m, Layout::new(kernel, options).immediate_words)? {
        Some(immediates) if options.workgroup_base => {
            passes::workgroup_base::run(m, immediates, kernel.constant_count, kernel.workgroup_size)
        }
        _ => Ok(()),
    }
}

fn buffers(m: &mut Module, kernel: &Kernel, views: &[View], options: &Options) -> Result<()> {
    let mut variables = Vec::new();
    for (position, view) in views.iter().enumerate() {
        match options.windows.of(position) {
            Some(split) => variables.extend(passes::windows::run(m, view.variable, split)?),
            None => variables.push(view.variable),
        }
    }
    passes::slots::run(m, &variables, &Layout::new(kernel, options).slots)?;
    passes::isolate::prune(m);
    if options.immediates_in_buffer {
        passes::push_constants::move_to_buffer(m)?;
        passes::isolate::prune(m);
    }
    Ok(())
}
