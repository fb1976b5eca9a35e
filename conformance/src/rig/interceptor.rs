//! Sits in the C table between the host and one device of any driver, to count what passes and to
//! bring about what a healthy device never does: be lost, fail work, run out of memory.
//!
//! The host and the wrapped driver keep the contract of the table, which is the safety condition of
//! every `extern` function here. The host's handle for the device is the [`Interceptor`].

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU32, Ordering::SeqCst};

use halvik_driver_api::abi::{
    HalvikBytes, HalvikDeviceInfo, HalvikDriver, HalvikError, HalvikExecutableSource, HalvikHost,
    HalvikImportHostMemory, HalvikOpenRequest, HalvikSubmission,
};
use halvik_driver_api::raw::{IMPORT_HOST_MEMORY, read_sized, size_field};
use halvik_hal::{Code, Driver, Error, Result};
use parking_lot::Mutex;

use super::planted;

/// A moment at which an [`Interceptor`] can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Before it allocates a buffer.
    Allocate,
    /// Before it imports host memory.
    Import,
    /// Before it loads an executable.
    Load,
    /// Before the driver has a submission.
    Submit,
    /// When the driver has just taken one.
    Submitted,
    /// Before it is lent a waiting thread.
    Wait,
    /// Before it frees a buffer.
    Free,
}

/// What it does then. Each error has "planted" in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails, if it is one that can. So does the retry of an allocation.
    Refusal,
    /// The device is lost, and the call goes on.
    Loss,
}

/// The project's own tests put it on a driver.
pub struct Interceptor {
    host: &'static HalvikHost,
    inner: HalvikDriver,
    device: AtomicPtr<c_void>,
    /// The host's side of the device, while that is open.
    owner: Mutex<Option<*mut c_void>>,
    /// With `Some`, submissions are kept here in place of being passed on.
    held: Mutex<Option<Vec<HalvikSubmission>>>,
    /// The fault that is to come, and how many such calls pass before it.
    plan: Mutex<Option<(Call, u32, Fault)>>,
    /// Buffers and executables that the driver has made and not yet freed.
    pub objects: AtomicI64,
    /// Submissions that the host has made.
    pub(crate) submissions: AtomicU32,
    /// How many of the next allocations are to find no memory.
    pub(crate) shortages: AtomicU32,
}

// SAFETY: the contract lets any thread use the tables, handles and open submissions.
unsafe impl Sync for Interceptor {}

/// A call that only needs its handle changed. It may change the count of objects, and may have a
/// moment at which the interceptor strikes.
macro_rules! forward {
    ($inner:expr, $call:ident($($name:ident: $type:ty),*) $(-> $result:ty)? $(, $count:expr)? $(; $strike:expr)?) => {{
        unsafe extern "C" fn call(interceptor: *mut c_void, $($name: $type),*) $(-> $result)? {
            // SAFETY: see the module's comment; this is in the table only if the driver's call is.
            unsafe {
                let interceptor = &*interceptor.cast::<Interceptor>();
                $(if let Some(refusal) = $strike(interceptor) {
                    return refusal;
                })?
                let result = interceptor.inner.$call.unwrap_unchecked()(interceptor.device.load(SeqCst), $($name),*);
                $(interceptor.objects.fetch_add($count(&result), SeqCst);)?
                result
            }
        }
        $inner.$call.and(Some(call))
    }};
}

impl Interceptor {
    /// A driver that opens one device of `driver` at a time, and the interceptor on that device.
    pub fn insert(driver: &Driver) -> Result<(Driver, &'static Self)> {
        let mut made = None;
        let wrap = |host, inner| {
            let (device, owner, held, plan, objects, submissions, shortages) = Default::default();
            let interceptor =
                Self { host, inner, device, owner, held, plan, objects, submissions, shortages };
            made.insert(&*Box::leak(Box::new(interceptor))).table()
        };
        // SAFETY: the table passes each call on, and its context is never freed.
        let driver = unsafe { driver.intercept(wrap) }?;
        Ok((driver, made.expect("`intercept` wraps the table")))
    }

