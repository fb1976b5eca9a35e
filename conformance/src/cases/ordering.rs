//! How semaphores order queue operations, and carry failure.

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    waits_and_signals(s);
    hazards(s);
    affinity(s);
}

fn waits_and_signals(s: &mut Topic<'_>) {
    s.case("a barrier with no wait signals", |t| t.run(Queue::barrier));
    s.case("work with no signal still runs", |t| {
        let target = t.zeros(4)?;
        // Its end shows as the release of the source, which only it holds.
        t.queue.copy(&now(), &now(), &t.bytes(&[1; 4])?, &target)?;
        eventually("the work to run and free its source", || t.in_use() == 4)?;
        holds(&target, &[1; 4])
    });
    s.case("submitting returns at once, and nothing runs before its wait is met", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        pending(&chain.last)?;
        holds(&buffer, &[0; 4])?;
        chain.run()?;
        holds(&buffer, &[1; 4])
    });
    s.case("blocked work doesn't delay work that is queued after it", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, buffer.range(0, 2), &[1]))?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[2]))?;
        chain.run()?;
        holds(&buffer, &[1, 1, 2, 2])
    });
    s.case("a consumer can be queued before its producer", |t| {
        let (source, target, made, done) = (t.zeros(8)?, t.zeros(8)?, point(), point());
        t.queue.copy(&made, &done, &source, &target)?;
        t.queue.fill(&now(), &made, &source, &[3])?;
        reached(&done)?;
        holds(&target, &[3; 8])
    });
    s.case("work needs every one of its waits", |t| {
        let (buffer, device, host, done) = (t.zeros(4)?, point(), point(), point());
        t.queue.fill(&Fence::join([&device, &host]), &done, &buffer, &[2])?;
        t.queue.fill(&now(), &device, &buffer, &[1])?;
        reached(&device)?;
        pending(&done)?;
        holds(&buffer, &[1; 4])?;
        host.signal()?;
        reached(&done)?;
        holds(&buffer, &[2; 4])
    });
    s.case("work signals every semaphore of its fence", |t| {
        let (buffer, a, b) = (t.zeros(4)?, Semaphore::new(0), Semaphore::new(5));
        let signal = Fence::join([&a.at(3), &b.at(9)]);
        t.queue.fill(&now(), &signal, &buffer, &[1])?;
        reached(&signal)?;
        same((a.query()?, b.query()?), (3, 9))
    });
    s.case("each value of a semaphore releases only the work that waits for it", |t| {
        let (buffer, steps, done) = (t.zeros(2)?, Semaphore::new(0), [point(), point()]);
        t.queue.fill(&steps.at(2), &done[1], buffer.range(1, 1), &[2])?;
        t.queue.fill(&steps.at(1), &done[0], buffer.range(0, 1), &[1])?;
        t.queue.barrier(&now(), &steps.at(1))?;
        reached(&done[0])?;
        pending(&done[1])?;
        steps.signal(2)?;
        reached(&done[1])?;
        holds(&buffer, &[1, 2])
    });
    s.case("a greater value from the device meets a wait for a smaller one", |t| {
        let (buffer, steps, done) = (t.zeros(4)?, Semaphore::new(0), [point(), point()]);
        t.queue.fill(&steps.at(1), &done[0], buffer.range(0, 1), &[1])?;
        t.queue.fill(&now(), &steps.at(5), &buffer, &[9])?;
        t.queue.fill(&steps.at(2), &done[1], buffer.range(1, 1), &[2])?;
        reached(&Fence::join(&done))?;
        holds(&buffer, &[1, 2, 9, 9])
    });
    s.case("a late, lower signal from the queue doesn't move a semaphore back", |t| {
        let (steps, trigger, done) = (Semaphore::new(0), point(), point());
        t.queue.barrier(&trigger, &Fence::join([&steps.at(2), &done]))?;
        steps.signal(7)?;
        trigger.signal()?;
        reached(&done)?;
        same(steps.query()?, 7)
    });
    s.case("work fans out from one signal and joins again", |t| {
        let (source, parts, target) = (t.zeros(4)?, t.zeros(32)?, t.zeros(32)?);
        let (made, mut all, done) = (point(), now(), point());
        for offset in (0..32).step_by(4) {
            let copied = point();
            t.queue.copy(&made, &copied, &source, parts.range(offset, 4))?;
            all.extend(&copied);
        }
        t.queue.copy(&all, &done, &parts, &target)?;
        t.queue.update(&now(), &made, &[1, 2, 3, 4], &source)?;
        reached(&done)?;
        holds(&target, &[1, 2, 3, 4].repeat(8))
    });
    s.case("a timeline that is queued backwards runs forwards", |t| {
        let (buffer, steps) = (t.zeros(101)?, Semaphore::new(0));
        for at in (0..100).rev() {
            let (from, to) = (buffer.range(at, 1), buffer.range(at + 1, 1));
            t.queue.copy(&steps.at(at + 1), &steps.at(at + 2), from, to)?;
        }
        t.queue.fill(&now(), &steps.at(1), buffer.range(0, 1), &[7])?;
        reached(&steps.at(101))?;
        holds(&buffer, &[7; 101])
    });
    s.case("a very long chain is released without overflowing the stack", |t| {
        let mut chain = t.chain();
        (0..20_000).try_for_each(|_| chain.then(Queue::barrier))?;
        chain.run()
    });
    s.case("the host and the device take turns on one timeline", |t| {
        let (buffer, steps) = (t.zeros(8)?, Semaphore::new(0));
        for turn in (1..40).step_by(2) {
            let (from, to) = (buffer.range(0, 4), buffer.range(4, 4));
            t.queue.copy(&steps.at(turn), &steps.at(turn + 1), from, to)?;
        }
        (1..40).step_by(2).try_for_each(|turn: u8| {
            buffer.write(0, &[turn; 4])?;
            steps.signal(turn.into())?;
            reached(&steps.at(u64::from(turn) + 1))?;
            holds(&buffer, &[turn; 8])
        })
    });
    s.case("a flush neither releases blocked work nor minds an idle queue", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        t.queue.flush()?;
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        t.queue.flush()?;
        pending(&chain.last)?;
        chain.trigger.signal()?;
        t.queue.flush()?;
        reached(&chain.last)?;
        holds(&buffer, &[1; 4])
    });
}

