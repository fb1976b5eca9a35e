//! The table's calls on an open device. Each runs inside the device's panic guard.
//!
//! The host keeps the contract of [`abi`](crate::abi), which is the safety condition of every
//! function here: handles are live and came from this table, and pointers are valid.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use halvik_base::{Result, error};

use crate::abi::{
    HalvikBytes, HalvikDeviceInfo, HalvikDeviceMemory, HalvikError, HalvikExecutableImports,
    HalvikExecutableSource, HalvikImportHostMemory, HalvikKernel, HalvikOption, HalvikPinnedMemory,
    HalvikSubmission,
};
use crate::host::export_result;
use crate::loaded::Loaded;
use crate::raw::{
    DEVICE_MEMORY, EXECUTABLE_IMPORTS, IMPORT_HOST_MEMORY, PINNED_MEMORY, RustObjects, read_sized,
    size_field, slice,
};
use crate::{Device, ExecutableSource, Features, Host, HostMemory, Submission, Wait};

/// What a device handle points to.
pub(super) struct Opened<D> {
    device: D,
    host: Host,
    pub(super) info: HalvikDeviceInfo,
    import: Option<HalvikImportHostMemory>,
    executable_imports: Option<HalvikExecutableImports>,
    device_memory: Option<HalvikDeviceMemory>,
    pinned_memory: Option<HalvikPinnedMemory>,
    /// The text that `info` points to.
    _text: [String; 2],
}

impl<D: Device> Opened<D> {
    pub(super) fn new(device: D, host: &Host) -> Box<Self> {
        let info = device.info();
        let text = [info.name, info.formats.join(",")];
        let device_memory = info.dlpack_device.map(|it| super::device_memory::table(&device, it));
        Box::new(Self {
            device,
            host: host.clone(),
            info: HalvikDeviceInfo {
                size: size_field::<HalvikDeviceInfo>(),
                kind: info.kind as u32,
                name: HalvikBytes::new(&text[0]),
                features: info.features.bits(),
                max_buffer_size: info.max_buffer_size,
                formats: HalvikBytes::new(&text[1]),
            },
            import: info.imports_host_memory.then_some(HalvikImportHostMemory {
                size: size_field::<HalvikImportHostMemory>(),
                import: Some(import::<D>),
            }),
            executable_imports: info.takes_imports.then(super::imports::table::<D>),
            device_memory,
            pinned_memory: info.has_pinned_memory.then_some(HalvikPinnedMemory {
                size: size_field::<HalvikPinnedMemory>(),
                allocate: Some(allocate::<D, true>),
            }),
            _text: text,
        })
    }

    /// # Safety
    /// `handle` is an open device of type `D`.
    pub(super) unsafe fn get<'a>(handle: *mut c_void) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*handle.cast() }
    }

    /// Runs a call that can fail.
    pub(super) fn call(&self, work: impl FnOnce(&D) -> Result<()>) -> *mut HalvikError {
        export_result(self.host.ticket.table, self.guard(work))
    }

    pub(super) fn guard<T>(&self, work: impl FnOnce(&D) -> Result<T>) -> Result<T> {
        self.host.guard(|| work(&self.device)).flatten()
    }

    /// Runs a call that can't fail; the guard has already reported a panic as a lost device.
    fn run<T: Default>(&self, work: impl FnOnce(&D) -> T) -> T {
        self.host.guard(|| work(&self.device)).unwrap_or_default()
    }
}

pub(super) unsafe extern "C" fn close<D: Device>(handle: *mut c_void) {
    // SAFETY: the handle came from `Box::into_raw`, and the host closes it once.
    let opened = unsafe { Box::from_raw(handle.cast::<Opened<D>>()) };
    let host = opened.host.clone();
    // Nobody is left to tell of a panic here.
    let _ = host.guard(|| drop(opened));
    host.close();
}

pub(super) unsafe extern "C" fn allocate<D: Device, const IS_PINNED: bool>(
    handle: *mut c_void,
    size: u64,
    buffer: *mut *mut c_void,
    address: *mut *mut c_void,
) -> *mut HalvikError {
    // SAFETY: see the module's comment.
    let opened = unsafe { Opened::<D>::get(handle) };
    opened.call(|device| {
        let allocated =
            if IS_PINNED { device.allocate_pinned(size) } else { device.allocate(size) };
        let allocated = Box::new(allocated?);
        if IS_PINNED || opened.info.features & Features::HOST_MEMORY.bits() != 0 {
            let memory = device.host_memory(&allocated).filter(|it| !it.is_lent);
            let memory = memory.filter(|it| it.is_writable() && it.size() as u64 >= size);
            let memory = memory.ok_or_else(|| {
                error!(Internal, "the driver claims host memory, but gave none for {size} bytes")
            })?;
            // SAFETY: see the module's comment.
            unsafe { address.write(memory.address().as_ptr().cast()) };
        }
        // SAFETY: see the module's comment.
        unsafe { buffer.write(Box::into_raw(allocated).cast()) };
        Ok(())
    })
}

