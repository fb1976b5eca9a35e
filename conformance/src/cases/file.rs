//! Moving bytes between buffers and files, in host memory and on disk.

use std::io::Write;

use tempfile::NamedTempFile;

use super::prelude::*;

/// A file on disk that can be read and written, and the handle that deletes it.
fn on_disk(contents: &[u8]) -> std::io::Result<(File, NamedTempFile)> {
    let mut temporary = NamedTempFile::new()?;
    temporary.write_all(contents)?;
    Ok((File::from_std(temporary.reopen()?, MemoryAccess::ALL), temporary))
}

fn in_memory(contents: &[u8]) -> (File, HostBytes) {
    let bytes = HostBytes::writable(contents.to_vec());
    (File::from_memory(bytes.clone()), bytes)
}

/// `file` holds `noise(64, 1)`.
#[track_caller]
fn reads_parts(t: &Rig, file: &File) -> Outcome {
    for (from, to, length) in [(0, 0, 64), (8, 16, 32), (3, 1, 9), (63, 62, 1), (64, 5, 0)] {
        let (buffer, mut model) = t.noisy(64, 2)?;
        let part = buffer.subspan(to as u64, length as u64)?;
        t.run(|q, wait, done| q.read(wait, done, file, from as u64, &part))?;
        model[to..][..length].copy_from_slice(&noise(64, 1)[from..][..length]);
        holds(&buffer, &model)?;
    }
    Ok(())
}

/// `file` holds 64 zeros, and the result is what it should hold afterwards.
#[track_caller]
fn writes_parts(t: &Rig, file: &File) -> Outcome<Vec<u8>> {
    let ((buffer, bytes), mut model) = (t.noisy(64, 1)?, vec![0; 64]);
    for (from, to, length) in [(16, 8, 16), (3, 29, 9), (63, 63, 1), (1, 42, 2), (5, 64, 0)] {
        let part = buffer.subspan(from as u64, length as u64)?;
        t.run(|q, wait, done| q.write(wait, done, &part, file, to as u64))?;
        model[to..][..length].copy_from_slice(&bytes[from..][..length]);
    }
    Ok(model)
}

/// Sends many megabytes to a file that has room for them and one more byte, and back.
#[track_caller]
fn round_trip(t: &Rig, file: &File, size: usize) -> Outcome {
    let ((source, model), target, mut chain) = (t.noisy(size, 1)?, t.zeros(size)?, t.chain());
    chain.then(|q, w, s| q.write(w, s, &source, file, 1))?;
    chain.then(|q, w, s| q.read(w, s, file, 1, &target))?;
    chain.run()?;
    holds(&target, &model)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    memory(s);
    disk(s);
}

