//! Allocations. They take their addresses in turn from one range at which the host faults.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

use crate::status::{Failure, OUT_OF_MEMORY, Outcome, require, violation};

pub const GPU_BYTES: u64 = 4 << 30;
const RANGE_BYTES: usize = 1 << 38;
/// The largest page of any host.
const PAGE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Pinned,
    Managed,
    /// The program's own memory, which it has pinned.
    Registered,
}

pub struct Allocation {
    pub gpu: usize,
    pub kind: Kind,
    pub span: Range<u64>,
    /// The bytes of device memory. Any other kind's are at its addresses.
    hidden: Vec<u8>,
}

#[derive(Default)]
pub struct Memory {
    unused: Range<u64>,
    allocations: BTreeMap<u64, Allocation>,
}

/// Maps fresh zeroed pages, at `address` unless that is 0.
fn map(address: u64, size: usize, protection: i32) -> u64 {
    let fixed = if address == 0 { 0 } else { libc::MAP_FIXED };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
    // SAFETY: a fixed address lies in the range that this module has reserved.
    let mapped = unsafe { libc::mmap(address as _, size, protection, flags, -1, 0) };
    assert_ne!(mapped, libc::MAP_FAILED, "{}", std::io::Error::last_os_error());
    mapped as u64
}

impl Memory {
    pub fn allocate(&mut self, gpu: usize, kind: Kind, size: u64) -> Outcome<u64> {
        require!(size > 0, INVALID_VALUE, "an allocation of no bytes");
        if self.unused.end == 0 {
            let start = map(0, RANGE_BYTES, libc::PROT_NONE);
            self.unused = start.next_multiple_of(PAGE)..start + RANGE_BYTES as u64;
        }
        let used = self.allocations.values().filter(|it| it.gpu == gpu).map(|it| it.hidden.len());
        if size > GPU_BYTES - used.sum::<usize>() as u64 {
            return Err(Failure::Status(OUT_OF_MEMORY));
        }
        let start = self.unused.start;
        self.unused.start += (size + 1).next_multiple_of(PAGE);
        assert!(!self.unused.is_empty(), "the stand-in is out of addresses");
        let mut hidden = Vec::new();
        match kind {
            Kind::Device => hidden = vec![0; size as usize],
            _ => _ = map(start, size as usize, libc::PROT_READ | libc::PROT_WRITE),
        }
        self.allocations.insert(start, Allocation { gpu, kind, span: start..start + size, hidden });
        Ok(start)
    }

    pub fn register(&mut self, gpu: usize, span: Range<u64>) {
        let (kind, hidden) = (Kind::Registered, Vec::new());
        self.allocations.insert(span.start, Allocation { gpu, kind, span, hidden });
    }

    pub fn free(&mut self, address: u64) {
        let Some(Allocation { kind, span, .. }) = self.allocations.remove(&address) else { return };
        if matches!(kind, Kind::Pinned | Kind::Managed) {
            map(address, (span.end - address) as usize, libc::PROT_NONE);
        }
    }

    /// Says how many allocations `gpu` had.
    pub fn free_all(&mut self, gpu: usize) -> usize {
        let all = self.allocations.values().filter(|it| it.gpu == gpu).map(|it| it.span.start);
        Vec::from_iter(all).into_iter().map(|it| self.free(it)).count()
    }

    /// The allocation that `address` is in, or is the end of.
    pub fn around(&self, address: u64) -> Option<&Allocation> {
        let below = self.allocations.range(..=address).next_back().map(|it| it.1);
        below.filter(|it| address <= it.span.end)
    }

    /// Where the bytes really are, if `gpu` may touch them. That is valid until they are freed.
    pub fn reach(&mut self, gpu: usize, address: u64, length: u64) -> Outcome<*mut u8> {
        let found = self.allocations.range_mut(..=address).next_back().map(|it| it.1);
        let found = found.filter(|it| address + length <= it.span.end).ok_or_else(|| {
            violation!(ILLEGAL_ADDRESS, "no allocation has {length} bytes at {address:#x}")
        })?;
        if found.kind != Kind::Device {
            return Ok(ptr::with_exposed_provenance_mut(address as usize));
        }
        require!(found.gpu == gpu, ILLEGAL_ADDRESS, "{address:#x} is on another GPU");
        Ok(found.hidden.as_mut_ptr().wrapping_add((address - found.span.start) as usize))
    }
}
