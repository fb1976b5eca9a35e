//! Scoped and persistent mappings, with flush and invalidate and without.

use MappingMode::{Persistent, Scoped};

use super::prelude::*;

const READ_WRITE: MemoryAccess = MemoryAccess::READ.union(MemoryAccess::WRITE);

#[track_caller]
fn shows(mapping: &Mapping, expected: &[u8]) -> Outcome {
    let mut found = vec![0; mapping.len() as usize];
    mapping.read(0, &mut found)?;
    same_items(&found, expected)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    scoped(s);
    persistent(s);
    coherence(s);
    refusals(s);
}

fn scoped(s: &mut Topic<'_>) {
    s.case("a mappable buffer says that the host can see it", |t| {
        let buffer = t.allocate(using(BufferUsage::MAPPING), &[0; 4])?;
        check(buffer.memory_type().contains(MemoryType::HOST_VISIBLE), "HOST_VISIBLE")?;
        let coherent = buffer.memory_type().contains(MemoryType::HOST_COHERENT);
        same(coherent, t.has(Features::HOST_MEMORY))
    });
    s.case("a mapping shows what the device wrote", |t| {
        let buffer = t.zeros(10)?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[1, 2]))?;
        shows(&buffer.map(Scoped, MemoryAccess::READ)?, &[1, 2].repeat(5))
    });
    s.case("the device sees what was written once it is unmapped", |t| {
        let (buffer, target) = (t.zeros(4)?, t.zeros(4)?);
        let mut mapping = buffer.map(Scoped, MemoryAccess::WRITE)?;
        mapping.write(0, &[1, 2, 3, 4])?;
        mapping.unmap()?;
        t.run(|q, wait, done| q.copy(wait, done, &buffer, &target))?;
        holds(&target, &[1, 2, 3, 4])
    });
    s.case("dropping a mapping keeps its writes, and the bytes between them", |t| {
        let buffer = t.bytes(&[9; 8])?;
        let mut mapping = buffer.map(Scoped, MemoryAccess::WRITE)?;
        mapping.write(5, &[1, 2])?;
        mapping.write(1, &[3])?;
        drop(mapping);
        holds(&buffer, &[9, 3, 9, 9, 9, 1, 2, 9])
    });
    s.case("a mapping of a subspan covers only that part", |t| {
        let buffer = t.bytes(&[0, 1, 2, 3, 4, 5, 6])?;
        let mut mapping = buffer.subspan(3, 3)?.map(Scoped, READ_WRITE)?;
        shows(&mapping, &[3, 4, 5])?;
        mapping.write(0, &[7, 8, 9])?;
        mapping.unmap()?;
        holds(&buffer, &[0, 1, 2, 7, 8, 9, 6])
    });
    s.case("its address can be read and written directly", |t| {
        let buffer = t.bytes(&[1, 2, 3, 4])?;
        let mut mapping = buffer.map(Scoped, READ_WRITE)?;
        // SAFETY: the mapping has these four bytes, and nothing else uses them.
        unsafe { std::slice::from_raw_parts_mut(mapping.as_mut_ptr()?, 4) }.reverse();
        mapping.unmap()?;
        holds(&buffer, &[4, 3, 2, 1])
    });
    s.case("writes through its address after a flush are kept too", |t| {
        let buffer = t.zeros(2)?;
        let mut mapping = buffer.map(Scoped, READ_WRITE)?;
        let address = mapping.as_mut_ptr()?;
        mapping.flush(0, WHOLE_BUFFER)?;
        // SAFETY: the mapping has this byte, and nothing else uses it.
        unsafe { address.write(5) };
        mapping.unmap()?;
        holds(&buffer, &[5, 0])
    });
    s.case("discarding a part's contents spares the rest", |t| {
        let buffer = t.bytes(&[9; 6])?;
        let mut mapping = buffer.subspan(1, 3)?.map(Scoped, MemoryAccess::DISCARD_WRITE)?;
        mapping.write(0, &[1, 2, 3])?;
        mapping.unmap()?;
        holds(&buffer, &[9, 1, 2, 3, 9, 9])
    });
    s.case("an empty buffer can be mapped", |t| {
        let mut mapping = t.zeros(0)?.map(Scoped, READ_WRITE)?;
        check(mapping.is_empty(), "an empty mapping")?;
        mapping.flush(0, WHOLE_BUFFER)?;
        Ok(mapping.unmap()?)
    });
    s.case("two parts of one word can be mapped at once", |t| {
        let buffer = t.zeros(4)?;
        let mut low = buffer.subspan(0, 1)?.map(Scoped, READ_WRITE)?;
        let mut high = buffer.subspan(1, 3)?.map(Scoped, READ_WRITE)?;
        low.write(0, &[1])?;
        high.write(0, &[2, 3, 4])?;
        drop((high, low));
        holds(&buffer, &[1, 2, 3, 4])
    });
    s.case("a mapping outlives its buffer's last handle", |t| {
        let mapping = t.bytes(&[5; 32])?.map(Scoped, MemoryAccess::READ)?;
        let _next = t.zeros(32)?;
        t.device.allocator().trim();
        shows(&mapping, &[5; 32])
    });
}

