//! What the smallest build depends on.

use std::process::Command;

/// The crates that a build for this platform compiles, build scripts' included.
fn dependencies(features: &str) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    // With these, Cargo would resolve the features of the whole workspace together.
    for name in ["CARGO_UNSTABLE_FEATURE_UNIFICATION", "CARGO_RESOLVER_FEATURE_UNIFICATION"] {
        cargo.env_remove(name);
    }
    let output = cargo
        .env_remove("RUSTC_BOOTSTRAP")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["tree", "--offline", "--edges=no-dev", "--prefix=none", "--no-default-features"])
        .args(["--features", features])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn the_cpu_feature_needs_no_gpu_stack_no_jit_and_no_c_compiler() {
    let is_heavy = |name: &&String| {
        ["wgpu", "naga", "cranelift"].iter().any(|family| name.contains(family))
            || ["cc", "cmake", "bindgen", "pkg-config"].contains(&name.as_str())
    };
    let least = dependencies("cpu");
    assert!(least.iter().any(|name| name == "halvik-driver-cpu"), "{least:?}");
    assert_eq!(least.iter().filter(is_heavy).collect::<Vec<_>>(), [""; 0]);
    assert!(dependencies("jit").iter().any(|name| is_heavy(&name)));
}
