//! Every built-in driver passes the conformance suite, linked in and as a plugin, and
//! `halvik conformance` reports as it says.

use std::env::{self, consts};
use std::process::{Command, Output};

use serde_json::Value;

fn conformance(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_halvik"));
    command.arg("conformance").args(arguments).env_remove("HALVIK_DRIVER_PATH");
    command
}

fn run(arguments: &[&str]) -> Output {
    conformance(arguments).output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The flag that loads a driver crate's shared library, which Cargo builds beside this test.
fn plugin(name: &str) -> String {
    let file = format!("{}halvik_driver_{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    let test = env::current_exe().unwrap();
    let mut places = test.ancestors().skip(1).map(|folder| folder.join(&file));
    let path = places.find(|path| path.exists());
    format!("--plugin={}", path.expect("no plugin was built; run `cargo xtask test`").display())
}

/// Runs the whole suite, and returns what went to standard error.
fn assert_conforms(mut command: Command) -> String {
    let output = command.arg("--format=json").output().unwrap();
    let errors = text(&output.stderr);
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{errors}"));
    let cases = report["cases"].as_array().unwrap();
    let with = |status| Vec::from_iter(cases.iter().filter(|case| case["status"] == status));
    assert!(
        with("failed").is_empty() && output.status.success(),
        "{:#?}\n{errors}",
        with("failed")
    );
    assert!(with("passed").len() >= 250, "only {} cases passed", with("passed").len());
    for status in ["passed", "failed", "skipped"] {
        assert_eq!(report[status], with(status).len());
    }
    // Every built-in driver runs both portable formats.
    for topic in ["dispatch/vulkan-spirv-fb: ", "dispatch/wgsl: ", "language/wgsl: "] {
        let ran = |case: &&Value| case["name"].as_str().unwrap().starts_with(topic);
        assert!(with("passed").iter().any(ran), "no case of {topic} ran");
    }
    errors
}

#[test]
fn local_sync_conforms() {
    assert_conforms(conformance(&["--device=local-sync"]));
}

#[test]
fn local_task_conforms() {
    assert_conforms(conformance(&["--device=local-task"]));
}

#[test]
fn local_sync_conforms_as_a_plugin() {
    assert_conforms(conformance(&["--device=local-sync", &plugin("cpu"), "--seed=2"]));
}

#[test]
fn local_task_conforms_as_a_plugin() {
    assert_conforms(conformance(&["--device=local-task", &plugin("cpu"), "--seed=2"]));
}

/// `cargo xtask test` provides Vulkan, its validation layer and OpenGL on Linux.
#[cfg(target_os = "linux")]
mod gpu {
    use super::*;

    fn under_the_validation_layer(arguments: &[&str]) -> Command {
        let mut command = conformance(arguments);
        command.envs([
            ("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"),
            ("VK_KHRONOS_VALIDATION_DEBUG_ACTION", "VK_DBG_LAYER_ACTION_LOG_MSG"),
            ("VK_KHRONOS_VALIDATION_REPORT_FLAGS", "error,warn,info"),
        ]);
        command
    }

    /// The layer's errors and warnings. It greets through the same channel, which shows it loaded.
    fn complaints(log: &str) -> Vec<&str> {
        let loaded = log.contains("Khronos Validation Layer Active");
        assert!(loaded, "the validation layer didn't load; run `cargo xtask test`\n{log}");
        let complains = |line: &&str| {
            ["Validation Error", "Validation Warning"].iter().any(|it| line.contains(it))
        };
        log.lines().filter(complains).collect()
    }

    #[test]
    fn vulkan_conforms_and_the_validation_layer_finds_only_a_fault_of_nagas() {
        // naga gives a layout to every struct and array, even outside buffers. wgpu mutes this too.
        const NAGAS: &str = "VUID-StandaloneSpirv-None-10684";
        let log = assert_conforms(under_the_validation_layer(&["--device=vulkan"]));
        assert!(complaints(&log).iter().all(|line| line.contains(NAGAS)), "{log}");
    }

    #[test]
    fn the_validation_layer_finds_nothing_in_compiled_kernels() {
        let mut command = under_the_validation_layer(&["--device=vulkan", "--filter=spirv-fb"]);
        let output = command.output().unwrap();
        let log = text(&output.stderr);
        assert!(output.status.success() && complaints(&log).is_empty(), "{log}");
    }

    #[test]
    fn vulkan_conforms_through_naga() {
        assert_conforms(conformance(&["--device=vulkan://0?shaders=naga"]));
    }

    #[test]
    fn vulkan_conforms_as_a_plugin() {
        assert_conforms(conformance(&["--device=vulkan", &plugin("wgpu"), "--seed=2"]));
    }

    /// The suite has one driver at a time.
    #[test]
    fn work_waits_across_drivers() {
        use halvik::hal::{BufferParams, File, HostBytes, Semaphore, Timeout};

        let (registry, steps) = (halvik::drivers(), Semaphore::new(0));
        let file = File::from_memory(HostBytes::writable(vec![7, 0, 0, 0, 0]));
        let names = ["vulkan", "local-sync", "gl", "local-task"];
        let devices = names.map(|name| registry.open(name).unwrap());
        // Each moves the byte one place on, and the last is queued first.
        for (place, device) in (0..4).zip(&devices).collect::<Vec<_>>().into_iter().rev() {
            let buffer = device.allocator().allocate(BufferParams::default(), 1).unwrap();
            let [before, between, after] = [1, 2, 3].map(|step| steps.at(2 * place + step));
            device.queue().write(&between, &after, &buffer, &file, place + 1).unwrap();
            device.queue().read(&before, &between, &file, place, &buffer).unwrap();
        }
        let result = devices[0].allocator().allocate(BufferParams::default(), 5).unwrap();
        devices[0].queue().read(&steps.at(9), &steps.at(10), &file, 0, &result).unwrap();
        steps.signal(1).unwrap();
        steps.wait(10, Timeout::Never).unwrap();
        assert_eq!(result.to_vec().unwrap(), [7; 5]);
    }

    #[test]
    fn gl_conforms() {
        assert_conforms(conformance(&["--device=gl"]));
    }
}

#[test]
fn without_a_device_it_prints_a_table_of_all() {
    let output = run(&["--filter=a byte covers a whole buffer"]);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let table = text(&output.stdout);
    let rows =
        Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split_whitespace().take(4))));
    assert_eq!(rows[0], ["device", "passed", "failed", "skipped"]);
    for device in ["local-task://0", "local-sync://0"] {
        assert!(rows.contains(&vec![device, "1", "0", "0"]), "{table}");
    }
}

