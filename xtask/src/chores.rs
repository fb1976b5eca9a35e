//! The commands of `cargo xtask`, each as a list of steps.

use std::env;
use std::ffi::OsString;

use anyhow::ensure;
use xshell::cmd;

use crate::environment::Environment;
use crate::process::{Steps, run, start};
use crate::project::Project;
use crate::{Result, conda, cross, mpi, python, python_package, stamp, system, translated, vulkan};

/// `--all-targets` brings in the features of dev-dependencies, as `cargo test` does. Without it the
/// two commands could each compile a wgpu of their own.
pub const BUILD: &str = "build --workspace --all-targets";

/// The peer of the benchmark's 4-bit token, in its build for CPUs.
const LLAMA_CPP: &str = "llama.cpp=9222=cpu*";

/// Installs everything that the tests need, and returns the variables they run with.
pub fn setup(project: &Project) -> Result<Environment> {
    let environment = tools_and_vulkan(project, "debug");
    let environment = environment.and_then(|it| translated::set_up(project, it));
    let environment = environment.and_then(|mut it| mpi::set_up(project, &mut it).map(|()| it));
    let system = cfg!(target_os = "linux").then(|| system::set_up(&project.sh));
    let problems = environment.as_ref().err().into_iter().chain(system.iter().flatten());
    let problems: Vec<_> = problems.map(|error| format!("{error:#}")).collect();
    ensure!(problems.is_empty(), problems.join("\nerror: "));
    environment
}

pub fn lint(project: &Project) -> Result {
    let mut steps = Steps::default();
    steps.time("setup", || python::set_up(project))?;
    linters(project, &mut steps)
}

pub fn test(project: &Project, pytest_args: &[OsString]) -> Result {
    let mut steps = Steps::default();
    let environment = steps.time("setup", || setup(project))?;
    linters(project, &mut steps)?;
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        steps.time("other systems", || cross::check(project))?;
    }

    steps.run("cargo build", environment.apply(project.cargo(BUILD)))?;
    steps.time("package setup", || python_package::set_up(project))?;

    // Most tests keep one core busy, so these run beside the others. They begin by compiling the
    // programs, which some of the Rust tests then find ready.
    let pytest = environment.apply(project.python("pytest --quiet").args(pytest_args));
    let log = project.target.join("pytest.log");
    let finish_pytest = start(&project.sh, pytest, &log)?;
    let package = python_package::test(project, &environment, &mut steps);
    let model = steps.time("model checks", || model(project, &[]));
    let rust = environment.apply(project.cargo("test --workspace --no-fail-fast"));
    let rust = steps.run("cargo test", rust);
    steps.time("pytest", finish_pytest).and(package).and(model).and(rust)
}

/// The model is a workspace of its own, with a target folder of its own.
pub fn model(project: &Project, args: &[OsString]) -> Result {
    let cargo = project.cargo("run --manifest-path tests/interleavings/Cargo.toml --");
    run(cargo.args(args).env("CARGO_TARGET_DIR", project.target.join("model")))
}

pub fn variants(project: &Project, pytest_args: &[OsString]) -> Result {
    let mut environment = tools_and_vulkan(project, "debug")?;
    environment.set("HALVIK_VARIANTS", "all".into());
    run(project.cargo(BUILD))?;
    run(environment
        .apply(project.python("pytest --quiet tests/e2e/test_variants.py").args(pytest_args)))
}

pub fn soak(project: &Project, args: &[OsString]) -> Result {
    let environment = tools_and_vulkan(project, "debug")?;
    // The whole workspace chooses the features, so that the tests' build of wgpu serves.
    run(project.cargo(BUILD))?;
    run(environment.apply(project.sh.cmd(project.program("debug", "halvik-soak")).args(args)))
}

