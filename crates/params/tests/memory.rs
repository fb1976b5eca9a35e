//! The memory that crafted JSON takes. It is a program of its own, because it counts allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use halvik_params::{FileHandle, Index};

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn crafted_json_takes_a_small_multiple_of_its_size() {
    for (is_header, start, repeated, end, cause) in [
        (true, "{", r#""":{},"#, r#""":{}}"#, "no `dtype`"),
        (true, r#"{"x":{"dtype":"U8","shape":["#, "0,", "0]}}", "100001 dimensions"),
        (true, r#"{"x":{"extra":["#, "[0],", "0]}}", "no `dtype`"),
        (true, r#"{"x":{"#, r#""dtype":0,"#, r#""":0}}"#, "`dtype` twice"),
        (true, r#"{"__metadata__":{"#, r#""":"","#, r#""":0}}"#, "must be strings"),
        (true, r#"{"x":""#, "\x7f", r#""}"#, "expected an object"),
        (true, r#"{"x":{"shape":[],"dtype":""#, "\x7f", r#""}}"#, "is unknown"),
        (false, r#"{"metadata":["#, r#"{"":0},"#, "0]}", "no `weight_map`"),
        (false, r#"{"weight_map":{"x":["#, "0,", "0]}}", "no `weight_map`"),
    ] {
        let json = [start, &repeated.repeat(100_000), end].concat();
        let length = (json.len() as u64).to_le_bytes();
        let head = if is_header { &length[..] } else { &[] };
        let file = FileHandle::from_memory([head, json.as_bytes()].concat());
        let before = HELD.load(Relaxed);
        PEAK.store(before, Relaxed);
        let error = Index::new().load_handle(&file).unwrap_err();
        let used = PEAK.load(Relaxed).saturating_sub(before);
        assert!(error.message().contains(cause), "{start}: {error}");
        assert!(used < 4 * json.len(), "{start}: {used} bytes for {}", json.len());
    }
}
