//! Reading the C table's structs, for both sides of it.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use crate::abi::{HalvikBytes, HalvikOption};
pub use crate::export::objects::RustObjects;

/// The name under which a driver offers [`HalvikImportHostMemory`](crate::abi::HalvikImportHostMemory).
pub const IMPORT_HOST_MEMORY: &str = "halvik.import_host_memory";

/// The name under which a driver offers [`HalvikExecutableImports`](crate::abi::HalvikExecutableImports).
pub const EXECUTABLE_IMPORTS: &str = "halvik.executable_imports";

/// The name under which a driver offers [`HalvikDeviceMemory`](crate::abi::HalvikDeviceMemory).
pub const DEVICE_MEMORY: &str = "halvik.device_memory";

/// The name under which a driver offers [`HalvikPinnedMemory`](crate::abi::HalvikPinnedMemory).
pub const PINNED_MEMORY: &str = "halvik.pinned_memory";

/// The `size` field of a `T` that is written by this build.
pub const fn size_field<T>() -> u32 {
    size_of::<T>() as u32
}

/// Copies a struct that begins with its size. Fields that its writer didn't know read as zero.
///
/// # Safety
/// `T` begins with a `u32` size, `source` is readable for that many bytes, and zero is valid for
/// every field of `T` past them.
pub unsafe fn read_sized<T: Copy>(source: *const T) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller vouches for the size field and the bytes that it counts; no more are
    // copied than either side holds.
    unsafe {
        let size = (source.cast::<u32>().read() as usize).min(size_of::<T>());
        std::ptr::copy_nonoverlapping(source.cast::<u8>(), value.as_mut_ptr().cast::<u8>(), size);
        value.assume_init()
    }
}

/// The slice behind a pointer and a length, where an empty one may be null.
///
/// # Safety
/// Unless it is null or `length` is 0, `data` points to `length` values that outlive `'a`.
pub unsafe fn slice<'a, T>(data: *const T, length: u64) -> &'a [T] {
    if data.is_null() || length == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(data, length as usize) }
}

#[doc(hidden)]
impl HalvikBytes {
    /// Points at `bytes`, which must outlive every use of the result.
    pub fn new(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        let bytes = bytes.as_ref();
        Self { data: bytes.as_ptr().cast(), size: bytes.len() as u64 }
    }

    /// The bytes.
    ///
    /// # Safety
    /// They outlive `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice(self.data.cast(), self.size) }
    }

    /// The bytes as text, with anything that isn't UTF-8 replaced.
    ///
    /// # Safety
    /// They outlive `'a`.
    pub unsafe fn text<'a>(self) -> Cow<'a, str> {
        // SAFETY: the caller's promise.
        String::from_utf8_lossy(unsafe { self.bytes() })
    }
}

#[doc(hidden)]
impl HalvikOption {
    /// Points at each of `pairs`, which must outlive every use of the result.
    pub fn list(pairs: &[(String, String)]) -> Vec<Self> {
        let option = |(key, value): &(String, String)| Self {
            key: HalvikBytes::new(key),
            value: HalvikBytes::new(value),
        };
        pairs.iter().map(option).collect()
    }

    /// Copies a list of options.
    ///
    /// # Safety
    /// `options` points to `count` valid options.
    pub(crate) unsafe fn read_list(options: *const Self, count: u32) -> Vec<(String, String)> {
        // SAFETY: the caller's promise covers the list and its text.
        unsafe {
            let options = slice(options, count.into()).iter();
            options.map(|it| (it.key.text().into_owned(), it.value.text().into_owned())).collect()
        }
    }
}
