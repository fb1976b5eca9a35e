//! Catches the errors that wgpu reports on the side, on the thread whose call caused them.
//!
//! Error scopes do that too, but wgpu keeps a stack of them for every thread that ever pushed one.
//! So they serve only a device of the program's, whose handler isn't ours to set.

use std::cell::Cell;
use std::error::Error as _;
use std::mem::ManuallyDrop;

use halvik_driver_api::{Error, error};
use wgpu::ErrorFilter;

enum Capture {
    Off,
    On,
    Caught(Error),
}

thread_local! {
    /// With no destructor, it still works while the thread's other locals are dropped.
    static CAPTURE: Cell<ManuallyDrop<Capture>> = const { Cell::new(ManuallyDrop::new(Capture::Off)) };
}

fn swap(state: Capture) -> Capture {
    ManuallyDrop::into_inner(CAPTURE.replace(ManuallyDrop::new(state)))
}

/// For a device's handler of uncaptured errors. Gives the error back if no [`catch`] is under way.
pub(crate) fn report(error: wgpu::Error) -> Option<Error> {
    match swap(Capture::Off) {
        Capture::Off => return Some(convert(error)),
        Capture::On => swap(Capture::Caught(convert(error))),
        first @ Capture::Caught(_) => swap(first),
    };
    None
}

/// Runs `work`, and gives the first error that was [reported](report) on this thread meanwhile.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> (T, Option<Error>) {
    struct Restore(Capture);
    impl Drop for Restore {
        fn drop(&mut self) {
            swap(std::mem::replace(&mut self.0, Capture::Off));
        }
    }

    let _outer = Restore(swap(Capture::On));
    let value = work();
    match swap(Capture::Off) {
        Capture::Caught(error) => (value, Some(error)),
        Capture::Off | Capture::On => (value, None),
    }
}

/// Does what [`catch`] does, whatever the device's handler is.
pub(crate) fn catch_in_scopes<T>(
    device: &wgpu::Device,
    work: impl FnOnce() -> T,
) -> (T, Option<Error>) {
    // Separate variables are dropped last first, which wgpu insists on even in a panic.
    let validation = device.push_error_scope(ErrorFilter::Validation);
    let internal = device.push_error_scope(ErrorFilter::Internal);
    let memory = device.push_error_scope(ErrorFilter::OutOfMemory);
    let value = work();
    let errors = [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
    (value, errors.into_iter().flatten().next().map(convert))
}

fn convert(error: wgpu::Error) -> Error {
    if matches!(error, wgpu::Error::OutOfMemory { .. }) {
        return error!(ResourceExhausted, "the GPU is out of memory");
    }
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let mut causes: Vec<_> = causes.map(|cause| cause.to_string().trim().to_owned()).collect();
    causes.dedup();
    error!(Internal, "wgpu reported an error: {}", causes.join(": "))
}
