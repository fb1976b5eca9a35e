//! A set of linked modules with their state, and calls into it from the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, slice, thread};

use halvik_base::{Result, bail, ensure, error};

use crate::interpreter::{Globals, Machine};
use crate::isa::{FrameSize, Slot, SlotKind};
use crate::link::{Provider, Target};
use crate::text::some_of;
use crate::{Canceller, Export, Module, NativeModule, Parameter, Signature, Value, ValueType};

/// How long `__deinit` may run in a context that has a deadline, which may well have passed.
const DEINIT_TIME: Duration = Duration::from_secs(1);

/// Modules linked together, each with its own globals or state.
///
/// A module imports from those added before it. Calls take `&mut self`, so they take turns;
/// separate contexts run side by side, and may share their modules.
pub struct Context {
    id: u64,
    machine: Machine,
    /// Describes the arguments of the host's call; kept for its allocation.
    slots: Vec<Slot>,
}

/// A function of one [`Context`], found once and called any number of times.
#[derive(Clone, Debug)]
pub struct Function {
    context: u64,
    target: Target,
    export: Arc<Export>,
}

impl Function {
    /// The function's name, signature and attributes.
    pub fn export(&self) -> &Export {
        &self.export
    }

    /// The function's name, without its module's.
    pub fn name(&self) -> &str {
        self.export.name()
    }

    /// What the function takes and returns.
    pub fn signature(&self) -> &Signature {
        self.export.signature()
    }
}

impl Context {
    /// A context with no modules.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            machine: Machine::default(),
            slots: Vec::new(),
        }
    }

    /// Adds a native module, whose functions get `state` in this context.
    pub fn add_native<S: Send + 'static>(&mut self, module: &NativeModule<S>, state: S) {
        self.machine.modules.push_native(Box::new((module.clone(), state)));
    }

    /// Adds a bytecode module: checks its dependencies, resolves its imports and runs its `__init`.
    /// After an error the module is not in the context, which can still be used.
    pub fn add_module(&mut self, module: &Module) -> Result<()> {
        let globals = Globals::new(module.program());
        self.machine.modules.push_program(module)?;
        self.machine.globals.push(globals);
        self.run_hook("__init").inspect_err(|_| {
            self.machine.pop_module();
        })
    }

    /// Calls the last module's function of this name, if it has one.
    fn run_hook(&mut self, name: &str) -> Result<()> {
        let last = self.machine.modules.providers().next().filter(|provider| !provider.is_native());
        match last.and_then(|provider| self.find(&provider, name)) {
            Some(function) => self.call(&function, &[]).map(drop),
            None => Ok(()),
        }
    }

    fn find(&self, provider: &Provider<'_>, name: &str) -> Option<Function> {
        let export = provider.exports.iter().find(|export| export.name() == name)?;
        Some(self.link(provider, export))
    }

    fn link(&self, provider: &Provider<'_>, export: &Export) -> Function {
        let (target, export) = (provider.target(export), Arc::new(export.clone()));
        Function { context: self.id, target, export }
    }

    /// Each function of the bytecode modules with its module's name, the last module first.
    pub fn functions(&self) -> impl Iterator<Item = (&str, Function)> {
        self.machine.modules.providers().filter(|it| !it.is_native()).flat_map(move |provider| {
            provider.exports.iter().map(move |export| (provider.name, self.link(&provider, export)))
        })
    }

    /// Finds `module.function`, or a bare `function` of a bytecode module. Where several fit, the
    /// module added last wins.
    pub fn function(&self, name: &str) -> Result<Function> {
        let providers = || self.machine.modules.providers();
        let programs = || providers().filter(|provider| !provider.is_native());
        providers()
            .find_map(|provider| {
                self.find(&provider, name.strip_prefix(provider.name)?.strip_prefix('.')?)
            })
            .or_else(|| programs().find_map(|provider| self.find(&provider, name)))
            .ok_or_else(|| {
                let names = programs().flat_map(|provider| provider.exports).map(Export::name);
                let names: Vec<_> =
                    names.filter(|it| !matches!(*it, "__init" | "__deinit")).collect();
                let bare = name.rsplit_once('.').map_or(name, |(_, bare)| bare);
                let hint = halvik_base::did_you_mean(bare, names.iter().copied());
                let names = some_of(names);
                error!(
                    NotFound,
                    "there is no function named {name:?}; the functions are: {names}{hint}"
                )
            })
    }

    /// Calls `function` and returns its results.
    ///
    /// The arguments must have exactly the types of its signature. A span is given as its count,
    /// an [`I32`](Value::I32), and then its values.
    pub fn call(&mut self, function: &Function, arguments: &[Value]) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        self.call_into(function, arguments, &mut results)?;
        Ok(results)
    }

    /// Like [`call`](Self::call), but replaces the contents of `results`. The VM allocates nothing
    /// for a call that it has made before.
    pub fn call_into(
        &mut self,
        function: &Function,
        arguments: &[Value],
        results: &mut Vec<Value>,
    ) -> Result<()> {
        results.clear();
        ensure!(
            function.context == self.id,
            InvalidArgument,
            "function `{}` was looked up in another context",
            function.name()
        );
        check_arguments(function, arguments, &mut self.slots)?;
        self.machine.run(function.target, &self.slots, arguments, results)
    }

    /// The state of the last native module whose state is an `S`.
    pub fn state_mut<S: 'static>(&mut self) -> Option<&mut S> {
        self.states_mut().next()
    }

    /// The states of all the native modules whose state is an `S`, the last first.
    pub fn states_mut<S: 'static>(&mut self) -> impl Iterator<Item = &mut S> {
        let natives = self.machine.modules.natives.iter_mut().rev();
        natives.filter_map(|native| native.state().downcast_mut())
    }

    /// The globals of each bytecode module: the bytes of its numbers, and its objects.
    #[doc(hidden)]
    pub fn globals(&self) -> impl Iterator<Item = (&[u8], &[crate::Ref])> {
        self.machine.globals.iter().map(Globals::values)
    }

    /// A handle that stops this context's calls.
    pub fn canceller(&self) -> Canceller {
        self.machine.interrupts.canceller()
    }

    /// Makes calls fail with `DEADLINE_EXCEEDED` from `deadline` on, until it is set again. While
    /// there is one, each loop iteration and call in a program reads the clock, and
    /// dropping the context gives `__deinit` one second.
    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.machine.interrupts.deadline = deadline;
    }

    /// Says that its bytecode includes kernels, and not only a program's host side. The buffers
    /// that it makes then have no lock, and its operations on floats have the meaning of the MLIR
    /// that they were compiled from.
    #[doc(hidden)]
    pub fn expect_kernels(&mut self) {
        self.machine.expect_kernels();
    }

    /// Has calls ask `poll` whether to go on, on their own thread: every few hundred loops or calls,
    /// and while they wait. Its error ends the call.
    #[doc(hidden)]
    pub fn set_poll(&mut self, poll: Option<fn() -> Result<()>>) {
        self.machine.interrupts.poll = poll;
    }
}

