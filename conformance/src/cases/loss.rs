//! Lost devices, failed submissions and memory that runs out, brought about through an [`Interceptor`].

use super::prelude::*;

#[track_caller]
fn lost<T>(result: Result<T>) -> Outcome {
    refused(result, Code::Unavailable, &["lost", "the planted cause"])
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a lost device refuses to allocate or flush, with its first cause", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        interceptor.lose(&planted());
        interceptor.lose(&Error::new(Code::Aborted, "a later cause"));
        lost(fresh.device.check_alive())?;
        lost(fresh.device.allocator().allocate(ANY_USE, 4))?;
        lost(fresh.queue.flush())
    });
    s.case("new work on a lost device fails, and never reaches the driver", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, done) = (fresh.zeros(4)?, point());
        let before = interceptor.submissions.load(SeqCst);
        interceptor.lose(&planted());
        fresh.queue.fill(&now(), &done, &buffer, &[1])?;
        lost(done.wait(Timeout::Never))?;
        same(interceptor.submissions.load(SeqCst), before)
    });
    s.case("a loss fails blocked work, and other devices' work that waits for it", |t| {
        let ((fresh, interceptor), blocked, downstream) = (t.intercepted()?, point(), point());
        fresh.queue.barrier(&point(), &blocked)?;
        t.queue.barrier(&blocked, &downstream)?;
        interceptor.lose(&planted());
        lost(downstream.wait(Timeout::Never))?;
        holds(&t.bytes(&[1; 4])?, &[1; 4])
    });
    s.case("a loss wakes a thread that waits for work which the driver still has", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, done) = (fresh.zeros(4)?, point());
        interceptor.hold();
        fresh.queue.fill(&now(), &done, &buffer, &[1])?;
        let outcome = on_threads(2, |n| match n {
            0 => lost(done.wait(Timeout::Never)),
            _ => pending(&done).map(|()| interceptor.lose(&planted())),
        });
        interceptor.complete_held(&Err(planted()));
        outcome
    });
    s.case("a success that is reported after the loss doesn't count", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, done) = (fresh.zeros(4)?, point());
        interceptor.hold();
        fresh.queue.fill(&now(), &done, &buffer, &[1])?;
        interceptor.lose(&planted());
        interceptor.complete_held(&Ok(()));
        lost(done.wait(Timeout::Never))
    });
    s.case("a lost device keeps what its driver still uses, and closes afterwards", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let buffer = fresh.zeros(64)?;
        interceptor.hold();
        fresh.queue.fill(&now(), &point(), &buffer, &[1])?;
        interceptor.lose(&planted());
        drop((fresh, buffer));
        same((interceptor.objects.load(SeqCst), interceptor.is_closed()), (1, false))?;
        interceptor.release();
        eventually("the device to close", || interceptor.is_closed())?;
        same(interceptor.objects.load(SeqCst), 0)
    });
    s.case("a new device works after another was lost in the midst of its work", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, mut chain) = (fresh.zeros(t.at_most(2 << 20))?, fresh.chain());
        (0..8).try_for_each(|n| chain.then(|q, w, s| q.fill(w, s, &buffer, &[n])))?;
        chain.trigger.signal()?;
        interceptor.lose(&planted());
        drop((fresh, chain, buffer));
        eventually("the lost device to close", || interceptor.is_closed())?;
        holds(&t.fresh()?.bytes(&[2; 4])?, &[2; 4])
    });
    s.case("a submission that the driver fails, as on a time-out, fails the work after it", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, mut chain) = (fresh.zeros(4)?, fresh.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(Queue::barrier)?;
        interceptor.hold();
        chain.trigger.signal()?;
        interceptor.complete_held(&Err(planted()));
        poisoned(&chain.last)?;
        // One failed submission is not a lost device.
        fresh.run(|q, wait, done| q.fill(wait, done, &buffer, &[2]))?;
        holds(&buffer, &[2; 4])
    });
    s.case("when memory runs out, the pool is emptied and the allocation tried again", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        drop(fresh.zeros(64)?);
        interceptor.shortages.store(1, SeqCst);
        let buffer = fresh.bytes(&[1; 256])?;
        same(fresh.device.allocator().statistics().cached, 0)?;
        holds(&buffer, &[1; 256])
    });
    s.case("an alloca that finds no memory fails its signal, and the device goes on", |t| {
        let ((fresh, interceptor), done) = (t.intercepted()?, point());
        interceptor.shortages.store(2, SeqCst);
        let _buffer = fresh.queue.alloca(&now(), &done, ANY_USE, 200)?;
        refused(
            done.wait(Timeout::Never),
            Code::ResourceExhausted,
            &["200", "the planted shortage"],
        )?;
        holds(&fresh.bytes(&[1; 200])?, &[1; 200])
    });
}