fn persistent(s: &mut Topic<'_>) {
    s.case("a flush shows the host's writes to the device while mapped", |t| {
        let (buffer, target) = (t.zeros(8)?, t.zeros(8)?);
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        for round in 1..4 {
            mapping.write(0, &[round; 8])?;
            mapping.flush(0, WHOLE_BUFFER)?;
            t.run(|q, wait, done| q.copy(wait, done, &buffer, &target))?;
            holds(&target, &[round; 8])?;
        }
        Ok(())
    });
    s.case("an invalidate shows the device's writes to the host while mapped", |t| {
        let buffer = t.zeros(8)?;
        let mut mapping = buffer.map(Persistent, MemoryAccess::READ)?;
        t.run(|q, wait, done| q.fill(wait, done, buffer.range(2, 3), &[6]))?;
        mapping.invalidate(2, 3)?;
        shows(&mapping, &[0, 0, 6, 6, 6, 0, 0, 0])
    });
    s.case("flushing one part doesn't undo the device's writes to another", |t| {
        let buffer = t.zeros(6)?;
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        t.run(|q, wait, done| q.fill(wait, done, buffer.range(3, 3), &[6]))?;
        mapping.write(0, &[1, 2, 3])?;
        mapping.flush(0, 3)?;
        holds(&buffer, &[1, 2, 3, 6, 6, 6])
    });
    s.case("invalidating one part keeps unflushed writes to another", |t| {
        let buffer = t.zeros(4)?;
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        mapping.write(0, &[1, 2])?;
        mapping.invalidate(2, 2)?;
        mapping.unmap()?;
        holds(&buffer, &[1, 2, 0, 0])
    });
    s.case("unmapping doesn't write again what was flushed", |t| {
        let buffer = t.zeros(4)?;
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        mapping.write(0, &[1; 4])?;
        mapping.flush(0, 4)?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[2]))?;
        mapping.unmap()?;
        holds(&buffer, &[2; 4])
    });
}

