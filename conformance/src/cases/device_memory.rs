//! Memory and streams that are shared with another library, and pinned memory.
//!
//! A second device of the same driver plays the other library.

use super::prelude::*;

/// So many fills take long enough for unordered work to overtake them.
const ROUNDS: u8 = 48;

fn other(t: &Rig) -> Outcome<&Rig> {
    needs(t.device.info().dlpack_device.is_some(), "the device doesn't share its memory")?;
    Ok(t.other()?)
}

fn stream_of(t: &Rig) -> Outcome<Stream> {
    let handle =
        t.device.stream().ok_or_else(|| failure("expected the device to have a stream"))?;
    // SAFETY: it lives as long as the device, which outlives the case.
    Ok(unsafe { Stream::from_handle(handle) })
}

/// A buffer of `t`'s over another device's, and a count of its owner.
fn import(t: &Rig, buffer: &Buffer) -> Outcome<(Buffer, Arc<()>)> {
    let (pointer, count) = (buffer.export_pointer()?, Arc::new(()));
    let (address, owner) = (pointer.address(), (pointer, count.clone()));
    // SAFETY: the owner keeps the memory alive.
    let imported =
        unsafe { t.device.allocator().import_pointer(ANY_USE, address, buffer.len(), owner) };
    Ok((imported?, count))
}

/// Has `writer` queue slow work on shared memory, and `reader` read it with only `order` between.
fn reads_after(writer: &Rig, reader: &Rig, order: impl Fn() -> Outcome) -> Outcome {
    let buffer = writer.zeros(writer.at_most(256 << 10))?;
    let (shared, _) = import(reader, &buffer)?;
    let mut all = now();
    for round in 1..=ROUNDS {
        let done = point();
        writer.queue.fill(&now(), &done, &buffer, &[round])?;
        all.extend(&done);
    }
    order()?;
    holds(&shared.subspan(shared.len() - 4, 4)?, &[ROUNDS; 4])?;
    reached(&all)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a device exports and has a stream exactly when it says that it does", |t| {
        let (pointer, shares) =
            (t.zeros(8)?.export_pointer(), t.device.info().dlpack_device.is_some());
        same(t.device.stream().is_some(), shares)?;
        match shares {
            true => check(pointer?.address() != 0, "an address that isn't null"),
            false => refused(pointer, Code::Unimplemented, &["export"]),
        }
    });
    s.case("an import and its source see each other's writes", |t| {
        let source = other(t)?.bytes(&noise(256, 1))?;
        let (shared, _) = import(t, &source)?;
        holds(&shared, &noise(256, 1))?;
        shared.write(0, &noise(256, 2))?;
        holds(&source, &noise(256, 2))
    });
    s.case("an import at any address keeps that address, its alignment and its bounds", |t| {
        let source = other(t)?.bytes(&[1; 300])?;
        let part = source.subspan(259, 9)?;
        let (shared, _) = import(t, &part)?;
        same(shared.export_pointer()?.address(), source.export_pointer()?.address() + 259)?;
        same((shared.alignment(), shared.memory_kind()), (1, MemoryKind::Device))?;
        t.run(|q, wait, done| q.fill(wait, done, shared.range(1, 8), &[7, 8, 9, 10]))?;
        holds(&source.subspan(258, 12)?, &[1, 1, 7, 8, 9, 10, 7, 8, 9, 10, 1, 1])
    });
    s.case("an address that is not the device's is refused, and its owner dropped", |t| {
        let (host, owner) = (other(t).map(|_| [0_u8; 64])?, Arc::new(()));
        let (allocator, address) = (t.device.allocator(), host.as_ptr().addr() as u64);
        // SAFETY: the memory outlives the buffer, if there is one, and nothing uses that.
        let imported = unsafe { allocator.import_pointer(ANY_USE, address, 64, owner.clone()) };
        fails(imported, &["import"])?;
        same(Arc::strong_count(&owner), 1)
    });
    s.case("queued work keeps an import's owner alive", |t| {
        let ((shared, owners), mut chain) = (import(t, &other(t)?.bytes(&[5; 64])?)?, t.chain());
        let target = t.zeros(64)?;
        chain.then(|q, w, s| q.copy(w, s, &shared, &target))?;
        drop(shared);
        same(Arc::strong_count(&owners), 2)?;
        chain.run()?;
        same(Arc::strong_count(&owners), 1)?;
        holds(&target, &[5; 64])
    });
    s.case("a pointer keeps its memory from being reused", |t| {
        let (shared, _) = import(other(t)?, &t.bytes(&[6; 64])?)?;
        let _later = t.bytes(&[9; 64])?;
        holds(&shared, &[6; 64])
    });
    s.case("work runs after a stream that the device waits for", |t| {
        let other = other(t)?;
        reads_after(other, t, || Ok(t.device.wait_for_stream(stream_of(other)?)?))
    });
    s.case("a stream that the device signals runs after its work", |t| {
        let other = other(t)?;
        reads_after(t, other, || Ok(t.device.signal_stream(stream_of(other)?)?))
    });
    s.case("a device can wait for and signal its own stream", |t| {
        let own = other(t).and_then(|_| stream_of(t))?;
        t.device.wait_for_stream(own).and(t.device.signal_stream(own))?;
        holds(&t.bytes(&[3; 8])?, &[3; 8])
    });
}

const PINNED: BufferParams = BufferParams::new(MemoryType::HOST_LOCAL, BufferUsage::DEFAULT);

fn pinned(t: &Rig, contents: &[u8]) -> Outcome<Buffer> {
    needs(t.device.info().has_pinned_memory, "the device has no pinned memory")?;
    t.allocate(PINNED, contents)
}

fn in_place(buffer: &Buffer) -> Outcome<HostBytes> {
    buffer.export()?.ok_or_else(|| failure("expected the host to reach the memory"))
}

pub(super) fn pinned_memory(s: &mut Topic<'_>) {
    s.case("the host and the device use a host-local buffer in place", |t| {
        let (buffer, target) = (pinned(t, &[1; 8])?, t.zeros(8)?);
        same(buffer.memory_kind(), MemoryKind::Pinned)?;
        check(buffer.memory_type().contains(MemoryType::HOST_LOCAL), "coherent host-local memory")?;
        let bytes = in_place(&buffer)?;
        bytes.write(0, &[2; 4])?;
        t.run(|q, wait, done| q.copy(wait, done, &buffer, &target))?;
        t.run(|q, wait, done| q.fill(wait, done, buffer.range(6, 2), &[3]))?;
        holds(&target, &[2, 2, 2, 2, 1, 1, 1, 1])?;
        host_holds(&bytes, &[2, 2, 2, 2, 1, 1, 3, 3])
    });
    s.case("a host-local alloca is pinned too", |t| {
        pinned(t, &[])?;
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, PINNED, 4))?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[4]))?;
        host_holds(&in_place(&buffer)?, &[4; 4])
    });
    s.case("freed pinned and device memory never take each other's place", |t| {
        let address = in_place(&pinned(t, &[0; 200])?)?.address();
        let on_device = t.zeros(200)?.export()?.map(|it| it.address());
        check(on_device != Some(address), "a buffer on the device not to be pinned memory")?;
        same(in_place(&pinned(t, &[0; 200])?)?.address(), address)
    });
}
