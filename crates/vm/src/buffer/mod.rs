//! `vm.buffer`: host bytes that are constant, mutable, or shared with a device.

mod guards;
mod window;

use std::any::Any;
use std::ops::{Deref, DerefMut, Range};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, ptr};

use halvik_base::{Error, Result, bail, ensure, error};
use parking_lot::RwLock;

use self::guards::{Reading, Writing};
use self::window::Window;
pub use self::window::Word;
use crate::{Object, SharedBytes, limits};

/// A fixed number of bytes in host memory: a module's constant, a string, or a program's scratch.
pub struct Buffer {
    /// Only that of a lent buffer changes.
    length: AtomicUsize,
    /// The bytes, unless they are behind a lock or not mapped yet.
    pub(crate) window: Window,
    storage: Storage,
}

enum Storage {
    Constant(SharedBytes),
    Mutable(RwLock<Box<[u8]>>),
    Mapped(Box<dyn Mappable>, OnceLock<Result<()>>),
    /// Its own bytes, which are only reached through the window.
    Unlocked(#[expect(dead_code)] Vec<u8>),
    Lent,
}

/// Memory that a buffer maps when a program first touches it.
///
/// # Safety
/// What `map` gives stays valid for as long as this lives, and nothing has a reference to it.
#[doc(hidden)]
#[allow(unsafe_code)]
pub unsafe trait Mappable: Any + Send + Sync {
    /// The address, the length, and whether it can be written.
    fn map(&self) -> Result<(*mut u8, usize, bool)>;
}

impl Object for Buffer {
    const TYPE_NAME: &'static str = "vm.buffer";
}

impl Buffer {
    /// A mutable buffer of zeros.
    pub fn zeroed(length: u64) -> Result<Self> {
        zeros(length).map(Self::from)
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.length.load(Ordering::Relaxed)
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes in place, if the buffer is constant. A clone of them keeps them alive.
    #[doc(hidden)]
    pub fn constant(&self) -> Option<&SharedBytes> {
        match &self.storage {
            Storage::Constant(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The bytes of any kind of buffer. Writers wait until the result is dropped, unless the
    /// memory is a device's too, and the result is then a copy.
    pub fn read(&self) -> impl Deref<Target = [u8]> + '_ {
        match &self.storage {
            Storage::Constant(bytes) => Reading::Constant(bytes),
            // Recursive, because one call may be handed the same buffer twice.
            Storage::Mutable(lock) => Reading::Mutable(lock.read_recursive()),
            _ => {
                let mut copy = vec![0; self.len()];
                // Memory that can't be mapped fails every access that can report it.
                let _ = self.read_at(0, &mut copy);
                Reading::Copy(copy)
            }
        }
    }

    /// The bytes, to change; an error if the buffer is constant. This waits for every other
    /// reader and writer, so the thread must not be one of them.
    pub fn write(&self) -> Result<impl DerefMut<Target = [u8]> + '_> {
        if let Storage::Mutable(lock) = &self.storage {
            return Ok(Writing::Mutable(lock.write()));
        }
        ensure!(
            self.constant().is_none() && self.window()?.is_writable(),
            PermissionDenied,
            "{READ_ONLY}"
        );
        Ok(Writing::Copy(self.read().to_vec(), &self.window))
    }

    /// The indices of `length` bytes from `offset` on, or an error if they aren't all there.
    #[doc(hidden)]
    pub fn range(&self, offset: u64, length: u64) -> Result<Range<usize>> {
        match offset.checked_add(length) {
            Some(end) if end <= self.len() as u64 => Ok(offset as usize..end as usize),
            _ => bail!(
                OutOfRange,
                "{length} bytes at offset {offset} are outside a vm.buffer of {} bytes",
                self.len()
            ),
        }
    }
}

/// The buffers of kernels, whose loads and stores take no lock.
#[doc(hidden)]
#[allow(unsafe_code)]
impl Buffer {
    fn new(length: usize, storage: Storage) -> Self {
        Self { length: length.into(), window: Window::default(), storage }
    }

    /// Zeros of its own.
    pub fn unlocked(length: u64) -> Result<Self> {
        let mut bytes = zeros(length)?;
        let (address, length) = (bytes.as_mut_ptr(), bytes.len());
        let buffer = Self::new(length, Storage::Unlocked(bytes));
        // SAFETY: the buffer keeps the vector, and never makes a reference to its bytes.
        unsafe { buffer.window.set(address, length, true) };
        Ok(buffer)
    }

    /// The `length` bytes of `memory`.
    pub fn mapping(memory: impl Mappable, length: usize) -> Self {
        Self::new(length, Storage::Mapped(Box::new(memory), OnceLock::new()))
    }

    /// What it is a [`mapping`](Self::mapping) of, if that is a `T`.
    pub fn mapped<T: Mappable>(&self) -> Option<&T> {
        let Storage::Mapped(memory, _) = &self.storage else { return None };
        (&**memory as &dyn Any).downcast_ref()
    }

    /// One that is empty until it is [lent](Self::lend) some memory.
    pub fn borrower() -> Self {
        Self::new(0, Storage::Lent)
    }

    /// Makes a [`borrower`](Self::borrower) stand for these bytes.
    ///
    /// # Safety
    /// No other thread is using the buffer. Whenever it is used before it is next lent any, the
    /// bytes are valid, and nothing has a reference to them that forbids that use.
    pub unsafe fn lend(&self, address: *mut u8, length: usize, is_writable: bool) {
        assert!(matches!(self.storage, Storage::Lent));
        self.length.store(length, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.window.set(address, length, is_writable) }
    }

    /// The window, with the memory mapped.
    fn window(&self) -> Result<&Window> {
        if let Storage::Mapped(memory, outcome) = &self.storage {
            let open = |(address, length, is_writable): (_, usize, _)| {
                // SAFETY: the trait's promise, and this runs once.
                unsafe { self.window.set(address, length.min(self.len()), is_writable) }
            };
            outcome.get_or_init(|| memory.map().map(open)).clone()?;
        }
        Ok(&self.window)
    }

    fn of_constant(bytes: SharedBytes) -> Self {
        let (address, length) = (bytes.as_ptr().cast_mut(), bytes.len());
        let buffer = Self::new(length, Storage::Constant(bytes));
        // SAFETY: the buffer keeps the bytes where they are, and they are only read.
        unsafe { buffer.window.set(address, length, false) };
        buffer
    }
}

/// Access to a part of any kind of buffer.
#[doc(hidden)]
impl Buffer {
    /// The first byte, which stays where it is, and whether the bytes can be written.
    pub fn address(&self) -> Result<(*mut u8, bool)> {
        match &self.storage {
            Storage::Constant(bytes) => Ok((bytes.as_ptr().cast_mut(), false)),
            Storage::Mutable(lock) => Ok((lock.write().as_mut_ptr(), true)),
            _ => self.window().map(|window| (window.address(), window.is_writable())),
        }
    }

    /// Element `index`, counted in `T`s.
    #[inline(always)]
    pub fn load<T: Word>(&self, index: u64) -> Result<T> {
        self.window.load(index).map_or_else(|| self.load_slowly(index), Ok)
    }

    #[cold]
    fn load_slowly<T: Word>(&self, index: u64) -> Result<T> {
        let mut value = T::zeroed();
        let offset = index.saturating_mul(size_of::<T>() as u64);
        self.read_at(offset, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    /// Writes element `index`, counted in `T`s.
    #[inline(always)]
    pub fn store<T: Word>(&self, index: u64, value: T) -> Result<()> {
        self.window.store(index, value).map_or_else(|| self.store_slowly(index, value), Ok)
    }

    #[cold]
    fn store_slowly<T: Word>(&self, index: u64, value: T) -> Result<()> {
        self.write_at(index.saturating_mul(size_of::<T>() as u64), bytemuck::bytes_of(&value))
    }

    /// Copies the bytes at `offset` to `target`.
    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let range = self.range(offset, target.len() as u64)?;
        if let Storage::Mutable(lock) = &self.storage {
            target.copy_from_slice(&lock.read_recursive()[range]);
            return Ok(());
        }
        self.window()?.read(range.start, target).ok_or_else(|| error!(Internal, "a short mapping"))
    }

    /// Copies `source` to `offset`.
    pub fn write_at(&self, offset: u64, source: &[u8]) -> Result<()> {
        let range = self.writable_range(offset, source.len() as u64)?;
        if let Storage::Mutable(lock) = &self.storage {
            lock.write()[range].copy_from_slice(source);
            return Ok(());
        }
        self.window()?.write(range.start, source).ok_or_else(read_only)
    }

    /// Writes `value` to `count` elements from `first` on.
    pub fn fill<T: Word>(&self, first: u64, count: u64, value: T) -> Result<()> {
        let (size, value) = (size_of::<T>(), bytemuck::bytes_of(&value));
        let [offset, length] = [first, count].map(|it| it.saturating_mul(size as u64));
        let range = self.writable_range(offset, length)?;
        if let Storage::Mutable(lock) = &self.storage {
            lock.write()[range].chunks_exact_mut(size).for_each(|it| it.copy_from_slice(value));
            return Ok(());
        }
        let word = std::array::from_fn(|at| value[at % size]);
        self.window()?.fill(range.start, range.len(), word).ok_or_else(read_only)
    }

    fn writable_range(&self, offset: u64, length: u64) -> Result<Range<usize>> {
        ensure!(self.constant().is_none(), PermissionDenied, "{READ_ONLY}");
        self.range(offset, length)
    }

    pub(crate) fn copy_to(
        &self,
        offset: u64,
        target: &Self,
        target_offset: u64,
        length: u64,
    ) -> Result<()> {
        let from = self.range(offset, length)?;
        let to = target.writable_range(target_offset, length)?;
        match (&self.storage, &target.storage) {
            (Storage::Mutable(lock), _) if ptr::eq(self, target) => {
                lock.write().copy_within(from, to.start)
            }
            // Locks are taken in the order of their addresses, so opposite copies can't deadlock.
            (Storage::Mutable(lock), _) if ptr::from_ref(self) < ptr::from_ref(target) => {
                target.write_at(target_offset, &lock.read_recursive()[from])?
            }
            (_, Storage::Mutable(lock)) => self.read_at(offset, &mut lock.write()[to])?,
            (Storage::Mutable(lock), _) => {
                target.write_at(target_offset, &lock.read_recursive()[from])?
            }
            _ => {
                let copied =
                    self.window()?.copy_to(from.start, target.window()?, to.start, to.len());
                copied.ok_or_else(read_only)?
            }
        }
        Ok(())
    }
}

const READ_ONLY: &str = "cannot write to a constant vm.buffer";

fn read_only() -> Error {
    error!(PermissionDenied, "{READ_ONLY}")
}

fn zeros(length: u64) -> Result<Vec<u8>> {
    ensure!(
        length <= limits::BUFFER_BYTES as u64,
        ResourceExhausted,
        "a vm.buffer holds at most {} bytes, but {length} were asked for",
        limits::BUFFER_BYTES
    );
    bytemuck::try_zeroed_vec(length as usize)
        .map_err(|()| error!(ResourceExhausted, "no memory for a vm.buffer of {length} bytes"))
}

/// Makes a constant buffer.
impl From<SharedBytes> for Buffer {
    fn from(bytes: SharedBytes) -> Self {
        Self::of_constant(bytes)
    }
}

/// Makes a mutable buffer.
impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes.len(), Storage::Mutable(RwLock::new(bytes.into())))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.constant().is_some() { "constant" } else { "mutable" };
        write!(f, "Buffer({} {kind} bytes)", self.len())
    }
}
