//! The calls on an open device, with Rust's types. Nothing here validates.

use std::any::Any;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use halvik_base::{Result, bail, ensure, error};
use halvik_driver_api::abi::{
    HalvikBytes, HalvikDriver, HalvikExecutableSource, HalvikImportHostMemory, HalvikOpenRequest,
    HalvikOption, HalvikPinnedMemory, HalvikSubmission,
};
use halvik_driver_api::raw::{
    DEVICE_MEMORY, EXECUTABLE_IMPORTS, IMPORT_HOST_MEMORY, PINNED_MEMORY, RustObjects, read_sized,
    size_field, slice,
};
use halvik_driver_api::{
    DeviceInfo, DeviceKind, ExecutablePluginSource, ExecutableSource, Features, HostMemory,
    KernelInfo,
};

use super::callbacks::{Owner, take_result};
use super::device_memory::RawDeviceMemory;
use super::driver::Checked;
use super::imports::Imports;
use super::{CHECKED, Driver, Listener, split_list};
use crate::worklist;

/// A driver's buffer. Whoever holds it frees it, once.
pub(crate) struct RawBuffer {
    pub(crate) handle: *mut c_void,
    /// Where the bytes that were asked for begin in the driver's buffer.
    pub(crate) offset: u64,
    /// Where the host can reach those bytes.
    pub(crate) address: Option<NonNull<u8>>,
}

/// A driver's executable. Whoever holds it frees it, once.
pub(crate) struct RawExecutable(pub(crate) *mut c_void);

/// What closing a device needs, which may have to move to another thread.
struct Handle {
    table: HalvikDriver,
    device: *mut c_void,
    /// The driver points to it until `close_device` returns.
    owner: Arc<Owner>,
    /// And to what this holds.
    imports: Arc<Imports>,
}

macro_rules! usable_on_any_thread {
    ($($type:ty),*) => {$(
        // SAFETY: the contract lets any thread use a driver and its handles, several at once.
        unsafe impl Send for $type {}
        // SAFETY: as above.
        unsafe impl Sync for $type {}
    )*};
}
usable_on_any_thread!(RawBuffer, RawExecutable, Handle, Checked);

/// An open device, closed when dropped.
pub(crate) struct RawDevice {
    handle: Handle,
    import: Option<HalvikImportHostMemory>,
    device_memory: Option<RawDeviceMemory>,
    pinned_memory: Option<HalvikPinnedMemory>,
    pub(crate) features: Features,
}

impl RawDevice {
    pub(crate) fn open(
        driver: &Driver,
        ordinal: u32,
        options: &[(String, String)],
        listener: Arc<dyn Listener>,
    ) -> Result<(Self, DeviceInfo)> {
        let (table, owner) = (driver.0.table, Arc::new(Owner(listener)));
        let options = HalvikOption::list(options);
        let request = HalvikOpenRequest {
            size: size_field::<HalvikOpenRequest>(),
            ordinal,
            owner: Arc::as_ptr(&owner).cast_mut().cast(),
            options: options.as_ptr(),
            option_count: options.len() as u32,
        };
        let (mut device, mut raw) = (ptr::null_mut(), ptr::null());
        // SAFETY: the table is checked, the request outlives the call, and the owner the device.
        unsafe {
            let open = table.open_device.expect(CHECKED);
            take_result(open(table.context, &request, &mut device, &mut raw))?;
            let extension = |name: &str| {
                let found = table.extension.map(|find| find(device, HalvikBytes::new(name)));
                found.filter(|found| !found.is_null())
            };
            let imports = extension(EXECUTABLE_IMPORTS).map(|found| read_sized(found.cast()));
            let handle = Handle { table, device, owner, imports: Arc::new(Imports::new(imports)) };
            let (import, device_memory, pinned_memory, features) = Default::default();
            let mut this = Self { handle, import, device_memory, pinned_memory, features };
            ensure!(!raw.is_null(), Internal, "the driver didn't describe the device");
            let raw = read_sized(raw);
            this.features = Features::from_bits_truncate(raw.features);
            this.import = extension(IMPORT_HOST_MEMORY).map(|found| read_sized(found.cast()));
            this.device_memory = extension(DEVICE_MEMORY).and_then(|found| {
                RawDeviceMemory::new(read_sized(found.cast()), device, this.features)
            });
            this.pinned_memory = extension(PINNED_MEMORY).map(|found| read_sized(found.cast()));

            let kind = DeviceKind::from_number(raw.kind);
            let mut info = DeviceInfo::new(raw.name.text(), kind, raw.max_buffer_size);
            info.features = this.features;
            info.imports_host_memory = this.import.is_some_and(|it| it.import.is_some());
            info.takes_imports = this.handle.imports.is_offered();
            info.dlpack_device = this.device_memory.as_ref().map(RawDeviceMemory::dlpack_device);
            info.has_pinned_memory = this.has_pinned_memory();
            if table.load_executable.is_some() {
                info.formats = split_list(&raw.formats.text());
            }
            Ok((this, info))
        }
    }

