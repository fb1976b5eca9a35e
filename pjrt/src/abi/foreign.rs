//! The caller's memory and callbacks, and the structs that point to them.

use std::ffi::{c_int, c_void};
use std::slice;

use halvik::dlpack::ManagedTensor;
use halvik_base::{Result, ensure};

use super::{Header, Lent, List, Start, Status, Unused};

/// `PJRT_NamedValue`, with a list of integers.
#[repr(C)]
pub(crate) struct NamedIntegers(Header, Lent<u8>, c_int, Lent<i64>);

impl NamedIntegers {
    pub(crate) const fn new(name: &'static str, values: &'static [i64]) -> Self {
        Self(Header::of::<Self>(), Lent::new(name.as_bytes()), 2, Lent::new(values))
    }
}

/// `PJRT_Program`, as the caller gives it.
#[repr(C)]
pub(crate) struct Program<'a> {
    header: Header,
    pub(crate) code: List<'a, u8>,
    pub(crate) format: List<'a, u8>,
}

/// `PJRT_Program`, as a call fills it in: first only its size, and then its code.
#[repr(C)]
pub(crate) struct BlankProgram {
    header: Header,
    code: *mut u8,
    size: usize,
    format: Unused<Lent<u8>>,
}

impl BlankProgram {
    pub(crate) fn fill(&mut self, mlir: &str) -> Result<()> {
        if !self.code.is_null() {
            ensure!(self.size >= mlir.len(), InvalidArgument, "the program needs more room");
            // SAFETY: the caller has made room for `size` bytes.
            unsafe { self.code.copy_from_nonoverlapping(mlir.as_ptr(), mlir.len()) };
        }
        self.size = mlir.len();
        self.format.write(Lent::new(b"mlir"));
        Ok(())
    }
}

/// `PJRT_Buffer_MemoryLayout`. Its fields have their meaning only if `kind` is 0.
#[repr(C)]
pub(crate) struct MemoryLayout<'a> {
    headers: Unused<[Header; 2]>,
    minor_to_major: List<'a, i64>,
    tiles: Unused<[usize; 2]>,
    tile_count: Unused,
    kind: c_int,
}

impl MemoryLayout<'_> {
    pub(crate) fn require_row_major(layout: Option<&Self>) -> Result<()> {
        // SAFETY: a layout of kind 0 has this field.
        let is_tiled = |it: &Self| unsafe { it.tile_count.assume_init() } > 0;
        let is_row_major =
            |it: &Self| it.kind == 0 && !is_tiled(it) && it.minor_to_major.iter().rev().is_sorted();
        ensure!(layout.is_none_or(is_row_major), Unimplemented, "a layout must be row-major");
        Ok(())
    }
}

/// A callback for an event, and its argument.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Callback(unsafe extern "C" fn(Status, *mut c_void), *mut c_void);

// SAFETY: PJRT lets any thread call it.
unsafe impl Send for Callback {}

impl Callback {
    pub(crate) fn call(self, outcome: Result<()>) {
        // SAFETY: this is the argument that came with it, and `event::on_ready` calls it once.
        unsafe { self.0(outcome.err().map(Box::new), self.1) }
    }
}

/// The fields of `PJRT_Client_BufferFromHostBuffer_Args` that describe the host's array.
#[repr(C)]
pub(crate) struct HostArray<'a> {
    data: *const u8,
    pub(crate) element_type: c_int,
    pub(crate) dims: List<'a, i64>,
    strides: List<'a, i64>,
}

impl HostArray<'_> {
    /// Its dimensions and then the bytes of an element, each with its stride.
    fn dimensions(&self, element_size: i64) -> Result<Vec<(i64, i64)>> {
        let is_dense = self.strides.is_empty();
        let fits = is_dense || self.strides.len() == self.dims.len();
        ensure!(fits, InvalidArgument, "an array needs a stride for each dimension");
        let (mut all, mut dense) = (vec![(element_size, 1)], element_size);
        for (axis, &dim) in self.dims.iter().enumerate().rev() {
            all.push((dim, if is_dense { dense } else { self.strides[axis] }));
            dense = dense.saturating_mul(dim);
        }
        all.reverse();
        Ok(all)
    }

    /// Its bytes. `element_size` is that of its type, and they stay valid until `owner` is dropped,
    /// which unless the caller has lent them for longer is before the call returns.
    pub(crate) fn bytes(
        &self,
        element_size: i64,
        owner: Box<dyn Send + Sync>,
    ) -> Result<ManagedTensor> {
        // SAFETY: these are the caller's dimensions and strides, of memory that it has lent.
        unsafe {
            ManagedTensor::from_strided_bytes(self.data, &self.dimensions(element_size)?, owner)
        }
    }
}

/// Memory that the caller lends until a call's event is ready, and its size. Without memory, the
/// caller asks for the size.
#[repr(C)]
pub(crate) struct Destination(*mut u8, usize);

// SAFETY: PJRT lets any thread write it.
unsafe impl Send for Destination {}

impl Destination {
    /// The first `size` bytes, if the caller wants more than the size.
    pub(crate) fn take(&mut self, size: usize) -> Result<Option<Self>> {
        if self.0.is_null() {
            self.1 = size;
            return Ok(None);
        }
        ensure!(self.1 >= size, InvalidArgument, "{} bytes can't hold an array of {size}", self.1);
        Ok(Some(Self(self.0, size)))
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `take` has seen that there are as many, and nothing else uses them meanwhile.
        unsafe { slice::from_raw_parts_mut(self.0, self.1) }
    }
}

/// The default assignment's count and pointer, which are in the other order.
#[repr(C)]
pub(crate) struct Ids(usize, *mut c_int);

impl Ids {
    /// Numbers the first `count`.
    pub(crate) fn number(&mut self, count: usize) -> Result<()> {
        ensure!(self.0 >= count, InvalidArgument, "there is no room for {count} devices");
        // SAFETY: it has room for as many.
        (0..count).for_each(|at| unsafe { self.1.add(at).write(at as c_int) });
        Ok(())
    }
}

/// `PJRT_ExecuteOptions`.
#[repr(C)]
pub(crate) struct ExecuteOptions<'a> {
    header: Header,
    callbacks: Unused<[usize; 4]>,
    launch_id: Unused<c_int>,
    pub(crate) not_donated: List<'a, i64>,
}

/// The fields of `PJRT_LoadedExecutable_Execute_Args` that have a list for each device.
#[repr(C)]
pub(crate) struct Lists<'a, Buffer, Event> {
    arguments: Start<'a, Start<'a, &'a Buffer>>,
    devices: usize,
    argument_count: usize,
    results: Start<'a, *mut Box<Buffer>>,
    events: *mut Box<Event>,
}

impl<'a, Buffer, Event> Lists<'a, Buffer, Event> {
    pub(crate) fn arguments(&self) -> impl ExactSizeIterator<Item = &'a [&'a Buffer]> {
        // SAFETY: there is a list of this many arguments for each device.
        unsafe { self.arguments.take(self.devices).iter().map(|it| it.take(self.argument_count)) }
    }

    /// Sets a device's results, of which there are as many as its executable has, and its event.
    pub(crate) fn set(&self, device: usize, results: impl Iterator<Item = Buffer>, end: Event) {
        // SAFETY: there is a list for each device, with room for the executable's results, and an
        // event's place for each if there is one at all.
        unsafe {
            let list = self.results.take(self.devices)[device];
            results.enumerate().for_each(|(at, it)| list.add(at).write(Box::new(it)));
            if !self.events.is_null() {
                self.events.add(device).write(Box::new(end));
            }
        }
    }
}
