//! Buffers: on the GPU, in pinned host memory, or over another library's memory.
//!
//! With unified addressing, which a device must have, each is one address to the host and the GPU.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use halvik_base::{Result, bail, ensure};
use halvik_driver_api::{ForeignMemory, HostMemory, MemoryKind};

use crate::context::{Context, Current};

/// That of CUDA's own allocations.
const ALIGNMENT: u64 = 256;
/// Pinned memory is so for every context, and is mapped into the GPU's addresses.
const PORTABLE_AND_MAPPED: c_uint = 1 | 2;

// Values of `CUpointer_attribute`, and of `CUmemorytype`.
const MEMORY_TYPE: c_int = 2;
const DEVICE_POINTER: c_int = 3;
const IS_MANAGED: c_int = 8;
const DEVICE_ORDINAL: c_int = 9;
const IN_HOST: c_uint = 1;
const IN_DEVICE: c_uint = 2;

enum Origin {
    Device,
    Pinned { size: usize },
    Foreign,
}

pub struct Buffer {
    context: Arc<Context>,
    pub address: u64,
    origin: Origin,
    is_exported: AtomicBool,
}

impl Buffer {
    fn new(context: &Arc<Context>, address: u64, origin: Origin) -> Self {
        Self { context: context.clone(), address, origin, is_exported: false.into() }
    }

    pub fn on_device(context: &Arc<Context>, size: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: it stores one address.
        unsafe { context.enter()?.cuMemAlloc(&mut address, size) }?;
        Ok(Self::new(context, address, Origin::Device))
    }

    pub fn pinned(context: &Arc<Context>, size: usize) -> Result<Self> {
        let mut address = ptr::null_mut();
        // SAFETY: it stores one address.
        unsafe { context.enter()?.cuMemHostAlloc(&mut address, size, PORTABLE_AND_MAPPED) }?;
        Ok(Self::new(context, address.expose_provenance() as u64, Origin::Pinned { size }))
    }

    /// Also gives where the memory begins in the buffer, and what sort it is.
    pub fn import(
        context: &Arc<Context>,
        memory: &ForeignMemory,
    ) -> Result<(Self, u64, MemoryKind)> {
        let (cuda, first, size) = (context.enter()?, memory.address(), memory.size());
        let kind = kind_at(context, &cuda, first)?;
        // It may span several mappings, so this asks of its end and not of its allocation's size.
        kind_at(context, &cuda, first + (size - 1))
            .map_err(|it| it.context(format_args!("the end of {size} bytes at {first:#x}")))?;
        let offset = first % ALIGNMENT;
        Ok((Self::new(context, first - offset, Origin::Foreign), offset, kind))
    }

    pub fn export(&self) -> u64 {
        self.is_exported.store(true, Ordering::Relaxed);
        self.address
    }

    /// Its bytes, if it is our own pinned memory.
    pub fn host_memory(&self) -> Option<HostMemory> {
        let Origin::Pinned { size } = self.origin else { return None };
        let address = NonNull::new(self.host_address().cast())?;
        // SAFETY: they are ours to read and write until the buffer is dropped.
        Some(unsafe { HostMemory::new(address, size, true) })
    }

    fn host_address(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

/// What sort of memory is at `address`, unless the context's GPU can't reach it there.
fn kind_at(context: &Context, cuda: &Current<'_>, address: u64) -> Result<MemoryKind> {
    let (mut place, mut is_managed, mut ordinal, mut mapped_at) = (0, 0_u32, 0, 0_u64);
    let mut names = [MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL, DEVICE_POINTER];
    let mut values: [*mut c_void; 4] = [
        ptr::from_mut::<c_uint>(&mut place).cast(),
        ptr::from_mut(&mut is_managed).cast(),
        ptr::from_mut::<c_int>(&mut ordinal).cast(),
        ptr::from_mut(&mut mapped_at).cast(),
    ];
    // SAFETY: each value has room for its attribute. Any address may be asked about.
    unsafe { cuda.cuPointerGetAttributes(4, names.as_mut_ptr(), values.as_mut_ptr(), address) }?;
    let kind = match place {
        _ if is_managed != 0 => MemoryKind::Managed,
        IN_HOST => MemoryKind::Pinned,
        IN_DEVICE if ordinal == context.gpu.ordinal => MemoryKind::Device,
        IN_DEVICE => bail!(InvalidArgument, "the memory at {address:#x} is on cuda://{ordinal}"),
        _ => bail!(InvalidArgument, "CUDA knows of no memory at {address:#x}"),
    };
    ensure!(
        mapped_at == address,
        InvalidArgument,
        "this GPU doesn't reach the memory at {address:#x} by that address"
    );
    Ok(kind)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let is_exported = *self.is_exported.get_mut();
        // SAFETY: the memory is ours, and no work of ours uses it. Nor does another library's, once
        // the context is idle: nothing tells which of its streams that work is in.
        self.context.release(|cuda| unsafe {
            if is_exported {
                cuda.cuCtxSynchronize()?;
            }
            match self.origin {
                Origin::Device => cuda.cuMemFree(self.address),
                Origin::Pinned { .. } => cuda.cuMemFreeHost(self.host_address()),
                Origin::Foreign => Ok(()),
            }
        });
    }
}
