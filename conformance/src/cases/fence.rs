//! Fences, and awaiting them.

use std::pin::Pin;
use std::task::{Context, Poll, Wake, Waker};

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("an empty fence has always been reached", |_| {
        let fence = Fence::new();
        fence.signal()?;
        fence.wait_any(Timeout::Never)?;
        reached(&fence)?;
        same((fence.len(), fence.is_reached()?), (0, true))
    });
    s.case("inserting a semaphore twice keeps the greater value", |_| {
        let (semaphore, mut fence) = (Semaphore::new(0), Fence::new());
        [3, 8, 5].into_iter().for_each(|value| fence.insert(&semaphore, value));
        same((fence.len(), fence.value_of(&semaphore)), (1, Some(8)))
    });
    s.case("extending adds another fence's points, and leaves that one alone", |_| {
        let (a, b) = (Semaphore::new(0), Semaphore::new(0));
        let (mut fence, other) = (b.at(1), Fence::from_iter([(a.clone(), 2), (b.clone(), 3)]));
        fence.extend(&other);
        fence.insert(&a, 9);
        same([fence.value_of(&a), fence.value_of(&b), other.value_of(&a)], [9, 3, 2].map(Some))
    });
    s.case("a join is the same in any order", |_| {
        let (a, b) = (Semaphore::new(0), Semaphore::new(0));
        let joined = Fence::join([&b.at(2), &a.at(1), &now(), &b.at(7)]);
        same((joined.len(), joined.value_of(&b)), (2, Some(7)))?;
        same(joined, Fence::join([&a.at(1), &b.at(7)]))
    });
    s.case("it is reached only when all of its semaphores are", |_| {
        let parts = [point(), point(), point()];
        let all = Fence::join(&parts);
        for part in &parts {
            same(all.is_reached()?, false)?;
            pending(&all)?;
            part.signal()?;
        }
        reached(&all)
    });
    s.case("a signal raises each semaphore to its own value", |_| {
        let (a, b) = (Semaphore::new(0), Semaphore::new(0));
        Fence::join([&a.at(2), &b.at(6)]).signal()?;
        same((a.query()?, b.query()?), (2, 6))
    });
    s.case("a signal that one semaphore refuses still reaches the others", |_| {
        let (ahead, behind) = (Semaphore::new(9), point());
        refused(Fence::join([&ahead.at(1), &behind]).signal(), Code::InvalidArgument, &[])?;
        same(behind.is_reached()?, true)
    });
    s.case("failing it fails every semaphore", |_| {
        let parts = [point(), point()];
        Fence::join(&parts).fail(planted());
        parts.iter().try_for_each(poisoned)
    });
    s.case("one failure ends a wait for all, though the others never come", |_| {
        let parts = [point(), point()];
        on_threads(2, |n| match n {
            0 => poisoned(&Fence::join(&parts)),
            _ => pending(&parts[1]).map(|()| parts[1].fail(planted())),
        })
    });
    s.case("a wait for all takes the host's signal and the device's", |t| {
        let (buffer, host, device) = (t.zeros(4)?, point(), point());
        t.queue.fill(&now(), &device, &buffer, &[1])?;
        reached(&device)?;
        pending(&Fence::join([&host, &device]))?;
        host.signal()?;
        reached(&Fence::join([&host, &device]))
    });
    s.case("a wait for any times out when none is reached", |_| {
        let any = Fence::join([&point(), &point()]).wait_any(Duration::from_millis(5));
        refused(any, Code::DeadlineExceeded, &[])
    });
    s.case("a wait for any ends with the device's signal alone", |t| {
        let (buffer, never, done) = (t.zeros(4)?, point(), point());
        t.queue.fill(&now(), &done, &buffer, &[1])?;
        Fence::join([&never, &done]).wait_any(Timeout::Never)?;
        holds(&buffer, &[1; 4])
    });
    s.case("a wait for any ends with the host's signal while the device's is blocked", |t| {
        let (buffer, host, mut chain) = (t.zeros(4)?, point(), t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        on_threads(2, |n| match n {
            0 => Ok(Fence::join([&chain.last, &host]).wait_any(Timeout::Never)?),
            _ => pending(&host).and_then(|()| Ok(host.signal()?)),
        })?;
        same(chain.last.is_reached()?, false)?;
        chain.run()
    });
    s.case("a wait for any reports a failure", |_| {
        let parts = [point(), point()];
        on_threads(2, |n| match n {
            0 => refused(Fence::join(&parts).wait_any(Timeout::Never), Code::DataLoss, &[]),
            _ => pending(&parts[0]).map(|()| parts[0].fail(planted())),
        })
    });
}

