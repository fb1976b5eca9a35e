//! A safe view of the work that the host hands a device.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use halvik_base::Result;

use crate::Device;
use crate::abi::{self, HalvikRange, HalvikSubmission};
use crate::host::Ticket;
use crate::loaded::Loaded;
use crate::raw::{read_sized, slice};

/// Validated work that is ready to run. It keeps its buffers, executables and host memory alive.
///
/// [`complete`](Self::complete) consumes it, so it can't be completed twice; dropping it fails it.
pub struct Submission<D: Device> {
    raw: HalvikSubmission,
    ticket: Ticket,
    device: PhantomData<fn() -> D>,
}

// SAFETY: what it points to is valid on any thread until it is completed. It is not `Sync`,
// because downloads and timestamps are written through a shared reference.
unsafe impl<D: Device> Send for Submission<D> {}

impl<D: Device> Submission<D> {
    /// # Safety
    /// `raw` is an open submission of the device behind `ticket`, which is a `D`.
    pub(crate) unsafe fn new(raw: HalvikSubmission, ticket: Ticket) -> Self {
        Self { raw, ticket, device: PhantomData }
    }

    /// The number of commands, at least 1.
    pub fn command_count(&self) -> usize {
        self.raw.command_count as usize
    }

    /// The commands, in order.
    pub fn commands(&self) -> impl ExactSizeIterator<Item = Command<'_, D>> {
        (0..self.command_count()).map(|index| self.command(index))
    }

    /// One command. It only reads the submission.
    ///
    /// # Panics
    /// If `index` is not below [`command_count`](Self::command_count).
    pub fn command(&self, index: usize) -> Command<'_, D> {
        assert!(index < self.command_count(), "command {index} is past the last");
        // SAFETY: the host keeps the commands, their ranges and their data valid until `self` is
        // completed, and the handles in them are those that `export` made for a `D`.
        unsafe {
            let stride = self.raw.commands.cast::<u32>().read() as usize;
            let raw = read_sized(self.raw.commands.byte_add(index * stride));
            let first = self.raw.ranges.wrapping_add(raw.first_range as usize);
            let ranges = slice(first, raw.range_count.into());
            let range = |i: usize| Range::new(&ranges[i]).expect("only a binding can be empty");
            let bytes = || slice(raw.data.cast::<u8>(), raw.data_size);
            let dispatch = |workgroups, bindings| {
                Command::Dispatch(Dispatch {
                    executable: &(*raw.executable.cast::<Loaded<D::Executable>>()).executable,
                    kernel: raw.kernel as usize,
                    workgroups,
                    constants: slice(raw.data.cast::<u32>(), raw.data_size / 4),
                    bindings,
                })
            };
            match raw.kind {
                abi::HALVIK_COMMAND_BARRIER => Command::Barrier,
                abi::HALVIK_COMMAND_FILL => Command::Fill { target: range(0), pattern: bytes() },
                abi::HALVIK_COMMAND_UPLOAD => Command::Upload { source: bytes(), target: range(0) },
                abi::HALVIK_COMMAND_DOWNLOAD => Command::Download {
                    source: range(0),
                    target: DownloadTarget {
                        address: raw.data.cast(),
                        size: raw.data_size as usize,
                        submission: PhantomData,
                    },
                },
                abi::HALVIK_COMMAND_COPY => Command::Copy { source: range(0), target: range(1) },
                abi::HALVIK_COMMAND_DISPATCH => {
                    dispatch(Workgroups::Direct(raw.workgroups), ranges)
                }
                abi::HALVIK_COMMAND_DISPATCH_INDIRECT => {
                    dispatch(Workgroups::Indirect(range(0)), &ranges[1..])
                }
                kind => panic!("the host sent command kind {kind}, which was not asked for"),
            }
        }
    }

    /// Whether the host wants [`set_timestamps`](Self::set_timestamps) for each dispatch.
    pub fn wants_timestamps(&self) -> bool {
        !self.raw.timestamps.is_null()
    }

    /// Records when the command at `index` began and ended, in nanoseconds since any moment that
    /// is the same for the whole submission. Does nothing unless the host wants it.
    pub fn set_timestamps(&self, index: usize, begin: u64, end: u64) {
        if self.wants_timestamps() && index < self.command_count() {
            // SAFETY: the host gives two values for each command, and `self` is not `Sync`.
            unsafe { self.raw.timestamps.cast::<[u64; 2]>().add(index).write([begin, end]) }
        }
    }

    /// Ends the submission, once its writes are visible. The host may call the device again from
    /// inside this call, so hold no lock.
    pub fn complete(self, result: Result<()>) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the submission was open until now, and its drop won't run.
        unsafe { this.ticket.complete(this.raw.ticket, result) }
    }
}

