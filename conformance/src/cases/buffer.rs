//! Reading and writing buffers from the host, subspans, and views.

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    host_access(s);
    subspans(s);
}

fn host_access(s: &mut Topic<'_>) {
    s.case("a read takes any offset and length", |t| {
        let (buffer, model) = t.noisy(37, 1)?;
        for (offset, length) in (0..9).flat_map(|at| [1, 2, 3, 4, 7, 28].map(|n| (at, n))) {
            let mut found = vec![0; length];
            buffer.read(offset as u64, &mut found)?;
            same_items(&found, &model[offset..][..length])?;
        }
        Ok(())
    });
    s.case("a write changes only its own bytes", |t| {
        let (buffer, mut model) = t.noisy(37, 1)?;
        for (offset, length) in (0..9).flat_map(|at| [1, 2, 3, 4, 7, 28].map(|n| (at, n))) {
            let bytes = noise(length, (offset * 100 + length) as u64);
            buffer.write(offset as u64, &bytes)?;
            model[offset..][..length].copy_from_slice(&bytes);
            holds(&buffer, &model)?;
        }
        Ok(())
    });
    s.case("reading and writing nothing is allowed at the very end", |t| {
        let (buffer, model) = t.noisy(8, 1)?;
        buffer.write(8, &[])?;
        buffer.read(8, &mut [])?;
        holds(&buffer, &model)
    });
    s.case("many megabytes go to the device and back", |t| {
        let (buffer, model) = t.noisy(t.at_most((17 << 20) + 3), 1)?;
        holds(&buffer, &model)
    });
    s.case("a read past the end is refused, with the sizes", |t| {
        refused(t.zeros(16)?.read(10, &mut [0; 7]), Code::OutOfRange, &["7", "10", "16"])
    });
    s.case("a write past the end is refused, and writes nothing", |t| {
        let buffer = t.zeros(16)?;
        refused(buffer.write(10, &[1; 7]), Code::OutOfRange, &["7", "10", "16"])?;
        holds(&buffer, &[0; 16])
    });
    s.case("a read-only buffer gets its first contents, and refuses a write", |t| {
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::READ), &[4; 8])?;
        refused(buffer.write(0, &[1]), Code::PermissionDenied, &["READ", "WRITE"])?;
        holds(&buffer, &[4; 8])
    });
    s.case("a write-only buffer refuses a read", |t| {
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::WRITE), &[4; 8])?;
        refused(buffer.to_vec(), Code::PermissionDenied, &["READ", "WRITE"])
    });
    s.case("threads write neighbouring bytes of one word at once", |t| {
        let buffer = t.zeros(4)?;
        on_threads(4, |n| (1..=30).try_for_each(|it| Ok(buffer.write(n.into(), &[it + n])?)))?;
        holds(&buffer, &[30, 31, 32, 33])
    });
    s.case("an exported address is the buffer's own memory", |t| {
        needs(t.has(Features::HOST_MEMORY), "the host can't reach the device's memory")?;
        let buffer = t.zeros(8)?;
        let bytes = buffer.export()?.ok_or_else(|| failure("nothing was exported"))?;
        same(bytes.address().addr() % 64, 0)?;
        bytes.write(0, &[1, 2, 3, 4])?;
        t.run(|q, wait, done| q.copy(wait, done, buffer.range(0, 4), buffer.range(4, 4)))?;
        host_holds(&bytes, &[1, 2, 3, 4, 1, 2, 3, 4])
    });
    s.case("an export of a read-only buffer is read-only", |t| {
        needs(t.has(Features::HOST_MEMORY), "the host can't reach the device's memory")?;
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::READ), &[0; 8])?;
        same(buffer.export()?.map(|bytes| bytes.is_writable()), Some(false))
    });
    s.case("the last owner to discard an allocation is told so", |t| {
        let buffer = t.zeros(8)?;
        buffer.subspan(4, 4)?.preserve();
        same([buffer.is_terminal(), buffer.discard()], [false, false])?;
        same([buffer.is_terminal(), buffer.discard(), buffer.discard()], [true, true, false])
    });
}

fn subspans(s: &mut Topic<'_>) {
    s.case("a subspan reads and writes its parent's bytes", |t| {
        let parent = t.bytes(&[0, 1, 2, 3, 4, 5])?;
        let part = parent.subspan(1, 3)?;
        holds(&part, &[1, 2, 3])?;
        part.write(2, &[9])?;
        holds(&parent, &[0, 1, 2, 9, 4, 5])
    });
    s.case("the offsets of nested subspans add up", |t| {
        let (parent, model) = t.noisy(64, 1)?;
        let part = parent.subspan(10, 40)?.subspan(5, 7)?;
        same((part.offset(), part.allocation_size()), (15, 64))?;
        check(part.shares_allocation(&parent), "one allocation")?;
        holds(&part, &model[15..22])
    });
    s.case("an open-ended subspan stops at its parent's end", |t| {
        let (parent, model) = t.noisy(64, 1)?;
        holds(&parent.subspan(8, 16)?.subspan(3, WHOLE_BUFFER)?, &model[11..24])
    });
    s.case("a subspan can't reach past its parent, though the allocation could", |t| {
        let part = t.zeros(64)?.subspan(8, 16)?;
        refused(part.subspan(4, 13), Code::OutOfRange, &["13", "16"])?;
        refused(part.subspan(17, 0), Code::OutOfRange, &["17", "16"])
    });
    s.case("an offset and length whose sum overflows are refused", |t| {
        refused(t.zeros(64)?.subspan(8, u64::MAX - 4), Code::OutOfRange, &[])?;
        refused(t.zeros(64)?.subspan(u64::MAX, 2), Code::OutOfRange, &[])
    });
    s.case("a subspan keeps its allocation alive", |t| {
        let part = t.bytes(&[7; 64])?.subspan(60, 4)?;
        let _next = t.zeros(64)?;
        holds(&part, &[7; 4])
    });
    s.case("a view has a shape, a type and a length in bytes", |t| {
        let view = BufferView::new(t.zeros(32)?, &[2, 3], ElementType::F32)?;
        same((view.to_string().as_str(), view.byte_length()), ("2x3xf32", 24))
    });
    s.case("a view that is larger than its buffer is refused", |t| {
        let view =
            |shape: &[u64]| t.zeros(20).map(|it| BufferView::new(it, shape, ElementType::F32));
        refused(view(&[2, 3])?, Code::OutOfRange, &["24", "20"])?;
        refused(view(&[1 << 62, 4])?, Code::OutOfRange, &["overflows"])
    });
}
