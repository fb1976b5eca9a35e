//! A whole Halvik driver in safe Rust. Its device acts like a small accelerator: it has memory that
//! the host can't reach, and one thread that runs submissions in order.
//!
//! ```text
//! cargo build -p halvik-example-driver
//! halvik conformance --plugin=target/debug/libhalvik_example_driver.so --device=example-rust
//! ```

#![forbid(unsafe_code)]

use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard};
use std::thread::JoinHandle;

use halvik_driver_api::{
    BindingAccess, BindingInfo, Command, Device, DeviceInfo, DeviceKind, DeviceListing, Dispatch,
    Driver, ExecutableSource, Features, KernelInfo, OpenRequest, Range, Result, Submission, bail,
    error, export_plugin,
};

export_plugin!(ExampleDriver);

const NAME: &str = "Example device in Rust";
/// An executable is a list of kernel names, each `add` or `xor`.
const FORMAT: &str = "example-text";

struct ExampleDriver;

impl Driver for ExampleDriver {
    type Device = ExampleDevice;

    fn name(&self) -> &str {
        "example-rust"
    }

    fn description(&self) -> &str {
        "An example driver in safe Rust"
    }

    fn formats(&self) -> Vec<String> {
        vec![FORMAT.into()]
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        Ok(vec![DeviceListing::new(NAME, DeviceKind::Other)])
    }

    fn open(&self, request: &OpenRequest) -> Result<ExampleDevice> {
        request.check(1, &[])?;
        let (queue, submissions) = channel::<Submission<ExampleDevice>>();
        let host = request.host.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            // The guard turns a panic into a lost device, which is all that there is to report.
            let _ = host.guard(|| {
                for submission in submissions {
                    let outcome = submission.commands().try_for_each(run);
                    submission.complete(outcome);
                }
            });
        })?;
        Ok(ExampleDevice { worker: Some((queue, thread)) })
    }
}

struct ExampleDevice {
    worker: Option<(Sender<Submission<Self>>, JoinHandle<()>)>,
}

/// A kernel combines each byte of its binding with its constant.
type Kernel = fn(u8, u8) -> u8;

impl Device for ExampleDevice {
    type Buffer = Mutex<Vec<u8>>;
    type Executable = Vec<Kernel>;

    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new(NAME, DeviceKind::Other, 1 << 30);
        info.features = Features::IN_ORDER;
        info.formats = vec![FORMAT.into()];
        info
    }

    fn allocate(&self, size: u64) -> Result<Self::Buffer> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|it| error!(ResourceExhausted, "{it}"))?;
        bytes.resize(size as usize, 0);
        Ok(Mutex::new(bytes))
    }

    fn load(&self, source: &ExecutableSource<'_>) -> Result<(Vec<Kernel>, Vec<KernelInfo>)> {
        let load = |name: &str| {
            let kernel: Kernel = match name {
                "add" => u8::wrapping_add,
                "xor" => |a, b| a ^ b,
                _ => bail!(InvalidArgument, "unknown kernel {name:?}; expected add or xor"),
            };
            // The host holds each dispatch to this: one constant, and one binding at any offset.
            Ok((kernel, KernelInfo::new(name, 1, vec![BindingInfo::new(1, BindingAccess::Write)])))
        };
        String::from_utf8_lossy(source.data).split_whitespace().map(load).collect()
    }

    fn submit(&self, submission: Submission<Self>) {
        if let Some((queue, _)) = &self.worker {
            // If the thread has died the submission is dropped here, which fails it.
            let _ = queue.send(submission);
        }
    }
}

impl Drop for ExampleDevice {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.worker.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

/// The host has checked every range, and commands that run in order need no barrier.
fn run(command: Command<'_, ExampleDevice>) -> Result<()> {
    match command {
        Command::Barrier => {}
        Command::Fill { target, pattern } => {
            for piece in memory(target)[target.span()].chunks_exact_mut(pattern.len()) {
                piece.copy_from_slice(pattern);
            }
        }
        Command::Upload { source, target } => memory(target)[target.span()].copy_from_slice(source),
        Command::Download { source, target } => target.write(0, &memory(source)[source.span()]),
        Command::Copy { source, target } if std::ptr::eq(source.buffer, target.buffer) => {
            memory(source).copy_within(source.span(), target.span().start);
        }
        Command::Copy { source, target } => {
            memory(target)[target.span()].copy_from_slice(&memory(source)[source.span()]);
        }
        Command::Dispatch(dispatch) => run_kernel(&dispatch),
        _ => bail!(Unimplemented, "the host sent a command that this device didn't ask for"),
    }
    Ok(())
}

/// Runs once over the whole binding, whatever the number of workgroups.
fn run_kernel(dispatch: &Dispatch<'_, ExampleDevice>) {
    let (kernel, constant) = (dispatch.executable[dispatch.kernel], dispatch.constants[0] as u8);
    for binding in dispatch.bindings().flatten() {
        for byte in &mut memory(binding)[binding.span()] {
            *byte = kernel(*byte, constant);
        }
    }
}

fn memory(range: Range<'_, ExampleDevice>) -> MutexGuard<'_, Vec<u8>> {
    range.buffer.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