/// A waker that counts.
#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Polls with a new waker, which comes back if the future is pending.
#[track_caller]
fn sleeps(future: &mut FenceFuture) -> Outcome<Arc<Wakes>> {
    let wakes = Arc::new(Wakes::default());
    let poll = Pin::new(future).poll(&mut Context::from_waker(&Waker::from(wakes.clone())));
    check(matches!(poll, Poll::Pending), "the future to be pending").map(|()| wakes)
}

pub(super) fn futures(s: &mut Topic<'_>) {
    s.case("awaiting a fence gives the device's results", |t| {
        let (buffer, done) = (t.zeros(64)?, point());
        t.queue.fill(&now(), &done, &buffer, &[8])?;
        pollster::block_on(async { done.await })?;
        holds(&buffer, &[8; 64])
    });
    s.case("a fence that is reached is ready at the first poll", |_| {
        let mut future = Semaphore::new(2).at(2).into_future();
        let poll = Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop()));
        check(matches!(poll, Poll::Ready(Ok(()))), "it to be ready")
    });
    s.case("the task is woken once, when the last semaphore is reached", |_| {
        let parts = [point(), point()];
        let mut future = Fence::join(&parts).into_future();
        let wakes = sleeps(&mut future)?;
        parts[1].signal()?;
        same(wakes.0.load(SeqCst), 0)?;
        parts[0].signal()?;
        same(wakes.0.load(SeqCst), 1)?;
        Ok(pollster::block_on(future)?)
    });
    s.case("only the latest waker is woken", |_| {
        let fence = point();
        let mut future = (&fence).into_future();
        let wakers = [sleeps(&mut future)?, sleeps(&mut future)?];
        fence.signal()?;
        same(wakers.map(|it| it.0.load(SeqCst)), [0, 1])
    });
    s.case("a failure wakes the task, which gets the cause", |_| {
        let fence = point();
        let mut future = (&fence).into_future();
        let wakes = sleeps(&mut future)?;
        fence.fail(planted());
        same(wakes.0.load(SeqCst), 1)?;
        refused(pollster::block_on(future), Code::DataLoss, &["the planted cause"])
    });
    s.case("dropping a future frees its waker, and cancels no work", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let wakes = sleeps(&mut (&chain.last).into_future())?;
        same(Arc::strong_count(&wakes), 1)?;
        chain.run()?;
        holds(&buffer, &[1; 4])
    });
    s.case("the device wakes a task that nothing polls", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let mut future = (&chain.last).into_future();
        let wakes = sleeps(&mut future)?;
        chain.trigger.signal()?;
        eventually("the task to be woken", || wakes.0.load(SeqCst) == 1)
    });
    s.case("a waker can queue more work", |t| {
        struct Refill(Queue, Buffer, Fence);
        impl Wake for Refill {
            fn wake(self: Arc<Self>) {
                self.0.fill(&now(), &self.2, &self.1, &[2]).unwrap_or_else(|it| self.2.fail(it));
            }
        }
        let (buffer, second, mut chain) = (t.zeros(4)?, point(), t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let waker = Waker::from(Arc::new(Refill(t.queue.clone(), buffer.clone(), second.clone())));
        let mut future = (&chain.last).into_future();
        check(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_pending(), "a wait")?;
        chain.trigger.signal()?;
        reached(&second)?;
        holds(&buffer, &[2; 4])
    });
}
