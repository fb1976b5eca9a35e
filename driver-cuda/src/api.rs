//! The calls of the CUDA driver API that are used, and their errors.
//!
//! `cudarc` would panic where the library or a symbol is missing, and returns a status as a Rust
//! enum, for which a newer driver's code is undefined behaviour.

use std::error::Error as _;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use halvik_base::fork::{self, Lazy};
use halvik_base::{Code, Error, Result, ensure, error};
use libloading::Library;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// The code of an error after which the context does no more work, for any library in the process.
pub const STICKY: Code = Code::Aborted;

/// A context, stream, event, module or function.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(pub usize);

type Status = c_uint;
type Describe = unsafe extern "system" fn(Status, *mut *const c_char) -> Status;

macro_rules! functions {
    ($($name:ident $($version:ident)? ($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $($name: unsafe extern "system" fn($($type),*) -> Status,)*
            error_name: Describe,
            error_text: Describe,
            /// The process that started CUDA.
            generation: u32,
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {
            fn bind(library: Library) -> Result<Self> {
                // SAFETY: these are the signatures of NVIDIA's API, and the result keeps the library.
                unsafe {
                    Ok(Self {
                        $($name: symbol(
                            &library,
                            concat!(stringify!($name) $(, stringify!($version))?),
                        )?,)*
                        error_name: symbol(&library, "cuGetErrorName")?,
                        error_text: symbol(&library, "cuGetErrorString")?,
                        generation: fork::watch(),
                        _library: library,
                    })
                }
            }

            $(
                /// # Safety
                /// The arguments are as NVIDIA's reference asks.
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    // SAFETY: the caller's promise.
                    match unsafe { (self.$name)($($argument),*) } {
                        0 => Ok(()),
                        status => Err(self.error(stringify!($name), status)),
                    }
                }
            )*
        }
    };
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    cuDeviceTotalMem _v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease _v2(device: c_int);
    cuCtxPushCurrent _v2(context: Handle);
    cuCtxPopCurrent _v2(context: *mut Handle);
    cuCtxSynchronize();
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy _v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventDestroy _v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuMemAlloc _v2(address: *mut u64, size: usize);
    cuMemFree _v2(address: u64);
    cuMemHostAlloc(address: *mut *mut c_void, size: usize, flags: c_uint);
    cuMemFreeHost(address: *mut c_void);
    cuPointerGetAttributes(count: c_uint, names: *mut c_int, values: *mut *mut c_void, address: u64);
    cuMemcpyAsync(target: u64, source: u64, size: usize, stream: Handle);
    cuMemsetD8Async(target: u64, value: u8, count: usize, stream: Handle);
    cuMemsetD16Async(target: u64, value: u16, count: usize, stream: Handle);
    cuMemsetD32Async(target: u64, value: u32, count: usize, stream: Handle);
    cuModuleLoadDataEx(
        module: *mut Handle,
        image: *const c_void,
        count: c_uint,
        options: *mut c_int,
        values: *mut *mut c_void
    );
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_int);
    cuLaunchKernel(
        function: Handle,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: Handle,
        arguments: *mut *mut c_void,
        extra: *mut *mut c_void
    );
}

/// # Safety
/// The symbol is a `T`, which is not used after the library is dropped.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<T>(name) };
    found.map(|it| *it).map_err(|_| {
        error!(Unavailable, "NVIDIA's driver is too old: {LIBRARY} lacks {name}; update it")
    })
}

impl Api {
    /// Loads the library and starts CUDA, the first time.
    pub fn get() -> Result<&'static Self> {
        static API: Lazy<Result<Api>> = Lazy::new(Api::start);
        let api = API.as_ref().map_err(Error::clone)?;
        api.check_process().map(|()| api)
    }

    fn start() -> Result<Self> {
        // SAFETY: NVIDIA's library is trusted as the system's others are.
        let library = unsafe { Library::new(LIBRARY) }.map_err(|cause| {
            let why = cause.source().map_or_else(|| cause.to_string(), ToString::to_string);
            error!(Unavailable, "no NVIDIA driver was found: {}", why.trim().replace('\n', " "))
        })?;
        let api = Self::bind(library)?;
        // SAFETY: it takes no pointer.
        match unsafe { api.cuInit(0) } {
            Ok(()) => Ok(api),
            Err(cause) => {
                // It may have started threads or added exit handlers by now.
                std::mem::forget(api);
                Err(error!(Unavailable, "CUDA can't start: {cause}"))
            }
        }
    }

    /// Refuses a child of the process that started CUDA.
    pub fn check_process(&self) -> Result<()> {
        ensure!(
            self.generation == fork::generation(),
            FailedPrecondition,
            "CUDA was started before this process forked, and can't be used in the child; start \
             the child with `spawn`, or fork first"
        );
        Ok(())
    }

    fn error(&self, call: &str, status: Status) -> Error {
        let [name, text] = [self.error_name, self.error_text].map(|describe| {
            let mut text = ptr::null();
            // SAFETY: it stores a static C string, or null for a status that it doesn't know.
            unsafe {
                describe(status, &mut text);
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let name = name.unwrap_or_else(|| format!("status {status}").into());
        let text = text.map(|it| format!(" ({it})")).unwrap_or_default();
        let code = match status {
            2 | 701 => Code::ResourceExhausted,
            // An image that is damaged, or lacks a kernel.
            200 | 218 | 500 => Code::InvalidArgument,
            // One for another GPU, or for a later driver.
            209 | 222 => Code::Incompatible,
            46 | 100 => Code::Unavailable,
            // A fault of a kernel or of the hardware, a context that is gone, or an unknown error.
            4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 999 => STICKY,
            _ => Code::Internal,
        };
        let advice =
            if code == STICKY { "; only a new process can use this GPU again" } else { "" };
        Error::new(code, format!("{call} failed with {name}{text}{advice}"))
    }
}
