//! Buffers over memory that the host already has.
//!
//! A device that imports must take writable memory that starts on a page. It may refuse any other,
//! but what it takes has to work.

use super::prelude::*;

#[track_caller]
fn import(t: &Rig, bytes: &HostBytes) -> Outcome<Buffer> {
    needs(t.device.info().imports_host_memory, "the device doesn't import host memory")?;
    t.needs_room(bytes.len())?;
    Ok(t.device.allocator().import(ANY_USE, bytes.clone())?)
}

/// `None` if the device refuses memory that it needn't take.
fn try_import(t: &Rig, bytes: &HostBytes) -> Outcome<Option<Buffer>> {
    needs(t.device.info().imports_host_memory, "the device doesn't import host memory")?;
    match t.device.allocator().import(ANY_USE, bytes.clone()) {
        Ok(buffer) => Ok(Some(buffer)),
        refusal => fails(refusal, &[]).map(|_| None),
    }
}

/// Memory whose owner is counted by the `Arc` that comes with it.
pub(super) fn counted(contents: &[u8]) -> Result<(HostBytes, Arc<()>)> {
    let (bytes, count) = (pages(contents)?, Arc::new(()));
    let address = std::ptr::NonNull::new(bytes.address()).expect("memory is never at null");
    // SAFETY: the owner holds `bytes`, which are initialised and writable.
    let bytes = unsafe {
        let memory = HostMemory::new(address, bytes.len(), true);
        HostBytes::from_memory(memory, Arc::new((bytes, count.clone())))
    };
    Ok((bytes, count))
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a device imports exactly when it says that it does", |t| {
        let result = t.device.allocator().import(ANY_USE, pages(&[3; 256])?);
        match t.device.info().imports_host_memory {
            true => holds(&result?, &[3; 256]),
            false => refused(result, Code::Unimplemented, &["import"]),
        }
    });
    s.case("the device reads what the host wrote after the import", |t| {
        let bytes = pages(&[0; 256])?;
        let (buffer, target) = (import(t, &bytes)?, t.zeros(256)?);
        bytes.write(0, &noise(256, 1))?;
        t.run(|q, wait, done| q.copy(wait, done, &buffer, &target))?;
        holds(&target, &noise(256, 1))
    });
    s.case("the device's writes land in the host's own memory", |t| {
        let bytes = pages(&[1; 8])?;
        let buffer = import(t, &bytes)?;
        t.run(|q, wait, done| q.fill(wait, done, buffer.range(3, 2), &[7]))?;
        host_holds(&bytes, &[1, 1, 1, 7, 7, 1, 1, 1])
    });
    s.case("mapping or exporting it gives the same address back", |t| {
        let bytes = pages(&[0; 64])?;
        let buffer = import(t, &bytes)?;
        same(buffer.export()?.map(|it| it.address()), Some(bytes.address()))?;
        same(
            buffer.map(MappingMode::Scoped, MemoryAccess::READ)?.as_ptr(),
            bytes.address().cast_const(),
        )
    });
    s.case("bytes after a ragged end are left alone", |t| {
        let bytes = pages(&[1; 16])?;
        let buffer = import(t, &bytes.slice(0, 5)?)?;
        t.run(|q, wait, done| q.update(wait, done, &[7; 5], &buffer))?;
        host_holds(&bytes, &[&[7; 5][..], &[1; 11]].concat())
    });
    s.case("memory at an odd address is refused, or written in the right place", |t| {
        let bytes = pages(&[1; 16])?;
        let Some(buffer) = try_import(t, &bytes.slice(3, 9)?)? else { return Ok(()) };
        t.run(|q, wait, done| q.fill(wait, done, buffer.range(1, 8), &[7]))?;
        host_holds(&bytes, &[1, 1, 1, 1, 7, 7, 7, 7, 7, 7, 7, 7, 1, 1, 1, 1])
    });
    s.case("a pattern at an odd address is refused, or keeps its phase", |t| {
        let bytes = pages(&[0; 16])?;
        let Some(buffer) = try_import(t, &bytes.slice(1, 12)?)? else { return Ok(()) };
        let (mut model, mut accepted) = ([0; 16], 0);
        for offset in 0..4 {
            let (range, done) = (buffer.range(offset as u64, 8), point());
            if t.queue.fill(&now(), &done, range, &[1, 2, 3, 4]).is_ok() {
                reached(&done)?;
                fill(&mut model, 1 + offset..9 + offset, &[1, 2, 3, 4]);
                accepted += 1;
            }
        }
        same(accepted, 1)?;
        host_holds(&bytes, &model)
    });
    s.case("read-only memory is refused, or gives a read-only source", |t| {
        let bytes = pages(&noise(64, 1))?.into_read_only();
        let Some(buffer) = try_import(t, &bytes)? else { return Ok(()) };
        refused(t.queue.fill(&now(), &now(), &buffer, &[0]), Code::PermissionDenied, &["READ"])?;
        let target = t.zeros(64)?;
        t.run(|q, wait, done| q.copy(wait, done, &buffer, &target))?;
        holds(&target, &noise(64, 1))
    });
    s.case("a copy between two imports that overlap harms nothing else", |t| {
        let bytes = pages(&[3; 64])?;
        let first = import(t, &bytes)?;
        let Some(second) = try_import(t, &bytes)? else { return Ok(()) };
        bytes.write(48, &[5; 16])?;
        t.run(|q, wait, done| q.copy(wait, done, first.range(0, 32), second.range(16, 32)))?;
        host_holds(&bytes.slice(48, 16)?, &[5; 16])
    });
    s.case("two imports of the same memory see each other's writes", |t| {
        let bytes = pages(&[0; 64])?;
        let (first, mut chain) = (import(t, &bytes)?, t.chain());
        let Some(second) = try_import(t, &bytes)? else { return Ok(()) };
        let target = t.zeros(64)?;
        chain.then(|q, w, s| q.fill(w, s, &first, &[4]))?;
        chain.then(|q, w, s| q.copy(w, s, &second, &target))?;
        chain.run()?;
        holds(&target, &[4; 64])
    });
    s.case("it shows what a file write has just put in the same memory", |t| {
        let bytes = pages(&[0; 64])?;
        let (imported, source, target) = (import(t, &bytes)?, t.bytes(&[4; 64])?, t.zeros(64)?);
        let mut chain = t.chain();
        chain.then(|q, w, s| q.write(w, s, &source, &File::from_memory(bytes), 0))?;
        chain.then(|q, w, s| q.copy(w, s, &imported, &target))?;
        chain.run()?;
        holds(&target, &[4; 64])
    });
    s.case("empty memory gives an empty buffer on any device", |t| {
        same(t.device.allocator().import(ANY_USE, HostBytes::zeroed(0)?)?.len(), 0)
    });
    s.case("imported memory is not counted as allocated", |t| {
        let _buffer = import(t, &pages(&[0; 64])?)?;
        same(t.in_use(), 0)
    });
    s.case("the memory's owner is dropped with the last subspan", |t| {
        let (bytes, owners) = counted(&[0; 64])?;
        let part = import(t, &bytes)?.subspan(8, 8)?;
        drop(bytes);
        same(Arc::strong_count(&owners), 2)?;
        drop(part);
        same(Arc::strong_count(&owners), 1)
    });
    s.case("queued work keeps memory alive that the host has dropped", |t| {
        let ((bytes, owners), mut chain) = (counted(&noise(256, 1))?, t.chain());
        let (buffer, target) = (import(t, &bytes)?, t.zeros(256)?);
        chain.then(|q, w, s| q.copy(w, s, &buffer, &target))?;
        drop((bytes, buffer));
        same(Arc::strong_count(&owners), 2)?;
        chain.run()?;
        same(Arc::strong_count(&owners), 1)?;
        holds(&target, &noise(256, 1))
    });
}
