//! DLPack's C structs, and the ownership of the memory that they describe.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, slice};

use halvik_base::{Result, ensure, error};
use halvik_hal::{
    Buffer, BufferView, Device, DevicePointer, ElementType, HostBytes, HostMemory, MemoryAccess,
    Stream,
};

use super::types::DataType;
use super::{CPU, Layout, aligned_copy};
use crate::tensor::{self, ALIGNMENT};

/// DLPack's device type for a CUDA GPU's own memory.
pub const CUDA: i32 = 2;
/// DLPack's device type for CUDA's pinned host memory.
pub const CUDA_HOST: i32 = 3;
/// DLPack's device type for CUDA's managed memory.
pub const CUDA_MANAGED: i32 = 13;
/// CUDA's legacy default stream, which DLPack assumes where no other is named.
// SAFETY: every CUDA context has it, and the contract has a device that lacks it refuse it.
pub const LEGACY_DEFAULT_STREAM: Stream = unsafe { Stream::from_handle(1) };

const VERSION: [u32; 2] = [1, 1];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 1 << 1;
const IS_PADDED: u64 = 1 << 2;
/// The CPU, and the pinned host memory of CUDA and ROCm.
const HOST_DEVICES: [i32; 3] = [CPU.0, CUDA_HOST, 11];

#[repr(C)]
pub(super) struct DLTensor {
    pub data: *mut c_void,
    pub device: [i32; 2],
    pub ndim: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// The C struct of this name, from before DLPack 1.0. Cast a pointer to any other definition of it.
#[repr(C)]
pub struct DLManagedTensor {
    tensor: DLTensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// The C struct of this name. Cast a pointer to any other definition of it.
#[repr(C)]
pub struct DLManagedTensorVersioned {
    pub(super) version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub(super) flags: u64,
    pub(super) tensor: DLTensor,
}

/// Calls a producer's deleter when it is dropped.
struct Deleter<T>(*mut T, Option<unsafe extern "C" fn(*mut T)>);

// SAFETY: DLPack lets any thread call a deleter, and nothing else is done with the pointer.
unsafe impl<T> Send for Deleter<T> {}
// SAFETY: a shared reference can do nothing.
unsafe impl<T> Sync for Deleter<T> {}

impl<T> Drop for Deleter<T> {
    fn drop(&mut self) {
        if let Some(deleter) = self.1 {
            // SAFETY: the tensor was handed over to us, and this is the only call.
            unsafe { deleter(self.0) }
        }
    }
}

/// A tensor of any strides, on the host or on a device, with whatever keeps its memory alive.
pub struct ManagedTensor {
    pub(super) layout: Layout,
    /// DLPack's device type and number.
    pub(super) place: (i32, i32),
    /// Where the producer may still have work on it.
    pub(super) stream: Option<Stream>,
    /// The address of the layout's span.
    start: usize,
    is_read_only: bool,
    is_copy: bool,
    owner: Box<dyn Send + Sync>,
}

impl ManagedTensor {
    /// Takes over a tensor. Its deleter is called once, from any thread, also after an error.
    ///
    /// # Safety
    /// `raw` is valid as DLPack defines it, and the caller gives up its ownership.
    pub unsafe fn from_versioned(raw: NonNull<DLManagedTensorVersioned>) -> Result<Self> {
        let raw = raw.as_ptr();
        // SAFETY: every version begins with these fields.
        let (owner, [major, minor]) = unsafe { (Deleter(raw, (*raw).deleter), (*raw).version) };
        ensure!(
            major == VERSION[0],
            Incompatible,
            "the tensor is of DLPack {major}.{minor}, but only 1.x can be read"
        );
        // SAFETY: it is of the version that the struct describes, and valid while `owner` lives.
        unsafe { Self::read(&(*raw).tensor, (*raw).flags, Box::new(owner)) }
    }

