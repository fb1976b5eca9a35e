//! Checks that a WGSL module holds only kernels, and finds out what each needs.

use halvik_base::{Code, Error, Result, ensure};
use naga::valid::{Capabilities as Caps, ModuleInfo, ValidationFlags, Validator};
use naga::{
    AddressSpace, ArraySize, Block, GlobalVariable, Module, ResourceBinding, ShaderStage, Span,
    Statement, StorageAccess, TypeInner,
};

use super::text::Text;
use crate::ir;
use crate::kernel::{
    Binding, BufferKind, ENTRY_POINT, Feature, Kernel, MAX_BINDINGS, MAX_CONSTANTS, MAX_NESTING,
    Tail, View,
};

/// The most cases of a `switch` and parameters of a function, which are SPIR-V's limits. naga checks
/// neither, and panics when it can't fit them in one instruction.
const MAX_CASES: usize = 16_383;
const MAX_PARAMETERS: usize = 255;
/// The most variables at module scope. naga goes through all of them at each call.
const MAX_VARIABLES: usize = 1024;

/// What any kernel may use.
const BASE: Caps = Caps::IMMEDIATES
    .union(Caps::MEMORY_DECORATION_COHERENT)
    .union(Caps::MEMORY_DECORATION_VOLATILE);

const OPTIONAL: [(Feature, Caps); 8] = [
    (Feature::Float16, Caps::SHADER_FLOAT16),
    (Feature::Float64, Caps::FLOAT64),
    (Feature::Int16, Caps::SHADER_INT16),
    (Feature::Int64, Caps::SHADER_INT64),
    (
        Feature::Int64Atomics,
        Caps::SHADER_INT64_ATOMIC_MIN_MAX.union(Caps::SHADER_INT64_ATOMIC_ALL_OPS),
    ),
    (Feature::Float32Atomics, Caps::SHADER_FLOAT32_ATOMIC),
    (Feature::Subgroups, Caps::SUBGROUP.union(Caps::SUBGROUP_BARRIER)),
    (Feature::CooperativeMatrix, Caps::COOPERATIVE_MATRIX),
];

fn allowed() -> Caps {
    OPTIONAL.iter().fold(BASE, |all, (_, caps)| all | *caps)
}

pub(super) fn check_supported(module: &Module, text: &Text) -> Result<()> {
    for entry in &module.entry_points {
        ensure!(
            entry.stage == ShaderStage::Compute,
            Unimplemented,
            "{}: `{}` is a {} entry point; only compute entry points can run",
            text.label(),
            entry.name,
            format!("{:?}", entry.stage).to_lowercase()
        );
    }
    for (handle, variable) in module.global_variables.iter() {
        let what = match module.types[variable.ty].inner {
            TypeInner::Image { .. } => "a texture",
            TypeInner::Sampler { .. } => "a sampler",
            TypeInner::BindingArray { .. } => "a binding array",
            TypeInner::AccelerationStructure { .. } => "an acceleration structure",
            _ => continue,
        };
        let name = variable.name.as_deref().unwrap_or("");
        let message = format_args!("`{name}` is {what}; kernels take only buffers");
        return Err(text.error(
            Code::Unimplemented,
            module.global_variables.get_span(handle),
            message,
        ));
    }
    if let Some((handle, _)) = module.global_variables.iter().nth(MAX_VARIABLES) {
        let message = format_args!("the source has over {MAX_VARIABLES} variables at module scope");
        let span = module.global_variables.get_span(handle);
        return Err(text.error(Code::ResourceExhausted, span, message));
    }
    let mut called = module.functions.iter();
    if let Some((handle, _)) = called.find(|(_, it)| it.arguments.len() > MAX_PARAMETERS) {
        let message = format_args!("this function has over {MAX_PARAMETERS} parameters");
        return Err(text.error(
            Code::ResourceExhausted,
            module.functions.get_span(handle),
            message,
        ));
    }
    let called = module.functions.iter().map(|(_, function)| function);
    let mut functions = called.chain(module.entry_points.iter().map(|entry| &entry.function));
    match functions.find_map(|function| excess(&function.body, MAX_NESTING)) {
        Some((span, message)) => Err(text.error(Code::ResourceExhausted, span, message)),
        None => Ok(()),
    }
}

/// A statement of `block` that is too large or more than `levels` deep, and what to say about it.
fn excess(block: &Block, levels: usize) -> Option<(Span, String)> {
    block.span_iter().find_map(|(statement, &span)| {
        if matches!(statement, Statement::Switch { cases, .. } if cases.len() > MAX_CASES) {
            return Some((span, format!("this `switch` has over {MAX_CASES} cases")));
        }
        let inner = Some(ir::blocks(statement)).filter(|inner| !inner.is_empty())?;
        let Some(levels) = levels.checked_sub(1) else {
            return Some((span, format!("branches and loops are nested over {MAX_NESTING} deep")));
        };
        inner.into_iter().find_map(|block| excess(block, levels))
    })
}

