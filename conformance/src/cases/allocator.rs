//! Allocation, compatibility, statistics and trimming.

use super::prelude::*;

const HOST: BufferParams = BufferParams::new(MemoryType::HOST_LOCAL, BufferUsage::DEFAULT);

pub(super) fn cases(s: &mut Topic<'_>) {
    allocation(s);
    compatibility(s);
    statistics(s);
}

fn allocation(s: &mut Topic<'_>) {
    s.case("a buffer has the length, type and usage that were asked for", |t| {
        let buffer = t.device.allocator().allocate(BufferParams::default(), 123)?;
        same((buffer.len(), buffer.offset(), buffer.allocation_size()), (123, 0, 123))?;
        check(buffer.memory_type().contains(MemoryType::DEVICE_LOCAL), "device-local memory")?;
        check(buffer.usage().contains(BufferUsage::DEFAULT), "the default usage")?;
        same(buffer.access(), MemoryAccess::ALL)
    });
    s.case("a buffer can be empty", |t| {
        let buffer = t.device.allocator().allocate(ANY_USE, 0)?;
        check(buffer.is_empty(), "an empty buffer")?;
        holds(&buffer, &[])
    });
    s.case("a buffer can be made with contents of any length", |t| {
        (1..=67).try_for_each(|size| t.noisy(size, 1).and_then(|(it, model)| holds(&it, &model)))
    });
    s.case("a buffer that was never written reads the same twice", |t| {
        t.device.allocator().trim();
        let buffer = t.device.allocator().allocate(ANY_USE, 200)?;
        holds(&buffer, &buffer.to_vec()?)
    });
    s.case("host-local memory is visible to the device", |t| {
        let buffer = t.allocate(HOST, &[0; 16])?;
        let wanted =
            (MemoryType::HOST_LOCAL - MemoryType::HOST_COHERENT) | MemoryType::DEVICE_VISIBLE;
        check(buffer.memory_type().contains(wanted), format!("{wanted}"))?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[5]))?;
        holds(&buffer, &[5; 16])
    });
    s.case("the optimal memory type becomes a real one", |t| {
        let params = BufferParams::new(MemoryType::OPTIMAL, BufferUsage::DEFAULT);
        let found = t.allocate(params, &[0; 4])?.memory_type();
        same(found & (MemoryType::OPTIMAL | MemoryType::DEVICE_VISIBLE), MemoryType::DEVICE_VISIBLE)
    });
    s.case("live buffers share no bytes", |t| {
        let buffers =
            (0..100).map(|n| t.noisy(1 + n * 3, n as u64)).collect::<Outcome<Vec<_>>>()?;
        buffers.iter().try_for_each(|(buffer, model)| holds(buffer, model))
    });
    s.case("freeing a buffer leaves its neighbours intact", |t| {
        let mut buffers = (0..20).map(|n| t.noisy(96, n)).collect::<Outcome<Vec<_>>>()?;
        for round in 0..10 {
            drop(buffers.remove(round));
            t.device.allocator().trim();
            buffers.push(t.noisy(96, 100 + round as u64)?);
        }
        buffers.iter().try_for_each(|(buffer, model)| holds(buffer, model))
    });
    s.case("a size just past the device's limit is refused, with the limit", |t| {
        let limit = t.device.info().max_buffer_size;
        needs(limit < u64::MAX, "the device has no limit on a buffer's size")?;
        let result = t.device.allocator().allocate(ANY_USE, limit + 1);
        refused(result, Code::ResourceExhausted, &[&limit.to_string(), &(limit + 1).to_string()])
    });
    s.case("a size near 2^64 is an error, and the device goes on", |t| {
        let result = t.device.allocator().allocate(ANY_USE, u64::MAX - 99);
        refused(result, Code::ResourceExhausted, &[])?;
        holds(&t.bytes(&[1, 2, 3])?, &[1, 2, 3])
    });
    s.case("a large buffer works up to its last byte", |t| {
        let size = t.at_most(48 << 20) as u64;
        let buffer = t.device.allocator().allocate(ANY_USE, size)?;
        buffer.write(0, &[1, 2, 3])?;
        buffer.write(size - 3, &[4, 5, 6])?;
        holds(&buffer.subspan(0, 3)?, &[1, 2, 3])?;
        holds(&buffer.subspan(size - 3, 3)?, &[4, 5, 6])
    });
    s.case("threads allocate, free and trim at once", |t| {
        on_threads(4, |n| {
            (0..20).try_for_each(|round| {
                let (buffer, model) = t.noisy(16 + round * 8, n.into())?;
                t.device.allocator().trim();
                holds(&buffer, &model)
            })
        })
    });
    s.case("an allocator knows its own buffers", |t| {
        let (own, foreign) = (t.zeros(4)?, t.other()?.zeros(4)?);
        same([&own, &foreign].map(|it| t.device.allocator().owns(it)), [true, false])
    });
    s.case("flags have the values that compiled modules pass", |_| {
        same([MemoryType::HOST_LOCAL, MemoryType::DEVICE_LOCAL].map(|it| it.bits()), [70, 48])?;
        let usages = [BufferUsage::TRANSFER, BufferUsage::DISPATCH_STORAGE, BufferUsage::MAPPING];
        same(usages.map(|it| it.bits()), [3, 3072, 150_994_944])?;
        same([MemoryAccess::READ, MemoryAccess::WRITE].map(|it| it.bits()), [1, 2])
    });
}