    /// Takes over a tensor of the older form, as [`from_versioned`](Self::from_versioned) does.
    ///
    /// # Safety
    /// `raw` is valid as DLPack defines it, and the caller gives up its ownership.
    pub unsafe fn from_legacy(raw: NonNull<DLManagedTensor>) -> Result<Self> {
        let raw = raw.as_ptr();
        // SAFETY: it is valid until its deleter is called.
        unsafe { Self::read(&(*raw).tensor, 0, Box::new(Deleter(raw, (*raw).deleter))) }
    }

    /// Bytes that must not be written, with a stride for each dimension.
    ///
    /// # Safety
    /// They are all in one allocation, which stays valid while `owner` lives.
    #[doc(hidden)]
    pub unsafe fn from_strided_bytes(
        first: *const u8,
        dimensions: &[(i64, i64)],
        owner: Box<dyn Send + Sync>,
    ) -> Result<Self> {
        let (shape, strides): (Vec<_>, Vec<_>) = dimensions.iter().copied().unzip();
        let tensor = DLTensor {
            data: first.cast_mut().cast(),
            device: CPU.into(),
            ndim: shape.len() as i32,
            dtype: DataType::of(halvik_hal::ElementType::UI8)?,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        // SAFETY: it describes the caller's bytes.
        unsafe { Self::read(&tensor, READ_ONLY, owner) }
    }

    /// # Safety
    /// `tensor` is valid, and its memory stays so while `owner` lives.
    unsafe fn read(tensor: &DLTensor, flags: u64, owner: Box<dyn Send + Sync>) -> Result<Self> {
        let (rank, most) = (tensor.ndim as usize, BufferView::MAX_RANK);
        ensure!(
            rank <= most,
            InvalidArgument,
            "a tensor has rank 0 to {most}, not {}",
            tensor.ndim
        );
        let [dims, strides] = [tensor.shape, tensor.strides].map(|at| {
            // SAFETY: each array that is there has an entry for each dimension.
            (rank > 0 && !at.is_null()).then(|| unsafe { slice::from_raw_parts(at, rank) })
        });
        ensure!(dims.is_some() || rank == 0, InvalidArgument, "the tensor's shape is null");
        let dims = dims.unwrap_or_default();
        let shape = dims.iter().map(|&dim| u64::try_from(dim)).collect::<Result<Vec<_>, _>>();
        let shape = shape.map_err(|_| error!(InvalidArgument, "the shape {dims:?} is negative"))?;
        let element_type = tensor.dtype.element_type()?;
        let layout = Layout::new(&shape, strides, element_type, flags & IS_PADDED != 0)?;

        let first = match tensor.data.expose_provenance() {
            0 => 0,
            data => data.wrapping_add(tensor.byte_offset as usize),
        };
        let this = Self::new(tensor.device.into(), first, layout, flags & READ_ONLY != 0, owner)?;
        Ok(Self { is_copy: flags & IS_COPIED != 0, ..this })
    }

    /// Describes memory that another protocol has handed over. `address` is that of the first
    /// element, and `strides` are in elements; none means dense and row-major.
    ///
    /// # Safety
    /// All from the lowest element to the highest is valid memory of DLPack's device `place` until
    /// `owner` is dropped, and can be written unless it `is_read_only`.
    pub unsafe fn from_pointer(
        place: (i32, i32),
        address: u64,
        shape: &[u64],
        strides: Option<&[i64]>,
        element_type: ElementType,
        is_read_only: bool,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let (rank, count) = (shape.len(), strides.map_or(shape.len(), <[i64]>::len));
        ensure!(count == rank, InvalidArgument, "there are {count} strides for {rank} dimensions");
        let layout = Layout::new(shape, strides, element_type, false)?;
        Self::new(place, address as usize, layout, is_read_only, Box::new(owner))
    }

    /// The callers vouch for the memory, as [`from_pointer`](Self::from_pointer) asks.
    fn new(
        place: (i32, i32),
        first: usize,
        layout: Layout,
        is_read_only: bool,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Self> {
        ensure!(
            layout.span == 0 || first > layout.lead,
            InvalidArgument,
            "the tensor has elements, but its data is null"
        );
        let start = if layout.span == 0 { ALIGNMENT } else { first - layout.lead };
        let is_cuda = [CUDA, CUDA_HOST, CUDA_MANAGED].contains(&place.0);
        let stream = is_cuda.then_some(LEGACY_DEFAULT_STREAM);
        Ok(Self { layout, place, stream, start, is_read_only, is_copy: false, owner })
    }

    pub(super) fn over(bytes: HostBytes, layout: Layout, is_copy: bool) -> Self {
        assert_eq!(bytes.len(), layout.span, "a layout describes other bytes than its own");
        let (start, is_read_only) = (bytes.address().expose_provenance(), !bytes.is_writable());
        let owner = Box::new(bytes);
        Self { layout, place: CPU, stream: None, start, is_read_only, is_copy, owner }
    }

    /// The dense tensor at `pointer`, whose buffer holds it.
    pub(super) fn at(
        pointer: DevicePointer,
        place: (i32, i32),
        layout: Layout,
        is_writable: bool,
        is_copy: bool,
    ) -> Self {
        let (start, is_read_only) = (pointer.address() as usize, !is_writable);
        Self { layout, place, stream: None, start, is_read_only, is_copy, owner: Box::new(pointer) }
    }

    /// Says in which stream its producer may still have work on it, for the device that imports it
    /// to wait for. For CUDA's memory that is at first the [`LEGACY_DEFAULT_STREAM`]. Give `None` if
    /// the producer has made the device's own [stream](Device::stream) wait.
    #[must_use]
    pub fn ready_on(self, stream: Option<Stream>) -> Self {
        Self { stream, ..self }
    }

    /// Whether its elements must not be written.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Wraps what calls the producer's deleter when it is dropped: for a deleter that must not run
    /// on just any thread.
    ///
    /// # Safety
    /// What `wrap` returns keeps its argument alive.
    pub unsafe fn wrap_owner<T: Send + Sync + 'static, E>(
        self,
        wrap: impl FnOnce(Box<dyn Send + Sync>) -> Result<T, E>,
    ) -> Result<Self, E> {
        Ok(Self { owner: Box::new(wrap(self.owner)?), ..self })
    }

    /// Hands it over. The consumer calls its deleter once, from any thread.
    pub fn into_versioned(self) -> NonNull<DLManagedTensorVersioned> {
        let is_padded = self.layout.pitch != self.layout.element_type.bits();
        let flags =
            [(self.is_read_only(), READ_ONLY), (self.is_copy, IS_COPIED), (is_padded, IS_PADDED)];
        let flags = flags.iter().filter(|it| it.0).map(|it| it.1).sum();
        self.hand_over(|tensor, deleter| {
            let context = ptr::null_mut();
            DLManagedTensorVersioned { version: VERSION, context, deleter, flags, tensor }
        })
    }

    /// Hands it over in the older form. That can't say that a tensor is read-only, so such a tensor
    /// is copied, or refused if `may_copy` is false or it isn't on the CPU.
    pub fn into_legacy(mut self, may_copy: bool) -> Result<NonNull<DLManagedTensor>> {
        ensure!(
            self.layout.pitch == self.layout.element_type.bits(),
            Unimplemented,
            "DLPack before 1.0 can't describe padded elements"
        );
        if self.is_read_only() {
            ensure!(
                (may_copy || self.is_copy) && self.is_on_host(),
                FailedPrecondition,
                "the tensor requires a copy, because DLPack before 1.0 can't mark it read-only"
            );
            let bytes = aligned_copy(self.layout.span as u64, |target| {
                target.copy_from_slice(self.span());
                Ok(())
            })?;
            self = Self::over(bytes, self.layout, true);
        }
        Ok(self.hand_over(|tensor, deleter| DLManagedTensor {
            tensor,
            context: ptr::null_mut(),
            deleter,
        }))
    }

    fn hand_over<T>(
        self,
        header: impl FnOnce(DLTensor, Option<unsafe extern "C" fn(*mut T)>) -> T,
    ) -> NonNull<T> {
        #[repr(C)]
        struct Exported<T>(T, ManagedTensor);

        unsafe extern "C" fn delete<T>(header: *mut T) {
            if !header.is_null() {
                // SAFETY: the header is the first field of the box that was leaked below.
                drop(unsafe { Box::from_raw(header.cast::<Exported<T>>()) });
            }
        }

        let Layout { shape, strides, data_type, lead, span, .. } = &self.layout;
        let first = ptr::with_exposed_provenance_mut(self.start + lead);
        let tensor = DLTensor {
            // DLPack asks for null where there are no elements.
            data: if *span == 0 { ptr::null_mut() } else { first },
            device: self.place.into(),
            ndim: shape.len() as i32,
            dtype: *data_type,
            // Each dimension fits an `i64`, and moving a vector doesn't move its elements.
            shape: shape.as_ptr().cast(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        NonNull::from(Box::leak(Box::new(Exported(header(tensor, Some(delete)), self)))).cast()
    }

    /// Why no device can use it where it lies.
    pub(super) fn obstacle(&self) -> Option<String> {
        if !self.layout.is_dense() {
            Some("its elements are not dense and row-major".to_owned())
        } else if self.layout.span > 0 && !self.start.is_multiple_of(ALIGNMENT) {
            Some(format!("its address is not aligned to {ALIGNMENT} bytes"))
        } else {
            None
        }
    }

    fn is_on_host(&self) -> bool {
        HOST_DEVICES.contains(&self.place.0)
    }

    pub(super) fn check_is_on_host(&self, device: &Device) -> Result<()> {
        let (kind, number) = self.place;
        let advice = match kind {
            CUDA | CUDA_MANAGED => format!("import it to cuda://{number}, or move it to the CPU"),
            _ => "move it to the CPU".to_owned(),
        };
        ensure!(
            self.is_on_host(),
            Unimplemented,
            "the tensor is on {} {number}, whose memory {} can't reach; {advice}",
            device_name(kind),
            device.uri()
        );
        Ok(())
    }

    fn host_memory(&self) -> HostMemory {
        assert!(self.is_on_host(), "the host can't read a tensor that is on a device");
        let start = NonNull::new(ptr::with_exposed_provenance_mut(self.start));
        // SAFETY: the span runs from the lowest element to the highest, and the owner keeps it.
        unsafe {
            HostMemory::new(
                start.unwrap_or(NonNull::dangling()),
                self.layout.span,
                !self.is_read_only,
            )
        }
    }

    /// The bytes from its lowest element to its highest, which are on the host.
    pub(super) fn span(&self) -> &[u8] {
        let memory = self.host_memory();
        // SAFETY: the owner keeps them alive, and an exchange leaves them alone while it lasts.
        unsafe { slice::from_raw_parts(memory.address().as_ptr(), memory.size()) }
    }

    pub(super) fn into_bytes(self) -> HostBytes {
        // SAFETY: the owner keeps the memory alive.
        unsafe { HostBytes::from_memory(self.host_memory(), Arc::from(self.owner)) }
    }

    /// A buffer over its span, for a device that [`shares`](super::shares) its place.
    pub(super) fn into_buffer(self, device: &Device) -> Result<Buffer> {
        let access = if self.is_read_only { MemoryAccess::READ } else { MemoryAccess::ALL };
        let (params, size) = (tensor::params().with_access(access), self.layout.span as u64);
        // SAFETY: the owner keeps the memory alive, and only what can be written has that access.
        unsafe { device.allocator().import_pointer(params, self.start as u64, size, self.owner) }
    }
}

fn device_name(kind: i32) -> String {
    match kind {
        CUDA | CUDA_MANAGED => "CUDA device".to_owned(),
        4 => "OpenCL device".to_owned(),
        7 => "Vulkan device".to_owned(),
        8 => "Metal device".to_owned(),
        10 => "ROCm device".to_owned(),
        _ => format!("DLPack device type {kind}, number"),
    }
}

impl fmt::Debug for ManagedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManagedTensor").field(&self.layout).finish()
    }
}
