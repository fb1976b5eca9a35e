//! Host code that runs in queue order.

use super::prelude::*;

/// A counter, and a call that adds 1 to it.
fn counting() -> (Arc<AtomicU32>, impl FnOnce() -> Result<()> + Send + 'static) {
    let calls = Arc::new(AtomicU32::new(0));
    (calls.clone(), move || {
        calls.fetch_add(1, SeqCst);
        Ok(())
    })
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("it runs once, after its wait and before its signal", |t| {
        let ((calls, call), mut chain) = (counting(), t.chain());
        chain.then(|q, w, s| q.host_call(w, s, call))?;
        pending(&chain.last)?;
        same(calls.load(SeqCst), 0)?;
        chain.run()?;
        same(calls.load(SeqCst), 1)
    });
    s.case("it runs with no wait and no signal", |t| {
        let (calls, call) = counting();
        t.queue.host_call(&now(), &now(), call)?;
        eventually("the call to run", || calls.load(SeqCst) == 1)
    });
    s.case("its error fails its signal", |t| {
        let done = point();
        t.queue.host_call(&now(), &done, || Err(planted()))?;
        poisoned(&done)
    });
    s.case("its error stops the device's work after it", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(|q, w, s| q.host_call(w, s, || Err(planted())))?;
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[2]))?;
        chain.trigger.signal()?;
        poisoned(&chain.last)?;
        holds(&buffer, &[1; 4])
    });
    s.case("its panic fails its signal, and later calls still run", |t| {
        let done = point();
        // Unlike `panic!`, this prints nothing.
        t.queue.host_call(&now(), &done, || std::panic::resume_unwind(Box::new("on purpose")))?;
        refused(done.wait(Timeout::Never), Code::Internal, &["on purpose"])?;
        t.run(|q, wait, done| q.host_call(wait, done, || Ok(())))
    });
    s.case("it is dropped without being called when its wait fails", |t| {
        let ((calls, call), mut chain) = (counting(), t.chain());
        chain.then(|q, w, s| q.host_call(w, s, call))?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)?;
        same((calls.load(SeqCst), Arc::strong_count(&calls)), (0, 1))
    });
    s.case("one that is dropped uncalled may use the device as it goes", |t| {
        struct Flushes(Queue, Buffer);
        impl Drop for Flushes {
            fn drop(&mut self) {
                let done = point();
                let fill = self.0.fill(&now(), &done, &self.1, &[1]);
                // The case sees a failure as bytes that weren't filled.
                let _ = fill.and_then(|()| done.wait(Timeout::Never));
            }
        }
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        let captured = Flushes(t.queue.clone(), buffer.clone());
        chain.then(|q, w, s| {
            q.host_call(w, s, move || {
                drop(captured);
                Ok(())
            })
        })?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)?;
        holds(&buffer, &[1; 4])
    });
    s.case("it sees the device's writes, and the device sees its own", |t| {
        let (big, small, mut chain) = (t.zeros(t.at_most(2 << 20))?, t.zeros(4)?, t.chain());
        let end = big.subspan(big.len() - 4, 4)?;
        let same_end = end.clone();
        let call = move || same_end.write(0, &[same_end.to_vec()?[3] + 1]);
        chain.then(|q, w, s| q.fill(w, s, &big, &[5]))?;
        chain.then(|q, w, s| q.host_call(w, s, call))?;
        chain.then(|q, w, s| q.copy(w, s, &end, &small))?;
        chain.run()?;
        holds(&small, &[6, 5, 5, 5])
    });
    s.case("one that blocks holds up neither its submitter nor the device", |t| {
        let (buffer, release, done) = (t.zeros(4)?, point(), point());
        let released = release.clone();
        t.queue.host_call(&now(), &done, move || released.wait(Timeout::Never))?;
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[1]))?;
        pending(&done)?;
        release.signal()?;
        reached(&done)
    });
    s.case("two can wait for each other", |t| {
        let (steps, done) = (Semaphore::new(0), [point(), point()]);
        let (a, b) = (steps.clone(), steps);
        t.queue.host_call(&now(), &done[0], move || a.wait(1, Timeout::Never).and(a.signal(2)))?;
        t.queue.host_call(&now(), &done[1], move || b.signal(1).and(b.wait(2, Timeout::Never)))?;
        reached(&Fence::join(&done))
    });
    s.case("it can queue work on its own device, and wait for it", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        let (queue, target, inner) = (t.queue.clone(), buffer.clone(), point());
        let call = move || {
            queue.fill(&now(), &inner, target.range(0, 2), &[2])?;
            inner.wait(Timeout::Never)
        };
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        chain.then(|q, w, s| q.host_call(w, s, call))?;
        chain.run()?;
        holds(&buffer, &[2, 2, 1, 1])
    });
    s.case("far more calls than threads all run", |t| {
        let (calls, trigger, mut all) = (Arc::new(AtomicU32::new(0)), point(), now());
        for _ in 0..300 {
            let (calls, done) = (calls.clone(), point());
            t.queue.host_call(&trigger, &done, move || Ok(_ = calls.fetch_add(1, SeqCst)))?;
            all.extend(&done);
        }
        trigger.signal()?;
        reached(&all)?;
        same(calls.load(SeqCst), 300)
    });
}
