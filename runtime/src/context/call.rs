//! A call as it is put together, and its running on this thread or another.

use std::fmt;
use std::time::{Duration, Instant};

use halvik_base::{Result, ensure};
use halvik_hal::Features;
use smallvec::SmallVec;

use super::Function;
use crate::control::Control;
use crate::host::{Argument, Destinations, Input, Outputs};
use crate::{Canceller, Value, background};

/// A call that is being put together. [`Function::input`] and [`Function::prepare`] begin one.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example() -> halvik::Result<()> {
/// # let main = halvik::load("model.vmfb")?.function("main")?;
/// let (x, w) = ([1.0_f32; 6], vec![2.0_f32; 3]);
/// let y: Vec<f32> = main.input(([2, 3], &x)).input(&w).run()?;
///
/// let mut y = [0.0_f32; 2];
/// let call = main.input(([2, 3], &x)).input(&w).timeout(Duration::from_secs(1));
/// call.run_into_async(&mut y).await?;
/// # Ok(())
/// # }
/// ```
///
/// # Stopping early
///
/// A deadline or a [`Canceller`] ends a call that is running bytecode, or waiting for its turn, its
/// arguments or the device. Kernels can't be stopped: those that are queued still run, and a thread
/// that is running one returns when it ends. On `local-sync` the caller runs all that the program
/// queues at once. The context stays usable, though a function that changes globals may have
/// changed only some.
#[must_use = "a call does nothing until it is run"]
pub struct Call<'a> {
    function: &'a Function,
    arguments: SmallVec<[Argument<'a>; 4]>,
    /// The name of each argument that was given one, with its position among those.
    names: Vec<(usize, &'a str)>,
    control: Control,
}

impl<'a> Call<'a> {
    pub(crate) fn new(function: &'a Function) -> Self {
        Self {
            function,
            arguments: SmallVec::new(),
            names: Vec::new(),
            control: Control::default(),
        }
    }

    /// Adds the next argument. Host data is copied to the context's first device.
    pub fn input(mut self, input: impl Input<'a>) -> Self {
        self.arguments.push(input.into_argument());
        self
    }

    /// Adds an argument by [its name](Function::input_names). Those with no name fill the places
    /// that are left, in order.
    pub fn named(mut self, name: &'a str, input: impl Input<'a>) -> Self {
        self.names.push((self.arguments.len(), name));
        self.input(input)
    }

    /// Puts the arguments in the function's order.
    fn arranged(mut self) -> Result<Self> {
        if !self.names.is_empty() {
            let mut given: Vec<_> = self.arguments.drain(..).map(|it| (None, it)).collect();
            self.names.drain(..).for_each(|(index, name)| given[index].0 = Some(name));
            self.arguments = crate::arrange(self.function.export(), given)?.into();
        }
        Ok(self)
    }

    /// Adds several arguments.
    pub fn inputs(self, inputs: impl IntoIterator<Item: Input<'a>>) -> Self {
        inputs.into_iter().fold(self, Self::input)
    }

    /// Has it fail with [`DeadlineExceeded`](crate::Code::DeadlineExceeded) if it is not done by
    /// then. Of several deadlines the earliest holds.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.control.deadline = Some(self.control.deadline.map_or(deadline, |it| it.min(deadline)));
        self
    }

    /// Sets a [`deadline`](Self::deadline) this long from now.
    pub fn timeout(self, timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).into_iter().fold(self, Self::deadline)
    }

    /// Lets `canceller` stop it.
    pub fn canceller(mut self, canceller: &Canceller) -> Self {
        self.control.cancellers.push(canceller.clone());
        self
    }

    /// Runs it on this thread, and returns its results in the form that you ask for.
    pub fn run<R: Outputs>(self) -> Result<R> {
        self.check_result_count(R::COUNT)?;
        R::from_values(self.values()?)
    }

    /// Runs it on this thread, and copies its results to `destinations`. If one of them doesn't
    /// suit its result, none is written.
    pub fn run_into<D: Destinations>(self, mut destinations: D) -> Result<()> {
        self.check_result_count(Some(D::COUNT))?;
        let mut results = self.values()?;
        destinations.list().fill(&mut results)
    }

    /// Does what [`run`](Self::run) does on another thread, so that no executor is blocked.
    ///
    /// The inputs are copied now, so the future borrows nothing. The call starts when the future
    /// is first polled, and dropping the future cancels it.
    pub fn run_async<R: Outputs>(self) -> impl Future<Output = Result<R>> + Send + use<R> {
        self.in_background(|call| call.run())
    }

    /// Does what [`run_into`](Self::run_into) does, as [`run_async`](Self::run_async) would. Host
    /// memory is written only while the future is being polled.
    pub fn run_into_async<D: Destinations>(
        self,
        mut destinations: D,
    ) -> impl Future<Output = Result<()>> + Send + use<D> {
        let results = self.in_background(|call| {
            call.check_result_count(Some(D::COUNT))?;
            call.values()
        });
        async move {
            let mut results = results.await?;
            destinations.list().fill_async(&mut results).await
        }
    }

    fn check_result_count(&self, wanted: Option<usize>) -> Result<()> {
        let (function, count) = (self.function, self.function.results().len());
        let wanted = wanted.unwrap_or(count);
        ensure!(
            count == wanted,
            InvalidArgument,
            "`{}` has {count} result{}, but the call takes {wanted}; it is {}",
            function.name(),
            if count == 1 { "" } else { "s" },
            function.declaration()
        );
        Ok(())
    }

    fn values(self) -> Result<Vec<Value>> {
        let Self { function, arguments, control, .. } = self.arranged()?;
        let device = &function.context().devices()[0];
        let mut values = SmallVec::<[Value; 4]>::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            control.check()?;
            let value = argument.into_temporary(device, function.parameter(index));
            values.push(value.map_err(|error| error.context(format_args!("argument {index}")))?);
        }
        function.call_under(&control, &values)
    }

    /// Hands `finish` this call on one of the context's threads.
    fn in_background<T: Send + 'static>(
        self,
        finish: fn(Call<'_>) -> Result<T>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let (function, call) = (self.function.clone(), self.arranged());
        let device = &function.context().devices()[0];
        // Any other device has to be waited for, which the executor's thread must not do.
        let direct = device.info().features.contains(Features::HOST_MEMORY).then_some(device);
        let owned = call.map(|call| {
            let arguments = call.arguments.into_iter().map(|it| it.into_owned(direct));
            (arguments.collect::<Vec<Argument<'static>>>(), call.control)
        });
        async move {
            let (arguments, mut control) = owned?;
            let (context, on_drop) = (function.context().clone(), CancelOnDrop(Canceller::new()));
            control.cancellers.push(on_drop.0.clone());
            let work = move || finish(Call { control, ..function.prepare() }.inputs(arguments));
            background::run(&context.0.threads, work).await
        }
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({}, with {} inputs)", self.function.name(), self.arguments.len())
    }
}

struct CancelOnDrop(Canceller);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
