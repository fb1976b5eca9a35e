//! `cargo xtask fuzz`: builds the crate in `tests/fuzz/` with libFuzzer's coverage counters, and runs it.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::process::{at, output, run};
use crate::project::Project;
use crate::{Result, python};

const TARGETS: [&str; 7] = ["module", "elf", "spirv", "wgsl", "irpa", "gguf", "tensor"];

/// LLVM's own instrumentation, which needs no sanitizer and so no nightly compiler.
const COVERAGE: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// libFuzzer takes the last of a repeated flag, so the caller's replace these.
const DEFAULTS: [&str; 5] = [
    "-max_total_time=600",
    "-timeout=60",
    "-rss_limit_mb=4096",
    "-entropic_scale_per_exec_time=1",
    "-print_final_stats=1",
];

/// WGSL must never take much time or memory, whatever its text.
const WGSL_CAPS: [&str; 2] = ["-timeout=5", "-rss_limit_mb=2048"];

/// Each argument is a target, a flag for libFuzzer, or a file to run in place of the corpus.
pub fn fuzz(project: &Project, args: &[OsString]) -> Result {
    let (mut targets, mut rest, mut replay) = (Vec::new(), Vec::new(), false);
    for arg in args {
        match TARGETS.iter().find(|target| arg == **target) {
            Some(target) => targets.push(*target),
            None if arg.as_encoded_bytes().starts_with(b"-") => rest.push(arg),
            None if Path::new(arg).is_file() => {
                rest.push(arg);
                replay = true;
            }
            None => {
                let (arg, targets) = (arg.display(), TARGETS.join(", "));
                return Err(format!("`{arg}` is not a file, or one of the targets: {targets}"));
            }
        }
    }
    if targets.is_empty() {
        targets.extend(TARGETS);
    }

    let folder = project.target.join("fuzz");
    let host = build(project, &folder)?;
    let findings = folder.join("findings");
    fs::create_dir_all(&findings).map_err(at(&findings))?;
    for target in targets {
        let program = format!("{target}{}", env::consts::EXE_SUFFIX);
        let mut fuzzer = Command::new(folder.join(&host).join("release").join(program));
        fuzzer.args(DEFAULTS).arg(format!("-artifact_prefix={}-", findings.join(target).display()));
        if target == "wgsl" {
            fuzzer.args(WGSL_CAPS);
        }
        // Naming a backtrace's functions takes more memory than the targets allow, and then hangs.
        fuzzer.env("RUST_BACKTRACE", "0");
        if !replay {
            let corpus = folder.join("corpus").join(target);
            if !corpus.exists() {
                python::set_up(project)?;
                run(python::module(project, &["tests.fuzz.seeds", target]).arg(&corpus))?;
            }
            fuzzer.arg(corpus);
        }
        run(fuzzer.args(&rest))?;
    }
    Ok(())
}

/// Builds every target, and returns the name of this machine's platform.
fn build(project: &Project, folder: &Path) -> Result<String> {
    // The workspace's versions are the ones to test. Cargo adds libFuzzer, and drops the unused.
    let lock = project.root.join("tests/fuzz/Cargo.lock");
    fs::copy(project.root.join("Cargo.lock"), &lock).map_err(at(&lock))?;
    let host = output(Command::new("rustc").args(["--print", "host-tuple"]));
    let host = host.ok_or("can't ask `rustc` for this machine's platform")?.trim().to_owned();
    // With the platform named, build scripts and macros are built without the counters.
    let mut cargo = project.cargo(&["build", "--release", "--manifest-path=tests/fuzz/Cargo.toml"]);
    run(cargo.args(["--target", &host, "--target-dir"]).arg(folder).env("RUSTFLAGS", COVERAGE))?;
    Ok(host)
}