/// In each, the first operation is long, so that a second which doesn't wait for it shows.
fn hazards(s: &mut Topic<'_>) {
    s.case("a read sees the write before it", |t| {
        let size = t.at_most(2 << 20);
        let (big, small, mut chain) = (t.zeros(size)?, t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &big, &[1]))?;
        chain.then(|q, w, s| q.copy(w, s, big.range(size as u64 - 4, 4), &small))?;
        chain.run()?;
        holds(&small, &[1; 4])
    });
    s.case("a write doesn't overtake the read before it", |t| {
        let (source, model) = t.noisy(t.at_most(2 << 20), 1)?;
        let (target, mut chain) = (t.zeros(model.len())?, t.chain());
        chain.then(|q, w, s| q.copy(w, s, &source, &target))?;
        chain.then(|q, w, s| q.update(w, s, &[0; 8], source.range(source.len() - 8, 8)))?;
        chain.run()?;
        holds(&target, &model)
    });
    s.case("the later of two writes wins", |t| {
        let (big, mut chain) = (t.zeros(t.at_most(2 << 20))?, t.chain());
        let end = big.subspan(big.len() - 4, 4)?;
        chain.then(|q, w, s| q.fill(w, s, &big, &[1]))?;
        chain.then(|q, w, s| q.update(w, s, &[2, 3], end.range(1, 2)))?;
        chain.run()?;
        holds(&end, &[1, 2, 3, 1])
    });
    s.case("order carries through barriers and empty operations", |t| {
        let (big, small, mut chain) = (t.zeros(t.at_most(2 << 20))?, t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &big, &[1]))?;
        chain.then(Queue::barrier)?;
        chain.then(|q, w, s| q.fill(w, s, small.range(0, 0), &[9]))?;
        chain.then(|q, w, s| q.copy(w, s, big.range(big.len() - 4, 4), &small))?;
        chain.run()?;
        holds(&small, &[1; 4])
    });
    s.case("a barrier signals only when the work before it is done", |t| {
        let (big, mut chain) = (t.zeros(t.at_most(2 << 20))?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &big, &[1]))?;
        let filled = chain.last.clone();
        chain.then(Queue::barrier)?;
        chain.run()?;
        same(filled.is_reached()?, true)
    });
}

