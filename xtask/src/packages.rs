//! `cargo xtask packages`: installs the last commit in every way, and runs MiniLM with each.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use crate::flags::Flags;
use crate::process::{Steps, at, files_named, output, run};
use crate::project::Project;
use crate::{Result, python};

const USAGE: &str = "\
usage: cargo xtask packages [--debug] [--models DIR]

  --debug       Build without optimisation, and build the packaged crates together, not one by one
  --models DIR  Take the model from DIR/minilm/{cpu.vmfb,in0.npy,in1.npy,in2.npy,expected.npy}";

/// Cargo names its copies of a git repository after the last part of the URL.
const CLONE: &str = "halvik-under-test";
const MODEL_FILES: [&str; 5] = ["cpu.vmfb", "in0.npy", "in1.npy", "in2.npy", "expected.npy"];
const CALL: [&str; 7] = [
    "run",
    "--module=cpu.vmfb",
    "--input=@in0.npy",
    "--input=@in1.npy",
    "--input=@in2.npy",
    "--expected_output=@expected.npy",
    "--expected_f32_threshold=0.001",
];
const PYTHON_CALL: &str = "\
import halvik, numpy as np
found = halvik.load('cpu.vmfb').main(*(np.load(f'in{n}.npy') for n in range(3)))
np.testing.assert_allclose(np.asarray(found), np.load('expected.npy'), atol=0.001)";

/// Each is a folder with the `halvik` program in it, and for Python an interpreter too.
struct Installation {
    name: &'static str,
    bin: PathBuf,
}

struct Check<'a> {
    project: &'a Project,
    debug: bool,
    /// Outside the checkout, so that Cargo finds no workspace or settings above it.
    scratch: PathBuf,
    /// Shared by all the ways, and kept for the next run.
    target: PathBuf,
}

pub fn check(project: &Project, args: &[OsString]) -> Result {
    let Some(flags) = Flags::parse(args, USAGE)? else { return Ok(()) };
    let mut steps = Steps::default();
    let model = steps.time("model", || minilm(project, &flags))?;
    let scratch = env::temp_dir().join(format!("halvik-packages-{}", process::id()));
    fs::create_dir(&scratch).map_err(at(&scratch))?;
    let target = project.target.join("packages");
    let check = Check { project, debug: flags.has("--debug"), scratch, target };
    let outcome = check.install(&mut steps).and_then(|installations| {
        check.with_sources_away(|| {
            installations
                .iter()
                .try_for_each(|it| steps.time(it.name, || check.try_out(it, &model)))
        })
    });
    match outcome {
        Ok(()) => fs::remove_dir_all(&check.scratch).map_err(at(&check.scratch)),
        Err(error) => Err(format!("{error}\nthe files are in {}", check.scratch.display())),
    }
}

fn minilm(project: &Project, flags: &Flags) -> Result<PathBuf> {
    let folder = match flags.path("--models")? {
        Some(models) => models.join("minilm"),
        None => {
            python::set_up(project)?;
            python::add_bench_packages(project)?;
            let script = "import pathlib, sys; from bench import models; \
                          print(models.cached('minilm', pathlib.Path(sys.argv[1])).folder)";
            let mut build = Command::new(python::bin(project).join("python"));
            build.args(["-c", script]).arg(project.target.join("modules").join("models"));
            let printed = output(build.current_dir(&project.root));
            let printed =
                printed.ok_or("MiniLM can't be built; `cargo xtask bench minilm` says why")?;
            printed.lines().last().unwrap_or_default().into()
        }
    };
    for path in MODEL_FILES.map(|name| folder.join(name)) {
        path.metadata().map_err(at(&path))?;
    }
    Ok(folder)
}