#[test]
fn with_only_a_plugin_it_checks_that_plugins_devices() {
    let output = run(&[&plugin("cpu"), "--filter=a byte covers a whole buffer", "--format=json"]);
    let all: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&all["passed"], &all["failed"], &all["skipped"]], [2, 0, 0]);
    assert_eq!(all["devices"][1]["device"], "local-sync://0");
}

#[test]
fn junit_has_an_element_for_each_case() {
    let xml = text(&run(&["--device=local-sync", "--filter=in-order", "--format=junit"]).stdout);
    assert!(xml.contains(r#"name="local-sync://0" tests="2" failures="0" errors="0" skipped="1""#));
    assert!(xml.contains(r#"<skipped message="the device's queue is not in order"/>"#), "{xml}");
    assert_eq!(xml.matches("<testcase classname=\"contract\"").count(), 2);
}

#[test]
fn a_run_that_can_check_nothing_is_an_error() {
    for (arguments, cause) in [
        (&["--device=local-sync", "--filter=no such case"][..], "\"no such case\""),
        (&[&plugin("cpu"), "--filter=no such case"], "\"no such case\""),
        (&["--device=abacus"], "unknown driver \"abacus\""),
        (&["--device=local-sync?speed=11"], "`speed`"),
        (&["--device=local-sync", "--plugin=absent.so"], "absent.so"),
    ] {
        let output = run(arguments);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{arguments:?}");
        assert!(text(&output.stderr).contains(cause), "{}", text(&output.stderr));
    }
}

/// No folder for temporary files is a failure that any driver can be given.
#[test]
#[cfg(unix)]
fn a_failure_is_shown_and_makes_the_exit_status_1() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = conformance(&["--device=local-sync", "--filter=any part of a"]);
    let output = command.env("TMPDIR", folder.path().join("absent")).output().unwrap();
    let report = text(&output.stdout);
    assert!(report.starts_with("FAILED file: any part of a file on disk is read"), "{report}");
    assert!(report.contains("2 passed, 2 failed, 0 skipped"), "{report}");
    assert_eq!(output.status.code(), Some(1));
}