pub(super) fn validate(module: &Module, text: &Text) -> Result<ModuleInfo> {
    Validator::new(ValidationFlags::all(), allowed()).validate(module).map_err(|fault| {
        // The last span is the innermost; the first is often a whole function.
        let spans: Vec<_> = fault.spans().map(|(span, _)| (*span, "")).collect();
        Error::new(
            Code::InvalidArgument,
            text.report(&ir::causes(&fault), spans.into_iter().rev().take(1)),
        )
    })
}

fn features(module: &Module) -> Vec<Feature> {
    let passes = |caps| Validator::new(ValidationFlags::all(), caps).validate(module).is_ok();
    if passes(BASE) {
        return Vec::new();
    }
    let needed = OPTIONAL.iter().filter(|(_, caps)| !passes(allowed() - *caps));
    needed.map(|(feature, _)| *feature).collect()
}

/// Describes the one entry point of `module`, which was cut out of `whole`.
pub(super) fn kernel(name: &str, whole: &Module, mut module: Module) -> Result<Kernel> {
    let mut buffers = Vec::new();
    let (mut constant_count, mut workgroup_memory) = (0, 0);
    for (handle, variable) in module.global_variables.iter() {
        let size = module.types[variable.ty].inner.size(module.to_ctx());
        match variable.space {
            AddressSpace::Immediate => constant_count = size.div_ceil(4),
            AddressSpace::WorkGroup => workgroup_memory += u64::from(size),
            _ => {
                buffers.extend(binding(variable).map(|binding| (handle, binding, u64::from(size))))
            }
        }
    }
    buffers.sort_by_key(|(_, binding, _)| (binding.group, binding.binding));
    let mut bindings: Vec<_> =
        buffers.iter().map(|&(_, binding, min_length)| Binding { min_length, ..binding }).collect();
    // A lone entry point takes all that is declared, so that editing its body never renumbers them.
    if whole.entry_points.len() == 1 {
        bindings
            .extend(whole.global_variables.iter().filter_map(|(_, variable)| binding(variable)));
        let mut immediates =
            whole.global_variables.iter().filter(|(_, v)| v.space == AddressSpace::Immediate);
        if let Some((_, unused)) = immediates.next().filter(|_| constant_count == 0) {
            constant_count = whole.types[unused.ty].inner.size(whole.to_ctx()).div_ceil(4);
        }
    }
    bindings.sort_by_key(|binding| (binding.group, binding.binding));
    bindings.dedup_by_key(|binding| (binding.group, binding.binding));
    ensure!(
        bindings.len() <= MAX_BINDINGS && constant_count <= MAX_CONSTANTS,
        ResourceExhausted,
        "it has {} bindings and {constant_count} constants; the limits are {MAX_BINDINGS} and \
         {MAX_CONSTANTS}",
        bindings.len()
    );

    let mut views = Vec::new();
    for (number, (handle, Binding { group, binding, kind, writable, .. }, size)) in
        (0..).zip(buffers)
    {
        let binding = bindings.partition_point(|b| (b.group, b.binding) < (group, binding));
        let tail = tail(&module, &module.global_variables[handle]);
        views.push(View { variable: 0, binding, kind, writable, size, tail });
        module.global_variables[handle].binding =
            Some(ResourceBinding { group: 0, binding: number });
    }
    let entry = &mut module.entry_points[0];
    entry.name = ENTRY_POINT.to_owned();
    let workgroup_size = entry.workgroup_size;
    let ir = ir::from_wgsl(module)?;
    Ok(Kernel {
        name: name.to_owned(),
        bindings,
        views,
        constant_count,
        workgroup_size,
        workgroup_memory,
        subgroup_size: None,
        features: features(&ir.module),
        code: crate::kernel::Code::Wgsl(Box::new(ir)),
    })
}

fn binding(variable: &GlobalVariable) -> Option<Binding> {
    let ResourceBinding { group, binding } = variable.binding?;
    let (kind, writable) = match variable.space {
        AddressSpace::Storage { access } => {
            (BufferKind::Storage, access.contains(StorageAccess::STORE))
        }
        _ => (BufferKind::Uniform, false),
    };
    Some(Binding { group, binding, kind, writable, min_length: 0 })
}

fn tail(module: &Module, variable: &GlobalVariable) -> Option<Tail> {
    let (ty, offset) = match &module.types[variable.ty].inner {
        TypeInner::Struct { members, .. } => members.last().map(|last| (last.ty, last.offset))?,
        _ => (variable.ty, 0),
    };
    let TypeInner::Array { size, stride, .. } = module.types[ty].inner else { return None };
    Some(Tail {
        offset: offset.into(),
        stride: stride.into(),
        runtime_sized: size == ArraySize::Dynamic,
    })
}
