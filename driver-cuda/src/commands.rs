//! Puts a submission's commands in a stream, and gathers their results once they have run.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use halvik_base::{Result, bail, ensure};
use halvik_driver_api::{Command, Device, Dispatch, Range, Submission, Workgroups};

use crate::context::Current;
use crate::executable::Executable;
use crate::memory::Buffer;
use crate::staging::{Lease, PIECE, Pool, Slot};
use crate::stream::{Event, Purpose, Stream};

/// The device that these commands are for.
pub trait Cuda: Device<Buffer = Buffer, Executable = Executable> {}
impl<D: Device<Buffer = Buffer, Executable = Executable>> Cuda for D {}

/// A submission, and what its commands hold while they are in the stream.
pub struct Work<D: Cuda> {
    submission: Submission<D>,
    staging: Lease,
    /// For each piece of a download: its command, its offset there, and where it arrives.
    downloads: Vec<(usize, usize, Slot)>,
    /// For each dispatch that is timed: its command, and its start and end.
    timed: Vec<(usize, [Event; 2])>,
}

impl<D: Cuda> Work<D> {
    pub fn new(submission: Submission<D>, staging: &Arc<Pool>) -> Self {
        Self { submission, staging: Lease::new(staging), downloads: Vec::new(), timed: Vec::new() }
    }

    /// Gives the event of its end. After an error some of the commands may be in the stream.
    pub fn enqueue(&mut self, stream: &Stream, most_blocks: [u32; 3]) -> Result<Event> {
        let Self { submission, staging, downloads, timed } = self;
        let encoder = Encoder { cuda: stream.context.enter()?, stream, most_blocks };
        // A submission that would hold too much staging memory runs in parts.
        let mut reserve = |downloads: &mut Vec<_>, length| {
            if staging.is_full() {
                stream.synchronize(&encoder.cuda)?;
                // SAFETY: the stream has run, and the lease isn't cleared yet.
                unsafe { deliver(submission, downloads) };
                staging.clear();
            }
            staging.reserve(length)
        };
        for (index, command) in submission.commands().enumerate() {
            match command {
                // A stream runs one command after another.
                Command::Barrier => {}
                Command::Fill { target, pattern } => encoder.fill(target, pattern)?,
                Command::Copy { source, target } => {
                    encoder.copy(address(source), address(target), source.length as usize)?;
                }
                Command::Upload { source, target } => {
                    for (at, piece) in (0..).step_by(PIECE).zip(source.chunks(PIECE)) {
                        let slot = reserve(downloads, piece.len())?;
                        // SAFETY: the slot is new, so nothing else uses it.
                        unsafe { slot.bytes().as_mut() }.copy_from_slice(piece);
                        encoder.copy(slot.address, address(target) + at, piece.len())?;
                    }
                }
                Command::Download { source, .. } => {
                    for at in (0..source.length as usize).step_by(PIECE) {
                        let length = PIECE.min(source.length as usize - at);
                        let slot = reserve(downloads, length)?;
                        encoder.copy(address(source) + at as u64, slot.address, length)?;
                        downloads.push((index, at, slot));
                    }
                }
                Command::Dispatch(dispatch) if submission.wants_timestamps() => {
                    let start = stream.record(&encoder.cuda, Purpose::Timing)?;
                    encoder.launch(&dispatch)?;
                    timed.push((index, [start, stream.record(&encoder.cuda, Purpose::Timing)?]));
                }
                Command::Dispatch(dispatch) => encoder.launch(&dispatch)?,
                _ => {
                    bail!(Unimplemented, "the host sent a command that this device didn't ask for")
                }
            }
        }
        stream.record(&encoder.cuda, Purpose::Completion)
    }

    /// Hands the host what was downloaded and timed.
    ///
    /// # Safety
    /// All of its commands have run.
    pub unsafe fn gather(&mut self, cuda: &Current<'_>) -> Result<()> {
        // SAFETY: the caller's promise, and the lease isn't cleared yet.
        unsafe { deliver(&self.submission, &mut self.downloads) };
        for (index, [start, end]) in &self.timed {
            // Times are floats, so a duration is measured alone to keep its digits.
            let began = start.nanoseconds_since(cuda, &self.timed[0].1[0])?;
            let ended = began + end.nanoseconds_since(cuda, start)?;
            self.submission.set_timestamps(*index, began, ended);
        }
        Ok(())
    }

