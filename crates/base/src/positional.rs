//! Reads and writes at an offset, so that threads can share a file.

use std::fs::File;
use std::io;

#[cfg(unix)]
/// Fills `target` from `offset` on.
pub fn read(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(unix)]
/// Writes all of `source` at `offset`.
pub fn write(file: &File, source: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, source, offset)
}

#[cfg(windows)]
/// Fills `target` from `offset` on.
pub fn read(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    until(target.len(), |done| file.seek_read(&mut target[done..], offset + done as u64))
}

#[cfg(windows)]
/// Writes all of `source` at `offset`.
pub fn write(file: &File, source: &[u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    until(source.len(), |done| file.seek_write(&source[done..], offset + done as u64))
}

#[cfg(windows)]
fn until(length: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < length {
        match step(done)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved,
        }
    }
    Ok(())
}
