//! DLPack's C structs, and the ownership of the memory that they describe.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, slice};

use halvik_base::{Result, bail, ensure, error};
use halvik_hal::{BufferView, HostBytes, HostMemory};

use super::types::DataType;
use super::{CPU, Layout, aligned_copy};

const VERSION: [u32; 2] = [1, 1];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 1 << 1;
const IS_PADDED: u64 = 1 << 2;
/// The CPU, and the pinned host memory of CUDA and ROCm.
const HOST_DEVICES: [i32; 3] = [CPU.0, 3, 11];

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

/// A tensor in host memory, of any strides, with whatever keeps that memory alive.
pub struct ManagedTensor {
    pub(super) layout: Layout,
    /// The layout's span.
    memory: HostMemory,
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

    /// # Safety
    /// `tensor` is valid, and its memory stays so while `owner` lives.
    unsafe fn read(tensor: &DLTensor, flags: u64, owner: Box<dyn Send + Sync>) -> Result<Self> {
        let [kind, number] = tensor.device;
        ensure!(
            HOST_DEVICES.contains(&kind),
            Unimplemented,
            "the tensor is on {} {number}, but only host memory can be imported; move it to the CPU",
            device_name(kind)
        );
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

        let first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
        let start = match NonNull::new(first.wrapping_sub(layout.lead)) {
            _ if layout.span == 0 => NonNull::dangling(),
            Some(start) if !tensor.data.is_null() => start,
            _ => bail!(InvalidArgument, "the tensor has elements, but its data is null"),
        };
        // SAFETY: the span runs from the lowest element to the highest, in the one allocation.
        let memory = unsafe { HostMemory::new(start, layout.span, flags & READ_ONLY == 0) };
        Ok(Self { layout, memory, is_copy: flags & IS_COPIED != 0, owner })
    }

    pub(super) fn over(bytes: HostBytes, layout: Layout, is_copy: bool) -> Self {
        assert_eq!(bytes.len(), layout.span, "a layout describes other bytes than its own");
        let start = NonNull::new(bytes.address()).unwrap_or(NonNull::dangling());
        // SAFETY: these are the bytes that the owner keeps alive.
        let memory = unsafe { HostMemory::new(start, bytes.len(), bytes.is_writable()) };
        Self { layout, memory, is_copy, owner: Box::new(bytes) }
    }

    /// Whether its elements must not be written.
    pub fn is_read_only(&self) -> bool {
        !self.memory.is_writable()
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
    /// is copied, or refused if `may_copy` is false.
    pub fn into_legacy(mut self, may_copy: bool) -> Result<NonNull<DLManagedTensor>> {
        ensure!(
            self.layout.pitch == self.layout.element_type.bits(),
            Unimplemented,
            "DLPack before 1.0 can't describe padded elements"
        );
        if self.is_read_only() {
            ensure!(
                may_copy || self.is_copy,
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
        let first = self.memory.address().as_ptr().wrapping_add(*lead);
        let tensor = DLTensor {
            // DLPack asks for null where there are no elements.
            data: if *span == 0 { ptr::null_mut() } else { first.cast() },
            device: CPU.into(),
            ndim: shape.len() as i32,
            dtype: *data_type,
            // Each dimension fits an `i64`, and moving a vector doesn't move its elements.
            shape: shape.as_ptr().cast(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        NonNull::from(Box::leak(Box::new(Exported(header(tensor, Some(delete)), self)))).cast()
    }

    /// The bytes from its lowest element to its highest.
    pub(super) fn span(&self) -> &[u8] {
        // SAFETY: the owner keeps them alive, and an exchange leaves them alone while it lasts.
        unsafe { slice::from_raw_parts(self.memory.address().as_ptr(), self.memory.size()) }
    }

    pub(super) fn into_bytes(self) -> HostBytes {
        // SAFETY: the owner keeps the memory alive.
        unsafe { HostBytes::from_memory(self.memory, Arc::from(self.owner)) }
    }
}

fn device_name(kind: i32) -> String {
    match kind {
        2 | 13 => "CUDA device".to_owned(),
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
