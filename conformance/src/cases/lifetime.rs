//! No order of drops is wrong.

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("blocked work keeps a buffer that the host has dropped", |t| {
        let (source, target, mut chain) = (t.bytes(&[4; 64])?, t.zeros(64)?, t.chain());
        chain.then(|q, w, s| q.copy(w, s, &source, &target))?;
        drop(source);
        t.device.allocator().trim();
        let _next = t.zeros(64)?;
        chain.run()?;
        holds(&target, &[4; 64])
    });
    s.case("work has let go of its buffers by the time that it signals", |t| {
        let (buffer, mut chain) = (t.zeros(64)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        drop(buffer);
        same(t.in_use(), 64)?;
        chain.run()?;
        same(t.in_use(), 0)
    });
    s.case("dropping a device lets running work, and what that releases, finish", |t| {
        let fresh = t.fresh()?;
        let (buffer, steps) = (fresh.zeros(t.at_most(4 << 20))?, Semaphore::new(0));
        for n in 0..6 {
            fresh.queue.fill(&steps.at(n), &steps.at(n + 1), &buffer, &[n as u8])?;
        }
        drop(fresh);
        same(steps.query()?, 6)?;
        holds(&buffer.subspan(buffer.len() - 4, 4)?, &[5; 4])
    });
    s.case("dropping a device cancels blocked work, and tells other devices", |t| {
        let (fresh, trigger, blocked, downstream) = (t.fresh()?, point(), point(), point());
        let buffer = fresh.zeros(4)?;
        fresh.queue.fill(&trigger, &blocked, &buffer, &[1])?;
        t.queue.barrier(&blocked, &downstream)?;
        drop(fresh);
        refused(blocked.is_reached(), Code::Cancelled, &["dropped"])?;
        refused(downstream.wait(Timeout::Never), Code::Cancelled, &["dropped"])?;
        trigger.signal()?;
        holds(&buffer, &[0; 4])
    });
    s.case("dropping a device waits for a host call that is running", |t| {
        let (fresh, started, done) = (t.fresh()?, point(), point());
        let began = started.clone();
        let call = move || began.signal().map(|()| thread::sleep(Duration::from_millis(20)));
        fresh.queue.host_call(&now(), &done, call)?;
        reached(&started)?;
        drop(fresh);
        same(done.is_reached()?, true)
    });
    s.case("a queue keeps its device's blocked work alive", |t| {
        let mut chain = t.fresh()?.chain();
        chain.then(Queue::barrier)?;
        pending(&chain.last)?;
        chain.run()
    });
    s.case("a buffer outlives its device, which closes with it", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let buffer = fresh.zeros(4)?;
        drop(fresh);
        buffer.write(1, &[2, 3])?;
        holds(&buffer, &[0, 2, 3, 0])?;
        same(interceptor.is_closed(), false)?;
        drop(buffer);
        eventually("the device to close", || interceptor.is_closed())
    });
    s.case("a host call can drop the last handle to its own device", |t| {
        let ((fresh, interceptor), trigger, done) = (t.intercepted()?, point(), point());
        let device = fresh.device.clone();
        fresh.queue.host_call(&trigger, &done, move || {
            drop(device);
            Ok(())
        })?;
        drop(fresh);
        trigger.signal()?;
        reached(&done)?;
        eventually("the device to close", || interceptor.is_closed())
    });
    s.case("every buffer, pooled ones too, is freed before its device closes", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (buffer, mut chain) = (fresh.zeros(100)?, fresh.chain());
        drop(fresh.zeros(200)?);
        let transient = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 100))?;
        chain.then(|q, w, s| q.copy(w, s, &buffer, &transient))?;
        chain.run()?;
        same(interceptor.objects.load(SeqCst), 3)?;
        drop((fresh, chain, buffer, transient));
        eventually("the device to close", || interceptor.is_closed())?;
        same(interceptor.objects.load(SeqCst), 0)
    });
}
