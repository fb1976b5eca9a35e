//! Semaphores, as the host signals and waits for them.

use super::prelude::*;

const MOMENT: Duration = Duration::from_millis(10);

pub(super) fn cases(s: &mut Topic<'_>) {
    values(s);
    waits(s);
    failures(s);
}

fn values(s: &mut Topic<'_>) {
    s.case("it starts at its initial value, and follows its signals", |_| {
        let semaphore = Semaphore::new(3);
        same(semaphore.query()?, 3)?;
        semaphore.clone().signal(40)?;
        same(semaphore.query()?, 40)
    });
    s.case("a signal that doesn't raise it is refused, with both values", |_| {
        let semaphore = Semaphore::new(7);
        refused(semaphore.signal(5), Code::InvalidArgument, &["5", "7"])?;
        refused(semaphore.signal(7), Code::InvalidArgument, &["7"])?;
        same(semaphore.query()?, 7)
    });
    s.case("all 64 bits work from the host", |_| {
        let semaphore = Semaphore::new(0);
        for value in [1 << 31, 1 << 32, 1 << 63, u64::MAX] {
            pending(&semaphore.at(value))?;
            semaphore.signal(value)?;
            same(semaphore.query()?, value)?;
        }
        Ok(())
    });
    s.case("all 64 bits work through the queue", |t| {
        let (semaphore, buffer) = (Semaphore::new(0), t.zeros(4)?);
        t.queue.fill(&semaphore.at(1 << 63), &semaphore.at(u64::MAX), &buffer, &[2])?;
        t.queue.fill(&semaphore.at(1 << 31), &semaphore.at(1 << 32), &buffer, &[1])?;
        semaphore.signal(1 << 31)?;
        reached(&semaphore.at(1 << 32))?;
        holds(&buffer, &[1; 4])?;
        semaphore.signal(1 << 63)?;
        reached(&semaphore.at(u64::MAX))?;
        holds(&buffer, &[2; 4])
    });
}

fn waits(s: &mut Topic<'_>) {
    s.case("a wait for a value that has been passed returns at once", |_| {
        Ok(Semaphore::new(5).wait(4, Duration::ZERO)?)
    });
    s.case("a zero time-out only looks, and says where the semaphore is", |_| {
        refused(Semaphore::new(4).wait(9, Duration::ZERO), Code::DeadlineExceeded, &["4", "9"])
    });
    s.case("a time-out is never cut short", |_| {
        let began = Instant::now();
        refused(Semaphore::new(0).wait(1, MOMENT), Code::DeadlineExceeded, &[])?;
        check(began.elapsed() >= MOMENT, "the whole time-out to pass")
    });
    s.case("a deadline ends a wait, even one that has passed", |_| {
        let deadline = Instant::now() + MOMENT;
        refused(Semaphore::new(0).wait(1, deadline), Code::DeadlineExceeded, &[])?;
        check(Instant::now() >= deadline, "the deadline to pass")?;
        refused(Semaphore::new(0).wait(1, deadline), Code::DeadlineExceeded, &[])
    });
    s.case("the longest time-out doesn't overflow", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        on_threads(2, |n| match n {
            0 => Ok(chain.last.wait(Duration::MAX)?),
            _ => pending(&chain.last).and_then(|()| Ok(chain.trigger.signal()?)),
        })
    });
    s.case("a wait that timed out can be made again", |t| {
        let mut chain = t.chain();
        chain.then(Queue::barrier)?;
        pending(&chain.last)?;
        chain.run()
    });
    s.case("a signal beyond the value wakes a waiting thread", |_| {
        let semaphore = Semaphore::new(0);
        on_threads(2, |n| match n {
            0 => reached(&semaphore.at(2)),
            _ => pending(&semaphore.at(2)).and_then(|()| Ok(semaphore.signal(10)?)),
        })
    });
    s.case("a signal short of the value wakes nobody", |_| {
        let (semaphore, woken) = (Semaphore::new(0), point());
        on_threads(2, |n| {
            if n == 0 {
                reached(&semaphore.at(5))?;
                return Ok(woken.signal()?);
            }
            semaphore.signal(4)?;
            let still = pending(&woken);
            semaphore.signal(5)?;
            still
        })
    });
    s.case("one signal from the device wakes every thread that waits", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        on_threads(5, |n| match n {
            0 => pending(&chain.last).and_then(|()| Ok(chain.trigger.signal()?)),
            _ => reached(&chain.last).and_then(|()| holds(&buffer, &[1; 4])),
        })
    });
    s.case("two threads play ping-pong without losing a wake-up", |_| {
        let semaphore = Semaphore::new(0);
        on_threads(2, |n| {
            (u64::from(n)..400).step_by(2).try_for_each(|turn| {
                reached(&semaphore.at(turn))?;
                Ok(semaphore.signal(turn + 1)?)
            })
        })?;
        same(semaphore.query()?, 400)
    });
}

fn failures(s: &mut Topic<'_>) {
    s.case("a failure keeps its code and message", |_| {
        let semaphore = Semaphore::new(0);
        semaphore.fail(planted());
        refused(semaphore.query(), Code::DataLoss, &["the planted cause"])
    });
    s.case("the first cause of failure stays", |_| {
        let semaphore = Semaphore::new(0);
        semaphore.fail(planted());
        semaphore.fail(Error::new(Code::Aborted, "a later cause"));
        poisoned(&semaphore.at(1))
    });
    s.case("a signal can't undo a failure", |_| {
        let semaphore = Semaphore::new(0);
        semaphore.fail(planted());
        refused(semaphore.signal(1), Code::DataLoss, &[])?;
        poisoned(&semaphore.at(1))
    });
    s.case("a failure also answers waits for values that were reached", |_| {
        let semaphore = Semaphore::new(5);
        semaphore.fail(planted());
        poisoned(&semaphore.at(1))
    });
    s.case("a failure wakes every waiting thread with its cause", |_| {
        let semaphore = Semaphore::new(0);
        on_threads(4, |n| match n {
            0 => pending(&semaphore.at(1)).map(|()| semaphore.fail(planted())),
            _ => poisoned(&semaphore.at(n.into())),
        })
    });
}