    pub(crate) fn has_pinned_memory(&self) -> bool {
        self.pinned_memory.is_some_and(|it| it.allocate.is_some())
    }

    pub(crate) fn device_memory(&self) -> Result<&RawDeviceMemory> {
        self.device_memory.as_ref().ok_or_else(|| {
            error!(Unimplemented, "this device shares no pointers or streams with other libraries")
        })
    }

    /// `size` is at least 1, and at most the device's limit. Host-local memory is pinned, where the
    /// device has such memory.
    pub(crate) fn allocate(&self, size: u64, host_local: bool) -> Result<RawBuffer> {
        let Handle { table, device, .. } = &self.handle;
        let pinned = self.pinned_memory.filter(|_| host_local).and_then(|it| it.allocate);
        let allocate = pinned.or(table.allocate).expect(CHECKED);
        let (mut handle, mut address) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the device is open, and the driver stores only during the call.
        unsafe { take_result(allocate(*device, size, &mut handle, &mut address)) }?;
        ensure!(!handle.is_null(), Internal, "the driver gave a null buffer");
        let mapped = pinned.is_some() || self.features.contains(Features::HOST_MEMORY);
        let address = NonNull::new(address.cast::<u8>()).filter(|_| mapped);
        let buffer = RawBuffer { handle, offset: 0, address };
        if mapped && !address.is_some_and(|it| it.addr().get().is_multiple_of(64)) {
            // SAFETY: it is this device's, and unused.
            unsafe { self.free_buffer(&buffer) };
            bail!(Internal, "the driver gave host address {address:?}; it must be 64-byte aligned");
        }
        Ok(buffer)
    }

    /// # Safety
    /// `memory` isn't empty, and stays valid until the buffer is freed.
    pub(crate) unsafe fn import(&self, memory: HostMemory) -> Result<RawBuffer> {
        let Some(import) = self.import.and_then(|extension| extension.import) else {
            bail!(Unimplemented, "this device can't import host memory; allocate and copy instead")
        };
        let (address, size) = (memory.address().as_ptr().cast(), memory.size() as u64);
        let (mut handle, mut offset) = (ptr::null_mut(), 0);
        let writable = memory.is_writable().into();
        // SAFETY: the device is open, and the caller vouches for the memory.
        unsafe {
            let device = self.handle.device;
            take_result(import(device, address, size, writable, &mut handle, &mut offset))?;
        }
        ensure!(!handle.is_null(), Internal, "the driver gave a null buffer");
        Ok(RawBuffer { handle, offset, address: Some(memory.address()) })
    }

    /// A buffer over a Rust value's memory, and its size.
    pub(crate) fn import_object(&self, object: &dyn Any) -> Result<(RawBuffer, u64)> {
        // SAFETY: the table is this device's, which is open.
        let (handle, size) = unsafe { (self.rust_objects()?.import)(self.handle.device, object) }?;
        Ok((RawBuffer { handle, offset: 0, address: None }, size))
    }

    /// # Safety
    /// `buffer` is this device's.
    pub(crate) unsafe fn export_object(&self, buffer: &RawBuffer) -> Result<Box<dyn Any + Send>> {
        // SAFETY: the table is this device's, which is open; the rest is the caller's promise.
        unsafe { (self.rust_objects()?.export)(self.handle.device, buffer.handle) }
    }

    fn rust_objects(&self) -> Result<RustObjects> {
        let (Handle { table, device, .. }, name) = (&self.handle, RustObjects::name());
        // SAFETY: the device is open, and only a driver that shares the type knows the name.
        let found = table.extension.and_then(|find| unsafe {
            find(*device, HalvikBytes::new(&name)).cast::<RustObjects>().as_ref().copied()
        });
        found.ok_or_else(|| {
            error!(Unimplemented, "only a driver that is linked into the program takes Rust values")
        })
    }

    /// # Safety
    /// `buffer` is this device's, no open submission uses it, and it isn't used again.
    pub(crate) unsafe fn free_buffer(&self, buffer: &RawBuffer) {
        // SAFETY: the caller's promise.
        unsafe { self.handle.table.free_buffer.expect(CHECKED)(self.handle.device, buffer.handle) }
    }

