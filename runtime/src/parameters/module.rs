//! The `io_parameters` module that compiled programs import: `load`, `gather` and `scatter`.

use std::sync::{Arc, LazyLock};

use halvik_base::{Result, error};
use halvik_hal::{Buffer, BufferUsage, Fence, Queue, QueueAffinity, Semaphore};
use halvik_params::Entry;
use halvik_vm::{self as vm, Call, Import, List, Module, NativeModule, Value};
use parking_lot::Mutex;

use super::fit::Fit;
use super::recall::{Kept, Reads, Weight};
use super::scopes::{Scopes, Shortfall};
use super::transfer::{Transfers, in_place, shared};
use crate::analysis::requests::{Span, scope, spans};
use crate::control::Control;
use crate::hal_module::objects::{Arguments, BufferObject, DeviceObject};

pub(crate) static MODULE: LazyLock<Result<NativeModule<Parameters>>> = LazyLock::new(|| {
    NativeModule::builder("io_parameters", 0)
        .function("load", "0rIrrrIiirrr_r", load)
        .function("gather", "0rIrrrrrrr_v", gather)
        .function("scatter", "0rIrrrrrrr_v", scatter)
        .build()
});

struct Shared {
    scopes: Scopes,
    fit: Fit,
    /// There until the initialisers have run.
    starting: Option<Starting>,
    /// Whether a function may still ask for parameters after that.
    is_needed_later: bool,
    /// What the initialisers read, if the context may be sent and `scopes` can't say.
    kept: Vec<Kept>,
}

#[derive(Default)]
struct Starting {
    /// A request that falls short only fails its fence. Nothing downstream runs, but the program
    /// goes on to its other requests, so one error can list everything.
    shortfall: Shortfall,
    /// The ends of the requests.
    loaded: Fence,
    /// What [`Shared::kept`] will be made of.
    reads: Option<Reads>,
}

/// One context's part of the module.
#[derive(Clone)]
pub(crate) struct Parameters(Arc<Mutex<Shared>>);

/// Gives `context`, which is to have `modules`, the parameters in `scopes`. If it `may_be_sent`,
/// they can be [recalled](Parameters::recall).
pub(crate) fn add(
    context: &mut vm::Context,
    mut scopes: Scopes,
    modules: &[Module],
    may_be_sent: bool,
) -> Result<Parameters> {
    let is_ours = |import: &Import| import.name().starts_with("io_parameters.");
    let loads_later = modules.iter().any(|module| module.calls_after_init(is_ours));
    if loads_later {
        scopes.take_snapshots()?;
    }
    // With no module, the host itself is the caller.
    let is_needed_later = loads_later || modules.is_empty();
    let reads = (may_be_sent && !is_needed_later).then(Reads::default);
    let (fit, starting) = (Fit::of(modules), Some(Starting { reads, ..Starting::default() }));
    let shared = Shared { scopes, fit, starting, is_needed_later, kept: Vec::new() };
    let parameters = Parameters(Arc::new(shared.into()));
    context.add_native(MODULE.as_ref().map_err(Clone::clone)?, parameters.clone());
    Ok(parameters)
}

impl Parameters {
    /// Ends initialisation, after which nothing reads a file or an array that may change.
    /// Parameters that were lacking are the cause of whatever else went wrong.
    pub(crate) fn initialised(&self, control: &Control) -> Result<()> {
        let mut shared = self.0.lock();
        let Starting { shortfall, loaded, reads } = shared.starting.take().unwrap_or_default();
        if !shortfall.is_empty() {
            return Err(shared.scopes.report(&shortfall));
        }
        if !shared.is_needed_later {
            shared.scopes = Scopes::default();
        }
        control.outlast(&mut loaded.clone())?;
        loaded.is_reached()?;
        shared.kept = reads.unwrap_or_default().finish()?;
        Ok(())
    }

    /// The weights that the program has read, or all of them if it may still read any.
    pub(crate) fn recall(&self) -> Result<Vec<Weight>> {
        let shared = self.0.lock();
        let given = shared.scopes.entries()?;
        let given = given.iter().map(|(scope, entry)| Weight::of(*scope, entry));
        shared.kept.iter().map(Kept::recall).chain(given).collect()
    }

    fn note_read(&self, scope: &str, span: &Span, entry: &Entry, buffer: &Buffer) {
        if let Some(Starting { reads: Some(reads), .. }) = &mut self.0.lock().starting {
            reads.note(scope, span, entry, buffer);
        }
    }

