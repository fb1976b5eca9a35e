//! A finished profile, its totals, and its form as a trace that Perfetto opens.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use serde_json::{Value, json};

use crate::affinity::QueueAffinity;

/// About 100 MB of memory, and as large a trace as a viewer opens with ease.
const MOST_EVENTS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(super) enum Track {
    Queue { affinity: QueueAffinity, failed: bool },
    Dispatch { group: Option<String> },
}

#[derive(Clone, Debug)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) start: Duration,
    pub(super) end: Duration,
    pub(super) track: Track,
}

/// The time that one kernel took in a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's name.
    pub name: String,
    /// How often it was dispatched.
    pub dispatches: u64,
    /// The time of all those dispatches.
    pub total: Duration,
}

/// What a device did between [`begin_profiling`](crate::Device::begin_profiling) and
/// [`end_profiling`](crate::Device::end_profiling), up to a million events.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) device: String,
    pub(super) events: Vec<Event>,
    pub(super) dropped: u64,
}

impl Profile {
    pub(super) fn push(&mut self, event: Event) {
        match self.events.len() < MOST_EVENTS {
            true => self.events.push(event),
            false => self.dropped += 1,
        }
    }

    /// How many events came after the millionth, and were left out.
    pub fn dropped_events(&self) -> u64 {
        self.dropped
    }

    /// The kernels that were timed, the one that took longest first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut totals = BTreeMap::<&str, (u64, Duration)>::new();
        for event in self.events.iter().filter(|it| matches!(it.track, Track::Dispatch { .. })) {
            let (dispatches, total) = totals.entry(&event.name).or_default();
            *dispatches += 1;
            *total += event.end - event.start;
        }
        let mut kernels: Vec<_> = totals
            .into_iter()
            .map(|(name, (dispatches, total))| KernelTime { name: name.into(), dispatches, total })
            .collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.total));
        kernels
    }

    /// The profile in Chrome's trace event format.
    pub fn to_json(&self) -> String {
        let metadata = |kind: &str, thread: usize, name: &str| json!({"ph": "M", "name": kind, "pid": 1, "tid": thread, "args": {"name": name}});
        let mut lines = vec![metadata("process_name", 0, &self.device).to_string()];
        let mut events: Vec<_> = self.events.iter().collect();
        events.sort_by_key(|event| event.start);

        // Slices of one thread must not overlap, so concurrent events each take a lane of their own.
        let mut lanes = [BinaryHeap::<Reverse<(Duration, usize)>>::new(), BinaryHeap::new()];
        let mut lane_count = 0;
        for event in events {
            let (kind, category, args) = describe(&event.track);
            let free = lanes[kind].peek().is_some_and(|Reverse((end, _))| *end <= event.start);
            let reused = if free { lanes[kind].pop() } else { None };
            let lane = reused.map(|Reverse((_, lane))| lane).unwrap_or_else(|| {
                lane_count += 1;
                lines.push(metadata("thread_name", lane_count, category).to_string());
                lane_count
            });
            lanes[kind].push(Reverse((event.end, lane)));
            let microseconds = |time: Duration| time.as_nanos() as f64 / 1000.0;
            let slice = json!({
                "ph": "X", "name": event.name, "cat": category, "pid": 1, "tid": lane, "args": args,
                "ts": microseconds(event.start), "dur": microseconds(event.end - event.start),
            });
            lines.push(slice.to_string());
        }
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
    }
}

/// A track's set of lanes, its category, and the details that a viewer shows.
fn describe(track: &Track) -> (usize, &'static str, Value) {
    match track {
        Track::Queue { affinity, failed } => {
            (0, "queue", json!({"affinity": format!("{:#x}", affinity.mask()), "failed": failed}))
        }
        Track::Dispatch { group: Some(group) } => (1, "dispatch", json!({"group": group})),
        Track::Dispatch { group: None } => (1, "dispatch", json!({})),
    }
}
