//! What the C table demands of a driver beyond right bytes: completion, progress, re-entry, threads
//! and giving memory back.

use super::prelude::*;

/// Queues a fill of byte `n` with `n + 1` for each `n`, in no order, and returns all their signals.
fn scatter(t: &Rig, wait: &Fence, buffer: &Buffer) -> Result<Fence> {
    let mut all = now();
    for at in 0..buffer.len() {
        let done = point();
        t.queue.fill(wait, &done, buffer.range(at, 1), &[at as u8 + 1])?;
        all.extend(&done);
    }
    Ok(all)
}

fn resident_bytes() -> Outcome<usize> {
    let statistics = memory_stats::memory_stats();
    statistics
        .map(|it| it.physical_mem)
        .ok_or_else(|| failure("can't measure the process's memory"))
}

pub(super) fn cases(s: &mut Topic<'_>) {
    completion(s);
    leaks(s);
}

fn completion(s: &mut Topic<'_>) {
    s.case("every submission is completed exactly once", |t| {
        // The host takes a second completion for a lost device; closing shows a late one.
        let (fresh, interceptor) = t.intercepted()?;
        let buffer = fresh.zeros(200)?;
        let before = interceptor.submissions.load(SeqCst);
        reached(&scatter(&fresh, &now(), &buffer)?)?;
        same(interceptor.submissions.load(SeqCst) - before, 200)?;
        holds(&buffer, &Vec::from_iter(1..=200))?;
        thread::sleep(Duration::from_millis(20));
        fresh.device.check_alive()?;
        drop((buffer, fresh));
        eventually("the device to close", || interceptor.is_closed())
    });
    s.case("a submission completes with no further call from the host", |t| {
        let (buffer, done) = (t.zeros(t.at_most(1 << 20))?, point());
        t.queue.fill(&now(), &done, &buffer, &[1])?;
        eventually("the fill to complete unaided", || done.is_reached().unwrap_or(true))?;
        reached(&done)
    });
    s.case("a device that has been idle takes up new work unaided", |t| {
        let buffer = t.zeros(t.at_most(1 << 20))?;
        [1, 5, 60].into_iter().try_for_each(|pause| {
            thread::sleep(Duration::from_millis(pause));
            let done = point();
            t.queue.fill(&now(), &done, &buffer, &[1])?;
            eventually("the fill to complete unaided", || done.is_reached().unwrap_or(true))?;
            reached(&done)
        })
    });
    s.case("work goes on after the thread that waited for it has timed out", |t| {
        let (buffer, mut chain) = (t.zeros(t.at_most(4 << 20))?, t.chain());
        (1..=8).try_for_each(|n| chain.then(|q, w, s| q.fill(w, s, &buffer, &[n])))?;
        chain.trigger.signal()?;
        // Whether this wait is long enough depends on the device; either way the work must end.
        let _ = chain.last.wait(Duration::from_micros(200));
        eventually("the work to complete", || chain.last.is_reached().unwrap_or(true))?;
        holds(&buffer.subspan(buffer.len() - 4, 4)?, &[8; 4])
    });
    s.case("all of a submission's writes are visible at its completion", |t| {
        let (buffer, size) = (t.zeros(t.at_most(4 << 20))?, t.at_most(4 << 20));
        let (bytes, zeros) = (HostBytes::zeroed(size)?, vec![0; size]);
        (1..=3).try_for_each(|n| {
            bytes.write(0, &zeros)?;
            t.run(|q, w, s| q.fill(w, s, &buffer, &[n]))?;
            holds(&buffer.subspan(size as u64 - 4, 4)?, &[n; 4])?;
            t.run(|q, w, s| q.write(w, s, &buffer, &File::from_memory(bytes.clone()), 0))?;
            host_holds(&bytes.slice(size as u64 - 4, 4)?, &[n; 4])
        })
    });
    s.case("one operation moves 48 MiB from or to host memory", |t| {
        let size = t.at_most((48 << 20) + 3);
        let buffer = t.device.allocator().allocate(ANY_USE, size as u64)?;
        let (source, target) = (HostBytes::read_only(noise(size, 1)), HostBytes::zeroed(size)?);
        t.run(|q, wait, done| q.read(wait, done, &File::from_memory(source), 0, &buffer))?;
        t.run(|q, wait, done| q.write(wait, done, &buffer, &File::from_memory(target.clone()), 0))?;
        host_holds(&target, &noise(size, 1))
    });
    s.case("host memory is no longer read after completion", |t| {
        let size = t.at_most(1 << 20);
        let (bytes, buffer) = (HostBytes::writable(noise(size, 1)), t.zeros(size)?);
        t.run(|q, wait, done| q.read(wait, done, &File::from_memory(bytes.clone()), 0, &buffer))?;
        bytes.write(0, &vec![0; size])?;
        holds(&buffer, &noise(size, 1))
    });
    s.case("the host can submit, allocate and free from inside a completion", |t| {
        // A write to host memory never starts early, so each of these begins in a completion.
        let (buffer, file, mut chain) = (t.zeros(8)?, HostBytes::zeroed(8)?, t.chain());
        for round in 1..=10 {
            let transient = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 8 + round * 24))?;
            chain.then(|q, w, s| q.fill(w, s, &transient, &[round as u8]))?;
            chain.then(|q, w, s| q.copy(w, s, transient.range(0, 8), &buffer))?;
            chain.then(|q, w, s| q.write(w, s, &buffer, &File::from_memory(file.clone()), 0))?;
        }
        t.device.allocator().trim();
        chain.run()?;
        host_holds(&file, &[10; 8])
    });
    s.case("an in-order device runs submissions in the order of their calls", |t| {
        needs(t.has(Features::IN_ORDER), "the device's queue is not in order")?;
        // Nothing orders these but the calls.
        let (buffer, mut all) = (t.zeros(t.at_most(1 << 20))?, now());
        for n in 0..64 {
            let done = point();
            t.queue.fill(&now(), &done, buffer.range(n, WHOLE_BUFFER), &[n as u8])?;
            all.extend(&done);
        }
        reached(&all)?;
        holds(&buffer.subspan(0, 64)?, &Vec::from_iter(0..64))
    });
    s.case("a dependent submission is handed over early only to an in-order device", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let (source, target, mut chain) = (fresh.zeros(4)?, fresh.zeros(4)?, fresh.chain());
        chain.then(|q, w, s| q.fill(w, s, &source, &[1]))?;
        chain.then(|q, w, s| q.copy(w, s, &source, &target))?;
        let before = interceptor.submissions.load(SeqCst);
        interceptor.hold();
        chain.trigger.signal()?;
        let handed_over = interceptor.submissions.load(SeqCst) - before;
        interceptor.release();
        same(handed_over, if t.has(Features::IN_ORDER) { 2 } else { 1 })?;
        reached(&chain.last)?;
        holds(&target, &[1; 4])
    });
    s.case("unordered submissions that write bytes of one word all land", |t| {
        let (buffer, trigger) = (t.zeros(128)?, point());
        let all = scatter(t, &trigger, &buffer)?;
        trigger.signal()?;
        reached(&all)?;
        holds(&buffer, &Vec::from_iter(1..=128))
    });
    s.case("threads submit and wait at once", |t| {
        on_threads(6, |n| {
            let (source, target) = (t.zeros(t.at_most(32 << 10))?, t.zeros(8)?);
            (0..20).try_for_each(|round| {
                let mut chain = t.chain();
                chain.then(|q, w, s| q.fill(w, s, &source, &[n, round]))?;
                chain.then(|q, w, s| q.copy(w, s, source.range(source.len() - 8, 8), &target))?;
                chain.run()?;
                holds(&target, &[n, round].repeat(4))
            })
        })
    });
    s.case("work outlives the thread that submitted it", |t| {
        let (buffer, done) = (t.zeros(t.at_most(1 << 20))?, point());
        on_threads(1, |_| Ok(t.queue.fill(&now(), &done, &buffer, &[4])?))?;
        reached(&done)?;
        holds(&buffer, &vec![4; buffer.len() as usize])
    });
    s.case("a thread that the driver has borrowed comes back at its deadline", |t| {
        let (buffer, mut chain) = (t.zeros(4)?, t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        refused(chain.last.wait(Duration::from_millis(30)), Code::DeadlineExceeded, &[])?;
        chain.run()
    });
    s.case("a thread that the driver has borrowed comes back when the host signals", |t| {
        let (buffer, trigger, steps) = (t.zeros(4)?, point(), Semaphore::new(0));
        t.queue.fill(&trigger, &steps.at(2), &buffer, &[1])?;
        on_threads(2, |n| match n {
            0 => reached(&steps.at(1)),
            _ => pending(&steps.at(1)).and_then(|()| Ok(steps.signal(1)?)),
        })?;
        trigger.signal()?;
        reached(&steps.at(2))
    });
}