    /// An entry for each span, or `None` if the lack of some is [deferred](Starting::shortfall).
    fn find(&self, scope: &str, spans: &[Span], signal: &Fence) -> Result<Option<Vec<Entry>>> {
        let (Shared { scopes, fit, starting, .. }, mut now) =
            (&mut *self.0.lock(), Shortfall::default());
        let shortfall = starting.as_mut().map_or(&mut now, |it| &mut it.shortfall);
        let entries = scopes.find(scope, spans, fit, shortfall)?;
        match (&entries, starting) {
            (None, None) => return Err(scopes.report(&now)),
            (None, Some(_)) => signal.fail(error!(NotFound, "parameters are missing")),
            (Some(_), Some(starting)) => starting.loaded.extend(signal),
            (Some(_), None) => {}
        }
        Ok(entries)
    }
}

/// Reads the four arguments that every import begins with.
fn ordering<'a>(call: &mut Call<'a>) -> Result<(Queue, &'a Fence, &'a Fence)> {
    let (device, mask) = (call.get::<DeviceObject>()?.device(), call.u64());
    // To a program, no bit means any queue, as every bit does.
    let affinity = QueueAffinity::from_mask(mask).unwrap_or(QueueAffinity::ANY);
    Ok((device.queue_with_affinity(affinity), call.fence()?, call.fence()?))
}

fn load(parameters: &mut Parameters, call: &mut Call<'_>) -> Result<()> {
    let (queue, wait, signal) = ordering(call)?;
    let (scope, _affinity, params) = (scope(call)?, call.u64(), call.params());
    let spans = spans(call)?;

    let mut buffers = Vec::with_capacity(spans.len());
    let size = |span: &Span| span.buffer_offset.saturating_add(span.length);
    if let Some(entries) = parameters.find(&scope, &spans, signal)? {
        let (device, is_starting) = (queue.device(), parameters.0.lock().starting.is_some());
        let mut transfers = Transfers::new(&queue, wait);
        for (span, entry) in spans.iter().zip(&entries) {
            call.check_interrupt()?;
            let is_constant =
                params.usage.contains(BufferUsage::SHARING_IMMUTABLE) && span.buffer_offset == 0;
            let lent = is_constant.then(|| in_place(device, params, entry, span)).flatten().map(Ok);
            let share =
                || (is_constant && is_starting).then(|| shared(device, params, entry, span))?;
            let buffer = lent.or_else(share).unwrap_or_else(|| {
                let buffer = device.allocator().allocate(params, size(span))?;
                transfers.read(entry, span, &buffer).map(|()| buffer)
            });
            let buffer = buffer.map_err(|it| it.context(format_args!("loading {:?}", span.key)))?;
            parameters.note_read(&scope, span, entry, &buffer);
            buffers.push(buffer);
        }
        transfers.finish(signal)?;
    } else {
        // Buffers that never get memory, for the program to carry on with.
        let failed = Semaphore::new(0).at(1);
        failed.fail(error!(NotFound, "parameters are missing"));
        for span in &spans {
            buffers.push(queue.alloca(&failed, &Fence::new(), params, size(span))?);
        }
    }
    let buffers: Vec<Value> = buffers.into_iter().map(|it| BufferObject(it).into()).collect();
    call.push(List::from(buffers));
    Ok(())
}

fn gather(parameters: &mut Parameters, call: &mut Call<'_>) -> Result<()> {
    let (queue, wait, signal) = ordering(call)?;
    let (scope, BufferObject(target), spans) = (scope(call)?, call.get()?, spans(call)?);
    let Some(entries) = parameters.find(&scope, &spans, signal)? else { return Ok(()) };
    let mut transfers = Transfers::new(&queue, wait);
    for (span, entry) in spans.iter().zip(&entries) {
        let queued = transfers.read(entry, span, target);
        queued.map_err(|it| it.context(format_args!("loading {:?}", span.key)))?;
        parameters.note_read(&scope, span, entry, target);
    }
    transfers.finish(signal)
}

fn scatter(parameters: &mut Parameters, call: &mut Call<'_>) -> Result<()> {
    let (queue, wait, signal) = ordering(call)?;
    let (BufferObject(source), scope, mut spans) = (call.get()?, scope(call)?, spans(call)?);
    // A program may store less than there is room for.
    spans.iter_mut().for_each(|span| span.may_be_whole = false);
    let Some(entries) = parameters.find(&scope, &spans, signal)? else { return Ok(()) };
    // All are checked first, so that a refusal leaves the files as they were.
    let sources = spans.iter().zip(&entries).map(|(span, entry)| {
        let checked =
            entry.write(0, &[]).and_then(|()| source.subspan(span.buffer_offset, span.length));
        checked.map_err(|it| it.context(format_args!("the program stores to {:?}", span.key)))
    });
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let mut transfers = Transfers::new(&queue, wait);
    for ((span, entry), source) in spans.iter().zip(&entries).zip(&sources) {
        transfers.write(source, entry, span.offset)?;
    }
    transfers.finish(signal)
}