fn memory(s: &mut Topic<'_>) {
    s.case("any part of memory is read to any part of a buffer", |t| {
        reads_parts(t, &File::from_memory(HostBytes::read_only(noise(64, 1))))
    });
    s.case("any part of a buffer is written to any part of memory", |t| {
        let (file, bytes) = in_memory(&[0; 64]);
        host_holds(&bytes, &writes_parts(t, &file)?)
    });
    s.case("many megabytes go through memory and back", |t| {
        let size = t.at_most((17 << 20) + 1);
        round_trip(t, &File::from_memory(HostBytes::zeroed(size + 1)?), size)
    });
    s.case("memory is read when the operation runs, not when it is queued", |t| {
        let ((file, bytes), buffer, mut chain) = (in_memory(&[0; 4]), t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.read(w, s, &file, 0, &buffer))?;
        bytes.write(0, &[1, 2, 3, 4])?;
        chain.run()?;
        holds(&buffer, &[1, 2, 3, 4])
    });
    s.case("a write to memory sees the work before it, and not the work after it", |t| {
        let ((file, bytes), buffer, mut chain) = (in_memory(&[0; 8]), t.zeros(8)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(|q, w, s| q.write(w, s, &buffer, &file, 0))?;
        chain.then(|q, w, s| q.update(w, s, &[2; 8], &buffer))?;
        chain.run()?;
        host_holds(&bytes, &[1; 8])
    });
    s.case("a queued read keeps memory alive that the host has dropped", |t| {
        let (bytes, owners) = super::import::counted(&noise(256, 1))?;
        let (buffer, mut chain) = (t.zeros(256)?, t.chain());
        chain.then(|q, w, s| q.read(w, s, &File::from_memory(bytes), 0, &buffer))?;
        same(Arc::strong_count(&owners), 2)?;
        chain.run()?;
        same(Arc::strong_count(&owners), 1)?;
        holds(&buffer, &noise(256, 1))
    });
    s.case("a range past the end of memory is refused", |t| {
        let (file, buffer) = (in_memory(&[0; 20]).0, t.zeros(16)?);
        refused(t.queue.read(&now(), &now(), &file, 5, &buffer), Code::OutOfRange, &["5", "20"])?;
        refused(t.queue.write(&now(), &now(), &buffer, &file, 5), Code::OutOfRange, &["5", "20"])
    });
    s.case("read-only memory can't be written", |t| {
        let file = File::from_memory(HostBytes::read_only([0; 4]));
        let result = t.queue.write(&now(), &now(), &t.zeros(4)?, &file, 0);
        refused(result, Code::PermissionDenied, &["READ", "WRITE"])
    });
}

fn disk(s: &mut Topic<'_>) {
    s.case("any part of a file on disk is read to any part of a buffer", |t| {
        let (_, temporary) = on_disk(&noise(64, 1))?;
        reads_parts(t, &File::open(temporary.path())?)
    });
    s.case("any part of a buffer is written to any part of a file on disk", |t| {
        let (file, temporary) = on_disk(&[0; 64])?;
        let model = writes_parts(t, &file)?;
        same_items(&std::fs::read(temporary.path())?, &model)
    });
    s.case("many megabytes go through a file on disk and back", |t| {
        round_trip(t, &on_disk(&[])?.0, t.at_most((17 << 20) + 1))
    });
    s.case("a write past the end lengthens a file on disk", |t| {
        let ((file, temporary), buffer) = (on_disk(&[1, 2])?, t.bytes(&[3, 4])?);
        t.run(|q, wait, done| q.write(wait, done, &buffer, &file, 4))?;
        same(file.size()?, 6)?;
        same(std::fs::read(temporary.path())?, [1, 2, 0, 0, 3, 4])
    });
    s.case("a write to disk waits for the device's work", |t| {
        let ((file, temporary), big) = (on_disk(&[])?, t.zeros(t.at_most(2 << 20))?);
        let (end, mut chain) = (big.subspan(big.len() - 4, 4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &big, &[6]))?;
        chain.then(|q, w, s| q.write(w, s, &end, &file, 0))?;
        chain.run()?;
        same(std::fs::read(temporary.path())?, [6; 4])
    });
    s.case("a read from disk feeds a transient buffer and the work after it", |t| {
        let ((file, _temporary), target, mut chain) =
            (on_disk(&[1, 2, 3])?, t.zeros(3)?, t.chain());
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 3))?;
        chain.then(|q, w, s| q.read(w, s, &file, 0, &buffer))?;
        chain.then(|q, w, s| q.copy(w, s, &buffer, &target))?;
        drop(file);
        chain.run()?;
        holds(&target, &[1, 2, 3])
    });
    s.case("reads of one file that run at once don't disturb each other", |t| {
        let ((file, _temporary), buffer, mut all) =
            (on_disk(&noise(240, 1))?, t.zeros(240)?, now());
        for offset in (0..240).step_by(15) {
            let done = point();
            t.queue.read(&now(), &done, &file, offset, &buffer.subspan(offset, 15)?)?;
            all.extend(&done);
        }
        reached(&all)?;
        holds(&buffer, &noise(240, 1))
    });
    s.case("a read past the end of a file on disk fails its signal, with the sizes", |t| {
        let ((file, _temporary), buffer, done) = (on_disk(&[1; 20])?, t.zeros(16)?, point());
        t.queue.read(&now(), &done, &file, 5, &buffer)?;
        refused(done.wait(Timeout::Never), Code::OutOfRange, &["16", "5", "20"])?;
        holds(&buffer, &[0; 16])
    });
    s.case("a file that was opened for reading can't be written", |t| {
        let (_, temporary) = on_disk(&[0; 4])?;
        let result = t.queue.write(&now(), &now(), &t.zeros(4)?, &File::open(temporary.path())?, 0);
        refused(result, Code::PermissionDenied, &["READ", "WRITE"])
    });
    s.case("an error from the system fails the signal", |t| {
        let ((_, temporary), done) = (on_disk(&[0; 4])?, point());
        let not_writable =
            File::from_std(std::fs::File::open(temporary.path())?, MemoryAccess::ALL);
        t.queue.write(&now(), &done, &t.zeros(4)?, &not_writable, 0)?;
        fails(done.wait(Timeout::Never), &["writing a file"]).map(drop)
    });
    s.case("a missing file is reported by name", |_| {
        let folder = tempfile::tempdir()?;
        refused(File::open(folder.path().join("absent.bin")), Code::NotFound, &["absent.bin"])
    });
}