/// A mapping and the device see each other's writes with no flush or invalidate.
fn coherence(s: &mut Topic<'_>) {
    s.case("a mapping needs no flush or invalidate", |t| {
        for mode in [Scoped, Persistent] {
            let buffer = t.zeros(4)?;
            let mut mapping = buffer.map(mode, READ_WRITE)?;
            mapping.write(0, &[1, 2])?;
            t.run(|q, wait, done| q.copy(wait, done, buffer.range(0, 2), buffer.range(2, 2)))?;
            shows(&mapping, &[1, 2, 1, 2])?;
        }
        Ok(())
    });
    s.case("an address shows work that was queued before the mapping, once it ends", |t| {
        let (buffer, trigger, done) = (t.zeros(8)?, point(), point());
        t.queue.fill(&trigger, &done, buffer.range(2, 4), &[6])?;
        let mapping = buffer.subspan(4, 4)?.map(Scoped, MemoryAccess::READ)?;
        let address = mapping.as_ptr();
        trigger.signal()?;
        reached(&done)?;
        // SAFETY: the mapping has these four bytes, and nothing is writing them.
        same_items(unsafe { std::slice::from_raw_parts(address, 4) }, &[6, 6, 0, 0])
    });
    s.case("unmapping doesn't undo later work, even if that wrote the old bytes", |t| {
        for byte in [0, 2] {
            let buffer = t.zeros(4)?;
            let mut mapping = buffer.map(Scoped, READ_WRITE)?;
            // SAFETY: the mapping has these four bytes, and nothing else uses them.
            unsafe { mapping.as_mut_ptr()?.write_bytes(1, 4) };
            t.run(|q, wait, done| q.fill(wait, done, buffer.range(1, 2), &[byte]))?;
            mapping.unmap()?;
            holds(&buffer, &[1, byte, byte, 1])?;
        }
        Ok(())
    });
    s.case("work sees what was written while it was held", |t| {
        let (buffer, target, trigger, done) = (t.zeros(4)?, t.zeros(4)?, point(), point());
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        t.queue.copy(&trigger, &done, &buffer, &target)?;
        mapping.write(1, &[3, 4])?;
        trigger.signal()?;
        reached(&done)?;
        holds(&target, &[0, 3, 4, 0])
    });
    s.case("a mapping and the buffer's own reads and writes agree", |t| {
        let buffer = t.zeros(4)?;
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        mapping.write(0, &[1, 1])?;
        holds(&buffer, &[1, 1, 0, 0])?;
        mapping.write(1, &[2, 2])?;
        buffer.write(2, &[0, 3])?;
        shows(&mapping, &[1, 2, 0, 3])?;
        drop(mapping);
        holds(&buffer, &[1, 2, 0, 3])
    });
    s.case("mappings that overlap see each other's writes", |t| {
        let buffer = t.zeros(6)?;
        let mut low = buffer.subspan(0, 4)?.map(Scoped, READ_WRITE)?;
        let inner = buffer.subspan(1, 2)?.map(Scoped, MemoryAccess::READ)?;
        let high = buffer.subspan(2, 4)?.map(Scoped, READ_WRITE)?;
        low.write(0, &[1, 2, 3, 4])?;
        shows(&inner, &[2, 3])?;
        low.unmap()?;
        shows(&high, &[3, 4, 0, 0])
    });
    s.case("a long chain of work and scattered writes all reach a large mapping", |t| {
        const SIZE: usize = 200_001;
        let (buffer, mut model, mut chain) = (t.zeros(SIZE)?, vec![0; SIZE], t.chain());
        let mut mapping = buffer.map(Persistent, READ_WRITE)?;
        for at in (0..SIZE).step_by(997) {
            mapping.write(at as u64, &[9])?;
            model[at] = 9;
        }
        for step in 0..100 {
            let (at, byte) = (step * 1999, step as u8);
            chain.then(|q, w, s| q.fill(w, s, buffer.range(at as u64, 1500), &[byte]))?;
            model[at..at + 1500].fill(byte);
        }
        chain.run()?;
        shows(&mapping, &model)?;
        drop(mapping);
        holds(&buffer, &model)
    });
}

fn refusals(s: &mut Topic<'_>) {
    s.case("a buffer maps exactly when its usage says so", |t| {
        let buffer = t.allocate(using(BufferUsage::TRANSFER), &[1; 4])?;
        let mapping = buffer.map(Persistent, MemoryAccess::READ);
        match buffer.usage().contains(BufferUsage::MAPPING_PERSISTENT) {
            true => shows(&mapping?, &[1; 4]),
            false => refused(mapping, Code::PermissionDenied, &["TRANSFER", "MAPPING_PERSISTENT"]),
        }
    });
    s.case("a read-only buffer can't be mapped for writing", |t| {
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::READ), &[0; 4])?;
        refused(buffer.map(Scoped, READ_WRITE), Code::PermissionDenied, &["READ", "WRITE"])
    });
    s.case("a mapping allows only the access that it was made with", |t| {
        let buffer = t.zeros(4)?;
        let mut reading = buffer.map(Scoped, MemoryAccess::READ)?;
        refused(reading.write(0, &[1]), Code::PermissionDenied, &["WRITE"])?;
        refused(reading.as_mut_ptr(), Code::PermissionDenied, &["WRITE"])?;
        let writing = buffer.map(Scoped, MemoryAccess::WRITE)?;
        refused(writing.read(0, &mut [0]), Code::PermissionDenied, &["READ"])
    });
    s.case("a mapping with no access is refused", |t| {
        refused(t.zeros(4)?.map(Scoped, MemoryAccess::empty()), Code::InvalidArgument, &["NONE"])
    });
    s.case("a range outside the mapping is refused", |t| {
        let mut mapping = t.zeros(64)?.subspan(0, 16)?.map(Persistent, READ_WRITE)?;
        refused(mapping.write(15, &[1, 2]), Code::OutOfRange, &["15", "16"])?;
        refused(mapping.flush(8, 9), Code::OutOfRange, &["9", "16"])?;
        refused(mapping.invalidate(17, 0), Code::OutOfRange, &["17", "16"])
    });
}
