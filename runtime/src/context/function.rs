//! Calling a module's functions.

use std::fmt;

use halvik_base::{Code, Error, Result, ensure, error};
use halvik_hal::{Device, Fence, Semaphore};
use halvik_vm::{self as vm, Module, Parameter, ValueType};
use smallvec::SmallVec;

use super::borrowed::Convention;
use super::lock::CallState;
use super::marshal::Tensors;
use super::{Call, Context};
use crate::analysis::dry_run::{declaration, declared};
use crate::control::Control;
use crate::hal_module::objects::{FenceObject, ViewObject};
use crate::hal_module::{self, Uses};
use crate::host::Input;
use crate::{Side, Value};

/// Reads one result, in a context with these devices and a call with these tensors.
type Raise = fn(&vm::Value, &[Device], &mut Tensors) -> Result<Value>;

/// A function of a [`Context`], which it keeps alive. Cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Function {
    context: Context,
    function: vm::Function,
    /// Whether it ends with a fence to wait for and one to signal.
    takes_fences: bool,
    convention: Convention,
}

impl Function {
    pub(crate) fn new(context: Context, function: vm::Function) -> Self {
        const REF: Parameter = Parameter::Value(ValueType::Ref);
        let takes_fences = function.signature().parameters().ends_with(&[REF, REF])
            && function.export().attributes().get("iree.abi.model") == Some("coarse-fences");
        let convention = Convention::of(function.export());
        Self { context, function, takes_fences, convention }
    }

    /// The context that it runs in.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its name, without its module's.
    pub fn name(&self) -> &str {
        self.function.name()
    }

    /// Its name and type, with the shapes of its tensors as far as they can be found. Where
    /// a module declares none, this interprets its bytecode, with no device.
    pub fn declaration(&self) -> String {
        let export = self.function.export();
        let is_its = |module: &&Module| {
            module.export(export.name()).is_some_and(|it| it.signature() == export.signature())
        };
        let module = self.context.0.modules.iter().rfind(is_its);
        module.map_or_else(|| self.to_string(), |module| declaration(module, export))
    }

    /// The kind of each argument that [`call`](Self::call) takes. A tensor is a
    /// [`Ref`](ValueType::Ref).
    pub fn parameters(&self) -> Vec<ValueType> {
        (0..self.parameter_count()).filter_map(|index| self.parameter(index)).collect()
    }

    pub(crate) fn parameter(&self, index: usize) -> Option<ValueType> {
        Some(match self.function.signature().parameters().get(index)? {
            Parameter::Value(kind) => *kind,
            Parameter::Span(_) => ValueType::I32,
        })
    }

    /// The name of each argument, or none at all. A module that Halvik compiled has them.
    pub fn input_names(&self) -> Vec<&str> {
        Side::Input.names(self.export())
    }

    /// The name of each result, or none at all.
    pub fn output_names(&self) -> Vec<&str> {
        Side::Output.names(self.export())
    }

    /// The position of the argument with this name.
    pub fn input_index(&self, name: &str) -> Result<usize> {
        Side::Input.index(self.export(), name)
    }

    /// The position of the result with this name.
    pub fn output_index(&self, name: &str) -> Result<usize> {
        Side::Output.index(self.export(), name)
    }

    #[doc(hidden)]
    pub fn export(&self) -> &vm::Export {
        self.function.export()
    }

    /// The kind of each result.
    pub fn results(&self) -> &[ValueType] {
        self.function.signature().results()
    }

    /// Whether it has the asynchronous convention, so that a [`call`](Self::call) may pass two fences.
    pub fn takes_fences(&self) -> bool {
        self.takes_fences
    }

