//! Proves that the suite can fail: it catches each fault that is planted in a good driver.

mod faulty;

use std::time::Duration;

use halvik_conformance::{Isolation, Registry, Report, Suite, Verdict};

/// Short, for the faults that hang; the cases that run with it take milliseconds.
const BRIEF: Duration = Duration::from_secs(4);

fn run(fault: &str, filter: &str, limit: Duration) -> Report {
    let mut registry = Registry::new();
    registry.register(faulty::PLUGIN).unwrap();
    let suite = Suite::new(&registry, &format!("faulty?fault={fault}"));
    suite.filter(filter).time_limit(limit).seed(5).isolation(Isolation::ThisTest).run().unwrap()
}

fn failures(report: &Report) -> Vec<&str> {
    let messages = report.cases.iter().filter_map(|case| match &case.verdict {
        Verdict::Failed(message) => Some(message.as_str()),
        _ => None,
    });
    messages.collect()
}

/// Every case that matches passes without the fault, and with it fails and shows `symptom`.
fn catches(fault: &str, case: &str, symptom: &str) {
    let sound = run("none", case, Suite::DEFAULT_TIME_LIMIT);
    assert_eq!(sound.failed(), 0, "{sound}");
    let report =
        run(fault, case, if symptom == "hung" { BRIEF } else { Suite::DEFAULT_TIME_LIMIT });
    assert_eq!(report.failed(), report.cases.len(), "{report}");
    assert!(failures(&report).iter().all(|message| message.contains(symptom)), "{report}");
}

macro_rules! faults {
    ($($(#[$only:meta])* $fault:ident: $case:literal => $symptom:literal,)*) => {$(
        #[test]
        $(#[$only])*
        fn $fault() {
            catches(&stringify!($fault).replace('_', "-"), $case, $symptom);
        }
    )*};
}

faults! {
    signals_early: "writes are visible at its completion" => "wrong",
    drops_last_byte: "copy: a whole buffer arrives" => "from index 63",
    writes_one_more: "fill: a byte goes to any offset" => "from index 1,",
    ignores_offset: "update: bytes go to any offset" => "wrong",
    shortens_patterns: "fill: an 8-byte pattern" => "from index 4,",
    skips_barriers: "a barrier shows a write to the read" => "wrong",
    completes_twice: "completed exactly once" => "twice",
    needs_a_waiter: "completes with no further call" => "hung",
    completes_under_a_lock: "from inside a completion" => "hung",
    claims_order: "in the order of their calls" => "wrong",
    leaks_buffers: "freed buffers give their memory back" => "the process grew",
    #[cfg(target_os = "linux")]
    leaks_threads: "closing a device ends its threads" => "more threads",
    aborts_on_close: "a device that was never used closes" => "crashed",
    ignores_options: "an unknown option is refused" => "it succeeded",
    swallows_errors: "noise is an error" => "it succeeded",
    imports_a_copy: "land in the host's own memory" => "wrong",
    swaps_constants: "a kernel gets its constants" => "wrong",
    ignores_binding_offset: "a binding starts at its offset" => "wrong",
    ignores_counts_offset: "the buffer that the kernel writes, beside" => "wrong",
    clamps_workgroups: "over 65,535 workgroups in x" => "from index 65535",
    forgets_timestamps: "counts each kernel's dispatches" => "found []",
}

/// The fault fails some cases, and one after them passes.
fn goes_on_after(fault: &str, filter: &str, limit: Duration, symptom: &str) {
    let report = run(fault, filter, limit);
    assert!(report.failed() > 0, "{report}");
    assert!(failures(&report).iter().all(|message| message.contains(symptom)), "{report}");
    let first = report.cases.iter().position(|case| case.verdict != Verdict::Passed).unwrap();
    assert!(report.cases[first..].iter().any(|case| case.verdict == Verdict::Passed), "{report}");
    assert_eq!(report.cases.len(), run("none", filter, Suite::DEFAULT_TIME_LIMIT).passed());
}

#[test]
fn a_crash_fails_its_case_and_the_run_goes_on() {
    let symptom = if cfg!(unix) { "SIGSEGV" } else { "crashed" };
    goes_on_after("segfaults", "fill: ", Suite::DEFAULT_TIME_LIMIT, symptom);
}

#[test]
fn a_hang_fails_its_case_and_the_run_goes_on() {
    goes_on_after("never-completes", "fill: an ", BRIEF, "hung");
}

#[test]
fn a_hang_on_a_thread_fails_its_case_and_the_run_goes_on() {
    // The only test that opens a device in this process, so the only fault that it has.
    let mut registry = Registry::new();
    registry.register(faulty::PLUGIN).unwrap();
    let suite = Suite::new(&registry, "faulty?fault=never-completes").filter("fill: an ");
    let report = suite.time_limit(BRIEF).isolation(Isolation::Thread).run().unwrap();
    assert!(matches!(&report.cases[0].verdict, Verdict::Failed(why) if why.contains("hung")));
    assert_eq!((report.failed(), report.passed()), (1, 1), "{report}");
}

#[test]
fn a_driver_that_takes_ever_more_memory_is_stopped() {
    let mut registry = Registry::new();
    registry.register(faulty::PLUGIN).unwrap();
    let suite = Suite::new(&registry, "faulty?fault=hoards").filter("fill: a byte goes to any");
    let report = suite.memory_limit(64 << 20).isolation(Isolation::ThisTest).run().unwrap();
    assert_eq!(failures(&report), ["it took more than 64 MiB of memory"]);
}

#[test]
fn a_crash_as_the_device_closes_fails_the_last_case() {
    let report = run("aborts-on-close", "fill: a byte", Suite::DEFAULT_TIME_LIMIT);
    assert_eq!((report.passed(), report.failed()), (1, 1), "{report}");
}

#[test]
fn a_random_graph_that_fails_is_shrunk_and_gives_its_seed() {
    let report = run("drops-last-byte", "graphs of transfers", Suite::DEFAULT_TIME_LIMIT);
    let message = failures(&report)[0];
    assert!(message.contains("of seed 5, shrunk from 40 operations"), "{message}");
    assert!(message.contains("  0: Copy {") && !message.contains("  1: "), "{message}");
}