unsafe extern "C" fn import<D: Device>(
    handle: *mut c_void,
    address: *mut c_void,
    size: u64,
    writable: u32,
    buffer: *mut *mut c_void,
    offset: *mut u64,
) -> *mut HalvikError {
    // SAFETY: see the module's comment; the host keeps the memory valid until it frees the buffer.
    unsafe {
        let address = NonNull::new_unchecked(address.cast());
        let mut memory = HostMemory::new(address, size as usize, writable != 0);
        memory.is_lent = true;
        Opened::<D>::get(handle).call(|device| {
            let (imported, start) = device.import(memory)?;
            buffer.write(Box::into_raw(Box::new(imported)).cast());
            offset.write(start);
            Ok(())
        })
    }
}

/// Frees a buffer or an executable, which is a `T`.
pub(super) unsafe extern "C" fn free<D: Device, T>(handle: *mut c_void, object: *mut c_void) {
    // SAFETY: the object came from `Box::into_raw`, and the host frees it once.
    unsafe { Opened::<D>::get(handle).run(|_| drop(Box::from_raw(object.cast::<T>()))) }
}

pub(super) unsafe extern "C" fn submit<D: Device>(
    handle: *mut c_void,
    submission: *const HalvikSubmission,
) {
    // SAFETY: see the module's comment.
    unsafe {
        let opened = Opened::<D>::get(handle);
        let submission = Submission::new(read_sized(submission), opened.host.ticket);
        opened.run(|device| device.submit(submission));
    }
}

pub(super) unsafe extern "C" fn load_executable<D: Device>(
    handle: *mut c_void,
    source: *const HalvikExecutableSource,
    executable: *mut *mut c_void,
) -> *mut HalvikError {
    // SAFETY: see the module's comment; nothing borrowed from the source outlives the call.
    unsafe {
        let raw = read_sized(source);
        Opened::<D>::get(handle).call(|device| {
            let (loaded, kernels) = device.load(&ExecutableSource {
                format: &raw.format.text(),
                data: raw.data.bytes(),
                constants: slice(raw.constants, raw.constant_count.into()),
                label: &raw.label.text(),
                overrides: &HalvikOption::read_list(raw.overrides, raw.override_count),
            })?;
            executable.write(Box::into_raw(Box::new(Loaded::new(loaded, kernels))).cast());
            Ok(())
        })
    }
}

pub(super) unsafe extern "C" fn describe_kernel<D: Device>(
    executable: *mut c_void,
    index: u32,
) -> *const HalvikKernel {
    // SAFETY: see the module's comment.
    let loaded = unsafe { &*executable.cast::<Loaded<D::Executable>>() };
    loaded.kernels.get(index as usize).map_or(ptr::null(), ptr::from_ref)
}

pub(super) unsafe extern "C" fn query<D: Device>(
    handle: *mut c_void,
    category: HalvikBytes,
    key: HalvikBytes,
    value: *mut i64,
) -> u32 {
    // SAFETY: see the module's comment.
    unsafe {
        let answer = Opened::<D>::get(handle).run(|it| it.query(&category.text(), &key.text()));
        answer.map(|answer| value.write(answer)).is_some().into()
    }
}

pub(super) unsafe extern "C" fn flush<D: Device>(handle: *mut c_void) {
    // SAFETY: see the module's comment.
    unsafe { Opened::<D>::get(handle) }.run(D::flush);
}

pub(super) unsafe extern "C" fn wait<D: Device>(
    handle: *mut c_void,
    stop: *const u32,
    timeout_ns: u64,
) {
    // SAFETY: see the module's comment; the host only touches `stop` atomically.
    let (opened, stop) =
        unsafe { (Opened::<D>::get(handle), AtomicU32::from_ptr(stop.cast_mut())) };
    let deadline = match timeout_ns {
        u64::MAX => None,
        _ => Instant::now().checked_add(Duration::from_nanos(timeout_ns)),
    };
    opened.run(|device| device.wait(&Wait { stop, deadline }));
}

pub(super) unsafe extern "C" fn trim<D: Device>(handle: *mut c_void) {
    // SAFETY: see the module's comment.
    unsafe { Opened::<D>::get(handle) }.run(D::trim);
}

pub(super) unsafe extern "C" fn extension<D: Device>(
    handle: *mut c_void,
    name: HalvikBytes,
) -> *const c_void {
    fn offered<T>(table: &Option<T>) -> *const c_void {
        table.as_ref().map_or(ptr::null(), |it| ptr::from_ref(it).cast())
    }
    // SAFETY: see the module's comment.
    let (opened, name) = unsafe { (Opened::<D>::get(handle), name.text()) };
    match &*name {
        IMPORT_HOST_MEMORY => offered(&opened.import),
        EXECUTABLE_IMPORTS => offered(&opened.executable_imports),
        DEVICE_MEMORY => offered(&opened.device_memory),
        PINNED_MEMORY => offered(&opened.pinned_memory),
        _ if name == RustObjects::name() => ptr::from_ref(RustObjects::of::<D>()).cast(),
        _ => ptr::null(),
    }
}
