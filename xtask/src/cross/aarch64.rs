//! AArch64 Linux under `qemu-user`. The compiler and Python are the host's own.

use std::process::Command;

use xshell::{Cmd, cmd};

use super::{Plan, Toolchain, races};
use crate::process::run;
use crate::project::Project;
use crate::{Result, chores, python, python_package, system};

pub(super) const STEPS: [&str; 7] =
    ["host", "decoder", "races", "selftest", "rust", "programs", "models"];
const TARGET: &str = "aarch64-unknown-linux-gnu";
const PROGRAMS: [(&str, &str); 3] = [
    ("qemu-aarch64-static", "qemu-user-static"),
    ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
    ("unshare", "util-linux"),
];
/// The Rust tests that need no GPU. Three look for executable pages, which qemu doesn't show.
const TESTS: [&str; 2] = [
    "-p halvik-base -p halvik-kernels -p halvik-jit -p halvik-hal -p halvik-params \
     -p halvik-driver-cpu --tests -- \
     --skip code_ends_up_executable --skip relocated_data --skip good_guest",
    "-p halvik --test api -- guard_pages a_kernel_that_writes_a_constant",
];

pub(super) fn test(project: &Project, plan: &mut Plan) -> Result {
    let mut environment = chores::setup(project)?;
    system::provide_programs(&project.sh, &PROGRAMS)?;
    python::add_packages(project, python::BENCH)?;
    let toolchain = Toolchain::install(project)?;

    // Its Python package writes the models that the other steps run.
    plan.step("host", || python_package::build(project).map(drop));
    let mut decoders =
        environment.apply(project.cargo("test --workspace --lib -- both_processors"));
    decoders.env("HALVIK_TEST_ALL", "1");
    plan.step("decoder", || run(decoders));
    plan.step("races", || races::test(&toolchain, &environment));

    let (halvik, tools) = (toolchain.built(TARGET).join("halvik"), project.root.join(TOOLS));
    environment.set("HALVIK_HOST_BIN", project.program("debug", "halvik"));
    environment.set("HALVIK_HOST_TOOLS", python::bin(project));
    environment.set("HALVIK_BIN", halvik.clone());
    environment.set("HALVIK_TOOLS", tools.clone());
    let emulated = |command: Cmd| run(with_emulator(project, environment.apply(command)));
    let cargo = |command| {
        let linker = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER";
        toolchain.cargo(command, &[TARGET]).env(linker, "aarch64-linux-gnu-gcc")
    };
    run(cargo("build")
        .args("-p halvik-cli -p halvik-driver-cpu --lib --bins --examples".split(' ')))?;

    plan.step("selftest", || {
        let devices = ["--device=local-sync", "--device=local-task"];
        emulated(cmd!(project.sh, "{halvik} selftest {devices...} --time-limit=3600"))
    });
    plan.step("rust", || {
        let tests = TESTS.map(|it| cargo("test").arg("--no-fail-fast").args(it.split(' ')));
        tests.map(|it| emulated(it.env("IREE_TOOL_PATH", &tools))).into_iter().collect()
    });
    plan.step("programs", || {
        // The JIT is slow in an emulator, and the self-test has given it a share of them.
        emulated(
            project.python("pytest --quiet tests/e2e/test_programs.py -k").arg("local- and -cpu"),
        )
    });
    plan.step("models", || emulated(project.python("pytest --quiet tests/cross/aarch64.py")));
    Ok(())
}

/// Stand-ins for the host's tools, which compile for AArch64.
const TOOLS: &str = "tests/cross/aarch64-tools";

/// The same command, in a namespace in which the kernel gives AArch64 programs to the emulator.
fn with_emulator(project: &Project, command: Command) -> Command {
    let mut outer = Command::new(project.root.join(TOOLS).join("emulate"));
    outer.arg(command.get_program()).args(command.get_args()).current_dir(&project.root);
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer
}
