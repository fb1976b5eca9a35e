//! What it takes to make a context again in another process, and what forbids that.

use halvik_base::{Result, ensure};
use halvik_vm::Module;

use super::Context;
use crate::control::{Control, Poll};
use crate::parameters::Weight;

/// The weights with which `context`'s modules start as they did, or else why a context made so
/// would not be this one. `context` is from [`extend`](crate::bindings::extend).
pub fn weights_to_send(context: &Context, poll: Option<Poll>) -> Result<Vec<Weight>> {
    let imports =
        |name: &str| context.0.modules.iter().flat_map(Module::imports).any(|it| it.name() == name);
    ensure!(
        !imports("hal.channel.create"),
        FailedPrecondition,
        "it has collectives, and its rank in their channel is this process's own; load it in each \
         rank"
    );
    ensure!(
        !imports("io_parameters.scatter"),
        FailedPrecondition,
        "it stores to its parameters, and what a copy stored would not reach them"
    );
    let state = context.0.lock.acquire(&Control { poll, ..Control::default() })?;
    ensure!(
        !state.baseline.as_ref().is_none_or(|it| it.has_changed(&state.vm)),
        FailedPrecondition,
        "a call has changed its state (a mutable global, such as a key-value cache or a count of \
         random draws), which a copy would lose; send one that is newly loaded"
    );
    context.0.parameters.as_ref().map_or(Ok(Vec::new()), |it| it.recall())
}