fn affinity(s: &mut Topic<'_>) {
    s.case("every logical queue runs work", |t| {
        let (buffer, mut all) = (t.zeros(64)?, now());
        for bit in 0..64 {
            let queue = t.device.queue_with_affinity(QueueAffinity::from_mask(1 << bit)?);
            let done = point();
            same(queue.affinity().mask(), 1 << bit)?;
            queue.fill(&now(), &done, buffer.range(bit, 1), &[bit as u8 + 1])?;
            all.extend(&done);
        }
        reached(&all)?;
        holds(&buffer, &Vec::from_iter(1..=64))
    });
    s.case("one logical queue waits for another's later work", |t| {
        let queue =
            |mask| QueueAffinity::from_mask(mask).map(|it| t.device.queue_with_affinity(it));
        let (source, target, made, done) = (t.zeros(8)?, t.zeros(8)?, point(), point());
        queue(0b01)?.copy(&made, &done, &source, &target)?;
        queue(0b10)?.fill(&now(), &made, &source, &[3])?;
        reached(&done)?;
        holds(&target, &[3; 8])
    });
    s.case("an affinity for no queue is refused", |_| {
        refused(QueueAffinity::from_mask(0), Code::InvalidArgument, &["0"])
    });
}

pub(super) fn failures(s: &mut Topic<'_>) {
    s.case("work queued on a failed semaphore passes the cause on, and doesn't run", |t| {
        let (buffer, failed, done) = (t.zeros(4)?, point(), point());
        failed.fail(planted());
        t.queue.fill(&failed, &done, &buffer, &[1])?;
        poisoned(&done)?;
        holds(&buffer, &[0; 4])
    });
    s.case("a failure runs down a chain of every kind of operation", |t| {
        let (buffer, mut chain) = (t.zeros(8)?, t.chain());
        let commands = t.record(|c| c.fill(&buffer, &[2]))?;
        let file = File::from_memory(HostBytes::read_only([3; 8]));
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let transient = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 8))?;
        chain.then(|q, w, s| q.execute(w, s, &commands, &[]))?;
        chain.then(|q, w, s| q.host_call(w, s, || Ok(())))?;
        chain.then(|q, w, s| q.read(w, s, &file, 0, &buffer))?;
        chain.then(|q, w, s| q.dealloca(w, s, &transient))?;
        chain.then(Queue::barrier)?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)?;
        holds(&buffer, &[0; 8])
    });
    s.case("one failed wait fails work whose other waits never come", |t| {
        let (never, failing, done) = (point(), point(), point());
        t.queue.fill(&Fence::join([&never, &failing]), &done, &t.zeros(4)?, &[1])?;
        failing.fail(planted());
        poisoned(&done)
    });
    s.case("failed work fails every semaphore that it would have signalled", |t| {
        let (trigger, signals) = (point(), [point(), point()]);
        t.queue.barrier(&trigger, &Fence::join(&signals))?;
        trigger.fail(planted());
        signals.iter().try_for_each(poisoned)
    });
    s.case("a failure doesn't travel upstream, or to unrelated work", |t| {
        let (buffer, failing, failed, mut chain) = (t.zeros(4)?, point(), point(), t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        t.queue.fill(&Fence::join([&chain.last, &failing]), &failed, &buffer, &[2])?;
        failing.fail(planted());
        poisoned(&failed)?;
        chain.run()?;
        holds(&buffer, &[1; 4])
    });
    s.case("finished work doesn't revive a signal that was failed meanwhile", |t| {
        let (buffer, trigger, failed, done) = (t.zeros(4)?, point(), point(), point());
        t.queue.fill(&trigger, &Fence::join([&failed, &done]), &buffer, &[1])?;
        failed.fail(planted());
        trigger.signal()?;
        reached(&done)?;
        poisoned(&failed)
    });
    s.case("a failure runs down a very long chain without overflowing the stack", |t| {
        let mut chain = t.chain();
        (0..20_000).try_for_each(|_| chain.then(Queue::barrier))?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)
    });
}