fn leaks(s: &mut Topic<'_>) {
    s.case("freed buffers give their memory back", |t| {
        let size = t.at_most(8 << 20);
        let cycle = |rounds: usize| {
            (0..rounds).try_for_each(|_| -> Outcome {
                let buffer = t.device.allocator().allocate(ANY_USE, size as u64)?;
                t.run(|q, wait, done| q.fill(wait, done, &buffer, &[1, 2, 3, 4]))?;
                drop(buffer);
                t.device.allocator().trim();
                Ok(())
            })
        };
        cycle(2)?;
        let (before, rounds) = (resident_bytes()?, ((256 << 20) / size).min(4096));
        cycle(rounds)?;
        // An allocator may keep a block or two; a leak keeps everything.
        let (grown, allowed) = (resident_bytes()?.saturating_sub(before), rounds * size / 2);
        let (total, most) = ((rounds * size) >> 20, allowed.max(4 << 20));
        let found = format!("{total} MiB to be freed, but the process grew by {} MiB", grown >> 20);
        check(grown <= most, found)
    });
    s.case("finished submissions give their memory back", |t| {
        let size = t.at_most(2 << 20);
        let (buffer, file) =
            (t.zeros(size)?, File::from_memory(HostBytes::writable(vec![1; size])));
        let cycle = |rounds: usize| {
            (0..rounds).try_for_each(|_| {
                t.run(|q, wait, done| q.read(wait, done, &file, 0, &buffer))?;
                t.run(|q, wait, done| q.write(wait, done, &buffer, &file, 0))
            })
        };
        cycle(4)?;
        let before = resident_bytes()?;
        cycle(64)?;
        let grown = resident_bytes()?.saturating_sub(before);
        let found = format!("no growth over 128 transfers, found {} MiB", grown >> 20);
        check(grown <= (size * 32).max(4 << 20), found)
    });
    #[cfg(target_os = "linux")]
    s.case("closing a device ends its threads", |t| {
        let threads = || std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
        let cycle = || -> Outcome {
            let fresh = t.fresh()?;
            let buffer = fresh.zeros(fresh.at_most(4 << 20))?;
            fresh.run(|q, wait, done| q.fill(wait, done, &buffer, &[1]))
        };
        // The first may start threads that a library keeps for the life of the process, and those
        // of earlier host calls end when they have been idle for a while.
        cycle()?;
        thread::sleep(Duration::from_millis(300));
        let before = threads();
        (0..3).try_for_each(|_| cycle())?;
        // A thread is still listed for a moment after it has been joined.
        let more = |_| {
            thread::sleep(Duration::from_millis(10));
            threads().saturating_sub(before)
        };
        let ended = (0..300).map(more).any(|more| more < 3);
        check(ended, format!("three closed devices to leave none, found {} more threads", more(0)))
    });
}
