//! Reads and writes a file at an offset, with no reference to the memory, which may be shared.

use std::{fs, io};

use halvik_base::{Error, Result};

use super::{Direction, HostBytes};

/// Moves the start of the bytes, and says how many.
type Step = fn(&fs::File, &HostBytes, u64) -> io::Result<usize>;

/// Fills all of `bytes` from the file for an upload, or writes all of them to it for a download.
pub(crate) fn transfer(file: &fs::File, way: Direction, bytes: &HostBytes, at: u64) -> Result<()> {
    let (action, step) = match way {
        Direction::Upload => bytes.check_writable().map(|()| ("reading", system::read as Step))?,
        Direction::Download => ("writing", system::write as Step),
    };
    let failed = |cause: io::Error| Error::from(cause).context(format_args!("{action} a file"));
    let (length, mut done) = (bytes.len() as u64, 0);
    while done < length {
        match step(file, &bytes.slice(done, (length - done).min(system::MOST))?, at + done) {
            Ok(0) => return Err(failed(io::ErrorKind::UnexpectedEof.into())),
            Ok(moved) => done += moved as u64,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(failed(cause)),
        }
    }
    Ok(())
}

#[cfg(unix)]
mod system {
    use std::os::fd::AsRawFd;

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    use libc::{pread, pwrite};
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    use libc::{pread64 as pread, pwrite64 as pwrite};

    use super::{HostBytes, fs, io};

    /// macOS refuses 2 GiB in one call.
    pub(super) const MOST: u64 = 1 << 30;

    /// `target` is writable.
    pub(super) fn read(file: &fs::File, target: &HostBytes, offset: u64) -> io::Result<usize> {
        let offset = offset.try_into().map_err(io::Error::other)?;
        // SAFETY: the bytes are alive and writable.
        count(unsafe { pread(file.as_raw_fd(), target.address().cast(), target.len(), offset) })
    }

    pub(super) fn write(file: &fs::File, source: &HostBytes, offset: u64) -> io::Result<usize> {
        let offset = offset.try_into().map_err(io::Error::other)?;
        // SAFETY: the bytes are alive.
        count(unsafe { pwrite(file.as_raw_fd(), source.address().cast(), source.len(), offset) })
    }

    fn count(result: isize) -> io::Result<usize> {
        result.try_into().map_err(|_| io::Error::last_os_error())
    }
}

#[cfg(windows)]
mod system {
    use halvik_base::positional;

    use super::{HostBytes, fs, io};

    /// Each piece passes through a copy, which should stay in the caches.
    pub(super) const MOST: u64 = 1 << 20;

    pub(super) fn read(file: &fs::File, target: &HostBytes, offset: u64) -> io::Result<usize> {
        let mut copy = vec![0; target.len()];
        positional::read(file, &mut copy, offset)?;
        target.write(0, &copy).map(|()| copy.len()).map_err(io::Error::other)
    }

    pub(super) fn write(file: &fs::File, source: &HostBytes, offset: u64) -> io::Result<usize> {
        let mut copy = vec![0; source.len()];
        source.read(0, &mut copy).map_err(io::Error::other)?;
        positional::write(file, &copy, offset).map(|()| copy.len())
    }
}
