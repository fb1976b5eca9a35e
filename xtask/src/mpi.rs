//! Installs Open MPI and MPICH, and runs all the tests of collectives over them.

use std::ffi::OsString;

use anyhow::ensure;

use crate::environment::Environment;
use crate::process::run;
use crate::project::Project;
use crate::{Result, conda, python, python_package, stamp, system};

/// Each one's folder, its package, and the variable that names that folder.
const LIBRARIES: [(&str, &str, &str); 2] = [
    ("openmpi", "openmpi=5.0.11", "HALVIK_TEST_OPENMPI"),
    ("mpich", "mpich=5.0.2", "HALVIK_TEST_MPICH"),
];

/// Installs both and mpi4py, and adds the variables that name them. Python must be set up.
pub fn set_up(project: &Project, environment: &mut Environment) -> Result {
    if !cfg!(target_os = "linux") {
        return Ok(());
    }
    for (name, package, variable) in LIBRARIES {
        let (sh, prefix) = (&project.sh, project.tool(name));
        stamp::fresh_folder(sh, &prefix, package, || conda::create(sh, &prefix, &[package], name))?;
        environment.set(variable, prefix);
    }
    python::add_packages(project, "tests/mpi/requirements.txt")
}

/// `cargo xtask mpi`
pub fn run_all(project: &Project, pytest_args: &[OsString]) -> Result {
    ensure!(cfg!(target_os = "linux"), "these tests need Linux");
    system::provide_programs(&project.sh, &[("ip", "iproute2")])?;
    let mut environment = python_package::build(project)?;
    environment.set("HALVIK_MPI_TESTS", "all".into());
    run(environment.apply(project.python("pytest --quiet tests/mpi").args(pytest_args)))
}
