//! The calls on errors and events.

use std::ffi::c_int;

use halvik::hal::{Fence, Timeout};
use halvik_base::{Code, Error};

use crate::abi::foreign::Callback;
use crate::abi::{Lent, Out};
use crate::event;

/// PJRT has the codes up to this one.
const LAST_CODE: u32 = 16;

calls! {
    fn Error_Destroy(error: Option<Box<Error>>) { *error = None; }
    fn Error_Message(error: &'a Error, message: Out<Lent<u8>>) { message.lend(error.message()); }
    fn Error_GetCode(error: &'a Error, code: Out<c_int>) {
        let number = Some(error.code().number()).filter(|it| *it <= LAST_CODE);
        code.set(number.unwrap_or(Code::FailedPrecondition.number()) as c_int);
    }
    /// Ours have none.
    fn Error_ForEachPayload() {}

    fn Event_Destroy(event: Option<Box<Fence>>) { *event = None; }
    fn Event_IsReady(event: &'a Fence, is_ready: Out<bool>) {
        is_ready.set(event.is_reached().unwrap_or(true));
    }
    fn Event_Error(event: &'a Fence) { event.is_reached()?; }
    fn Event_Await(event: &'a Fence) { event.wait(Timeout::Never)?; }
    fn Event_OnReady(event: &'a Fence, callback: Callback) {
        let callback = *callback;
        event::on_ready(event, move |outcome| callback.call(outcome));
    }
}