fn compatibility(s: &mut Topic<'_>) {
    use BufferCompatibility as Can;
    s.case("a default buffer can be allocated, transferred and bound", |t| {
        let can = t.device.allocator().compatibility(BufferParams::default(), 256);
        let wanted = Can::ALLOCATABLE | Can::QUEUE_TRANSFER | Can::QUEUE_DISPATCH;
        check(can.contains(wanted), format!("{wanted}, found {can}"))
    });
    s.case("compatibility follows the usage", |t| {
        let queue = Can::QUEUE_TRANSFER | Can::QUEUE_DISPATCH;
        let can = |usage| t.device.allocator().compatibility(using(usage), 256) & queue;
        same(can(BufferUsage::TRANSFER), Can::QUEUE_TRANSFER)?;
        same(can(BufferUsage::DISPATCH_STORAGE), Can::QUEUE_DISPATCH)
    });
    s.case("compatibility ends exactly at the device's limit", |t| {
        let limit = t.device.info().max_buffer_size;
        let can = |size| t.device.allocator().compatibility(ANY_USE, size);
        check(can(limit).contains(Can::ALLOCATABLE), "the limit itself to be allowed")?;
        same(limit.checked_add(1).map_or(Can::empty(), can), Can::empty())
    });
    s.case("compatibility agrees with what import and export do", |t| {
        let allocator = t.device.allocator();
        let can = allocator.compatibility(ANY_USE, 256);
        same(can.contains(Can::IMPORTABLE), allocator.import(ANY_USE, pages(&[0; 256])?).is_ok())?;
        same(can.contains(Can::EXPORTABLE), t.zeros(256)?.export()?.is_some())
    });
}

fn statistics(s: &mut Topic<'_>) {
    s.case("a new device has counted nothing", |t| {
        same(t.fresh()?.device.allocator().statistics(), Statistics::default())
    });
    s.case("statistics count the bytes allocated and freed", |t| {
        let counters = || t.device.allocator().statistics().device;
        let (before, buffer) = (counters(), t.zeros(100)?);
        same((counters().allocated - before.allocated, counters().freed), (100, before.freed))?;
        drop(buffer);
        same(counters().freed - before.freed, 100)
    });
    s.case("host and device memory are counted apart", |t| {
        let _buffers = (t.allocate(HOST, &[0; 40])?, t.zeros(24)?);
        let statistics = t.device.allocator().statistics();
        same((statistics.host.in_use(), statistics.device.in_use()), (40, 24))
    });
    s.case("the peak is the most that was in use at once", |t| {
        let fresh = t.fresh()?;
        drop((fresh.zeros(100)?, fresh.zeros(200)?));
        drop(fresh.zeros(250)?);
        same(fresh.device.allocator().statistics().device.peak, 300)
    });
    s.case("a refused allocation is not counted", |t| {
        let before = t.device.allocator().statistics().device;
        fails(t.device.allocator().allocate(ANY_USE, u64::MAX - 1), &[])?;
        same(t.device.allocator().statistics().device, before)
    });
    s.case("freed memory is kept, and used again", |t| {
        let cached = || t.device.allocator().statistics().cached;
        t.device.allocator().trim();
        drop(t.zeros(256)?);
        check(cached() >= 256, "the freed buffer to be kept")?;
        let _again = t.zeros(256)?;
        same(cached(), 0)
    });
    s.case("a trim frees what was kept, and spares live buffers", |t| {
        let (live, model) = t.noisy(256, 1)?;
        drop(t.zeros(256)?);
        t.device.allocator().trim();
        same(t.device.allocator().statistics().cached, 0)?;
        holds(&live, &model)
    });
    s.case("a trim doesn't disturb work that is under way", |t| {
        let (source, model) = t.noisy(t.at_most(1 << 20), 1)?;
        let (target, mut chain) = (t.zeros(model.len())?, t.chain());
        (0..8).try_for_each(|_| chain.then(|q, w, s| q.copy(w, s, &source, &target)))?;
        chain.trigger.signal()?;
        (0..8).for_each(|_| t.device.allocator().trim());
        reached(&chain.last)?;
        holds(&target, &model)
    });
}