    fn table(&'static self) -> HalvikDriver {
        unsafe extern "C" fn list(
            interceptor: *mut c_void,
            list: *mut c_void,
            add: unsafe extern "C" fn(
                *mut c_void,
                *const halvik_driver_api::abi::HalvikDeviceListing,
            ),
        ) -> *mut HalvikError {
            // SAFETY: see the module's comment; the call is a required one.
            unsafe {
                let inner = &(*interceptor.cast::<Interceptor>()).inner;
                inner.list_devices.unwrap_unchecked()(inner.context, list, add)
            }
        }
        let inner = self.inner;
        HalvikDriver {
            context: ptr::from_ref(self).cast_mut().cast(),
            list_devices: Some(list),
            open_device: Some(open),
            close_device: Some(close),
            allocate: Some(allocate),
            submit: Some(submit),
            free_buffer: forward!(inner, free_buffer(it: *mut c_void), |_| -1; |interceptor: &Interceptor| interceptor.passes(Call::Free)),
            load_executable: forward!(
                inner,
                load_executable(source: *const HalvikExecutableSource, it: *mut *mut c_void)
                    -> *mut HalvikError,
                |error: &*mut HalvikError| error.is_null().into();
                |interceptor: &Interceptor| interceptor.strike(Call::Load)
            ),
            free_executable: forward!(inner, free_executable(it: *mut c_void), |_| -1),
            query: forward!(inner, query(a: HalvikBytes, b: HalvikBytes, value: *mut i64) -> u32),
            flush: forward!(inner, flush()),
            wait: forward!(inner, wait(stop: *const u32, timeout_ns: u64); |interceptor: &Interceptor| interceptor.passes(Call::Wait)),
            trim: forward!(inner, trim()),
            extension: Some(extension),
            ..inner
        }
    }

    /// Has `fault` strike once, at the `call` that follows `skipped` others of its kind.
    pub fn plant(&self, call: Call, skipped: u32, fault: Fault) {
        *self.plan.lock() = Some((call, skipped, fault));
    }

    /// Takes back a fault that hasn't struck, and says whether there was one.
    pub fn withdraw(&self) -> bool {
        self.shortages.store(0, SeqCst);
        self.plan.lock().take().is_some()
    }

    /// Strikes if the time has come, and gives the error with which the call is to fail.
    fn strike(&self, call: Call) -> Option<*mut HalvikError> {
        let due = |(at, left, _): &mut (Call, u32, Fault)| {
            *at == call && left.checked_sub(1).map(|fewer| *left = fewer).is_none()
        };
        let (.., fault) = self.plan.lock().take_if(due)?;
        match (fault, call) {
            (Fault::Loss, _) => self.lose(&planted()),
            (_, Call::Allocate) => self.shortages.store(2, SeqCst),
            (_, Call::Import | Call::Load | Call::Submit) => return Some(self.export(&planted())),
            (_, Call::Submitted | Call::Wait | Call::Free) => {}
        }
        None
    }

    /// The same for a call that can't fail.
    fn passes(&self, call: Call) -> Option<()> {
        self.strike(call).map(drop)
    }

    /// The driver's own extension for importing.
    fn importer(&self) -> Option<HalvikImportHostMemory> {
        let (device, name) = (self.device.load(SeqCst), HalvikBytes::new(IMPORT_HOST_MEMORY));
        // SAFETY: only calls on the open device ask; the name goes with that table.
        unsafe {
            let found = self.inner.extension?(device, name);
            (!found.is_null()).then(|| read_sized(found.cast()))
        }
    }

    /// Whether it has no open device.
    pub fn is_closed(&self) -> bool {
        self.owner.lock().is_none()
    }

    /// From now on submissions stay open, as on a busy device.
    pub(crate) fn hold(&self) {
        self.held.lock().get_or_insert_default();
    }

    /// Passes on the submissions that were held, and later ones.
    pub(crate) fn release(&self) {
        let held = self.held.lock().take();
        for submission in held.iter().flatten() {
            // SAFETY: it is open, so its device is, and all that it points to is valid.
            unsafe { self.inner.submit.unwrap_unchecked()(self.device.load(SeqCst), submission) }
        }
    }

    /// Ends the submissions that were held without running them, and passes later ones on.
    pub(crate) fn complete_held(&self, outcome: &Result<()>) {
        let (held, owner) = (self.held.lock().take(), *self.owner.lock());
        for (submission, owner) in held.iter().flatten().zip(owner.iter().cycle()) {
            let error = outcome.as_ref().map_or_else(|it| self.export(it), |()| ptr::null_mut());
            // SAFETY: it is open, so its device is.
            unsafe { (self.host.complete)(*owner, submission.ticket, error) }
        }
    }

    /// Reports a loss, as the driver would.
    pub(crate) fn lose(&self, cause: &Error) {
        // The lock keeps `close` from returning, and the host never closes from inside this call.
        if let Some(owner) = *self.owner.lock() {
            // SAFETY: the device is open.
            unsafe { (self.host.lose_device)(owner, self.export(cause)) }
        }
    }

