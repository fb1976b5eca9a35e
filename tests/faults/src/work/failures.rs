//! Failures that a user can bring about on a healthy device.

use std::time::Duration;

use fastrand::Rng;
use halvik::hal::{BufferParams, Timeout};
use halvik::{Code, Error, Result};

use super::calls::mix_sample;
use super::{check, point};
use crate::Station;

/// The error, which must have `words` in its message.
#[track_caller]
pub fn refused<T>(outcome: Result<T>, words: &str) -> Error {
    let Err(error) = outcome else { panic!("expected an error about {words:?}") };
    assert!(error.message().contains(words), "expected an error about {words:?}, found {error:?}");
    error
}

/// A semaphore or a host call fails, and stops the work behind it on another device.
pub fn chain([here, there]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let [gate, called, done] = [point(), point(), point()];
    let buffer = there.device.allocator().allocate_with(BufferParams::default(), &[5; 4])?;
    let (kind, cause) = (random.u8(..3), format!("cause {}", random.u32(..)));
    let (error, payload) = (Error::new(Code::Aborted, &cause), Box::new(cause.clone()));
    // Unlike `panic!`, `resume_unwind` prints nothing.
    let call = move || if kind == 0 { Err(error) } else { std::panic::resume_unwind(payload) };
    here.device.queue().host_call(&gate, &called, call)?;
    there.device.queue().fill(&called, &done, &buffer, &[1])?;
    assert_eq!(refused(done.wait(Duration::from_micros(50)), "").code(), Code::DeadlineExceeded);
    match kind {
        2 => gate.fail(Error::new(Code::Aborted, &cause)),
        _ => gate.signal()?,
    }
    refused(done.wait(Timeout::Never), &cause);
    check(&buffer.to_vec()?, &[5; 4])
}

/// What is asked for is impossible.
pub fn requests([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (mix, divide) = (station.context.function("mix")?, station.context.function("divide")?);
    refused(mix.input(([2, 8], &[0; 16])).run::<Vec<i32>>(), "argument 0");
    refused(divide.call(&[1.into(), 0.into()]), "zero");
    refused(divide.call(&[i32::MIN.into(), (-1).into()]), "overflow");
    let size = u64::MAX - random.u64(..1000);
    refused(station.device.allocator().allocate(BufferParams::default(), size), "at most");
    Ok(())
}

/// A call's time runs out at any stage, or not at all.
pub fn cancellation([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (function, (x, expected)) = (station.context.function("mix")?, mix_sample(random, 300));
    let call = function.input(([300, 16], &x)).timeout(Duration::from_micros(random.u64(..2000)));
    match call.run::<Vec<i32>>() {
        Err(error) if error.code() == Code::DeadlineExceeded => Ok(()),
        outcome => check(&outcome?, &expected),
    }
}