    /// Begins a [`Call`] that has no inputs yet.
    pub fn prepare(&self) -> Call<'_> {
        Call::new(self)
    }

    /// Begins a [`Call`] with its first input.
    pub fn input<'a>(&'a self, input: impl Input<'a>) -> Call<'a> {
        self.prepare().input(input)
    }

    /// Begins a [`Call`] with an input [by its name](Call::named).
    pub fn named<'a>(&'a self, name: &'a str, input: impl Input<'a>) -> Call<'a> {
        self.prepare().named(name, input)
    }

    /// Calls it on values that are on its device already, and returns when its results are ready.
    /// A [`Call`] also takes host data, has a deadline, and can be awaited.
    ///
    /// A tensor comes back unchanged, unless the function declares it as storage for a result.
    ///
    /// A function of the asynchronous convention gets its two fences from this call. Pass them as
    /// two more arguments to have it return as soon as its work is queued; its results then wait
    /// for the second fence when they are read.
    pub fn call(&self, arguments: &[Value]) -> Result<Vec<Value>> {
        self.call_under(&Control::default(), arguments)
    }

    pub(crate) fn call_under(&self, control: &Control, arguments: &[Value]) -> Result<Vec<Value>> {
        self.call_raising(control, arguments, |it, devices, all| Value::raise(it, devices, all, 0))
    }

    pub(crate) fn call_raising(
        &self,
        control: &Control,
        arguments: &[Value],
        raise: Raise,
    ) -> Result<Vec<Value>> {
        let channels = &self.context.0.channels;
        self.lower_and_run(control, arguments, raise)
            .inspect_err(|cause| channels.iter().for_each(|it| it.abandon(cause)))
    }

    fn lower_and_run(
        &self,
        control: &Control,
        arguments: &[Value],
        raise: Raise,
    ) -> Result<Vec<Value>> {
        let _span = tracing::debug_span!("call", function = self.name()).entered();
        let (count, given) = (self.parameter_count(), arguments.len());
        let own_fences = self.takes_fences && given == count + 2;
        ensure!(
            given == count || own_fences || self.function.signature().is_variadic(),
            InvalidArgument,
            "`{}` takes {count} argument{}, but got {given}; it is {}",
            self.name(),
            if count == 1 { "" } else { "s" },
            self.declaration()
        );

        let devices = self.context.devices();
        let (mut lowered, mut tensors) = (SmallVec::<[_; 8]>::new(), Tensors::default());
        for (index, argument) in arguments.iter().enumerate() {
            let value = argument.lower(
                (index, self.convention.passing(index)),
                devices,
                &mut tensors,
                control,
            );
            lowered.push(value.map_err(|error| error.context(format_args!("argument {index}")))?);
        }
        let mut done = Fence::new();
        if self.takes_fences && !own_fences {
            done = Semaphore::new(0).at(1);
            lowered.extend([vm::Value::NULL, FenceObject(done.clone()).into()]);
        }
        if devices.len() > 1 {
            // One device's queue doesn't order another's.
            control.wait(&tensors.unfinished)?;
        }

        let (results, uses, mut queued) = self.run(control, &lowered, &mut tensors, raise)?;
        control.wait(&done).inspect_err(|_| tensors.outlast(&done))?;
        control.wait(&tensors.unfinished)?;
        let borrowed = tensors.borrowed.values();
        if let (true, Some(Value::Fence(signal))) = (own_fences, arguments.last()) {
            tensors.all.iter().for_each(|tensor| tensor.hold_until(signal));
            self.convention.carry_back(borrowed, &uses, &results, signal)?;
        } else if borrowed.len() > 0 {
            // A function that only stores an argument returns while it is still being copied.
            let carried = self.convention.carry_back(borrowed, &uses, &results, &queued)?;
            control.outlast(&mut queued).inspect_err(|_| tensors.outlast(&queued))?;
            control.wait(&carried)?;
        }
        Ok(results)
    }

    fn parameter_count(&self) -> usize {
        self.function.signature().parameters().len() - if self.takes_fences { 2 } else { 0 }
    }

    /// Runs the program, once it is this call's turn. With its results come its uses of borrowed
    /// arguments and, if it has any, the end of the work that it has left running.
    fn run(
        &self,
        control: &Control,
        arguments: &[vm::Value],
        tensors: &mut Tensors,
        raise: Raise,
    ) -> Result<(Vec<Value>, Uses, Fence)> {
        let mut state = self.context.0.lock.acquire(control)?;
        let CallState { vm, abandoned, results, .. } = &mut *state;
        control.outlast(abandoned)?;
        let outcome = control.apply(vm, |vm| vm.call_into(&self.function, arguments, results));
        let uses = hal_module::take_uses(vm);
        if let Err(error) = outcome {
            if matches!(error.code(), Code::Cancelled | Code::DeadlineExceeded) {
                *abandoned = hal_module::take_unfinished(vm);
                tensors.outlast(abandoned);
            }
            return Err(self.blame(error, hal_module::take_refused(vm), arguments));
        }
        if self.takes_fences {
            hal_module::read_ahead(vm);
        }
        let devices = self.context.devices();
        let queued = match tensors.borrowed.is_empty() {
            true => Fence::new(),
            false => hal_module::take_unfinished(vm),
        };
        let results = results.drain(..).map(|result| raise(&result, devices, tensors));
        Ok((results.collect::<Result<_>>()?, uses, queued))
    }

    /// The program's check of a tensor doesn't say which argument that was, so this does.
    fn blame(&self, error: Error, refused: Option<vm::Ref>, arguments: &[vm::Value]) -> Error {
        let refused = refused.map(vm::Value::Ref);
        let names = self.input_names();
        match arguments.iter().position(|argument| Some(argument) == refused.as_ref()) {
            Some(index) if index < names.len() => {
                let types = Side::Input.types(self.export());
                let kind =
                    types.get(index).map(|it| format!(", which is {it}")).unwrap_or_default();
                error!(InvalidArgument, "input `{}`{kind}: {error}", names[index])
            }
            // The program's own checks have fixed messages.
            None if !names.is_empty()
                && matches!(error.code(), Code::InvalidArgument | Code::OutOfRange) =>
            {
                let shape = |(name, value): (&&str, &vm::Value)| {
                    Some(format!("{name} {:?}", value.downcast::<ViewObject>()?.0.shape()))
                };
                let shapes: Vec<_> =
                    names.iter().zip(arguments).filter_map(shape).take(6).collect();
                let more = if names.len() > shapes.len() { " and more" } else { "" };
                Error::new(
                    error.code(),
                    format!("{error}\nthe inputs are {}{more}", shapes.join(", ")),
                )
            }
            Some(index) => {
                let declaration = self.declaration();
                error!(InvalidArgument, "argument {index}: {error}\nthe function is {declaration}")
            }
            None => error,
        }
    }
}

/// Writes its name and the type that the module declares for it.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let export = self.function.export();
        match declared(export) {
            Some(text) => f.write_str(&text),
            None => write!(f, "{}{}", export.name(), export.signature()),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({self})")
    }
}
