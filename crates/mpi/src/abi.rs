//! The functions of MPI that are used, in its three binary interfaces.
//!
//! | Interface | A handle | The constants are from |
//! |---|---|---|
//! | MPICH's | an `int` | its `mpi.h` |
//! | Open MPI's | the address of an object | its `mpi.h` |
//! | The standard one of MPI 5 | a number the size of a pointer | `mpi_abi.h` |
//!
//! `MPI_Status` differs too, so it is never asked for.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{null_mut, without_provenance_mut};

use halvik_base::{Result, bail, ensure, error};
use halvik_hal::HostBytes;
use libloading::Library;

use crate::launch::Family;

/// The greatest tag that every MPI has.
pub(crate) const LAST_TAG: u16 = 32767;
/// The most that any interface has for `MPI_MAX_LIBRARY_VERSION_STRING` or `MPI_MAX_ERROR_STRING`.
const LONGEST_TEXT: usize = 8192;

#[derive(Clone, Copy)]
pub(crate) struct Communicator(usize);

/// A send or a receive that has begun. Unless it has finished, dropping it leaks its memory.
pub(crate) struct Request {
    handle: usize,
    memory: ManuallyDrop<HostBytes>,
    is_finished: bool,
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.is_finished {
            // SAFETY: MPI has done with it, and it isn't used again.
            unsafe { ManuallyDrop::drop(&mut self.memory) }
        }
    }
}

/// When a send is finished.
#[derive(Clone, Copy)]
pub(crate) enum SendMode {
    /// Once its memory is free again.
    Standard,
    /// Not before the receiver has asked for it.
    Synchronous,
}

/// A library. Apart from the first three, its functions are for the time between MPI's
/// initialisation and its finalisation; at any other, the library ends the process.
pub(crate) trait Mpi: Send + Sync {
    fn is_initialised(&self) -> Result<bool>;
    fn is_finalised(&self) -> Result<bool>;
    /// Asks for `MPI_THREAD_MULTIPLE`.
    fn initialise(&self) -> Result<()>;
    /// Whether `MPI_THREAD_MULTIPLE` was granted.
    fn allows_threads(&self) -> Result<bool>;
    fn rank_and_count(&self) -> Result<(u32, u32)>;
    /// A copy of `MPI_COMM_WORLD` that returns its errors. It waits for every rank.
    fn duplicate_world(&self) -> Result<Communicator>;
    /// Has `MPI_Finalize` call `hook` first, whoever calls that.
    fn before_finalising(&self, hook: fn()) -> Result<()>;
    fn send(
        &self,
        on: Communicator,
        to: u32,
        tag: u16,
        data: HostBytes,
        mode: SendMode,
    ) -> Result<Request>;
    /// There is no `MPI_ANY_SOURCE`: MPICH 5.0 over UCX never finishes some such receives.
    fn receive(&self, on: Communicator, from: u32, tag: u16, into: HostBytes) -> Result<Request>;
    /// Makes progress, and says whether the request has finished.
    fn test(&self, request: &mut Request) -> Result<bool>;
    fn finalise(&self) -> Result<()>;
    /// Ends every rank of the job.
    fn abort(&self, status: i32);
}

/// A library, with what it says it is.
pub(crate) struct Implementation {
    pub(crate) mpi: &'static dyn Mpi,
    pub(crate) family: Family,
    /// Its name and version.
    pub(crate) name: String,
}

impl Implementation {
    /// Finds out which interface a library has. It then stays loaded for ever.
    pub(crate) fn of(library: Library) -> Result<Self> {
        let library = &*Box::leak(Box::new(library));
        let name = version(library)?;
        let object = |name| {
            // SAFETY: only the address is used.
            unsafe { symbol::<*mut c_void>(library, name) }.map(|it| it.expose_provenance())
        };
        let family = if object("ompi_mpi_comm_world").is_ok() || name.contains("Open MPI") {
            Family::OpenMpi
        } else if ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|it| name.contains(it)) {
            Family::Mpich
        } else {
            bail!(Incompatible, "it is {name}; expected Open MPI, MPICH or one with MPICH's ABI")
        };
        let mpi = match family {
            _ if has_standard_abi(library) => Functions::load(library, STANDARD),
            Family::Mpich => Functions::load(library, MPICH),
            Family::OpenMpi => {
                let constants = Constants {
                    world: object("ompi_mpi_comm_world")?,
                    own: object("ompi_mpi_comm_self")?,
                    byte: object("ompi_mpi_byte")?,
                    errors_return: object("ompi_mpi_errors_return")?,
                    thread_multiple: 3,
                    status_ignore: 0,
                };
                Functions::load(library, constants)
            }
        }?;
        Ok(Self { mpi, family, name })
    }
}

/// Whether a library has MPI's functions, itself or through those that it needs.
pub(crate) fn has_mpi(library: &Library) -> bool {
    // SAFETY: it isn't used.
    unsafe { symbol::<*mut c_void>(library, "MPI_Get_library_version") }.is_ok()
}

