//! The Python environment that holds IREE's compiler and runtime, pytest and the linters.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use xshell::{Shell, cmd};

use crate::process::install;
use crate::project::Project;
use crate::{Result, stamp};

/// The pinned NumPy needs 3.11.
const RECENT_ENOUGH: &str = "import sys; sys.exit(sys.version_info < (3, 11))";

/// Where any virtual environment has its programs.
pub const BIN: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// The requirements of the benchmarks and their models.
pub const BENCH: &str = "bench/requirements.txt";

/// The requirements of the `cpu` and `webgpu` benchmarks: PyTorch, to export their models.
pub const EXPORTERS: &str = "tests/models/requirements.txt";

/// JAX, and what its programs and harnesses import.
pub const JAX: &str = "python/tests/requirements.txt";

/// Ray and Dask, and what the example that runs on Ray imports.
pub const CLUSTERS: &str = "python/tests/clusters/requirements.txt";

/// The peer of the `webgpu` benchmarks.
pub const WEBGPU_PEER: &str = "bench/from_onnx/webgpu-requirements.txt";

/// The folder with the environment's programs.
pub fn bin(project: &Project) -> PathBuf {
    project.tool("python").join(BIN)
}

/// The environment's interpreter.
pub fn program(project: &Project) -> PathBuf {
    bin(project).join("python")
}

/// Makes the environment, with the packages of `tests/requirements.txt`.
pub fn set_up(project: &Project) -> Result {
    let (sh, folder, file) = (&project.sh, &project.tool("python"), "tests/requirements.txt");
    stamp::fresh_folder(sh, folder, &pins(project, file)?, || {
        let python = interpreter(sh)?;
        let hint = "On Debian or Ubuntu, run: sudo apt-get install python3-venv";
        install(cmd!(sh, "{python} -m venv {folder}")).map_err(|it| anyhow!("{it:#}\n{hint}"))?;
        pip_install(project, file)
    })
}

/// Adds the packages of a requirements file to the environment.
pub fn add_packages(project: &Project, file: &str) -> Result {
    // The stamp is inside the environment, so that it goes when that is made anew.
    let name = file.replace('/', "-").replace("-requirements.txt", ".stamp");
    let stamp = project.tool("python").join(name);
    stamp::once(&project.sh, &stamp, &pins(project, file)?, || pip_install(project, file))
}

/// A requirements file without its comments, which are no reason to install again.
pub fn pins(project: &Project, file: &str) -> Result<String> {
    let text = project.in_root.read_file(file)?;
    Ok(text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n"))
}

fn pip_install(project: &Project, file: &str) -> Result {
    let pip = project.python("pip install --quiet --disable-pip-version-check -r");
    install(pip.arg(project.root.join(file)))
}

/// The Python that environments are made from.
pub fn interpreter(sh: &Shell) -> Result<PathBuf> {
    let usual = ["python3", "python", "python3.13", "python3.12", "python3.11"].map(PathBuf::from);
    let candidates = env::var_os("HALVIK_PYTHON").map_or(usual.into(), |it| vec![it.into()]);
    let usable = |python: &&PathBuf| cmd!(sh, "{python} -c {RECENT_ENOUGH}").output().is_ok();
    candidates.iter().find(usable).cloned().context(format!(
        "found no Python 3.11 or later among {candidates:?}. Name one in HALVIK_PYTHON, or \
         on Debian or Ubuntu run: sudo apt-get install python3 python3-venv"
    ))
}
