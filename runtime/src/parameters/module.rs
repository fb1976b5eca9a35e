//! The `io_parameters` module that compiled programs import: `load`, `gather` and `scatter`.

use std::sync::{Arc, LazyLock};

use halvik_hal::{Fence, Queue, QueueAffinity, Semaphore};
use halvik_params::Entry;
use halvik_status::{Result, bail, ensure, error};
use halvik_vm::{self as vm, Call, List, NativeModule, Value};
use parking_lot::Mutex;

use super::scopes::{Scopes, Shortfall, Span};
use super::transfer::{Transfers, in_place};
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
    /// There until the initialisers have run. Meanwhile a request that falls short only fails its
    /// fence. Nothing downstream runs, but the program goes on to its other requests, so one error
    /// can list everything.
    deferred: Mutex<Option<Shortfall>>,
}

/// One context's part of the module.
#[derive(Clone)]
pub(crate) struct Parameters(Arc<Shared>);

/// Gives `context` the parameters in `scopes`.
pub(crate) fn add(context: &mut vm::Context, scopes: Scopes) -> Result<Parameters> {
    let deferred = Some(Shortfall::default()).into();
    let parameters = Parameters(Arc::new(Shared { scopes, deferred }));
    context.add_native(MODULE.as_ref().map_err(Clone::clone)?, parameters.clone());
    Ok(parameters)
}

impl Parameters {
    /// Ends initialisation. Parameters that were lacking are the cause of whatever else went wrong.
    pub(crate) fn initialised(&self) -> Result<()> {
        let shortfall = self.0.deferred.lock().take().filter(|it| !it.is_empty());
        shortfall.map_or(Ok(()), |it| Err(self.0.scopes.report(&it)))
    }

    /// An entry for each span, or `None` if the lack of some is [deferred](Shared::deferred).
    fn find(&self, scope: &str, spans: &[Span], signal: &Fence) -> Result<Option<Vec<Entry>>> {
        let (mut deferred, mut now) = (self.0.deferred.lock(), Shortfall::default());
        let entries = self.0.scopes.find(scope, spans, deferred.as_mut().unwrap_or(&mut now))?;
        if entries.is_none() {
            if deferred.is_none() {
                return Err(self.0.scopes.report(&now));
            }
            signal.fail(error!(NotFound, "parameters are missing"));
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
        let mut transfers = Transfers::new(&queue, wait);
        for (span, entry) in spans.iter().zip(&entries) {
            let mut copy = || {
                let buffer = queue.device().allocator().allocate(params, size(span))?;
                transfers.read(entry, span, &buffer).map(|()| buffer)
            };
            let buffer = in_place(queue.device(), params, entry, span).map_or_else(&mut copy, Ok);
            buffers.push(buffer.map_err(|it| it.context(format_args!("loading {:?}", span.key)))?);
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
    }
    transfers.finish(signal)
}

fn scatter(parameters: &mut Parameters, call: &mut Call<'_>) -> Result<()> {
    let (queue, wait, signal) = ordering(call)?;
    let (BufferObject(source), scope, spans) = (call.get()?, scope(call)?, spans(call)?);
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

pub(crate) fn scope(call: &mut Call<'_>) -> Result<String> {
    let scope = call.optional::<vm::Buffer>()?;
    Ok(scope.map(|it| String::from_utf8_lossy(&it.read()).into_owned()).unwrap_or_default())
}

/// Reads three tables: each key's offset and length, the keys' text, and each span's three numbers.
pub(crate) fn spans(call: &mut Call<'_>) -> Result<Vec<Span>> {
    // Copied, because one buffer may be passed as two of them, and can't be locked twice.
    let mut table = || call.get::<vm::Buffer>().map(|it| it.read().to_vec());
    let (keys, text, spans) = (table()?, table()?, table()?);
    let ((keys, _), (spans, rest)) = (keys.as_chunks::<8>(), spans.as_chunks::<24>());
    ensure!(
        rest.is_empty() && keys.len() >= spans.len(),
        InvalidArgument,
        "the program's parameter tables have {} keys for {} spans, and {} bytes over",
        keys.len(),
        spans.len(),
        rest.len()
    );
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
    // Keys can overlap, so the size of their text doesn't bound that of their copies.
    const MOST_KEY_BYTES: u64 = 256 << 20;
    let total: u64 = keys.iter().take(spans.len()).map(|key| number(&key[4..])).sum();
    ensure!(
        total <= MOST_KEY_BYTES,
        ResourceExhausted,
        "the program's parameter keys have {total} bytes; the limit is {MOST_KEY_BYTES}"
    );
    let span = |(key, span): (&[u8; 8], &[u8; 24])| {
        let (start, length) = (number(&key[..4]) as usize, number(&key[4..]) as usize);
        let Some(key) = text.get(start..).and_then(|it| it.get(..length)) else {
            bail!(
                OutOfRange,
                "a parameter's key lies outside the program's {} bytes of keys",
                text.len()
            )
        };
        Ok(Span {
            key: String::from_utf8_lossy(key).into_owned(),
            offset: number(&span[..8]),
            buffer_offset: number(&span[8..16]),
            length: number(&span[16..]),
        })
    };
    keys.iter().zip(spans).map(span).collect()
}
