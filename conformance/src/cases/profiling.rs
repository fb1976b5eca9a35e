//! Profiles, and the traces that they write.

use serde_json::Value;

use super::prelude::*;

/// The slices of one category in a trace, which must be well-formed.
#[track_caller]
fn slices(trace: &str, category: &str) -> Outcome<Vec<Value>> {
    let trace: Value = serde_json::from_str(trace).map_err(|cause| failure(cause))?;
    let events = trace["traceEvents"].as_array().ok_or_else(|| failure("no `traceEvents`"))?;
    let slices: Vec<_> = events.iter().filter(|it| it["cat"] == category).cloned().collect();
    for slice in &slices {
        let timed = ["ts", "dur"].iter().all(|key| slice[key].as_f64().is_some_and(|it| it >= 0.0));
        check(timed && slice["ph"] == "X" && slice["tid"].is_u64(), format!("a slice: {slice}"))?;
    }
    Ok(slices)
}

fn names(slices: &[Value]) -> Vec<&str> {
    slices.iter().map(|slice| slice["name"].as_str().unwrap_or("")).collect()
}

#[track_caller]
fn profile(t: &Rig, mode: ProfileMode, work: impl FnOnce() -> Outcome) -> Outcome<Profile> {
    t.device.begin_profiling(mode, None)?;
    let outcome = work();
    let profile = t.device.end_profiling()?;
    outcome.map(|()| profile)
}

#[track_caller]
fn queue_slices(t: &Rig, work: impl FnOnce() -> Outcome) -> Outcome<Vec<Value>> {
    slices(&profile(t, ProfileMode::Queue, work)?.to_json(), "queue")
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a profile of nothing is a trace that parses", |t| {
        same(queue_slices(t, || Ok(()))?.len(), 0)
    });
    s.case("each queue operation is a slice with its name, in order", |t| {
        let (a, b, mut chain) = (t.zeros(4)?, t.zeros(4)?, t.chain());
        let slices = queue_slices(t, || {
            chain.then(|q, w, s| q.fill(w, s, &a, &[1]))?;
            chain.then(|q, w, s| q.copy(w, s, &a, &b))?;
            chain.then(|q, w, s| q.host_call(w, s, || Ok(())))?;
            chain.then(Queue::barrier)?;
            chain.run()
        })?;
        same(names(&slices), ["fill", "copy", "host call", "barrier"])?;
        holds(&b, &[1; 4])
    });
    s.case("a slice lasts as long as its operation", |t| {
        let call = || {
            thread::sleep(Duration::from_millis(5));
            Ok(())
        };
        let slices = queue_slices(t, || t.run(|q, wait, done| q.host_call(wait, done, call)))?;
        check(slices[0]["dur"].as_f64() >= Some(5000.0), format!("5000 µs in {}", slices[0]))
    });
    s.case("a slice shows its affinity, and whether it failed", |t| {
        let (queue, done) = (t.device.queue_with_affinity(QueueAffinity::from_mask(6)?), point());
        let slices = queue_slices(t, || {
            queue.host_call(&now(), &done, || Err(planted()))?;
            poisoned(&done)
        })?;
        same(&slices[0]["args"], &serde_json::json!({"affinity": "0x6", "failed": true}))
    });
    s.case("operations that overlap are on different tracks", |t| {
        let (started, release, done) = (point(), point(), point());
        let (began, released) = (started.clone(), release.clone());
        let slices = queue_slices(t, || {
            t.queue.host_call(&now(), &done, move || {
                began.signal().and(released.wait(Timeout::Never))
            })?;
            reached(&started)?;
            t.run(Queue::barrier)?;
            release.signal()?;
            reached(&done)
        })?;
        check(slices[0]["tid"] != slices[1]["tid"], "two tracks")
    });
    s.case("work before it, after it or on another device is left out", |t| {
        let other = t.other()?;
        queue_slices(t, || t.run(Queue::barrier))?;
        t.run(Queue::barrier)?;
        same(queue_slices(t, || other.run(Queue::barrier))?.len(), 0)
    });
    s.case("a flush writes the trace so far, and the end writes all of it", |t| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("trace.json");
        t.device.begin_profiling(ProfileMode::Queue, Some(&path))?;
        t.run(Queue::barrier)?;
        t.device.flush_profiling()?;
        same(slices(&std::fs::read_to_string(&path)?, "queue")?.len(), 1)?;
        t.run(Queue::barrier)?;
        t.device.end_profiling()?;
        same(slices(&std::fs::read_to_string(&path)?, "queue")?.len(), 2)
    });
    s.case("a path that can't be written is reported at the start", |t| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("absent").join("trace.json");
        fails(t.device.begin_profiling(ProfileMode::Queue, Some(&path)), &["trace.json"])?;
        refused(t.device.end_profiling(), Code::FailedPrecondition, &[])
    });
    s.case("it can't be begun twice", |t| {
        let again = || t.device.begin_profiling(ProfileMode::Dispatch, None);
        queue_slices(t, || refused(again(), Code::FailedPrecondition, &["already"])).map(drop)
    });
    s.case("it can't be flushed or ended before it is begun", |t| {
        refused(t.device.flush_profiling(), Code::FailedPrecondition, &["begin"])?;
        refused(t.device.end_profiling(), Code::FailedPrecondition, &["begin"])
    });
    s.case("transfers are right in dispatch mode, and are not taken for kernels", |t| {
        let buffer = t.zeros(6)?;
        let profile = profile(t, ProfileMode::Dispatch, || {
            t.commands(|c| {
                c.fill(buffer.range(0, 3), &[1])?;
                c.barrier()?;
                c.copy(buffer.range(0, 3), buffer.range(3, 3))
            })
        })?;
        same(profile.kernels().len(), 0)?;
        holds(&buffer, &[1; 6])
    });
}

