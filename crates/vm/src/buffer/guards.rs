//! A buffer's bytes as a slice.

use std::ops::{Deref, DerefMut};

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use super::window::Window;

pub(super) enum Reading<'a> {
    Constant(&'a [u8]),
    Mutable(RwLockReadGuard<'a, Box<[u8]>>),
    Copy(Vec<u8>),
}

impl Deref for Reading<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Constant(bytes) => bytes,
            Self::Mutable(guard) => guard,
            Self::Copy(bytes) => bytes,
        }
    }
}

pub(super) enum Writing<'a> {
    Mutable(RwLockWriteGuard<'a, Box<[u8]>>),
    /// Of all of a window that can be written, to which it goes back.
    Copy(Vec<u8>, &'a Window),
}

impl Deref for Writing<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mutable(guard) => guard,
            Self::Copy(bytes, _) => bytes,
        }
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Mutable(guard) => guard,
            Self::Copy(bytes, _) => bytes,
        }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        if let Self::Copy(bytes, window) = self {
            window.write(0, bytes);
        }
    }
}
