//! naga's IR, validated; the ways to and from SPIR-V; and the guards around calls into naga.

mod checks;
mod continuing;
mod fast_math;
mod integers;
mod padding;
mod passes;
pub(crate) mod rewrite;
pub(crate) mod size;

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use halvik_base::{Error, Result, error};
use naga::valid::{Capabilities, FunctionInfo, ModuleInfo, ValidationFlags, Validator};
use naga::{Block, Function, Handle, Module, Span, Statement, Type, TypeInner};

/// naga recurses over expressions and blocks. This is room for the deepest that are let through.
const STACK_BYTES: usize = 64 << 20;

/// A validated module with one compute entry point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ir {
    /// The module.
    pub module: Module,
    /// What the validator found out about it.
    pub info: ModuleInfo,
}

impl Ir {
    pub(crate) fn new(mut module: Module) -> Result<Self> {
        passes::split_constant_vectors(&mut module)?;
        functions(&mut module).for_each(passes::name_deep_expressions);
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        let info = info.map_err(|e| error!(InvalidArgument, "naga refuses it: {}", causes(&e)))?;
        Ok(Self { module, info })
    }

    /// The same kernel, with its buffers laid out so that GLSL finds each member. With `checked`,
    /// it also has the checks that WGSL promises and that wgpu leaves out on OpenGL.
    pub fn for_opengl(self, checked: bool) -> Result<Self> {
        guarded(|| padding::add(if checked { checks::add(&self)? } else { self }))
    }

    /// The same kernel, guarded against the fast math that wgpu leaves on for Metal and DirectX, and
    /// with no arithmetic on 16-bit integers. One that `is_wgsl` also gets the tests for NaN that
    /// SPIR-V has already. A dispatch of it must have at most 2³¹ workgroups in x.
    pub fn for_msl_or_hlsl(self, is_wgsl: bool) -> Result<Self> {
        guarded(|| fast_math::guard(&integers::correct(&self)?, is_wgsl))
    }

    /// The same kernel, with its infinite constants hidden from the driver. naga can't ask one to
    /// keep such values, and Mesa reasons wrongly about a constant one.
    pub fn for_vulkan(self) -> Result<Self> {
        guarded(|| fast_math::hide_special_constants(self))
    }

    /// Each function, after those that it calls. The entry point is the last.
    pub(crate) fn functions(&self) -> impl Iterator<Item = (&Function, &FunctionInfo)> {
        let called = self.module.functions.iter().map(|(at, it)| (it, &self.info[at]));
        let entries = self.module.entry_points.iter().enumerate();
        called.chain(entries.map(|(at, it)| (&it.function, self.info.get_entry_point(at))))
    }
}

fn functions(module: &mut Module) -> impl Iterator<Item = &mut Function> {
    let called = module.functions.iter_mut().map(|(_, function)| function);
    called.chain(module.entry_points.iter_mut().map(|entry| &mut entry.function))
}

pub(crate) fn intern(module: &mut Module, inner: TypeInner) -> Handle<Type> {
    module.types.insert(Type { name: None, inner }, Span::UNDEFINED)
}

/// Changes, in place, each type for which `change` gives another.
pub(crate) fn change_types(
    module: &mut Module,
    change: impl Fn(&Module, &TypeInner) -> Option<TypeInner>,
) {
    let changes = module.types.iter().filter_map(|(at, ty)| Some((at, change(module, &ty.inner)?)));
    for (handle, inner) in changes.collect::<Vec<_>>() {
        // The arena holds no type twice, and may have this one already. A name tells them apart.
        let name = Some(format!("changed_{}", handle.index()));
        module.types.replace(handle, Type { name, inner });
    }
}

/// Makes the entry point an ordinary function. Gives an empty one to take its place, and its handle.
pub(crate) fn demote_entry_point(module: &mut Module) -> (Function, Handle<Function>) {
    let mut body = std::mem::take(&mut module.entry_points[0].function);
    let entry = Function { arguments: body.arguments.clone(), ..Function::default() };
    body.arguments.iter_mut().for_each(|argument| argument.binding = None);
    body.name = Some("body".to_owned());
    (entry, module.functions.append(body, Span::UNDEFINED))
}

/// The blocks directly inside a statement.
pub(crate) fn blocks(statement: &Statement) -> Vec<&Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        _ => Vec::new(),
    }
}

fn inner_blocks(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        _ => Vec::new(),
    }
}

/// Reads SPIR-V that has been rewritten for naga.
pub(crate) fn from_spirv(words: &[u32]) -> Result<Ir> {
    let options = naga::front::spv::Options {
        adjust_coordinate_space: false,
        strict_capabilities: false,
        ..Default::default()
    };
    let module = naga::front::spv::Frontend::new(words.iter().copied(), &options).parse();
    let mut module =
        module.map_err(|e| error!(Unimplemented, "naga can't read it: {}", causes(&e)))?;
    functions(&mut module).for_each(passes::eager_logic);
    continuing::inline_continuing(&mut module, |_, _| true);
    Ir::new(module)
}

/// Takes a module that was read from WGSL.
pub(crate) fn from_wgsl(mut module: Module) -> Result<Ir> {
    // Only through a `let` can a `continuing` block see a value of its loop's body.
    continuing::inline_continuing(&mut module, |function, value| {
        function.named_expressions.contains_key(&value)
    });
    Ir::new(module)
}

/// Writes SPIR-V that can be read back, with no checks: those are added to what comes of it.
pub(crate) fn to_spirv(ir: &Ir) -> Result<Vec<u32>> {
    use naga::back::spv::{Options, WriterFlags, ZeroInitializeWorkgroupMemoryMode, write_vec};
    use rspirv::spirv::Capability::*;
    // Those that naga can both write and read. Without the others, it writes plain arithmetic for
    // the built-in functions that would use them.
    let capabilities = [
        Shader,
        Matrix,
        Float16,
        Float64,
        Int16,
        Int64,
        StorageBuffer16BitAccess,
        UniformAndStorageBuffer16BitAccess,
        Int64Atomics,
        AtomicFloat32AddEXT,
        GroupNonUniform,
        GroupNonUniformVote,
        GroupNonUniformArithmetic,
        GroupNonUniformBallot,
        GroupNonUniformShuffle,
        GroupNonUniformShuffleRelative,
        GroupNonUniformQuad,
    ];
    let options = Options {
        lang_version: (1, 3),
        flags: WriterFlags::empty(),
        zero_initialize_workgroup_memory: ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        capabilities: Some(capabilities.into_iter().collect()),
        ..Default::default()
    };
    write_vec(&ir.module, &ir.info, &options, None)
        .map_err(|e| error!(Unimplemented, "it can't take a binding as windows: {}", causes(&e)))
}

/// Runs `work`, which calls a library that may panic on input that it doesn't expect.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Error::from_panic("the shader translator", &*payload)))
}

/// Runs `work` guarded, and on a stack that doesn't depend on the caller's.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("halvik-shaders".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).map_err(|cause| {
            error!(ResourceExhausted, "can't start a thread to translate a kernel: {cause}")
        })?;
        (worker.join())
            .unwrap_or_else(|payload| Err(Error::from_panic("the shader translator", &*payload)))
    })
}

/// An error and its sources, on one line.
pub(crate) fn causes(mut error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    while let Some(source) = error.source() {
        let _ = write!(text, ": {source}");
        error = source;
    }
    text.replace(char::is_control, " ")
}