    /// None of its commands can run any more.
    pub fn complete(self, outcome: Result<()>) {
        // First, so that whoever waited can have the memory next.
        drop((self.staging, self.timed));
        self.submission.complete(outcome);
    }
}

/// # Safety
/// The copies to these slots have run, and their lease still holds them.
unsafe fn deliver<D: Cuda>(submission: &Submission<D>, downloads: &mut Vec<(usize, usize, Slot)>) {
    for (index, offset, slot) in downloads.drain(..) {
        if let Command::Download { target, .. } = submission.command(index) {
            // SAFETY: the caller's promise.
            target.write(offset, unsafe { slot.bytes().as_ref() });
        }
    }
}

fn address<D: Cuda>(range: Range<'_, D>) -> u64 {
    range.buffer.address + range.offset
}

/// Makes the calls. All memory that it is given is a submission's, which the host has checked, or
/// staging memory; both outlive the commands.
struct Encoder<'a> {
    cuda: Current<'a>,
    stream: &'a Stream,
    most_blocks: [u32; 3],
}

impl Encoder<'_> {
    fn copy(&self, source: u64, target: u64, length: usize) -> Result<()> {
        // SAFETY: see the type's comment.
        unsafe { self.cuda.cuMemcpyAsync(target, source, length, self.stream.handle) }
    }

    fn fill<D: Cuda>(&self, target: Range<'_, D>, pattern: &[u8]) -> Result<()> {
        let (start, length) = (address(target), target.length as usize);
        if pattern.len() < 8 || pattern[..4] == pattern[4..] {
            return self.set(start, length, &pattern[..pattern.len().min(4)]);
        }
        // CUDA repeats at most 4 bytes. So this writes the pattern once, and keeps doubling it.
        self.set(start, 4, &pattern[..4])?;
        self.set(start + 4, 4, &pattern[4..])?;
        let mut done = 8;
        while done < length {
            self.copy(start, start + done as u64, done.min(length - done))?;
            done *= 2;
        }
        Ok(())
    }

    fn set(&self, start: u64, length: usize, pattern: &[u8]) -> Result<()> {
        let (cuda, stream, count) = (&self.cuda, self.stream.handle, length / pattern.len());
        // SAFETY: see the type's comment. The pattern's length divides the address.
        unsafe {
            match *pattern {
                [a] => cuda.cuMemsetD8Async(start, a, count, stream),
                [a, b] => cuda.cuMemsetD16Async(start, u16::from_le_bytes([a, b]), count, stream),
                [a, b, c, d] => {
                    cuda.cuMemsetD32Async(start, u32::from_le_bytes([a, b, c, d]), count, stream)
                }
                _ => bail!(Internal, "a fill's pattern has {} bytes", pattern.len()),
            }
        }
    }

    fn launch<D: Cuda>(&self, dispatch: &Dispatch<'_, D>) -> Result<()> {
        let kernel = &dispatch.executable.kernels[dispatch.kernel];
        let (name, most) = (kernel.name.escape_debug(), self.most_blocks);
        let Workgroups::Direct(grid @ [x, y, z]) = dispatch.workgroups else {
            bail!(Unimplemented, "CUDA can't read a dispatch's workgroup counts from a buffer")
        };
        ensure!(
            grid.iter().zip(most).all(|(&count, most)| count <= most),
            OutOfRange,
            "kernel `{name}` is to run {grid:?} workgroups, but this GPU runs at most {most:?}"
        );
        // A kernel takes a pointer for each binding, and then its constants.
        let pointers = Vec::from_iter(dispatch.bindings().map(|it| it.map_or(0, address)));
        let constants = dispatch.constants.iter().map(|it| ptr::from_ref(it).cast::<c_void>());
        let arguments = pointers.iter().map(|it| ptr::from_ref(it).cast()).chain(constants);
        let mut arguments = Vec::from_iter(arguments.map(<*const c_void>::cast_mut));
        // SAFETY: see the type's comment. The arguments are those that the executable declares, and
        // are only read, during the call. Its code is trusted, as native code is.
        let launched = unsafe {
            self.cuda.cuLaunchKernel(
                kernel.function,
                x,
                y,
                z,
                kernel.block[0],
                kernel.block[1],
                kernel.block[2],
                kernel.shared_bytes,
                self.stream.handle,
                arguments.as_mut_ptr(),
                ptr::null_mut(),
            )
        };
        launched.map_err(|error| error.context(format_args!("kernel `{name}`")))
    }
}
