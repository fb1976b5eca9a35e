//! The suite as a driver's own tests use it.

use halvik_conformance::{Isolation, Registry, Suite, assert_conforms};
use halvik_driver_cpu::PLUGIN;
use halvik_hal::Code;

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register(PLUGIN).unwrap();
    registry
}

#[test]
fn one_line_holds_a_driver_to_the_whole_suite() {
    let report = assert_conforms(PLUGIN, "local-task?workers=3");
    assert!(report.passed() >= 250, "{report}");
}

#[test]
fn a_filter_picks_cases_in_any_case_of_letter_and_progress_names_each() {
    let (registry, mut seen) = (registry(), Vec::new());
    let suite = Suite::new(&registry, "local-sync").filter("FILL: A").isolation(Isolation::Thread);
    let report =
        suite.run_with_progress(|it| seen.push((it.done.len(), it.case.to_owned()))).unwrap();
    assert!(report.passed() > 3 && report.failed() == 0, "{report}");
    assert!(report.cases.iter().all(|case| case.name.starts_with("fill: a")));
    assert_eq!(seen, Vec::from_iter(report.cases.into_iter().map(|case| case.name).enumerate()));
}

#[test]
fn a_run_that_can_check_nothing_is_an_error() {
    let registry = registry();
    let suite = |device| Suite::new(&registry, device).isolation(Isolation::ThisTest);
    let error = suite("local-sync").filter("no such case").run().unwrap_err();
    assert!(
        error.code() == Code::NotFound && error.message().contains("no such case"),
        "{error:?}"
    );
    let error = suite("local-sync://7").run().unwrap_err();
    assert!(error.code() == Code::NotFound && error.message().contains("no device 7"), "{error:?}");
}