    /// `source.format` is one of the device's.
    pub(crate) fn load(
        &self,
        source: &ExecutableSource<'_>,
    ) -> Result<(RawExecutable, Vec<KernelInfo>)> {
        let Handle { table, device, .. } = &self.handle;
        let overrides = HalvikOption::list(source.overrides);
        let raw = HalvikExecutableSource {
            size: size_field::<HalvikExecutableSource>(),
            constant_count: source.constants.len() as u32,
            constants: source.constants.as_ptr(),
            format: HalvikBytes::new(source.format),
            data: HalvikBytes::new(source.data),
            label: HalvikBytes::new(source.label),
            overrides: overrides.as_ptr(),
            override_count: overrides.len() as u32,
        };
        let mut handle = ptr::null_mut();
        // SAFETY: the source outlives the call, and the descriptions outlive the executable.
        unsafe {
            take_result(table.load_executable.expect(CHECKED)(*device, &raw, &mut handle))?;
            ensure!(!handle.is_null(), Internal, "the driver gave a null executable");
            let kernels = (0..=u32::MAX)
                .map(|index| table.describe_kernel.expect(CHECKED)(handle, index))
                .take_while(|kernel| !kernel.is_null())
                .map(|kernel| {
                    let raw = read_sized(kernel);
                    let bindings = slice(raw.bindings, raw.binding_count.into());
                    let bindings = bindings.iter().map(|&binding| binding.into()).collect();
                    let mut info = KernelInfo::new(raw.name.text(), raw.constant_count, bindings);
                    info.workgroup_size = raw.workgroup_size;
                    info
                });
            Ok((RawExecutable(handle), kernels.collect()))
        }
    }

    /// # Safety
    /// `executable` is this device's, no open submission uses it, and it isn't used again.
    pub(crate) unsafe fn free_executable(&self, executable: &RawExecutable) {
        let Handle { table, device, .. } = &self.handle;
        // SAFETY: the caller's promise.
        unsafe { table.free_executable.expect(CHECKED)(*device, executable.0) }
    }

    /// # Safety
    /// The submission is validated for this device, and what it points to stays valid until the
    /// driver completes it.
    pub(crate) unsafe fn submit(&self, submission: &HalvikSubmission) {
        // SAFETY: the caller's promise.
        unsafe { self.handle.table.submit.expect(CHECKED)(self.handle.device, submission) }
    }

    pub(crate) fn add_import(
        &self,
        name: &str,
        function: impl Fn(*mut c_void) -> i32 + Send + Sync + 'static,
    ) -> Result<()> {
        // SAFETY: the extension is this device's, which is open.
        unsafe { self.handle.imports.add_function(self.handle.device, name, function) }
    }

    /// # Safety
    /// The plugin keeps IREE's contract, and a linked one stays loaded.
    pub(crate) unsafe fn add_plugin(&self, source: ExecutablePluginSource<'_>) -> Result<()> {
        // SAFETY: the extension is this device's, which is open; the rest is the caller's promise.
        unsafe { self.handle.imports.add_plugin(self.handle.device, source) }
    }

    pub(crate) fn has_added_imports(&self) -> bool {
        self.handle.imports.has_any()
    }

    pub(crate) fn query(&self, category: &str, key: &str) -> Option<i64> {
        let query = self.handle.table.query?;
        let (category, key, mut value) = (HalvikBytes::new(category), HalvikBytes::new(key), 0);
        // SAFETY: the device is open, and the text outlives the call.
        (unsafe { query(self.handle.device, category, key, &mut value) } != 0).then_some(value)
    }

    /// Lends the driver this thread, until `stop` is set or the driver has no use for it.
    pub(crate) fn wait(&self, stop: &AtomicU32, timeout: Option<Duration>) {
        let nanoseconds = timeout.and_then(|it| it.as_nanos().try_into().ok()).unwrap_or(u64::MAX);
        if let Some(wait) = self.handle.table.wait {
            // SAFETY: the device is open, and `stop` outlives the call.
            unsafe { wait(self.handle.device, stop.as_ptr(), nanoseconds) }
        }
    }

    pub(crate) fn flush(&self) {
        self.notify(self.handle.table.flush);
    }

    pub(crate) fn trim(&self) {
        self.notify(self.handle.table.trim);
    }

    fn notify(&self, call: Option<unsafe extern "C" fn(*mut c_void)>) {
        if let Some(call) = call {
            // SAFETY: the device is open, which is all that these calls need.
            unsafe { call(self.handle.device) }
        }
    }
}

impl Drop for RawDevice {
    fn drop(&mut self) {
        // If no thread can be had the device stays open, and what it points to must outlive it.
        let (owner, imports) = (self.handle.owner.clone(), self.handle.imports.clone());
        let handle = ManuallyDrop::new(Handle { owner, imports, ..self.handle });
        worklist::run_blocking(move || {
            let handle = ManuallyDrop::into_inner(handle);
            // SAFETY: whatever uses the device holds its `RawDevice`, which has been dropped.
            unsafe { handle.table.close_device.expect(CHECKED)(handle.device) }
        });
    }
}
