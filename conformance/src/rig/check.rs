//! How a case states what it expects, and how it stops.

use std::fmt::{Debug, Display};
use std::panic::Location;
use std::time::{Duration, Instant};

use halvik_hal::{Buffer, Code, Error, Fence, HostBytes, Result, Timeout};

/// Why a case didn't pass.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Failed(String),
    Skipped(String),
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

/// A failure that says where in the suite it was found.
#[track_caller]
pub(crate) fn failure(message: impl Display) -> Stop {
    let at = Location::caller();
    let file = at.file().rsplit_once("src").map_or(at.file(), |(_, rest)| &rest[1..]);
    Stop::Failed(format!("{message} ({file}:{})", at.line()))
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        failure(format_args!("{error:?}"))
    }
}

impl From<std::io::Error> for Stop {
    #[track_caller]
    fn from(error: std::io::Error) -> Self {
        failure(error)
    }
}

/// Skips the case unless the device has an ability.
pub(crate) fn needs(ability: bool, lack: &str) -> Outcome {
    if ability { Ok(()) } else { Err(Stop::Skipped(lack.to_owned())) }
}

#[track_caller]
pub(crate) fn check(holds: bool, expected: impl Display) -> Outcome {
    if holds { Ok(()) } else { Err(failure(format_args!("expected {expected}"))) }
}

#[track_caller]
pub(crate) fn same<A: PartialEq<B> + Debug, B: Debug>(found: A, expected: B) -> Outcome {
    check(found == expected, format_args!("{expected:?}, found {found:?}"))
}

/// Compares long lists, and shows where they first differ.
#[track_caller]
pub(crate) fn same_items<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Outcome {
    if found == expected {
        return Ok(());
    }
    let (length, wanted) = (found.len(), expected.len());
    check(length == wanted, format_args!("{wanted} values, found {length}"))?;
    let mut wrong = (0..length).filter(|&at| found[at] != expected[at]);
    let first = wrong.next().unwrap_or(0);
    let (count, shown) = (1 + wrong.count(), first..length.min(first + 8));
    Err(failure(format_args!(
        "{count} of {length} values are wrong; from index {first}, expected {:?}, found {:?}",
        &expected[shown.clone()],
        &found[shown]
    )))
}

/// The buffer holds these values, and nothing else.
#[track_caller]
pub(crate) fn holds(buffer: &Buffer, expected: &[u8]) -> Outcome {
    same_items(&buffer.to_vec()?, expected)
}

#[track_caller]
pub(crate) fn holds_words(buffer: &Buffer, expected: &[u32]) -> Outcome {
    same_items(&bytemuck::pod_collect_to_vec(&buffer.to_vec()?), expected)
}

#[track_caller]
pub(crate) fn host_holds(bytes: &HostBytes, expected: &[u8]) -> Outcome {
    let mut found = vec![0; bytes.len()];
    bytes.read(0, &mut found)?;
    same_items(&found, expected)
}

/// The call failed, with each of `words` in its message.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T>, words: &[&str]) -> Outcome<Error> {
    let Err(error) = result else { return Err(failure("expected an error, but it succeeded")) };
    let says = !error.message().is_empty() && words.iter().all(|it| error.message().contains(it));
    check(says, format_args!("an error that mentions {words:?}, found {error:?}"))?;
    Ok(error)
}

/// The call failed with this code, and each of `words` in its message.
#[track_caller]
pub(crate) fn refused<T>(result: Result<T>, code: Code, words: &[&str]) -> Outcome {
    let error = fails(result, words)?;
    check(error.code() == code, format_args!("{code}, found {error:?}"))
}

/// Waits for the fence. The runner ends a wait that never returns.
#[track_caller]
pub(crate) fn reached(fence: &Fence) -> Outcome {
    Ok(fence.wait(Timeout::Never)?)
}

/// The fence is still not reached after a moment.
#[track_caller]
pub(crate) fn pending(fence: &Fence) -> Outcome {
    match fence.wait(Duration::from_millis(5)) {
        Ok(()) => Err(failure("a fence was reached before its work could have run")),
        other => refused(other, Code::DeadlineExceeded, &[]),
    }
}

/// The failure that cases plant.
pub(crate) fn planted() -> Error {
    Error::new(Code::DataLoss, "the planted cause")
}

/// The fence fails, with the [`planted`] cause.
#[track_caller]
pub(crate) fn poisoned(fence: &Fence) -> Outcome {
    refused(fence.wait(Timeout::Never), Code::DataLoss, &["the planted cause"])
}

/// Looks until something is so, without lending the driver this thread.
#[track_caller]
pub(crate) fn eventually(expected: &str, mut is_so: impl FnMut() -> bool) -> Outcome {
    let began = Instant::now();
    while !is_so() {
        check(began.elapsed() < Duration::from_secs(20), expected)?;
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}