/// # Safety
/// `T` is the symbol's type, and isn't used once the library is closed.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<T>(name) };
    found
        .map(|it| *it)
        .map_err(|_| error!(Incompatible, "it has no {name}; expected MPI 3 or later"))
}

/// The first line of the text that `write` puts in a buffer.
fn first_line(write: impl FnOnce(*mut c_char, *mut c_int)) -> String {
    let mut buffer = vec![0_u8; LONGEST_TEXT + 1];
    write(buffer.as_mut_ptr().cast(), &mut 0);
    let text = CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy();
    text.lines().next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn version(library: &'static Library) -> Result<String> {
    type Version = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
    // SAFETY: that is its type in every interface.
    let get = unsafe { symbol::<Version>(library, "MPI_Get_library_version") }?;
    // SAFETY: it may be called at any time, and the buffer is long enough.
    let line = first_line(|text, length| _ = unsafe { get(text, length) });
    Ok(line.split(',').next().unwrap_or_default().replace(" Version:", ""))
}

fn has_standard_abi(library: &'static Library) -> bool {
    type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: that is its type, and it may be called at any time. With another interface it gives -1.
    unsafe {
        symbol::<Version>(library, "MPI_Abi_get_version")
            .is_ok_and(|get| get(&mut major, &mut minor) == 0 && major == 1)
    }
}

/// What an interface passes communicators, types and requests as.
trait Handle: Copy + Default + Send + Sync + 'static {
    fn from_word(word: usize) -> Self;
    fn word(self) -> usize;
}

impl Handle for c_int {
    fn from_word(word: usize) -> Self {
        word as Self
    }

    fn word(self) -> usize {
        self as usize
    }
}

impl Handle for usize {
    fn from_word(word: usize) -> Self {
        word
    }

    fn word(self) -> usize {
        self
    }
}

struct Constants<H> {
    world: H,
    /// `MPI_COMM_SELF`.
    own: H,
    byte: H,
    errors_return: H,
    thread_multiple: c_int,
    status_ignore: usize,
}

const MPICH: Constants<c_int> = Constants {
    world: 0x4400_0000,
    own: 0x4400_0001,
    byte: 0x4c00_010d,
    errors_return: 0x5400_0001,
    thread_multiple: 3,
    status_ignore: 1,
};

const STANDARD: Constants<usize> = Constants {
    world: 0x101,
    own: 0x102,
    byte: 0x247,
    errors_return: 0x143,
    thread_multiple: 4096,
    status_ignore: 0,
};

type CopyAttribute<H> =
    extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteAttribute<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Functions<H> {
            constants: Constants<H>,
            $($name: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl<H: Handle> Functions<H> {
            fn load(library: &'static Library, constants: Constants<H>) -> Result<&'static dyn Mpi> {
                // SAFETY: the types are the standard's, with this interface's handles.
                let all = unsafe { Self { constants, $($name: symbol(library, stringify!($name))?,)* } };
                Ok(Box::leak(Box::new(all)))
            }
        }
    };
}

functions! {
    MPI_Abort(H, c_int);
    MPI_Comm_create_keyval(CopyAttribute<H>, DeleteAttribute<H>, *mut c_int, *mut c_void);
    MPI_Comm_dup(H, *mut H);
    MPI_Comm_rank(H, *mut c_int);
    MPI_Comm_set_attr(H, c_int, *mut c_void);
    MPI_Comm_set_errhandler(H, H);
    MPI_Comm_size(H, *mut c_int);
    MPI_Error_string(c_int, *mut c_char, *mut c_int);
    MPI_Finalize();
    MPI_Finalized(*mut c_int);
    MPI_Init_thread(*mut c_int, *mut c_void, c_int, *mut c_int);
    MPI_Initialized(*mut c_int);
    MPI_Irecv(*mut u8, c_int, H, c_int, c_int, H, *mut H);
    MPI_Isend(*mut u8, c_int, H, c_int, c_int, H, *mut H);
    MPI_Issend(*mut u8, c_int, H, c_int, c_int, H, *mut H);
    MPI_Query_thread(*mut c_int);
    MPI_Test(*mut H, *mut c_int, *mut c_void);
}

/// Calls a function with its arguments, and with `-> T`, also a place for the result that it gives.
macro_rules! call {
    ($self:ident.$name:ident($($argument:expr),*)) => {
        $self.check(stringify!($name), ($self.$name)($($argument),*))
    };
    ($self:ident.$name:ident($($argument:expr),*) -> $type:ty) => {{
        let mut result = <$type>::default();
        call!($self.$name($($argument,)* &raw mut result)).map(|()| result)
    }};
}

impl<H: Handle> Functions<H> {
    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let text = first_line(|text, size| {
            // SAFETY: the code is the library's, and the buffer is long enough.
            unsafe { (self.MPI_Error_string)(code, text, size) };
        });
        bail!(Unavailable, "{function} failed: {text}")
    }
}

fn length(memory: &HostBytes) -> Result<c_int> {
    let length = memory.len();
    length.try_into().map_err(|_| error!(Internal, "MPI can't count {length} bytes"))
}

