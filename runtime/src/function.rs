//! Calling a module's functions.

use std::fmt;

use halvik_hal::{Fence, Semaphore, Timeout};
use halvik_status::{Result, ensure, error};
use halvik_vm::{self as vm, Export, Module, Parameter, ValueType};

use crate::{Context, Tensor, Value, declaration, hal_module};

/// The functions of a module that are meant for a user to call: not its initialisers, nor the
/// `f$async` twin of a function `f`.
pub fn entry_points(module: &Module) -> impl Iterator<Item = &Export> {
    module.exports().iter().filter(|export| {
        let twin = export.name().strip_suffix("$async").and_then(|name| module.export(name));
        !export.name().starts_with("__") && twin.is_none()
    })
}

/// A function of a [`Context`], which it keeps alive. Cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Function {
    context: Context,
    function: vm::Function,
    /// Whether it ends with a fence to wait for and one to signal.
    takes_fences: bool,
}

impl Function {
    pub(crate) fn new(context: Context, function: vm::Function) -> Self {
        const REF: Parameter = Parameter::Value(ValueType::Ref);
        let takes_fences = function.signature().parameters().ends_with(&[REF, REF])
            && function.export().attributes().get("iree.abi.model") == Some("coarse-fences");
        Self { context, function, takes_fences }
    }

    /// Its name, without its module's.
    pub fn name(&self) -> &str {
        self.function.name()
    }

    /// The kind of each argument that [`call`](Self::call) takes. A tensor is a
    /// [`Ref`](ValueType::Ref).
    pub fn parameters(&self) -> Vec<ValueType> {
        let all = self.function.signature().parameters();
        let kind = |parameter: &Parameter| match parameter {
            Parameter::Value(kind) => *kind,
            Parameter::Span(_) => ValueType::I32,
        };
        all[..self.parameter_count()].iter().map(kind).collect()
    }

    /// The kind of each result.
    pub fn results(&self) -> &[ValueType] {
        self.function.signature().results()
    }

    /// Calls it, and returns when its results are ready.
    ///
    /// A function of the asynchronous convention gets its two fences from this call. Pass them as
    /// two more arguments to have it return as soon as its work is queued; its results then wait
    /// for the second fence when they are read.
    pub fn call(&self, arguments: &[Value]) -> Result<Vec<Value>> {
        let (count, given) = (self.parameter_count(), arguments.len());
        let own_fences = self.takes_fences && given == count + 2;
        ensure!(
            given == count || own_fences || self.function.signature().is_variadic(),
            InvalidArgument,
            "`{}` takes {count} argument{}, but got {given}; it is {self}",
            self.name(),
            if count == 1 { "" } else { "s" }
        );

        let devices = self.context.devices();
        let mut tensors = Vec::new();
        let lowered = arguments.iter().enumerate().map(|(index, argument)| {
            let lowered = argument.lower(devices, &mut tensors);
            lowered.map_err(|error| error.context(format_args!("argument {index}")))
        });
        let mut lowered = lowered.collect::<Result<Vec<_>>>()?;
        let mut done = Fence::new();
        if self.takes_fences && !own_fences {
            done = Semaphore::new(0).at(1);
            lowered.extend([
                vm::Value::NULL,
                Value::Fence(done.clone()).lower(devices, &mut tensors)?,
            ]);
        }

        let results = self.run(&lowered)?;
        done.wait(Timeout::Never)?;
        let results = results.iter().map(|it| Value::raise(it, devices, &mut tensors, 0));
        let results = results.collect::<Result<Vec<_>>>()?;
        if let (true, Some(Value::Fence(signal))) = (own_fences, arguments.last()) {
            tensors.iter().for_each(|tensor: &Tensor| tensor.hold_until(signal));
        }
        Ok(results)
    }

    fn parameter_count(&self) -> usize {
        self.function.signature().parameters().len() - if self.takes_fences { 2 } else { 0 }
    }

    /// Runs the program. Its check of a tensor doesn't say which argument that was, so this does.
    fn run(&self, arguments: &[vm::Value]) -> Result<Vec<vm::Value>> {
        let mut vm = self.context.0.vm.lock();
        vm.call(&self.function, arguments).map_err(|error| {
            let refused = hal_module::take_refused(&mut vm).map(vm::Value::Ref);
            match arguments.iter().position(|argument| Some(argument) == refused.as_ref()) {
                Some(index) => {
                    error!(InvalidArgument, "argument {index}: {error}\nthe function is {self}")
                }
                None => error,
            }
        })
    }
}

/// Writes its [`declaration`].
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let export = self.function.export();
        let is_its = |module: &&Module| {
            module.export(export.name()).is_some_and(|it| it.signature() == export.signature())
        };
        match self.context.0.modules.iter().rfind(is_its) {
            Some(module) => f.write_str(&declaration(module, export)),
            None => write!(f, "{}{}", export.name(), export.signature()),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({self})")
    }
}
