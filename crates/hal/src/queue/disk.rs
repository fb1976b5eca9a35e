//! Reads and writes a file at an offset, with no reference to the memory, which may be shared.

use std::{fs, io};

use halvik_base::{Error, Result};

use crate::HostBytes;

/// Fills all of `target`.
pub(super) fn read_at(file: &fs::File, target: &HostBytes, offset: u64) -> Result<()> {
    target.check_writable()?;
    repeat("reading", target, offset, |rest, offset| system::read(file, rest, offset))
}

/// Writes all of `source`.
pub(super) fn write_at(file: &fs::File, source: &HostBytes, offset: u64) -> Result<()> {
    repeat("writing", source, offset, |rest, offset| system::write(file, rest, offset))
}

/// Calls `step` with the start of what is left, and its offset in the file, until all has moved.
fn repeat(
    action: &str,
    bytes: &HostBytes,
    offset: u64,
    step: impl Fn(&HostBytes, u64) -> io::Result<usize>,
) -> Result<()> {
    let (length, mut done) = (bytes.len() as u64, 0);
    while done < length {
        let cause =
            match step(&bytes.slice(done, (length - done).min(system::MOST))?, offset + done) {
                Ok(0) => io::ErrorKind::UnexpectedEof.into(),
                Ok(moved) => {
                    done += moved as u64;
                    continue;
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => cause,
            };
        return Err(Error::from(cause).context(format_args!("{action} a file")));
    }
    Ok(())
}

#[cfg(unix)]
mod system {
    use std::os::fd::AsRawFd;
    use std::{fs, io};

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    use libc::{pread, pwrite};
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    use libc::{pread64 as pread, pwrite64 as pwrite};

    use crate::HostBytes;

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
    use std::os::windows::fs::FileExt;
    use std::{fs, io};

    use crate::HostBytes;

    /// Each piece passes through a copy, which should stay in the caches.
    pub(super) const MOST: u64 = 1 << 20;

    pub(super) fn read(file: &fs::File, target: &HostBytes, offset: u64) -> io::Result<usize> {
        let mut copy = vec![0; target.len()];
        let count = file.seek_read(&mut copy, offset)?;
        target.write(0, &copy[..count]).map(|()| count).map_err(io::Error::other)
    }

    pub(super) fn write(file: &fs::File, source: &HostBytes, offset: u64) -> io::Result<usize> {
        let mut copy = vec![0; source.len()];
        source.read(0, &mut copy).map_err(io::Error::other)?;
        file.seek_write(&copy, offset)
    }
}
