//! The types that PJRT's argument structs are made of, and the way into a call.
//!
//! Only [`enter`] makes a value of these types, from a struct that is valid by PJRT's contract. So
//! the calls themselves are safe code.

pub(crate) mod foreign;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use halvik_base::{Error, Result, ensure};

/// What a call returns: null, or a `PJRT_Error` that the caller destroys.
pub(crate) type Status = Option<Box<Error>>;

/// The start of every struct.
#[repr(C)]
pub(crate) struct Header {
    size: usize,
    extensions: *const c_void,
}

// SAFETY: the pointer is null in ours, and is never followed in the caller's.
unsafe impl Sync for Header {}

impl Header {
    pub(crate) const fn of<T>() -> Self {
        Self { size: size_of::<T>(), extensions: ptr::null() }
    }
}

/// A field that a call sets.
#[repr(transparent)]
pub(crate) struct Out<T>(MaybeUninit<T>);

impl<T> Out<T> {
    pub(crate) fn set(&mut self, value: T) {
        self.0.write(value);
    }
}

/// A field that a call has no use for.
pub(crate) type Unused<T = usize> = MaybeUninit<T>;

/// A pointer and a count that the caller gives.
#[repr(C)]
pub(crate) struct List<'a, T>(Start<'a, T>, usize);

impl<T> Deref for List<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the count is that of this list.
        unsafe { self.0.take(self.1) }
    }
}

/// The first of a number of items that another field gives.
#[repr(transparent)]
pub(crate) struct Start<'a, T>(*const T, std::marker::PhantomData<&'a [T]>);

impl<'a, T> Start<'a, T> {
    /// # Safety
    /// There are `count` items.
    unsafe fn take(&self, count: usize) -> &'a [T] {
        match self.0.is_null() {
            true => &[],
            // SAFETY: the caller has said how many there are.
            false => unsafe { std::slice::from_raw_parts(self.0, count) },
        }
    }
}

/// A pointer and a count that a call gives. PJRT says how long the items must live, which is as
/// long as the object that they were asked of.
#[repr(C)]
pub(crate) struct Lent<T>(*const T, usize);

// SAFETY: only the caller follows the pointer, to items that never change.
unsafe impl<T: Sync> Sync for Lent<T> {}

impl<T> Lent<T> {
    pub(crate) const fn new(items: &[T]) -> Self {
        Self(items.as_ptr(), items.len())
    }
}

impl<T> Out<Lent<T>> {
    pub(crate) fn lend(&mut self, items: &(impl AsRef<[T]> + ?Sized)) {
        self.set(Lent::new(items.as_ref()));
    }
}

/// Bytes that a call gives, with what holds them and the function that frees that.
#[repr(C)]
pub(crate) struct Given(Lent<u8>, Box<Box<[u8]>>, extern "C" fn(Box<Box<[u8]>>));

impl Given {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        extern "C" fn free(_: Box<Box<[u8]>>) {}
        let owner = Box::new(bytes.into_boxed_slice());
        Self(Lent::new(&owner), owner, free)
    }
}

/// Runs a call on its arguments, which end at `end`. No panic leaves it.
///
/// # Safety
/// `arguments` is the struct that PJRT defines for the call, and `T` has the layout of its start.
pub(crate) unsafe fn enter<T>(
    name: &str,
    arguments: *mut T,
    end: usize,
    call: impl FnOnce(&mut T) -> Result<()>,
) -> Status {
    let checked = || {
        // SAFETY: every struct begins with its size.
        let size = unsafe { arguments.cast::<usize>().as_ref() }.map_or(0, |it| *it);
        ensure!(size >= end, InvalidArgument, "{name} got {size} bytes of arguments, not {end}");
        // SAFETY: it has all the fields, and the caller's is aligned and padded as this one is.
        call(unsafe { &mut *arguments })
    };
    let outcome = catch_unwind(AssertUnwindSafe(checked));
    outcome.unwrap_or_else(|payload| Err(Error::from_panic(name, &*payload))).err().map(Box::new)
}

/// Defines calls. The parameters of each are the fields of its struct, in order, as far as it reads.
/// Its body has a mutable reference to each, and may fail with `?`.
macro_rules! calls {
    ($($(#[$doc:meta])* fn $name:ident($($field:ident: $kind:ty),* $(,)?) $body:block)*) => {$(
        $(#[$doc])*
        #[allow(non_snake_case, unsafe_code, clippy::extra_unused_lifetimes)]
        pub(crate) unsafe extern "C" fn $name(arguments: *mut std::ffi::c_void) -> $crate::abi::Status {
            #[repr(C)]
            struct Arguments<'a> {
                header: $crate::abi::Header,
                $($field: $kind,)*
                end: [std::marker::PhantomData<&'a ()>; 0],
            }
            fn call<'a>(Arguments { $($field,)* .. }: &mut Arguments<'a>) -> halvik_base::Result<()> {
                $(let _ = &$field;)*
                $body
                #[allow(unreachable_code)]
                Ok(())
            }
            let (name, end) = (concat!("PJRT_", stringify!($name)), std::mem::offset_of!(Arguments, end));
            // SAFETY: the table has this function in the place of the call that it is named for.
            unsafe { $crate::abi::enter(name, arguments.cast(), end, call) }
        }
    )*};
}
