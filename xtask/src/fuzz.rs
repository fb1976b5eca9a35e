//! `cargo xtask fuzz`: builds the crate in `tests/fuzz/` with libFuzzer's coverage counters, and runs it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail};
use xshell::cmd;

use crate::process::run;
use crate::project::Project;
use crate::{Result, python};

const TARGETS: [&str; 7] = ["module", "elf", "spirv", "wgsl", "irpa", "gguf", "tensor"];

/// LLVM's own instrumentation, which needs no sanitizer and so no nightly compiler.
const COVERAGE: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// libFuzzer takes the last of a repeated flag, so the caller's replace these.
const DEFAULTS: &str = "-max_total_time=600 -timeout=60 -rss_limit_mb=4096 \
    -entropic_scale_per_exec_time=1 -print_final_stats=1";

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
                bail!("`{arg}` is not a file, or one of the targets: {targets}");
            }
        }
    }
    if targets.is_empty() {
        targets.extend(TARGETS);
    }

    let (sh, folder) = (&project.sh, project.target.join("fuzz"));
    // The workspace's versions are the ones to test. Cargo adds libFuzzer, and drops the unused.
    project.in_root.copy_file("Cargo.lock", "tests/fuzz/Cargo.lock")?;
    let host = cmd!(sh, "rustc --print host-tuple").ignore_stderr().read();
    let host = host.context("can't ask `rustc` for this machine's platform")?;
    // With the platform named, build scripts and macros are built without the counters.
    let cargo = project.cargo("build --release --manifest-path=tests/fuzz/Cargo.toml");
    run(cargo.args(["--target", &host, "--target-dir"]).arg(&folder).env("RUSTFLAGS", COVERAGE))?;

    let findings = sh.create_dir(folder.join("findings"))?;
    for target in targets {
        let program = project.program(&format!("fuzz/{host}/release"), target);
        let (defaults, prefix) = (DEFAULTS.split(' '), findings.join(target));
        let caps = if target == "wgsl" { &WGSL_CAPS[..] } else { &[] };
        let corpus = (!replay).then(|| folder.join("corpus").join(target));
        if let Some(corpus) = corpus.as_ref().filter(|corpus| !corpus.exists()) {
            python::set_up(project)?;
            run(project.python("tests.fuzz.seeds").arg(target).arg(corpus))?;
        }
        let fuzzer = cmd!(sh, "{program} {defaults...} -artifact_prefix={prefix}- {caps...}");
        // Naming a backtrace's functions takes more memory than the targets allow, and then hangs.
        run(fuzzer.args(corpus).args(&rest).env("RUST_BACKTRACE", "0"))?;
    }
    Ok(())
}
