//! An allocator that has no room for large blocks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

/// Refuses any block of over `MOST` bytes. Inputs are far smaller, so only a number from the input
/// can ask for one: code that checks for failure gives an error, and any other aborts.
pub struct Capped<const MOST: usize>;

// SAFETY: each call fails, which is allowed, or goes to the system's allocator unchanged.
unsafe impl<const MOST: usize> GlobalAlloc for Capped<MOST> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if layout.size() > MOST { null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        if layout.size() > MOST { null_mut() } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        if size > MOST { null_mut() } else { unsafe { System.realloc(block, layout, size) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
