//! The Python environment that holds IREE's compiler and runtime, pytest and the linters.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::process::{at, install, output};
use crate::project::Project;
use crate::{Result, stamp};

/// The pinned NumPy needs 3.11.
const RECENT_ENOUGH: &str = "import sys; sys.exit(sys.version_info < (3, 11))";

/// Where any virtual environment has its programs.
pub const BIN: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// The folder with the environment's programs.
pub fn bin(project: &Project) -> PathBuf {
    project.tool("python").join(BIN)
}

/// `python -m ARGS` in the environment, from the project's root.
pub fn module(project: &Project, args: &[&str]) -> Command {
    let mut command = Command::new(bin(project).join("python"));
    command.arg("-m").args(args).current_dir(&project.root);
    command
}

/// Makes the environment, with the packages of `tests/requirements.txt`.
pub fn set_up(project: &Project) -> Result {
    let folder = project.tool("python");
    let requirements = project.root.join("tests/requirements.txt");
    stamp::fresh_folder(&folder, &pins(&requirements)?, || {
        install(Command::new(interpreter()?).args(["-m", "venv"]).arg(&folder)).map_err(
            |error| format!("{error}\nOn Debian or Ubuntu, run: sudo apt-get install python3-venv"),
        )?;
        pip_install(project, &requirements)
    })
}

/// Adds the packages of `bench/requirements.txt` to the environment.
pub fn add_bench_packages(project: &Project) -> Result {
    add_packages(project, "bench/requirements.txt")
}

/// Adds the packages of a requirements file to the environment.
pub fn add_packages(project: &Project, file: &str) -> Result {
    let requirements = project.root.join(file);
    // The stamp is inside the environment, so that it goes when that is made anew.
    let stamp =
        project.tool("python").join(file.replace('/', "-").replace("-requirements.txt", ".stamp"));
    stamp::once(&stamp, &pins(&requirements)?, || pip_install(project, &requirements))
}

/// A requirements file without its comments, which are no reason to install again.
fn pins(requirements: &Path) -> Result<String> {
    let text = fs::read_to_string(requirements).map_err(at(requirements))?;
    Ok(text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n"))
}

fn pip_install(project: &Project, requirements: &Path) -> Result {
    let args = ["pip", "install", "--quiet", "--disable-pip-version-check", "-r"];
    install(module(project, &args).arg(requirements))
}

/// The Python that environments are made from.
pub fn interpreter() -> Result<PathBuf> {
    let candidates: Vec<PathBuf> = match env::var_os("HALVIK_PYTHON") {
        Some(chosen) => vec![chosen.into()],
        None => ["python3", "python", "python3.13", "python3.12", "python3.11"]
            .map(PathBuf::from)
            .into(),
    };
    let usable =
        |python: &&PathBuf| output(Command::new(python).args(["-c", RECENT_ENOUGH])).is_some();
    candidates.iter().find(usable).cloned().ok_or_else(|| {
        format!(
            "found no Python 3.11 or later among {candidates:?}. Name one in HALVIK_PYTHON, or \
             on Debian or Ubuntu run: sudo apt-get install python3 python3-venv"
        )
    })
}
