//! Reads and writes through the caller's pointers, after every check that can be made of them.
//!
//! Each unsafe function here requires that its pointer is null, misaligned, or valid for the use
//! and lifetime that the function gives it. `name` is the argument's, for an error.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;
use std::{mem, ptr, slice};

use halvik_base::{Result, ensure, error};

use crate::handles::{self, Object};

/// More than any sized struct will grow to, so a greater size was never set.
const LARGEST_STRUCT: usize = 4096;

fn check<T>(pointer: *const T, count: usize, name: &str) -> Result<()> {
    ensure!(!pointer.is_null(), InvalidArgument, "`{name}` is null");
    ensure!(pointer.is_aligned(), InvalidArgument, "`{name}` is misaligned");
    let fits = count.checked_mul(size_of::<T>()).is_some_and(|it| it <= isize::MAX as usize);
    ensure!(fits, InvalidArgument, "`{name}` can't be {count} long");
    Ok(())
}

/// An array, which may be null if it is empty.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check(first, count, name)?;
    // SAFETY: the caller vouches for what `check` can't see.
    Ok(unsafe { slice::from_raw_parts(first, count) })
}

/// Bytes to write.
pub(crate) unsafe fn bytes_mut<'a>(data: *mut c_void, size: usize) -> Result<&'a mut [u8]> {
    if size == 0 {
        return Ok(&mut []);
    }
    check(data.cast::<u8>(), size, "data")?;
    // SAFETY: the caller vouches for the memory.
    Ok(unsafe { slice::from_raw_parts_mut(data.cast(), size) })
}

/// An array of results, which is zeroed first, so that a failure leaves nothing to release.
pub(crate) unsafe fn zeroed<'a, T>(first: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    check(first, count, name)?;
    // SAFETY: the caller vouches for the memory, and zeros are a value of each C type.
    unsafe {
        first.write_bytes(0, count);
        Ok(slice::from_raw_parts_mut(first, count))
    }
}

/// A place for one result.
pub(crate) unsafe fn place<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the same contract.
    Ok(&mut unsafe { zeroed(pointer, 1, name) }?[0])
}

/// Makes a new handle at `out`, which is null if that fails.
pub(crate) unsafe fn create<T: Object>(
    out: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> Result<()> {
    // SAFETY: the same contract.
    unsafe { place(out, "out") }?;
    let handle = handles::add(make()?);
    // SAFETY: it has just been checked.
    unsafe { out.write(handle) };
    Ok(())
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    check(pointer, 1, name)?;
    // SAFETY: the caller vouches for a string that ends.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_str().map_err(|_| error!(InvalidArgument, "`{name}` is not UTF-8"))
}

pub(crate) unsafe fn optional_text<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<Option<&'a str>> {
    // SAFETY: the same contract.
    (!pointer.is_null()).then(|| unsafe { text(pointer, name) }).transpose()
}

/// Any bytes on Unix, and UTF-8 elsewhere.
pub(crate) unsafe fn path(pointer: *const c_char) -> Result<PathBuf> {
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        check(pointer, 1, "path")?;
        // SAFETY: the caller vouches for a string that ends.
        Ok(std::ffi::OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()).into())
    }
    #[cfg(not(unix))]
    {
        // SAFETY: the same contract.
        unsafe { text(pointer, "path") }.map(PathBuf::from)
    }
}

/// Text for C, which can't hold a zero.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// The size that a struct which begins with its size states.
unsafe fn stated_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    check(pointer, 1, name)?;
    // SAFETY: it begins with its size.
    let size = unsafe { pointer.cast::<usize>().read() };
    let word = size_of::<usize>();
    ensure!(
        (word..=LARGEST_STRUCT).contains(&size) && size.is_multiple_of(word),
        InvalidArgument,
        "`{name}->size` is {size}; set it to the struct's size, which is {}",
        size_of::<T>()
    );
    Ok(size)
}

/// Reads a sized struct. Fields that the caller's lacks are zero, and so must those be that ours
/// lacks.
pub(crate) unsafe fn read_sized<T>(pointer: *const T, name: &str) -> Result<T> {
    // SAFETY: the struct has the size that it states, and zeros are a value of each C type.
    unsafe {
        let size = stated_size(pointer, name)?;
        let known = size.min(size_of::<T>());
        let unknown = slice::from_raw_parts(pointer.cast::<u8>().add(known), size - known);
        ensure!(
            unknown.iter().all(|&byte| byte == 0),
            Unimplemented,
            "`{name}` sets a field that is newer than this library"
        );
        let mut value: T = mem::zeroed();
        ptr::copy_nonoverlapping(pointer.cast::<u8>(), (&raw mut value).cast(), known);
        Ok(value)
    }
}

/// The same for a struct that may be left out.
pub(crate) unsafe fn read_optional<T>(pointer: *const T, name: &str) -> Result<Option<T>> {
    // SAFETY: the same contract.
    (!pointer.is_null()).then(|| unsafe { read_sized(pointer, name) }).transpose()
}

/// Fills as much of a sized struct as the caller has, apart from its size. The rest is zeroed.
pub(crate) unsafe fn write_sized<T>(pointer: *mut T, value: T) -> Result<()> {
    // SAFETY: the struct has the size that it states.
    unsafe {
        let size = stated_size(pointer, "info")?;
        pointer.cast::<u8>().write_bytes(0, size);
        let known = size.min(size_of::<T>());
        ptr::copy_nonoverlapping((&raw const value).cast::<u8>(), pointer.cast(), known);
        pointer.cast::<usize>().write(size);
    }
    Ok(())
}

/// The caller's data for a callback, which is released when this is dropped.
pub(crate) struct UserData {
    pointer: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the header says that callbacks run on any thread.
unsafe impl Send for UserData {}
// SAFETY: a shared reference only gives the pointer's value.
unsafe impl Sync for UserData {}

impl UserData {
    /// `release` can be called once with `pointer`, on any thread.
    pub(crate) unsafe fn new(
        pointer: *mut c_void,
        release: Option<unsafe extern "C" fn(*mut c_void)>,
    ) -> Self {
        Self { pointer, release }
    }

    pub(crate) fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: this is the one call that `new` was promised.
            unsafe { release(self.pointer) }
        }
    }
}
