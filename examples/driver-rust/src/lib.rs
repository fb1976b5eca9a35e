//! A whole Halvik driver in safe Rust. Its device acts like a small accelerator: it has memory that
//! the host can't reach, and one stream that runs submissions in order.
//!
//! ```text
//! cargo build -p halvik-example-driver
//! halvik conformance --plugin=target/debug/libhalvik_example_driver.so --device=example-rust
//! ```

#![forbid(unsafe_code)]

mod sharing;

use std::sync::Arc;

use halvik_driver_api::{
    BindingAccess, BindingInfo, Command, Device, DeviceInfo, DeviceKind, DeviceListing, Dispatch,
    Driver, ExecutableSource, Features, ForeignMemory, KernelInfo, MemoryKind, OpenRequest, Result,
    Stream, Submission, bail, error, export_plugin,
};

use crate::sharing::Memory;

export_plugin!(ExampleDriver);

const NAME: &str = "Example device in Rust";
/// An executable is a list of kernel names, each `add` or `xor`.
const FORMAT: &str = "example-text";
/// DLPack's `kDLExtDev`, for a kind of device that it has no number for.
const DLPACK_DEVICE: (i32, i32) = (12, 0);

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
        Ok(ExampleDevice { stream: sharing::Stream::start(request.host.clone())? })
    }
}

struct ExampleDevice {
    stream: sharing::Stream,
}

/// A kernel combines each byte of its binding with its constant.
type Kernel = fn(u8, u8) -> u8;

impl Device for ExampleDevice {
    type Buffer = Arc<Memory>;
    type Executable = Vec<Kernel>;

    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new(NAME, DeviceKind::Other, 1 << 30);
        info.features = Features::IN_ORDER;
        info.formats = vec![FORMAT.into()];
        info.dlpack_device = Some(DLPACK_DEVICE);
        info
    }

    fn allocate(&self, size: u64) -> Result<Self::Buffer> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|it| error!(ResourceExhausted, "{it}"))?;
        bytes.resize(size as usize, 0);
        Ok(Memory::new(bytes))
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
        // If the thread has died the submission is dropped here, which fails it.
        let _ = sharing::enqueue(self.stream.handle, move || {
            let outcome = submission.commands().try_for_each(run);
            submission.complete(outcome);
        });
    }

    // The rest is optional. With it, other libraries share the device's memory and its stream.

    fn import_pointer(&self, memory: ForeignMemory) -> Result<(Self::Buffer, u64, MemoryKind)> {
        let (buffer, offset) = Memory::find(memory.address(), memory.size())?;
        Ok((buffer, offset, MemoryKind::Device))
    }

    fn export_pointer(&self, buffer: &Self::Buffer) -> Result<u64> {
        Ok(buffer.export())
    }

    fn stream(&self) -> u64 {
        self.stream.handle
    }

    fn wait_for_stream(&self, other: Stream) -> Result<()> {
        sharing::order(other.handle(), self.stream.handle)
    }

    fn signal_stream(&self, other: Stream) -> Result<()> {
        sharing::order(self.stream.handle, other.handle())
    }
}

/// The host has checked every range, and commands that run in order need no barrier.
fn run(command: Command<'_, ExampleDevice>) -> Result<()> {
    match command {
        Command::Barrier => {}
        Command::Fill { target, pattern } => {
            for piece in target.buffer.bytes()[target.span()].chunks_exact_mut(pattern.len()) {
                piece.copy_from_slice(pattern);
            }
        }
        Command::Upload { source, target } => {
            target.buffer.bytes()[target.span()].copy_from_slice(source)
        }
        Command::Download { source, target } => {
            target.write(0, &source.buffer.bytes()[source.span()])
        }
        Command::Copy { source, target } => {
            // Both may be one allocation, whose lock can't be taken twice.
            let bytes = source.buffer.bytes()[source.span()].to_vec();
            target.buffer.bytes()[target.span()].copy_from_slice(&bytes);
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
        for byte in &mut binding.buffer.bytes()[binding.span()] {
            *byte = kernel(*byte, constant);
        }
    }
}
