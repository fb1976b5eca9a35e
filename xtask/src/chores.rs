//! The commands of `cargo xtask`, each as a list of steps.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use crate::environment::Environment;
use crate::process::{Background, Steps, at, run};
use crate::project::Project;
use crate::{Result, egl, python, python_package, system, vulkan};

/// Installs everything that the tests need, and returns the variables they run with.
pub fn setup(project: &Project) -> Result<Environment> {
    let environment = tools_and_vulkan(project, "debug");
    let mut problems: Vec<_> = environment.as_ref().err().cloned().into_iter().collect();
    if cfg!(target_os = "linux") {
        problems
            .extend([egl::set_up(), system::set_up_c_tools()].into_iter().filter_map(Result::err));
    }
    if problems.is_empty() { environment } else { Err(problems.join("\nerror: ")) }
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

    steps.run("cargo build", environment.apply(&mut build(project)))?;
    steps.time("package setup", || python_package::set_up(project))?;

    // Most tests keep one core busy, so these run beside the others. They begin by compiling the
    // programs, which some of the Rust tests then find ready.
    let mut pytest = python::module(project, &["pytest", "--quiet"]);
    let log = project.target.join("pytest.log");
    let pytest = Background::start(environment.apply(pytest.args(pytest_args)), log)?;
    let package = python_package::test(project, &environment, &mut steps);
    let model = steps.time("model checks", || model(project, &[]));
    let mut rust = project.cargo(&["test", "--workspace", "--no-fail-fast"]);
    let rust = steps.run("cargo test", environment.apply(&mut rust));
    steps.time("pytest", || pytest.finish()).and(package).and(model).and(rust)
}

/// `--all-targets` brings in the features of dev-dependencies, as `cargo test` does. Without it the
/// two commands could each compile a wgpu of their own.
pub fn build(project: &Project) -> Command {
    project.cargo(&["build", "--workspace", "--all-targets"])
}

/// The model is a workspace of its own, with a target folder of its own.
pub fn model(project: &Project, args: &[OsString]) -> Result {
    let mut cargo =
        project.cargo(&["run", "--manifest-path", "tests/interleavings/Cargo.toml", "--"]);
    run(cargo.args(args).env("CARGO_TARGET_DIR", project.target.join("model")))
}

pub fn soak(project: &Project, args: &[OsString]) -> Result {
    let environment = tools_and_vulkan(project, "debug")?;
    // The whole workspace chooses the features, so that the tests' build of wgpu serves.
    run(&mut build(project))?;
    let program = format!("halvik-soak{}", env::consts::EXE_SUFFIX);
    run(environment.apply(Command::new(project.target.join("debug").join(program)).args(args)))
}

pub fn bench(project: &Project, args: &[OsString]) -> Result {
    let mut environment = tools_and_vulkan(project, "release")?;
    environment.prepend("PYTHONPATH", project.root.clone());
    if !args.iter().any(|arg| arg == "--help" || arg == "-h") {
        python::add_bench_packages(project)?;
        let crates =
            ["cli", "python", "driver-cpu", "driver-wgpu", "bench-kernels", "bench-growth"];
        let packages = crates.map(|name| format!("--package=halvik-{name}"));
        run(project.cargo(&["build", "--release"]).args(packages))?;
        python_package::stage(project, "release")?;
    }
    // Relative paths among the arguments are the caller's, so the working directory stays.
    let here = env::current_dir().map_err(|error| format!("no working directory: {error}"))?;
    let mut bench = python::module(project, &["bench"]);
    run(environment.apply(bench.args(args).current_dir(here)))
}

fn tools_and_vulkan(project: &Project, profile: &str) -> Result<Environment> {
    let mut environment = Environment::default();
    python::set_up(project)?;
    environment.set("HALVIK_TOOLS", python::bin(project));
    environment.set("HALVIK_BIN", project.program(profile));
    environment.prepend("PYTHONPATH", python_package::folder(project, profile));
    environment.set("HALVIK_CACHE", project.target.join("modules"));
    if cfg!(target_os = "linux") {
        vulkan::set_up(project, &mut environment)?;
        // Without one, Mesa prints an error in every process, headless or not.
        if env::var_os("XDG_RUNTIME_DIR").is_none() {
            let folder = project.tool("runtime");
            fs::create_dir_all(&folder).map_err(at(&folder))?;
            environment.set("XDG_RUNTIME_DIR", folder);
        }
    }
    Ok(environment)
}

fn linters(project: &Project, steps: &mut Steps) -> Result {
    // Each is a workspace of its own.
    let manifests = [".", "tests/interleavings", "tests/fuzz", "examples/search"]
        .map(|folder| format!("--manifest-path={folder}/Cargo.toml"));
    let each = |command: &str, flags: &[&str]| {
        manifests.iter().try_for_each(|manifest| {
            let mut cargo = project.cargo(&[command, manifest]);
            run(cargo.args(flags).env("CARGO_TARGET_DIR", &project.target))
        })
    };
    steps.time("rustfmt", || each("fmt", &["--all", "--check"]))?;
    let clippy = ["--workspace", "--all-targets", "--", "-D", "warnings"];
    steps.time("clippy", || each("clippy", &clippy))?;
    // `--examples` brings in the features of dev-dependencies, so that clippy's work is reused.
    let mut doc = project.cargo(&["doc", "--workspace", "--no-deps", "--lib", "--examples"]);
    steps.run("rustdoc", doc.env("RUSTDOCFLAGS", "-D warnings"))?;
    steps.run("ruff check", &mut python::module(project, &["ruff", "check"]))?;
    steps.run("ruff format", &mut python::module(project, &["ruff", "format", "--check"]))?;
    steps.run("mypy", &mut python::module(project, &["mypy"]))
}
