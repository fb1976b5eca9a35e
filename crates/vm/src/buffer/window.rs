//! A view of memory that other threads and devices may be using too.
//!
//! No reference to the memory is ever made, and each access is one that the compiler can't merge or
//! repeat. So bytes that two threads race on are only unspecified.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use halvik_base::shared;

/// An address, and how many bytes from it on can be read and written. At first there are none.
#[derive(Default)]
pub(crate) struct Window {
    address: AtomicPtr<u8>,
    readable: AtomicUsize,
    writable: AtomicUsize,
}

/// An unsigned integer, of which any bytes are a value.
#[doc(hidden)]
pub trait Word: bytemuck::Pod {}

impl Word for u8 {}
impl Word for u16 {}
impl Word for u32 {}
impl Word for u64 {}

impl Window {
    /// # Safety
    /// Until the window is dropped or set again, `length` bytes at `address` can be read, and if
    /// `is_writable` they can be written. If it was set before, no other thread is using it.
    pub(crate) unsafe fn set(&self, address: *mut u8, length: usize, is_writable: bool) {
        self.address.store(address, Relaxed);
        self.readable.store(length, Release);
        self.writable.store(if is_writable { length } else { 0 }, Release);
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.address.load(Acquire)
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.writable.load(Acquire) == self.readable.load(Acquire)
    }

    /// The address of element `index`, if it lies within `bound` and is aligned.
    #[inline(always)]
    fn element<T>(&self, bound: &AtomicUsize, index: u64) -> Option<*mut T> {
        let is_inside = index < (bound.load(Acquire) / size_of::<T>()) as u64;
        let first = self.address.load(Relaxed).cast::<T>();
        (is_inside && first.is_aligned()).then(|| first.wrapping_add(index as usize))
    }

    fn bytes(&self, bound: &AtomicUsize, offset: usize, length: usize) -> Option<*mut u8> {
        let is_inside = offset.checked_add(length)? <= bound.load(Acquire);
        is_inside.then(|| self.address.load(Relaxed).wrapping_add(offset))
    }

    #[inline(always)]
    pub(crate) fn load<T: Word>(&self, index: u64) -> Option<T> {
        // SAFETY: the element can be read, and any bytes are a `T`.
        self.element(&self.readable, index).map(|at| unsafe { ptr::read_volatile(at) })
    }

    #[inline(always)]
    pub(crate) fn store<T: Word>(&self, index: u64, value: T) -> Option<()> {
        let at = self.element(&self.writable, index)?;
        // SAFETY: the element can be written.
        unsafe { ptr::write_volatile(at, value) };
        Some(())
    }

    pub(crate) fn read(&self, offset: usize, target: &mut [u8]) -> Option<()> {
        let source = self.bytes(&self.readable, offset, target.len())?;
        // SAFETY: the bytes can be read.
        unsafe { shared::copy(source, target.as_mut_ptr(), target.len()) };
        Some(())
    }

    pub(crate) fn write(&self, offset: usize, source: &[u8]) -> Option<()> {
        let target = self.bytes(&self.writable, offset, source.len())?;
        // SAFETY: the bytes can be written.
        unsafe { shared::copy(source.as_ptr(), target, source.len()) };
        Some(())
    }

    pub(crate) fn fill(&self, offset: usize, length: usize, word: [u8; 8]) -> Option<()> {
        let target = self.bytes(&self.writable, offset, length)?;
        // SAFETY: the bytes can be written.
        unsafe { shared::fill(word, target, length) };
        Some(())
    }

    /// The two ranges may overlap.
    pub(crate) fn copy_to(
        &self,
        from: usize,
        target: &Self,
        to: usize,
        length: usize,
    ) -> Option<()> {
        let source = self.bytes(&self.readable, from, length)?;
        let target = target.bytes(&target.writable, to, length)?;
        // SAFETY: the one can be read, and the other written.
        unsafe { shared::copy(source, target, length) };
        Some(())
    }
}
