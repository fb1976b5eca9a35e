//! The Python package, put together from what Cargo has built, and the chores that use it.
//!
//! maturin would build every dependency a second time, with other features.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::process::{Steps, run};
use crate::project::Project;
use crate::{Result, chores, python};

/// The folder to import the package from.
pub fn folder(project: &Project, profile: &str) -> PathBuf {
    project.target.join(profile).join("python")
}

/// Puts the sources and the library of a profile's last build there.
pub fn stage(project: &Project, profile: &str) -> Result {
    let built = project.target.join(profile).join(format!("{DLL_PREFIX}halvik_python{DLL_SUFFIX}"));
    let name = if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" };
    stage_in(project, &folder(project, profile), &built, name)
}

/// The same in any folder, with the library `built` under the name that Python looks for.
pub fn stage_in(project: &Project, folder: &Path, built: &Path, name: &str) -> Result {
    let (sh, package) = (&project.in_root, folder.join("halvik"));
    sh.remove_path(&package)?;
    let mut folders = vec![(PathBuf::from("python/halvik"), package.clone())];
    while let Some((from, to)) = folders.pop() {
        sh.create_dir(&to)?;
        for source in sh.read_dir(from)? {
            match source.file_name().filter(|name| *name != "__pycache__") {
                Some(name) if source.is_dir() => folders.push((source.clone(), to.join(name))),
                Some(_) => sh.copy_file(source, &to)?,
                None => {}
            }
        }
    }
    // JAX finds its plugins among what pip has recorded.
    let record = folder.join("halvik-0.dist-info");
    sh.write_file(record.join("METADATA"), "Name: halvik\nVersion: 0\n")?;
    sh.write_file(record.join("entry_points.txt"), "[jax_plugins]\nhalvik = halvik._jax\n")?;
    Ok(sh.hard_link(built, package.join(name))?)
}

/// Installs what its tests need, and stages the last debug build.
pub fn set_up(project: &Project) -> Result {
    python::add_packages(project, python::JAX)?;
    stage(project, "debug")
}

/// Checks the staged build: its types, its own tests and, where they are beside the clone, IREE's.
pub fn test(project: &Project, environment: &Environment, steps: &mut Steps) -> Result {
    let stubs = project.python("mypy.stubtest halvik._native --mypy-config-file=pyproject.toml");
    let stubs = steps.run("stubs", environment.apply(stubs));
    let own =
        steps.run("package", environment.apply(project.python("pytest --quiet python/tests")));
    // A process of its own, since JAX chooses its devices once.
    let jax = project.python("pytest --quiet tests/pjrt");
    let own = own.and(steps.run("JAX", environment.apply(jax)));

    let script = project.root.join("../shared/upstream/run");
    if !script.exists() {
        eprintln!("\nIREE's own tests are not run, since there is no {}", script.display());
        return stubs.and(own);
    }
    let upstream = project.sh.cmd(script).env("PYTHON", python::program(project));
    let mut environment = environment.clone();
    if cfg!(target_os = "linux") {
        // One of them needs a CUDA device.
        let (sh, built) = (&project.sh, project.target.join("debug"));
        let folder = sh.create_dir(built.join("cuda-stand-in"))?;
        sh.copy_file(built.join("libhalvik_cuda_stand_in.so"), folder.join("libcuda.so.1"))?;
        environment.prepend("LD_LIBRARY_PATH", folder);
    }
    stubs.and(own).and(steps.run("IREE's tests", environment.apply(upstream)))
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
    let pytest = "pytest --quiet -Wdefault python/tests/frameworks/test_frameworks.py";
    run(environment.apply(project.python(pytest)))
}

/// `cargo xtask clusters`
pub fn clusters(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_packages(project, python::CLUSTERS)?;
    // Their own warnings are not ours to mend.
    let pytest = "pytest --quiet -Wdefault python/tests/clusters";
    run(environment.apply(project.python(pytest).args(args)))
}

/// `cargo xtask embed`
pub fn embed(project: &Project, args: &[OsString]) -> Result {
    let mut environment = build(project)?;
    python::add_packages(project, python::CLUSTERS)?;
    // It runs in the caller's folder, where the paths of its files start.
    environment.prepend("PYTHONPATH", project.root.clone());
    let example = project.sh.cmd(python::program(project)).args(["-m", "examples.python.embed"]);
    run(environment.apply(example.args(args)))
}

/// `cargo xtask operators`
pub fn operators(project: &Project, args: &[OsString]) -> Result {
    run(build(project)?.apply(project.python("tests.models.operators").args(args)))
}

/// `cargo xtask primitives`
pub fn primitives(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_packages(project, python::JAX)?;
    run(environment.apply(project.python("tests.pjrt.primitives").args(args)))
}

/// `cargo xtask kernels`
pub fn kernels(project: &Project, args: &[OsString]) -> Result {
    run(build(project)?.apply(project.python("tests.models.kernels").args(args)))
}

/// `cargo xtask models`
pub fn models(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_packages(project, "tests/models/requirements.txt")?;
    let pytest = "pytest -v -rP -Wignore -p no:logging tests/models/published.py";
    run(environment.apply(project.python(pytest).args(args)))
}

/// `cargo xtask cuda`
pub fn cuda(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_packages(project, python::BENCH)?;
    let pytest = "pytest --quiet -Wignore tests/cuda/all_launches.py";
    run(environment.apply(project.python(pytest).args(args)))
}

/// `cargo xtask generate`
pub fn generate(project: &Project, args: &[OsString]) -> Result {
    let environment = build(project)?;
    python::add_packages(project, "tests/models/requirements.txt")?;
    run(environment.apply(project.python("examples.python.generate").args(args)))
}

/// Sets up, builds the workspace, and stages the package.
pub fn build(project: &Project) -> Result<Environment> {
    let environment = chores::setup(project)?;
    run(environment.apply(project.cargo(chores::BUILD)))?;
    stage(project, "debug").map(|()| environment)
}
