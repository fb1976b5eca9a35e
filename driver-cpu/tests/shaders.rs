//! WGSL on both drivers: loading, errors, and the life of the code.
#![cfg(feature = "jit")]

mod support;

use halvik_hal::{Code, Device, Executable, ExecutableSource, Result};
use support::{DRIVERS, buffer, open, run, words};

const DECLARATIONS: &str = "@group(1) @binding(5) var<storage, read_write> output: array<u32>;
    @group(0) @binding(9) var<storage> input: array<u32>;
    var<immediate> added: u32;";

fn load(device: &Device, kernels: &str) -> Result<Executable> {
    let text = format!("{DECLARATIONS}\n{kernels}");
    let mut source = ExecutableSource::new("wgsl", text.as_bytes());
    source.label = "test.wgsl";
    device.load_executable(&source)
}

fn times(factor: u32) -> String {
    format!(
        "@compute @workgroup_size(32) fn times_{factor}(@builtin(global_invocation_id) id: vec3u) {{
            output[id.x] += {factor} * input[id.x] + added;
        }}"
    )
}

#[test]
fn each_of_many_kernels_runs_each_workgroup_once() {
    for device in DRIVERS.map(open) {
        let executable = load(&device, &(0..9).map(times).collect::<String>()).unwrap();
        let numbers: Vec<u32> = (0..100_003).collect();
        for factor in 0..9 {
            let (input, output) = (buffer(&device, &numbers), buffer(&device, &numbers));
            let kernel = executable.kernel(&format!("times_{factor}")).unwrap();
            run(&device, &kernel, [4000, 1, 1], 7, [&input, &output]).unwrap();
            assert!(words(&output).into_iter().eq(numbers.iter().map(|n| n + factor * n + 7)));
        }
    }
}

#[test]
fn a_refusal_names_the_source_and_the_kernel() {
    let large = "@compute @workgroup_size(1024, 2) fn large() { output[0] = 1; }";
    let error = load(&open("local-task"), &(times(1) + large)).unwrap_err();
    assert_eq!(error.code(), Code::ResourceExhausted);
    for words in ["test.wgsl", "kernel `large`", "1024 invocations"] {
        assert!(error.message().contains(words), "{error}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn code_is_never_writable_and_is_freed() {
    // The bytes of mappings that no file backs, and that have these permissions.
    let mapped = |permissions: &str| -> u64 {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let lines = maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let ranges = lines.filter(|fields| fields.len() == 5 && fields[1] == permissions);
        let address = |text| u64::from_str_radix(text, 16).unwrap();
        ranges.filter_map(|it| it[0].split_once('-')).map(|it| address(it.1) - address(it.0)).sum()
    };
    // Far more than the other tests have loaded at any time.
    const PLENTY: u64 = 100 * 4096;
    let executable = load(&open("local-sync"), &(0..100).map(times).collect::<String>()).unwrap();
    let loaded = mapped("r-xp");
    assert!(loaded >= PLENTY && mapped("rwxp") == 0);
    drop(executable);
    assert!(mapped("r-xp") < loaded / 2);
}
