//! The side that touches the driver: it runs cases on one device until one fails.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use halvik_base::Error;
use halvik_loader::Registry;

use super::message::{Event, MARK, Request, VARIABLE};
use crate::Verdict;
use crate::cases::{self, Case};
use crate::rig::{Kernels, Rig, Stop};

/// If this process is a child that a [`Suite`](crate::Suite) started, runs its cases and ends it.
///
/// [`Suite::run`](crate::Suite::run) begins with this. Call it sooner to spare the children work
/// that only the parent needs, such as listing devices.
pub fn serve_if_worker(registry: &Registry) {
    let Some(request) = env::var(VARIABLE).ok().and_then(|text| Request::decode(&text)) else {
        return;
    };
    // The parent holds the other end, so a hung worker doesn't outlive a parent that is killed.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    });
    let limit = request.memory_limit;
    thread::spawn(move || watch_memory(limit));
    serve(registry, &request, tell_parent);
    process::exit(0)
}

fn tell_parent(event: Event) -> bool {
    let line = format!("{MARK}{}\n", event.encode());
    let mut output = io::stdout().lock();
    output.write_all(line.as_bytes()).and_then(|()| output.flush()).is_ok()
}

/// Fails the running case if the process outgrows `limit`. The parent then ends the process.
fn watch_memory(limit: u64) {
    while memory_stats::memory_stats().is_none_or(|it| it.physical_mem as u64 <= limit) {
        thread::sleep(Duration::from_millis(200));
    }
    let why = format!("it took more than {} MiB of memory", limit >> 20);
    tell_parent(Event::Ended(Verdict::Failed(why), Duration::ZERO));
}

/// `tell` says whether anyone still listens.
pub(super) fn serve(registry: &Registry, request: &Request, tell: impl Fn(Event) -> bool) {
    // Closing a device that has failed could hang or crash, which would hide the first cause.
    let opened = Rig::open(registry, &request.device, request.seed).and_then(|rig| {
        let read = |folder| Kernels::read(folder, &rig.device.info().formats);
        Ok((request.kernels.as_deref().map_or(Ok(&[][..]), read)?, ManuallyDrop::new(rig)))
    });
    let (supplied, mut rig) = match opened {
        Ok(opened) => opened,
        Err(cause) => {
            tell(Event::Refused(cause));
            return;
        }
    };
    let filter = request.filter.to_lowercase();
    let mut cases = cases::all(rig.device.info(), supplied);
    cases.retain(|case| case.name.to_lowercase().contains(&filter));
    let names = cases.iter().map(|case| case.name.clone()).collect();
    tell(Event::Opened { device_name: rig.device.info().name.clone(), cases: names });

    let Some((last, others)) = cases.get(request.first..).and_then(<[_]>::split_last) else {
        return drop(ManuallyDrop::into_inner(rig));
    };
    for case in others {
        let began = Instant::now();
        let verdict = run(&mut rig, case);
        let failed = matches!(verdict, Verdict::Failed(_));
        if !tell(Event::Ended(verdict, began.elapsed())) || failed {
            return;
        }
    }
    let began = Instant::now();
    let verdict = run(&mut rig, last);
    // Closing counts as part of the last case, so that a hang or crash in it is reported.
    if !matches!(verdict, Verdict::Failed(_)) {
        drop(ManuallyDrop::into_inner(rig));
    }
    tell(Event::Ended(verdict, began.elapsed()));
}

fn run(rig: &mut Rig, case: &Case) -> Verdict {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        rig.kernels = case.kernels.clone()?;
        let outcome = (case.body)(rig);
        if !matches!(outcome, Err(Stop::Failed(_))) {
            rig.check_at_rest()?;
        }
        outcome
    }));
    match outcome {
        Ok(Ok(())) => Verdict::Passed,
        Ok(Err(Stop::Skipped(reason))) => Verdict::Skipped(reason),
        Ok(Err(Stop::Failed(message))) => Verdict::Failed(message),
        Err(payload) => Verdict::Failed(Error::from_panic("the case", &*payload).to_string()),
    }
}