    fn export(&self, error: &Error) -> *mut HalvikError {
        // SAFETY: the host copies the message during the call.
        unsafe { (self.host.make_error)(error.code().number(), HalvikBytes::new(error.message())) }
    }
}

unsafe extern "C" fn open(
    context: *mut c_void,
    request: *const HalvikOpenRequest,
    device: *mut *mut c_void,
    info: *mut *const HalvikDeviceInfo,
) -> *mut HalvikError {
    // SAFETY: see the module's comment; the call is a required one.
    unsafe {
        let interceptor = &*context.cast::<Interceptor>();
        let mut owner = interceptor.owner.lock();
        if owner.is_some() {
            return interceptor.export(&Error::new(
                Code::FailedPrecondition,
                "the interceptor has a device open",
            ));
        }
        let error = interceptor.inner.open_device.unwrap_unchecked()(
            interceptor.inner.context,
            request,
            device,
            info,
        );
        if error.is_null() {
            interceptor.device.store(device.replace(context), SeqCst);
            *owner = Some((*request).owner);
        }
        error
    }
}

unsafe extern "C" fn close(interceptor: *mut c_void) {
    // SAFETY: see the module's comment; the call is a required one.
    unsafe {
        let interceptor = &*interceptor.cast::<Interceptor>();
        interceptor.inner.close_device.unwrap_unchecked()(interceptor.device.load(SeqCst));
        *interceptor.owner.lock() = None;
    }
}

unsafe extern "C" fn allocate(
    interceptor: *mut c_void,
    size: u64,
    buffer: *mut *mut c_void,
    address: *mut *mut c_void,
) -> *mut HalvikError {
    // SAFETY: see the module's comment; the call is a required one.
    unsafe {
        let interceptor = &*interceptor.cast::<Interceptor>();
        interceptor.passes(Call::Allocate);
        if interceptor.shortages.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return interceptor
                .export(&Error::new(Code::ResourceExhausted, "the planted shortage"));
        }
        let device = interceptor.device.load(SeqCst);
        let error = interceptor.inner.allocate.unwrap_unchecked()(device, size, buffer, address);
        interceptor.objects.fetch_add(error.is_null().into(), SeqCst);
        error
    }
}

unsafe extern "C" fn submit(interceptor: *mut c_void, submission: *const HalvikSubmission) {
    // SAFETY: see the module's comment; the call is a required one.
    unsafe {
        let interceptor = &*interceptor.cast::<Interceptor>();
        interceptor.submissions.fetch_add(1, SeqCst);
        if let Some(held) = interceptor.held.lock().as_mut() {
            return held.push(*submission);
        }
        if let Some(refusal) = interceptor.strike(Call::Submit) {
            let owner = interceptor.owner.lock().expect("the device is open");
            return (interceptor.host.complete)(owner, (*submission).ticket, refusal);
        }
        interceptor.inner.submit.unwrap_unchecked()(interceptor.device.load(SeqCst), submission);
        interceptor.passes(Call::Submitted);
    }
}

unsafe extern "C" fn extension(interceptor: *mut c_void, name: HalvikBytes) -> *const c_void {
    static IMPORT: HalvikImportHostMemory = HalvikImportHostMemory {
        size: size_field::<HalvikImportHostMemory>(),
        import: Some(import),
    };
    // SAFETY: see the module's comment.
    let (interceptor, name) = unsafe { (&*interceptor.cast::<Interceptor>(), name.text()) };
    let has =
        name == IMPORT_HOST_MEMORY && interceptor.importer().is_some_and(|it| it.import.is_some());
    if has { ptr::from_ref(&IMPORT).cast() } else { ptr::null() }
}

unsafe extern "C" fn import(
    interceptor: *mut c_void,
    address: *mut c_void,
    size: u64,
    writable: u32,
    buffer: *mut *mut c_void,
    offset: *mut u64,
) -> *mut HalvikError {
    // SAFETY: see the module's comment; the host has this call only if the driver does.
    unsafe {
        let interceptor = &*interceptor.cast::<Interceptor>();
        let import = interceptor.importer().and_then(|it| it.import).unwrap_unchecked();
        let error = interceptor.strike(Call::Import).unwrap_or_else(|| {
            import(interceptor.device.load(SeqCst), address, size, writable, buffer, offset)
        });
        interceptor.objects.fetch_add(error.is_null().into(), SeqCst);
        error
    }
}