impl<D: Device> Drop for Submission<D> {
    fn drop(&mut self) {
        // SAFETY: `complete` doesn't run this, so the submission is open.
        unsafe { self.ticket.abandon(self.raw.ticket) }
    }
}

/// One step of a submission. A kind added later is sent only to a device that asks for it.
#[non_exhaustive]
pub enum Command<'a, D: Device> {
    /// Later commands start after earlier ones end, and see their writes. Commands with no barrier
    /// between them may run in any order, or at once.
    Barrier,
    /// Repeats a pattern over a range.
    Fill {
        /// Where; the pattern's length divides its offset and length.
        target: Range<'a, D>,
        /// 1, 2, 4 or 8 bytes.
        pattern: &'a [u8],
    },
    /// Copies host memory to a range.
    Upload {
        /// The bytes, which nothing changes meanwhile.
        source: &'a [u8],
        /// Where they go; as long as `source`.
        target: Range<'a, D>,
    },
    /// Copies a range to host memory.
    Download {
        /// The bytes.
        source: Range<'a, D>,
        /// Where they go; as long as `source`.
        target: DownloadTarget<'a>,
    },
    /// Copies one range to another. They may share a buffer, but never overlap.
    Copy {
        /// The bytes.
        source: Range<'a, D>,
        /// Where they go; as long as `source`.
        target: Range<'a, D>,
    },
    /// Runs a kernel.
    Dispatch(Dispatch<'a, D>),
}

/// Part of a buffer: inside it, not empty, at any offset and length.
#[non_exhaustive]
pub struct Range<'a, D: Device> {
    /// The buffer.
    pub buffer: &'a D::Buffer,
    /// The first byte.
    pub offset: u64,
    /// The number of bytes.
    pub length: u64,
}

impl<D: Device> Range<'_, D> {
    /// # Safety
    /// `raw.buffer` is null, or a `D::Buffer` that outlives the result.
    unsafe fn new(raw: &HalvikRange) -> Option<Self> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { raw.buffer.cast::<D::Buffer>().as_ref() }?;
        Some(Self { buffer, offset: raw.offset, length: raw.length })
    }

    /// The bytes that it covers, for indexing a buffer in host memory.
    pub fn span(&self) -> std::ops::Range<usize> {
        self.offset as usize..(self.offset + self.length) as usize
    }
}

impl<D: Device> Clone for Range<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Device> Copy for Range<'_, D> {}

/// The host memory that a download fills.
pub struct DownloadTarget<'a> {
    address: *mut u8,
    size: usize,
    submission: PhantomData<&'a ()>,
}

impl DownloadTarget<'_> {
    /// Copies `bytes` to `offset`.
    ///
    /// # Panics
    /// If they don't fit.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.size && bytes.len() <= self.size - offset, "download overflows");
        // SAFETY: in bounds, as checked, and the target is valid until completion.
        unsafe { crate::shared::copy(bytes.as_ptr(), self.address.add(offset), bytes.len()) }
    }

    /// The first byte, which may be written until the submission is completed. Other threads may
    /// be reading the memory, so make no reference to it.
    pub fn address(&self) -> *mut u8 {
        self.address
    }
}

/// A run of one kernel. Its constants and bindings meet the kernel's
/// [`KernelInfo`](crate::KernelInfo).
pub struct Dispatch<'a, D: Device> {
    /// The executable.
    pub executable: &'a D::Executable,
    /// Which of its kernels to run.
    pub kernel: usize,
    /// How many workgroups to run.
    pub workgroups: Workgroups<'a, D>,
    /// The kernel's constants.
    pub constants: &'a [u32],
    bindings: &'a [HalvikRange],
}

impl<'a, D: Device> Dispatch<'a, D> {
    /// The bindings, in the kernel's order; `None` for an empty one. They may overlap.
    pub fn bindings(&self) -> impl ExactSizeIterator<Item = Option<Range<'a, D>>> + use<'a, D> {
        // SAFETY: these are ranges of the submission that `'a` borrows.
        self.bindings.iter().map(|raw| unsafe { Range::new(raw) })
    }
}

/// How many workgroups a dispatch runs, in x, y and z.
pub enum Workgroups<'a, D: Device> {
    /// These counts, none of which is 0.
    Direct([u32; 3]),
    /// Three 32-bit counts, which may be 0, read from this range when the command runs. Only for a
    /// device with [`Features::INDIRECT_DISPATCH`](crate::Features::INDIRECT_DISPATCH).
    Indirect(Range<'a, D>),
}
