//! naga's IR, validated; the ways to and from SPIR-V; and the guards around calls into naga.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use halvik_status::{Error, Result, error};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{BinaryOperator, Expression, Function, Module};

/// naga recurses over expressions and blocks. This is room for the deepest that are let through.
const STACK_BYTES: usize = 64 << 20;
/// The depth at which an expression is given a name.
const NAMED_DEPTH: u32 = 24;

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
        functions(&mut module).for_each(name_deep_expressions);
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        let info = info.map_err(|e| error!(InvalidArgument, "naga refuses it: {}", causes(&e)))?;
        Ok(Self { module, info })
    }
}

fn functions(module: &mut Module) -> impl Iterator<Item = &mut Function> {
    let called = module.functions.iter_mut().map(|(_, function)| function);
    called.chain(module.entry_points.iter_mut().map(|entry| &mut entry.function))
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
    functions(&mut module).for_each(eager_logic);
    Ir::new(module)
}

/// Writes SPIR-V that is only meant to be read back: the checks are added to what comes of it.
pub(crate) fn to_spirv(ir: &Ir) -> Result<Vec<u32>> {
    use naga::back::spv::{Options, WriterFlags, ZeroInitializeWorkgroupMemoryMode, write_vec};
    let options = Options {
        lang_version: (1, 3),
        flags: WriterFlags::empty(),
        zero_initialize_workgroup_memory: ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        capabilities: Some(crate::feature::round_trip_capabilities().collect()),
        ..Default::default()
    };
    write_vec(&ir.module, &ir.info, &options, None)
        .map_err(|e| error!(Unimplemented, "it can't take a binding as windows: {}", causes(&e)))
}

/// Turns `&&` and `||` into `&` and `|`. SPIR-V applies them to vectors, which GLSL doesn't allow.
fn eager_logic(function: &mut Function) {
    for (_, expression) in function.expressions.iter_mut() {
        if let Expression::Binary { op, .. } = expression {
            match op {
                BinaryOperator::LogicalAnd => *op = BinaryOperator::And,
                BinaryOperator::LogicalOr => *op = BinaryOperator::InclusiveOr,
                _ => {}
            }
        }
    }
}

/// Names expressions along long chains, such as an unrolled sum. The text back ends would write one
/// as a single expression, by recursion, and shader compilers limit its nesting too.
fn name_deep_expressions(function: &mut Function) {
    use Expression as E;
    let mut depths = Vec::with_capacity(function.expressions.len());
    for (handle, expression) in function.expressions.iter() {
        let of = |operand: &naga::Handle<E>| depths.get(operand.index()).copied().unwrap_or(0);
        let mut depth = match expression {
            E::Unary { expr, .. } | E::As { expr, .. } | E::Bitcast { expr, .. } => of(expr) + 1,
            E::Splat { value: operand, .. }
            | E::Swizzle { vector: operand, .. }
            | E::Relational { argument: operand, .. } => of(operand) + 1,
            E::Binary { left, right, .. } => of(left).max(of(right)) + 1,
            E::Select { condition, accept, reject } => {
                of(condition).max(of(accept)).max(of(reject)) + 1
            }
            E::Math { arg, arg1, arg2, arg3, .. } => {
                [arg1, arg2, arg3].into_iter().flatten().map(of).fold(of(arg), u32::max) + 1
            }
            E::Compose { components, .. } => components.iter().map(of).max().unwrap_or(0) + 1,
            // These may be pointers, which can't be named, so they never add to the depth.
            E::AccessIndex { base, .. } => of(base),
            E::Access { base, index } => of(base).max(of(index)),
            _ => 0,
        };
        if depth >= NAMED_DEPTH {
            function.named_expressions.entry(handle).or_insert_with(|| "part".to_owned());
            depth = 0;
        }
        depths.push(depth);
    }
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
