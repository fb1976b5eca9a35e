//! The imports on channels.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use halvik_base::{Error, Result, bail, ensure, error};
use halvik_hal::{ElementType, Semaphore};
use halvik_vm::{self as vm, Call, Ref};
use parking_lot::Mutex;

use super::exchange::{ChannelObject, Exchange, Side};
use super::fences::wait_until;
use super::objects::{BufferObject, CommandsObject, DeviceObject};
use super::state::{Builder, State, give};
use crate::channel::{Channel, Collective, Operation, Reduction};

/// As a rank, a count or a color: none in particular.
const UNSET: i32 = -1;

fn object(channel: Arc<dyn Channel>) -> Ref {
    Ref::new(ChannelObject { channel, last: Arc::default() })
}

pub(super) fn add(module: Builder) -> Builder {
    module
        .function("channel.create", "0rIIrrii_r", create)
        .function("channel.rank_and_count", "0r_ii", |_, call| {
            let ChannelObject { channel, .. } = call.get()?;
            call.push(channel.rank() as i32);
            give(call, channel.count() as i32)
        })
        .function("channel.split", "0riiI_r", split)
        .function("command_buffer.collective", "0rriiiirrIIIII_v", record)
}

fn create(state: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (_device, _affinity, _flags) = (call.get::<DeviceObject>()?, call.u64(), call.u64());
    let (_id, group) = (call.reference(), call.optional::<vm::Buffer>()?);
    let group =
        group.map(|it| String::from_utf8_lossy(&it.read()).into_owned()).unwrap_or_default();
    let channel = state.channels.channel(&group)?;
    for (what, asked, given) in
        [("rank", call.i32(), channel.rank()), ("count", call.i32(), channel.count())]
    {
        ensure!(
            asked == UNSET || asked as u32 == given,
            FailedPrecondition,
            "the program asks for a channel whose {what} is {asked}, but its provider's is {given}"
        );
    }
    give(call, object(channel))
}

/// A provider's split can't be stopped, so it runs on a thread of its own. If the call stops first,
/// the split goes on for the sake of the other ranks, and the channel's next use comes after it.
fn split(_: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (base, color, key) = (call.get::<ChannelObject>()?.clone(), call.i32(), call.i32());
    let earlier = base.last.lock().clone();
    wait_until(call, &earlier, None)?;

    let (part, done) = (Arc::new(Mutex::new(None)), Semaphore::new(0).at(1));
    let (channel, slot, signal) = (base.channel, part.clone(), done.clone());
    let work = move || {
        let split = move || channel.split((color != UNSET).then_some(color as u32), key);
        let outcome = catch_unwind(AssertUnwindSafe(split))
            .unwrap_or_else(|payload| Err(Error::from_panic("a channel's split", &*payload)));
        let stored = outcome.map(move |part| *slot.lock() = part);
        stored.and_then(|()| signal.signal()).unwrap_or_else(|cause| signal.fail(cause));
    };
    thread::Builder::new().name("halvik-split".into()).spawn(work).map_err(|cause| {
        error!(ResourceExhausted, "can't start a thread to split a channel: {cause}")
    })?;
    base.last.lock().clone_from(&done);
    wait_until(call, &done, None)?;
    let part = part.lock().take();
    give(call, part.map(object).unwrap_or_default())
}

fn record(_: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (CommandsObject(recording), channel) = (call.get()?, call.get::<ChannelObject>()?.clone());
    let (operation, element_type) = decode(call.u32(), call.u32())?;
    let slots = [call.u32(), call.u32()];
    let buffers = [call.optional::<BufferObject>()?, call.optional::<BufferObject>()?];
    let [send, receive] = [0, 1].map(|side| Side {
        buffer: buffers[side].map(|object| object.0.clone()),
        slot: slots[side],
        offset: call.u64(),
        length: call.u64(),
    });
    let mut count = call.u64();
    if operation == Operation::AllGather {
        // The HAL counts one rank's elements here, but the compiler passes the whole result's.
        count = count.min(send.length / u64::from(element_type.bits() / 8));
    }
    let collective = Collective::new(operation, element_type, count);
    recording.lock().push_exchange(Exchange { channel, collective, send, receive })
}

/// Reads a kind, a reduction and an element type from the low bytes of `packed`.
fn decode(packed: u32, parameter: u32) -> Result<(Operation, ElementType)> {
    use {ElementType as Type, Reduction::*};
    const TYPES: [Type; 12] = [
        Type::SI8,
        Type::UI8,
        Type::SI16,
        Type::UI16,
        Type::SI32,
        Type::UI32,
        Type::SI64,
        Type::UI64,
        Type::F16,
        Type::F32,
        Type::F64,
        Type::BF16,
    ];
    let [kind, reduction, element_type, _] = packed.to_le_bytes().map(usize::from);
    let reduction = || {
        let known =
            [Sum, Product, Minimum, Maximum, Average].get(reduction.wrapping_sub(1)).copied();
        known.ok_or_else(|| error!(Unimplemented, "unknown reduction {reduction}; expected 1 to 5"))
    };
    let rank = |half: u32| (half as u16 != u16::MAX).then_some(half & 0xffff);
    let operation = match kind {
        0 => Operation::AllGather,
        1 => Operation::AllReduce(reduction()?),
        2 => Operation::AllToAll,
        3 => Operation::Broadcast(parameter),
        4 => Operation::Reduce(reduction()?, parameter),
        5 => Operation::ReduceScatter(reduction()?),
        6 => Operation::Send(parameter),
        7 => Operation::Receive(parameter),
        8 => Operation::SendReceive { target: rank(parameter), source: rank(parameter >> 16) },
        _ => bail!(Unimplemented, "unknown collective {kind}; expected 0 to 8"),
    };
    let Some(&element_type) = TYPES.get(element_type) else {
        bail!(
            Unimplemented,
            "unknown element type {element_type} in a collective; expected 0 to 11"
        )
    };
    Ok((operation, element_type))
}