pub fn bench(project: &Project, args: &[OsString]) -> Result {
    let mut environment = tools_and_vulkan(project, "release")?;
    environment.prepend("PYTHONPATH", project.root.clone());
    if !args.iter().any(|arg| arg == "--help" || arg == "-h") {
        python::add_packages(project, python::BENCH)?;
        add_named_peers(project, args, &mut environment)?;
        let crates =
            "cli python driver-cpu driver-wgpu bench-kernels bench-growth bench-limits bench-mpi";
        let packages = crates.split(' ').map(|name| format!("--package=halvik-{name}"));
        run(project.cargo("build --release").args(packages))?;
        python_package::stage(project, "release")?;
    }
    let python = python::program(project);
    run(environment.apply(cmd!(project.sh, "{python} -m bench {args...}")))
}

/// PyTorch takes gigabytes, so the `cpu` and `webgpu` rows run only when they are named.
fn add_named_peers(project: &Project, args: &[OsString], environment: &mut Environment) -> Result {
    let named = |set| args.iter().any(|arg| arg.to_string_lossy().split('/').next() == Some(set));
    if named("cpu") || named("webgpu") {
        python::add_packages(project, python::EXPORTERS)?;
    }
    if named("webgpu") {
        python::add_packages(project, python::WEBGPU_PEER)?;
    }
    if named("jax") {
        python::add_packages(project, python::JAX)?;
    }
    if named("workers") {
        python::add_packages(project, python::CLUSTERS)?;
    }
    if named("mpi") {
        mpi::set_up(project, environment)?;
    }
    if named("cpu") {
        let (sh, prefix) = (&project.sh, project.tool("llama-cpp"));
        let create = || conda::create(sh, &prefix, &[LLAMA_CPP], "llama.cpp");
        stamp::fresh_folder(sh, &prefix, LLAMA_CPP, create)?;
        environment.set("HALVIK_LLAMA_CPP", prefix);
    }
    Ok(())
}

fn tools_and_vulkan(project: &Project, profile: &str) -> Result<Environment> {
    let mut environment = Environment::default();
    python::set_up(project)?;
    environment.set("HALVIK_TOOLS", python::bin(project));
    environment.prepend("PATH", python::bin(project));
    environment.set("HALVIK_CACHE_DIR", project.target.join("cache"));
    environment.set("HALVIK_BIN", project.program(profile, "halvik"));
    environment.prepend("PYTHONPATH", python_package::folder(project, profile));
    environment.set("HALVIK_CACHE", project.target.join("modules"));
    // Otherwise ONNX Runtime, the tests' reference, reports to its makers once it is imported.
    environment.set("ORT_DISABLE_TELEMETRY", "1".into());
    if cfg!(target_os = "linux") {
        vulkan::set_up(project, &mut environment)?;
        // Without one, Mesa prints an error in every process, headless or not.
        if env::var_os("XDG_RUNTIME_DIR").is_none() {
            environment.set("XDG_RUNTIME_DIR", project.sh.create_dir(project.tool("runtime"))?);
        }
    }
    Ok(environment)
}

fn linters(project: &Project, steps: &mut Steps) -> Result {
    // Each is a workspace of its own.
    let folders = [".", "tests/interleavings", "tests/fuzz", "examples/search"];
    let each = |tool: &str, flags: &str| {
        let words = folders.map(|it| format!("{tool} --manifest-path={it}/Cargo.toml {flags}"));
        words.iter().try_for_each(|words| run(project.cargo(words)))
    };
    steps.time("rustfmt", || each("fmt", "--all --check"))?;
    steps.time("clippy", || each("clippy", "--workspace --all-targets -- -D warnings"))?;
    // `--examples` brings in the features of dev-dependencies, so that clippy's work is reused.
    let doc = project.cargo("doc --workspace --no-deps --lib --examples");
    steps.run("rustdoc", doc.env("RUSTDOCFLAGS", "-D warnings"))?;
    steps.run("ruff check", project.python("ruff check"))?;
    steps.run("ruff format", project.python("ruff format --check"))?;
    steps.run("mypy", project.python("mypy"))
}
