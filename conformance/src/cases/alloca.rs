//! Allocation in queue order.

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    allocation(s);
    deallocation(s);
}

fn allocation(s: &mut Topic<'_>) {
    s.case("the buffer comes back at once, with its size and usage but no memory", |t| {
        let mut chain = t.chain();
        let buffer = chain.then(|q, w, s| q.alloca(w, s, using(BufferUsage::TRANSFER), 100))?;
        same((buffer.len(), buffer.usage().contains(BufferUsage::TRANSFER)), (100, true))?;
        same(t.in_use(), 0)?;
        chain.run()?;
        same(t.in_use(), 100)
    });
    s.case("the host can use it once it has signalled", |t| {
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 3))?;
        buffer.map(MappingMode::Scoped, MemoryAccess::DISCARD_WRITE)?.write(0, &[1, 2, 3])?;
        holds(&buffer, &[1, 2, 3])
    });
    s.case("the host's use before then is an error", |t| {
        let mut chain = t.chain();
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 4))?;
        refused(buffer.to_vec(), Code::FailedPrecondition, &["alloca"])?;
        chain.run()
    });
    s.case("work that doesn't wait for it fails", |t| {
        let (mut chain, done) = (t.chain(), point());
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 4))?;
        t.queue.fill(&now(), &done, &buffer, &[1])?;
        refused(done.wait(Timeout::Never), Code::FailedPrecondition, &["alloca"])?;
        chain.run()
    });
    s.case("it can be recorded into commands before it has memory", |t| {
        let (target, mut chain) = (t.zeros(4)?, t.chain());
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 4))?;
        let commands = t.record(|c| {
            c.update(&[1, 2, 3, 4], &buffer)?;
            c.barrier()?;
            c.copy(&buffer, &target)
        })?;
        chain.then(|q, w, s| q.execute(w, s, &commands, &[]))?;
        chain.run()?;
        holds(&target, &[1, 2, 3, 4])
    });
    s.case("a subspan of it can be in a binding table before it has memory", |t| {
        let commands = t.record(|c| c.fill(BufferRef::slot(0, 1, 2), &[7]))?;
        let mut chain = t.chain();
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 6))?;
        let part = buffer.subspan(2, 4)?;
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(|q, w, s| q.execute(w, s, &commands, &table(&[&part])))?;
        chain.run()?;
        holds(&buffer, &[1, 1, 1, 7, 7, 1])
    });
    s.case("it can be empty", |t| {
        let mut chain = t.chain();
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 0))?;
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        chain.run()
    });
    s.case("an impossible size is an error", |t| {
        let done = point();
        let result = t.queue.alloca(&now(), &done, ANY_USE, u64::MAX - 99);
        refused(result.and_then(|_| done.wait(Timeout::Never)), Code::ResourceExhausted, &[])
    });
    s.case("one whose wait fails gets no memory", |t| {
        let mut chain = t.chain();
        let _buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 64))?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)?;
        same(t.in_use(), 0)
    });
    s.case("several that are live at once share no bytes", |t| {
        let mut chain = t.chain();
        let mut filled = |n: u8| -> Result<Buffer> {
            let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 64))?;
            chain.then(|q, w, s| q.fill(w, s, &buffer, &[n])).map(|()| buffer)
        };
        let buffers = (0..8).map(&mut filled).collect::<Result<Vec<_>>>()?;
        chain.run()?;
        (0..).zip(&buffers).try_for_each(|(n, buffer)| holds(buffer, &[n; 64]))
    });
}

fn deallocation(s: &mut Topic<'_>) {
    s.case("a dealloca frees the memory though handles remain", |t| {
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 64))?;
        t.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        same(t.in_use(), 0)?;
        refused(buffer.to_vec(), Code::FailedPrecondition, &["dealloca"])
    });
    s.case("work after the dealloca fails", |t| {
        let mut chain = t.chain();
        let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 64))?;
        chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.trigger.signal()?;
        refused(chain.last.wait(Timeout::Never), Code::FailedPrecondition, &["dealloca"])
    });
    s.case("a dealloca whose wait fails leaves the memory alone", |t| {
        let (buffer, mut chain) = (t.run(|q, w, s| q.alloca(w, s, ANY_USE, 4))?, t.chain());
        buffer.write(0, &[1; 4])?;
        chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)?;
        holds(&buffer, &[1; 4])
    });
    s.case("dropping it frees the memory with no dealloca", |t| {
        drop(t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 64))?);
        same(t.in_use(), 0)
    });
    s.case("a second dealloca frees nothing more", |t| {
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 64))?;
        t.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        let next = t.bytes(&[3; 64])?;
        t.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        same(t.in_use(), 64)?;
        holds(&next, &[3; 64])
    });
    s.case("a dealloca of an ordinary buffer is only a barrier", |t| {
        let buffer = t.bytes(&[3; 4])?;
        t.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        holds(&buffer, &[3; 4])
    });
    s.case("another device's queue can make the dealloca", |t| {
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 64))?;
        t.other()?.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        same(t.in_use(), 0)
    });
    s.case("a mapping keeps the memory past the dealloca", |t| {
        let buffer = t.run(|q, wait, done| q.alloca(wait, done, ANY_USE, 64))?;
        buffer.write(0, &[4; 64])?;
        let (mapping, mut found) = (buffer.map(MappingMode::Scoped, MemoryAccess::READ)?, [0; 64]);
        t.run(|q, wait, done| q.dealloca(wait, done, &buffer))?;
        let _next = t.zeros(64)?;
        mapping.read(0, &mut found)?;
        same(found, [4; 64])
    });
    s.case("a pipeline of transients gives each stage its own results", |t| {
        let (target, mut chain) = (t.zeros(50)?, t.chain());
        for stage in 0..50 {
            let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 128))?;
            chain.then(|q, w, s| q.fill(w, s, &buffer, &[stage + 1]))?;
            chain.then(|q, w, s| {
                q.copy(w, s, buffer.range(127, 1), target.range(stage.into(), 1))
            })?;
            chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        }
        chain.run()?;
        holds(&target, &Vec::from_iter(1..=50))
    });
    s.case("a pipeline of large transients reuses their memory", |t| {
        const SIZE: u64 = 4 << 20;
        t.needs_room(SIZE as usize)?;
        let fresh = t.fresh()?;
        let mut chain = fresh.chain();
        for _ in 0..24 {
            let buffer = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, SIZE))?;
            chain.then(|q, w, s| q.fill(w, s, buffer.range(0, 4), &[1]))?;
            chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        }
        chain.run()?;
        same(fresh.device.allocator().statistics().device.peak, SIZE)
    });
}