impl Check<'_> {
    /// A command that runs in `folder`, and whose builds go to the shared target folder.
    fn command(&self, program: impl Into<PathBuf>, folder: &Path) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(folder).env("CARGO_TARGET_DIR", &self.target);
        command.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").env("PIP_NO_CACHE_DIR", "1");
        if self.debug {
            // Only the environment reaches every way's Cargo.
            command
                .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
                .env("CARGO_PROFILE_RELEASE_LTO", "off");
        }
        command
    }

    fn install(&self, steps: &mut Steps) -> Result<Vec<Installation>> {
        let (sources, clone) = (self.scratch.join("sources"), self.clone_folder());
        run(Command::new("git").args(["clone", "--quiet"]).arg(&self.project.root).arg(&clone))?;
        let path = clone.to_string_lossy().replace('\\', "/").replace(' ', "%20");
        let url = format!("file:///{}", path.trim_start_matches('/'));

        let mut all = Vec::new();
        let mut add = |name, install: &dyn Fn(&Path) -> Result<PathBuf>| {
            let folder = self.scratch.join(str::replace(name, ' ', "-"));
            steps.time(name, || install(&folder)).map(|bin| all.push(Installation { name, bin }))
        };
        add("cargo git", &|root| {
            let mut cargo = self.command("cargo", &sources);
            cargo.args(["install", "--locked", "--git", &url, "halvik-cli", "--root"]).arg(root);
            run(&mut cargo).map(|()| root.join("bin"))
        })?;
        add("crates", &|bin| self.install_crates(bin))?;
        add("pip git", &|venv| self.pip_install(venv, format!("git+{url}").into()))?;
        add("wheel", &|venv| self.pip_install(venv, self.build("--wheel", ".whl")?.into()))?;
        add("sdist", &|venv| self.pip_install(venv, self.build("--sdist", ".tar.gz")?.into()))?;
        Ok(all)
    }

    fn clone_folder(&self) -> PathBuf {
        self.scratch.join("sources").join(CLONE)
    }

    /// Packages the crates, and builds them from those files alone, as a registry would serve them.
    fn install_crates(&self, bin: &Path) -> Result<PathBuf> {
        let (clone, unpacked) = (self.clone_folder(), self.scratch.join("sources/crates"));
        let crates = published_crates(&clone)?;
        let mut package = self.command("cargo", &clone);
        package.args(["package", "--locked"]).args(self.debug.then_some("--no-verify"));
        run(package.args(crates.iter().flat_map(|name| ["-p", name])))?;

        fs::create_dir(&unpacked).map_err(at(&unpacked))?;
        let mut manifest = "[workspace]\nresolver = '3'\nmembers = ['halvik*']\n\n".to_owned();
        manifest += "[patch.crates-io]\n";
        for name in &crates {
            let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
            let file = self.target.join("package").join(format!("{folder}.crate"));
            // With the times in the archive, Cargo would take a later commit's files for unchanged.
            run(self.command("tar", &unpacked).arg("-xmzf").arg(file))?;
            for licence in ["LICENSE-APACHE", "LICENSE-MIT"].map(|it| Path::new(&folder).join(it)) {
                unpacked.join(&licence).metadata().map_err(at(&licence))?;
            }
            manifest += &format!("{name} = {{ path = '{folder}' }}\n");
        }
        fs::write(unpacked.join("Cargo.toml"), manifest).map_err(at(&unpacked))?;
        copy(&clone, &unpacked, "Cargo.lock")?;
        run(self.command("cargo", &unpacked).args(["build", "--release", "--workspace"]))?;
        copy(&self.target.join("release"), bin, &format!("halvik{EXE_SUFFIX}"))?;
        Ok(bin.to_owned())
    }

    /// A new environment with one package in it. Returns the folder of its programs.
    fn pip_install(&self, venv: &Path, package: OsString) -> Result<PathBuf> {
        run(Command::new(python::interpreter()?).args(["-m", "venv"]).arg(venv))?;
        let bin = venv.join(python::BIN);
        run(self
            .command(bin.join("pip"), &self.scratch)
            .args(["install", "--quiet"])
            .arg(package))?;
        Ok(bin)
    }

    fn build(&self, flag: &str, ending: &str) -> Result<PathBuf> {
        let (tools, dist) = (self.scratch.join("tools"), self.scratch.join("sources/dist"));
        if !tools.exists() {
            self.pip_install(&tools, "build".into())?;
        }
        let mut build = self.command(tools.join(python::BIN).join("python"), &self.clone_folder());
        run(build.args(["-m", "build", flag, "--outdir"]).arg(&dist))?;
        files_named(&dist, "halvik", ending).pop().ok_or(format!("`build {flag}` made no {ending}"))
    }

    /// Runs `work` while nothing that the installations were built from is where it was.
    fn with_sources_away(&self, work: impl FnOnce() -> Result) -> Result {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo"))).unwrap_or_default();
        let copies = ["git/checkouts", "git/db"].map(|it| files_named(home.join(it), CLONE, ""));
        for folder in copies.concat().into_iter().chain([self.scratch.join("sources")]) {
            fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
        let away = self.target.with_extension(format!("away-{}", process::id()));
        fs::rename(&self.target, &away).map_err(at(&self.target))?;
        let outcome = work();
        fs::rename(&away, &self.target).map_err(at(&away)).and(outcome)
    }

    fn try_out(&self, Installation { name, bin }: &Installation, model: &Path) -> Result {
        let folder = self.scratch.join(format!("empty folder for {name}"));
        MODEL_FILES.iter().try_for_each(|file| copy(model, &folder, file))?;
        let program = |name: &str| {
            let mut command = Command::new(bin.join(name));
            // `cargo run` has put the checkout's target folder on the library path.
            for variable in ["LD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "PYTHONPATH"] {
                command.env_remove(variable);
            }
            command.current_dir(&folder);
            command
        };
        run(program("halvik").args(CALL))?;
        // These use files that are built in, and the second starts the program again.
        run(program("halvik").arg("demo"))?;
        run(program("halvik").args(["conformance", "--device=local-sync", "--filter=dispatch"]))?;
        if bin.join(format!("python{EXE_SUFFIX}")).exists() {
            run(program("python").args(["-c", PYTHON_CALL]))?;
        }
        fs::remove_dir_all(&folder).map_err(at(&folder))
    }
}

/// The names of the crates at the top and in `crates/` that don't have `publish = false`.
fn published_crates(root: &Path) -> Result<Vec<String>> {
    let (mut names, folders) =
        (Vec::new(), ["", "crates"].map(|it| files_named(root.join(it), "", "")));
    for path in folders.concat().iter().map(|folder| folder.join("Cargo.toml")) {
        let manifest = fs::read_to_string(&path).unwrap_or_default();
        let name = manifest.lines().find_map(|line| line.strip_prefix("name = "));
        if let (Some(name), false) = (name, manifest.contains("publish = false")) {
            names.push(name.trim_matches('"').to_owned());
        }
    }
    if names.is_empty() { Err(format!("{} has no crates", root.display())) } else { Ok(names) }
}

fn copy(from: &Path, to: &Path, name: &str) -> Result {
    fs::create_dir_all(to).map_err(at(to))?;
    fs::copy(from.join(name), to.join(name)).map(drop).map_err(at(&from.join(name)))
}