/// Checks the arguments against the signature, and gives each its place in a frame.
fn check_arguments(function: &Function, arguments: &[Value], slots: &mut Vec<Slot>) -> Result<()> {
    let (name, signature) = (function.name(), function.signature());
    let wrong_count = || {
        let count = match signature.parameters().len() {
            _ if signature.is_variadic() => "a count before each span of its arguments".to_owned(),
            1 => "1 argument".to_owned(),
            count => format!("{count} arguments"),
        };
        error!(
            InvalidArgument,
            "`{name}` takes {count}, but got {}; its type is {signature}",
            arguments.len()
        )
    };
    if !signature.is_variadic() && arguments.len() != signature.parameters().len() {
        return Err(wrong_count());
    }
    let mut rest = arguments.iter().enumerate();
    let mut next = |expected: ValueType| {
        let (index, value) = rest.next().ok_or_else(wrong_count)?;
        let found = value.value_type();
        ensure!(
            found == expected,
            InvalidArgument,
            "argument {index} of `{name}`: expected {expected}, found {found}; its type is {signature}"
        );
        Ok(value)
    };
    slots.clear();
    let mut frame = FrameSize::default();
    for parameter in signature.parameters() {
        let (group, count) = match parameter {
            Parameter::Value(value_type) => (slice::from_ref(value_type), 1),
            Parameter::Span(group) => {
                let count = match *next(ValueType::I32)? {
                    Value::I32(count @ 0..=0xFFFF) => count as u16,
                    ref count => bail!(
                        InvalidArgument,
                        "a span of `{name}` has 0 to 65535 groups, not {count:?}"
                    ),
                };
                slots.push(Slot { kind: SlotKind::Count, moves: false, index: count });
                (&group[..], count)
            }
        };
        for &value_type in (0..count).flat_map(|_| group) {
            next(value_type)?;
            slots.push(frame.place(value_type)?);
        }
    }
    if slots.len() == arguments.len() { Ok(()) } else { Err(wrong_count()) }
}

impl Default for Context {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Context {
    /// Runs each `__deinit` and frees the modules' state, the last added first.
    fn drop(&mut self) {
        self.canceller().reset();
        let deadline = self.machine.interrupts.deadline;
        self.set_deadline(deadline.map(|_| Instant::now() + DEINIT_TIME));
        while !self.machine.globals.is_empty() {
            if !thread::panicking() {
                // There is no one to tell, and the rest must be freed all the same.
                let _ = self.run_hook("__deinit");
            }
            self.machine.pop_module();
        }
        while self.machine.pop_module() {}
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<_> =
            self.machine.modules.providers().map(|provider| provider.name).collect();
        names.reverse();
        f.debug_tuple("Context").field(&names).finish()
    }
}
