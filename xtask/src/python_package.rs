//! The Python package, put together from what Cargo has built, and the chores that use it.
//!
//! maturin would build every dependency a second time, with other features.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use crate::environment::Environment;
use crate::process::{Steps, at, files_named, run};
use crate::project::Project;
use crate::{Result, chores, python};

/// The folder to import the package from.
pub fn folder(project: &Project, profile: &str) -> PathBuf {
    project.target.join(profile).join("python")
}

/// Puts the sources and the library of a profile's last build there.
pub fn stage(project: &Project, profile: &str) -> Result {
    let package = folder(project, profile).join("halvik");
    if package.exists() {
        fs::remove_dir_all(&package).map_err(at(&package))?;
    }
    fs::create_dir_all(&package).map_err(at(&package))?;
    for source in files_named(project.root.join("python/halvik"), "", "") {
        if let (true, Some(name)) = (source.is_file(), source.file_name()) {
            fs::copy(&source, package.join(name)).map_err(at(&source))?;
        }
    }
    let built = project.target.join(profile).join(format!("{DLL_PREFIX}halvik_python{DLL_SUFFIX}"));
    let name = if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" };
    fs::hard_link(&built, package.join(name)).map_err(at(&built))
}

/// Installs what its tests need, and stages the last debug build.
pub fn set_up(project: &Project) -> Result {
    python::add_packages(project, "python/tests/requirements.txt")?;
    stage(project, "debug")
}

/// Checks the staged build: its types, its own tests and, where they are beside the clone, IREE's.
pub fn test(project: &Project, environment: &Environment, steps: &mut Steps) -> Result {
    let mut stubs = python::module(project, &["mypy.stubtest", "halvik._native"]);
    let stubs =
        steps.run("stubs", environment.apply(stubs.args(["--mypy-config-file=pyproject.toml"])));
    let mut own = python::module(project, &["pytest", "--quiet", "python/tests"]);
    let own = steps.run("package", environment.apply(&mut own));

    let script = project.root.join("../shared/upstream/run");
    if !script.exists() {
        eprintln!("\nIREE's own tests are not run, since there is no {}", script.display());
        return stubs.and(own);
    }
    let mut upstream = std::process::Command::new(script);
    upstream.env("PYTHON", python::bin(project).join("python"));
    stubs.and(own).and(steps.run("IREE's tests", environment.apply(&mut upstream)))
}

/// `cargo xtask python`
pub fn build_and_test(project: &Project) -> Result {
    let environment = build(project)?;
    set_up(project)?;
    test(project, &environment, &mut Steps::default())
}

/// `cargo xtask frameworks`
pub fn frameworks(project: &Project) -> Result {
    let environment = build(project)?;
    python::add_packages(project, "python/tests/frameworks/requirements.txt")?;
    // Their own warnings are not ours to mend.
    let args = ["pytest", "--quiet", "-Wdefault", "python/tests/frameworks/test_frameworks.py"];
    run(environment.apply(&mut python::module(project, &args)))
}

/// `cargo xtask generate`
pub fn generate(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_bench_packages(project)?;
    python::add_packages(project, "examples/python/requirements.txt")?;
    run(environment.apply(python::module(project, &["examples.python.generate"]).args(args)))
}

fn build(project: &Project) -> Result<Environment> {
    let environment = chores::setup(project)?;
    run(environment.apply(&mut chores::build(project)))?;
    stage(project, "debug").map(|()| environment)
}
