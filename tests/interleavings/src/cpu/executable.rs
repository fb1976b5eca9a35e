//! The model's only kernel, which notices when it is scheduled wrongly.
//!
//! Its binding has a byte for each workgroup, to which that workgroup adds 1. Its constants are the
//! nanoseconds that a workgroup takes, and the number of one that fails.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use halvik_driver_api::{BindingAccess, BindingInfo, ExecutableSource, KernelInfo, Result, ensure};

use super::imports::Imports;
use super::scratch::Scratch;

pub(crate) fn checked_formats() -> impl Iterator<Item = &'static str> {
    std::iter::empty()
}

pub(crate) fn formats() -> Vec<String> {
    vec!["model".into()]
}

pub(crate) struct Executable {
    pub(crate) id: u64,
    threads: usize,
    busy: AtomicUsize,
}

pub(crate) struct Call<'a> {
    pub(crate) kernel: usize,
    pub(crate) grid: [u32; 3],
    pub(crate) constants: &'a [u32],
    pub(crate) addresses: &'a [*mut u8],
    pub(crate) lengths: &'a [usize],
}

impl Executable {
    pub(crate) fn load(
        _: &ExecutableSource,
        threads: usize,
        _: &Imports,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let this = Self { id: NEXT_ID.fetch_add(1, Relaxed), threads, busy: AtomicUsize::new(0) };
        Ok((
            this,
            vec![KernelInfo::new("count", 2, vec![BindingInfo::new(1, BindingAccess::Write)])],
        ))
    }

    /// # Safety
    /// The binding is valid.
    pub(crate) unsafe fn run(
        &self,
        call: &Call<'_>,
        workgroups: Range<u64>,
        _: &mut Scratch,
    ) -> Result<()> {
        let (counts, length) = (call.addresses[0], call.lengths[0]);
        assert_eq!((call.kernel, call.grid), (0, [length as u32, 1, 1]));
        for workgroup in workgroups.map(|it| it as usize) {
            ensure!(workgroup != call.constants[1] as usize, Aborted, "the kernel gave up");
            // SAFETY: the caller's promise; no other thread runs while the slice lives.
            let seen = unsafe { std::slice::from_raw_parts(counts, length) }.to_vec();
            let count = seen[workgroup];
            assert!(seen.iter().all(|&other| other >= count), "a barrier was passed: {seen:?}");
            // Tiny work runs on its submitter, which needs no slot.
            let slots = usize::from(call.constants[0] > 10_000);
            assert!(
                self.busy.fetch_add(slots, Relaxed) + slots <= self.threads,
                "too many threads"
            );
            std::model::work(Duration::from_nanos(call.constants[0].into()));
            self.busy.fetch_sub(slots, Relaxed);
            // SAFETY: the caller's promise, and `seen` has an element here.
            let before = unsafe { counts.add(workgroup).replace(count + 1) };
            assert_eq!(before, count, "a workgroup ran twice at once");
        }
        Ok(())
    }
}