fn request(handle: impl Handle, memory: HostBytes) -> Request {
    Request { handle: handle.word(), memory: ManuallyDrop::new(memory), is_finished: false }
}

impl<H: Handle> Mpi for Functions<H> {
    fn is_initialised(&self) -> Result<bool> {
        // SAFETY: it writes one flag.
        unsafe { call!(self.MPI_Initialized() -> c_int) }.map(|flag| flag != 0)
    }

    fn is_finalised(&self) -> Result<bool> {
        // SAFETY: it writes one flag.
        unsafe { call!(self.MPI_Finalized() -> c_int) }.map(|flag| flag != 0)
    }

    fn initialise(&self) -> Result<()> {
        let level = self.constants.thread_multiple;
        // SAFETY: the program's arguments may be null.
        unsafe { call!(self.MPI_Init_thread(null_mut(), null_mut(), level) -> c_int) }.map(drop)
    }

    fn allows_threads(&self) -> Result<bool> {
        // SAFETY: it writes one number.
        let level = unsafe { call!(self.MPI_Query_thread() -> c_int) }?;
        Ok(level == self.constants.thread_multiple)
    }

    fn rank_and_count(&self) -> Result<(u32, u32)> {
        let world = self.constants.world;
        // SAFETY: each writes one number.
        unsafe {
            let rank = call!(self.MPI_Comm_rank(world) -> c_int)?;
            Ok((rank as u32, call!(self.MPI_Comm_size(world) -> c_int)? as u32))
        }
    }

    fn duplicate_world(&self) -> Result<Communicator> {
        let Constants { world, errors_return, .. } = self.constants;
        // SAFETY: the handles are the library's.
        unsafe {
            let copy = call!(self.MPI_Comm_dup(world) -> H)?;
            call!(self.MPI_Comm_set_errhandler(copy, errors_return))?;
            Ok(Communicator(copy.word()))
        }
    }

    /// The standard has `MPI_Finalize` delete the attributes of `MPI_COMM_SELF` before all else.
    fn before_finalising(&self, hook: fn()) -> Result<()> {
        extern "C" fn never_copy<H>(
            _: H,
            _: c_int,
            _: *mut c_void,
            _: *mut c_void,
            _: *mut c_void,
            is_copied: *mut c_int,
        ) -> c_int {
            // SAFETY: MPI passes a flag to set.
            unsafe { is_copied.write(0) };
            0
        }
        unsafe extern "C" fn delete<H>(_: H, _: c_int, hook: *mut c_void, _: *mut c_void) -> c_int {
            // SAFETY: the attribute's value is the function that was stored below.
            let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
            _ = std::panic::catch_unwind(hook);
            0
        }
        let mut key = 0;
        // SAFETY: the callbacks have the standard's types.
        unsafe {
            call!(self.MPI_Comm_create_keyval(never_copy, delete, &mut key, null_mut()))?;
            call!(self.MPI_Comm_set_attr(self.constants.own, key, hook as *mut c_void))
        }
    }

    fn send(
        &self,
        on: Communicator,
        to: u32,
        tag: u16,
        data: HostBytes,
        mode: SendMode,
    ) -> Result<Request> {
        let (at, count, byte) = (data.address(), length(&data)?, self.constants.byte);
        let (to, tag, on) = (to as c_int, tag.into(), H::from_word(on.0));
        // SAFETY: the request keeps the memory until it has finished.
        let handle = unsafe {
            match mode {
                SendMode::Standard => call!(self.MPI_Isend(at, count, byte, to, tag, on) -> H),
                SendMode::Synchronous => call!(self.MPI_Issend(at, count, byte, to, tag, on) -> H),
            }
        };
        Ok(request(handle?, data))
    }

    fn receive(&self, on: Communicator, from: u32, tag: u16, into: HostBytes) -> Result<Request> {
        ensure!(into.is_writable(), PermissionDenied, "can't receive into read-only memory");
        let (at, count, byte) = (into.address(), length(&into)?, self.constants.byte);
        let (from, tag, on) = (from as c_int, tag.into(), H::from_word(on.0));
        // SAFETY: the memory is writable, and the request keeps it until it has finished.
        let handle = unsafe { call!(self.MPI_Irecv(at, count, byte, from, tag, on) -> H) };
        Ok(request(handle?, into))
    }

    fn test(&self, request: &mut Request) -> Result<bool> {
        let (mut handle, mut flag) = (H::from_word(request.handle), 0);
        let status = without_provenance_mut(self.constants.status_ignore);
        // SAFETY: the handle is the library's, which makes it a null request when it frees it.
        let tested = unsafe { call!(self.MPI_Test(&mut handle, &mut flag, status)) };
        request.handle = handle.word();
        request.is_finished = tested.is_ok() && flag != 0;
        tested.map(|()| request.is_finished)
    }

    fn finalise(&self) -> Result<()> {
        // SAFETY: it takes nothing.
        unsafe { call!(self.MPI_Finalize()) }
    }

    fn abort(&self, status: i32) {
        // SAFETY: the handle is the library's.
        unsafe { (self.MPI_Abort)(self.constants.world, status) };
    }
}