/// Profiles a long `churn` and then two `increment`s, and checks what they computed.
#[track_caller]
fn three_dispatches(t: &Rig, mode: ProfileMode) -> Outcome<Profile> {
    const CONSTANTS: [u32; 2] = [20_000, 1_664_525];
    let (churn, increment, buffer) = (t.kernel("churn")?, t.kernel("increment")?, t.words(&[7])?);
    let commands = t.record(|c| {
        c.begin_debug_group("outer")?;
        c.dispatch(&churn, [1; 3], &CONSTANTS, &[(&buffer).into()])?;
        c.begin_debug_group("in \"quotes\"")?;
        for _ in 0..2 {
            c.barrier()?;
            c.dispatch(&increment, [1; 3], &[], &[(&buffer).into()])?;
        }
        c.end_debug_group().and(c.end_debug_group())
    })?;
    let profile = profile(t, mode, || t.execute(&commands, &[]))?;
    holds_words(&buffer, &[churned(7, CONSTANTS).wrapping_add(2)])?;
    Ok(profile)
}

fn timed(t: &Rig) -> Outcome<Profile> {
    needs(t.has(Features::TIMESTAMPS), "the device doesn't time its dispatches")?;
    three_dispatches(t, ProfileMode::Dispatch)
}

pub(super) fn dispatches(s: &mut Topic<'_>) {
    s.case("queue mode times no kernel", |t| {
        let profile = three_dispatches(t, ProfileMode::Queue)?;
        same(profile.kernels().len(), 0)?;
        same(names(&slices(&profile.to_json(), "queue")?), ["execute"])
    });
    s.case("dispatch mode counts each kernel's dispatches", |t| {
        let mut counts: Vec<_> =
            timed(t)?.kernels().into_iter().map(|it| (it.name, it.dispatches)).collect();
        counts.sort();
        same(counts, [("churn".to_owned(), 1), ("increment".to_owned(), 2)])
    });
    s.case("a kernel takes some time, and no more than has passed", |t| {
        let began = Instant::now();
        let total: Duration = timed(t)?.kernels().iter().map(|kernel| kernel.total).sum();
        let passed = began.elapsed();
        check(!total.is_zero() && total <= passed, format!("up to {passed:?}, found {total:?}"))
    });
    s.case("dispatches are slices in order, each with its innermost debug group", |t| {
        let slices = slices(&timed(t)?.to_json(), "dispatch")?;
        same(names(&slices), ["churn", "increment", "increment"])?;
        let groups: Vec<_> = slices.iter().map(|slice| slice["args"]["group"].as_str()).collect();
        same(groups, ["outer", "in \"quotes\"", "in \"quotes\""].map(Some))
    });
}
