//! Mapped memory. Where the host can't reach a device's, it gets a copy, whose changes go back to
//! the device before anything else is asked of any device.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use halvik::hal::{Buffer, HostBytes, MemoryAccess};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::array::over;
use crate::error::{Result, raise};
use crate::interpreter::{Memory, blocking, forks};

static COPIES: Mutex<Vec<Weak<Copy>>> = Mutex::new(Vec::new());
/// How many of them live, so that nothing is locked while there are none.
static LIVE: AtomicUsize = AtomicUsize::new(0);

struct Copy {
    buffer: Buffer,
    bytes: HostBytes,
    /// What the device last had from it, or gave it.
    synchronised: Mutex<Vec<u8>>,
    forks: u32,
}

impl Copy {
    fn write_back(&self) -> halvik::Result<()> {
        const PIECE: usize = 64 << 10;
        if self.forks != forks() {
            return Ok(());
        }
        let mut piece = vec![0; PIECE.min(self.bytes.len())];
        for (at, old) in (0..).step_by(PIECE).zip(self.synchronised.lock().chunks_mut(PIECE)) {
            let new = &mut piece[..old.len()];
            self.bytes.read(at, new)?;
            if new != old {
                // Writing more than changed could undo the device's own writes.
                let differs = |index: &usize| new[*index] != old[*index];
                let start = (0..new.len()).find(differs).unwrap_or(0);
                let end = (0..new.len()).rfind(differs).map_or(0, |last| last + 1);
                old.copy_from_slice(new);
                self.buffer.write(at + start as u64, &new[start..end])?;
            }
        }
        Ok(())
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        // Only a failing device refuses, and its next work reports that.
        let _ = self.write_back();
        LIVE.fetch_sub(1, Relaxed);
    }
}

pub fn write_back_mappings() -> halvik::Result<()> {
    if LIVE.load(Relaxed) == 0 {
        return Ok(());
    }
    let copies: Vec<_> = COPIES.lock().iter().filter_map(Weak::upgrade).collect();
    copies.iter().try_for_each(|copy| copy.write_back())
}

/// A buffer's bytes, through the buffer protocol or as an array.
#[pyclass(frozen, extends = Memory, module = "halvik")]
pub struct MappedMemory {
    _copy: Option<Arc<Copy>>,
}

impl MappedMemory {
    pub fn of<'py>(py: Python<'py>, buffer: &Buffer) -> Result<Bound<'py, Self>> {
        let (bytes, _copy) = match buffer.export()? {
            Some(bytes) => (bytes, None),
            None => blocking(py, || Self::copy(buffer))?,
        };
        Ok(Bound::new(
            py,
            PyClassInitializer::from(Memory::new(Some(bytes))).add_subclass(Self { _copy }),
        )?)
    }

    fn copy(buffer: &Buffer) -> halvik::Result<(HostBytes, Option<Arc<Copy>>)> {
        let contents = buffer.to_vec()?;
        let bytes = HostBytes::zeroed(contents.len())?;
        bytes.write(0, &contents)?;
        if !buffer.access().contains(MemoryAccess::WRITE) {
            return Ok((bytes.into_read_only(), None));
        }
        let (buffer, synchronised) = (buffer.clone(), contents.into());
        let copy = Arc::new(Copy { buffer, bytes: bytes.clone(), synchronised, forks: forks() });
        LIVE.fetch_add(1, Relaxed);
        let mut copies = COPIES.lock();
        copies.retain(|copy| copy.strong_count() > 0);
        copies.push(Arc::downgrade(&copy));
        Ok((bytes, Some(copy)))
    }
}

#[pymethods]
impl MappedMemory {
    /// An array over the start of the memory.
    fn asarray<'py>(
        this: Bound<'py, Self>,
        shape: Vec<u64>,
        numpy_dtype_descr: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dtype = this.py().import("numpy")?.call_method1("dtype", (numpy_dtype_descr,))?;
        if dtype.getattr("hasobject")?.is_truthy()? {
            raise!(PyValueError, "mapped memory can't hold the objects of dtype {dtype}")
        }
        over(this.into_super(), &shape, &dtype, dtype.getattr("itemsize")?.extract()?)
    }
}
