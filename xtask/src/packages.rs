//! `cargo xtask packages`: installs the last commit in every way, and runs MiniLM with each.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, anyhow, bail, ensure};
use lexopt::Arg::{Long, Short};
use xshell::{Cmd, Shell, cmd};

use crate::process::{Steps, run};
use crate::project::Project;
use crate::system::files_named;
use crate::{Result, help, python};

const USAGE: &str = "\
usage: cargo xtask packages [--debug] [--models DIR]

  --debug       Build without optimisation, and build the packaged crates together, not one by one
  --models DIR  Take the model from DIR/minilm/{cpu.vmfb,in0.npy,in1.npy,in2.npy,expected.npy}";

/// Cargo names its copies of a git repository after the last part of the URL.
const CLONE: &str = "halvik-under-test";
const MODEL_FILES: [&str; 5] = ["cpu.vmfb", "in0.npy", "in1.npy", "in2.npy", "expected.npy"];
const CALL: &str = "run --module=cpu.vmfb --input=@in0.npy --input=@in1.npy --input=@in2.npy \
    --expected_output=@expected.npy --expected_f32_threshold=0.001";
const CONFORMANCE: &str = "conformance --device=local-sync --filter=dispatch";
const SELFTEST: &str = "selftest --device=local-task --filter=programs/embedded";
const PYTHON_CALL: &str = "\
import halvik, numpy as np
found = halvik.load('cpu.vmfb').main(*(np.load(f'in{n}.npy') for n in range(3)))
np.testing.assert_allclose(np.asarray(found), np.load('expected.npy'), atol=0.001)";

const SMALL_MODEL: &str = "\
import halvik, numpy as np, onnx
text = '<ir_version: 8, opset_import: [\"\" : 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
onnx.save(onnx.parser.parse_model(text), 'small.onnx')
assert halvik.load('small.onnx')(x=np.float32([2])).tolist() == [-2]";
const JAX_CALL: &str = "\
import jax, jax.numpy as jnp
gradient = jax.grad(lambda w: (jnp.ones((3, 2)) @ w).sum())(jnp.zeros(2))
assert (gradient.device.platform, gradient.tolist()) == ('halvik', [3, 3])";
const SMALL_CALL: &str =
    "run --module=small.vmfb --input=x=2xf32=1,2 --expected_output=2xf32=-1,-2";

struct Check<'a> {
    project: &'a Project,
    debug: bool,
    /// Outside the checkout, so that Cargo finds no workspace or settings above it.
    scratch: PathBuf,
    /// Shared by all the ways, and kept for the next run.
    target: PathBuf,
}

pub fn check(project: &Project, args: &[OsString]) -> Result {
    let (mut args, mut models, mut debug) = (lexopt::Parser::from_args(args), None, false);
    while let Some(arg) = args.next()? {
        match arg {
            Long("models") => models = Some(path::absolute(args.value()?).context("--models")?),
            Long("debug") => debug = true,
            Long("help") | Short('h') => return help(USAGE),
            _ => bail!("{}\n\n{USAGE}", arg.unexpected()),
        }
    }
    let mut steps = Steps::default();
    let model = steps.time("model", || minilm(project, models))?;
    let scratch = env::temp_dir().join(format!("halvik-packages-{}", process::id()));
    fs::create_dir(&scratch).with_context(|| scratch.display().to_string())?;
    let target = project.target.join("packages");
    let check = Check { project, debug, scratch, target };
    let outcome = check.install(&mut steps).and_then(|all| {
        let try_out = |(way, bin)| steps.time(way, || check.try_out(way, bin, &model));
        check.with_sources_away(|| all.into_iter().try_for_each(try_out))
    });
    outcome.map_err(|error| anyhow!("{error:#}\nthe files are in {}", check.scratch.display()))?;
    Ok(project.sh.remove_path(&check.scratch)?)
}

fn minilm(project: &Project, models: Option<PathBuf>) -> Result<PathBuf> {
    let folder = match models {
        Some(models) => models.join("minilm"),
        None => {
            python::set_up(project)?;
            python::add_packages(project, python::BENCH)?;
            let script = "import pathlib, sys; from bench import models; \
                          print(models.cached('minilm', pathlib.Path(sys.argv[1])).folder)";
            let (python, cache) = (python::program(project), project.target.join("modules/models"));
            let printed =
                cmd!(project.in_root, "{python} -c {script} {cache}").ignore_stderr().read();
            let hint = "MiniLM can't be built; `cargo xtask bench minilm` says why";
            printed.ok().context(hint)?.lines().last().unwrap_or_default().into()
        }
    };
    require(&folder, &MODEL_FILES).map(|()| folder)
}

impl Check<'_> {
    /// A shell that works in `folder`, and whose builds go to the shared target folder.
    fn shell(&self, folder: &Path) -> Shell {
        let sh = self.project.sh.clone();
        sh.change_dir(folder);
        sh.set_var("CARGO_TARGET_DIR", &self.target);
        sh.set_var("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        sh.set_var("PIP_NO_CACHE_DIR", "1");
        if self.debug {
            // Only the environment reaches every way's Cargo.
            sh.set_var("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
            sh.set_var("CARGO_PROFILE_RELEASE_LTO", "off");
        }
        sh
    }

    /// Returns each way's name, and its folder with the `halvik` program and any interpreter.
    fn install(&self, steps: &mut Steps) -> Result<Vec<(&'static str, PathBuf)>> {
        let (root, clone) = (&self.project.root, &self.scratch.join("sources").join(CLONE));
        run(cmd!(self.project.sh, "git clone --quiet {root} {clone}"))?;
        let path = clone.to_string_lossy().replace('\\', "/").replace(' ', "%20");
        // Older releases of pip want a host in a requirement's URL.
        let url = format!("file://localhost/{}", path.trim_start_matches('/'));

        let mut all = Vec::new();
        let mut add = |name, install: &dyn Fn(&Path) -> Result<PathBuf>| {
            let folder = self.scratch.join(str::replace(name, ' ', "-"));
            // A driver's library has one file name in every way's build, so none may seem fresh.
            let (sh, records) = (&self.project.sh, self.target.join("release/.fingerprint"));
            files_named(sh, records, "halvik-driver", "")
                .iter()
                .try_for_each(|it| sh.remove_path(it))?;
            steps.time(name, || install(&folder)).map(|bin| all.push((name, bin)))
        };
        add("cargo git", &|root| {
            let sh = self.shell(&self.scratch.join("sources"));
            run(cmd!(sh, "cargo install --locked --git {url} halvik-cli --root {root}"))?;
            Ok(root.join("bin"))
        })?;
        add("crates", &|bin| self.install_crates(clone, bin))?;
        add("pip git", &|venv| self.pip_install(venv, format!("halvik[compile] @ git+{url}")))?;
        for (way, ending) in [("wheel", ".whl"), ("sdist", ".tar.gz")] {
            add(way, &|venv| {
                let mut package = self.build(clone, &format!("--{way}"), ending)?.into_os_string();
                package.push(if way == "wheel" { "[compile,jax]" } else { "[compile]" });
                self.pip_install(venv, package)
            })?;
        }
        Ok(all)
    }

    /// Packages the crates, and builds them from those files alone, as a registry would serve them.
    fn install_crates(&self, clone: &Path, bin: &Path) -> Result<PathBuf> {
        let sh = self.shell(clone);
        let crates = published_crates(&sh)?;
        let package = cmd!(sh, "cargo package --locked").args(self.debug.then_some("--no-verify"));
        run(package.args(crates.iter().flat_map(|name| ["-p", name])))?;

        sh.change_dir(sh.create_dir(self.scratch.join("sources/crates"))?);
        let mut manifest = "[workspace]\nresolver = '3'\nmembers = ['halvik*']\n\n".to_owned();
        manifest += "[patch.crates-io]\n";
        for name in &crates {
            let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
            let file = self.target.join("package").join(format!("{folder}.crate"));
            // With the times in the archive, Cargo would take a later commit's files for unchanged.
            run(cmd!(sh, "tar -xmzf {file}"))?;
            require(&sh.current_dir().join(&folder), &["LICENSE-APACHE", "LICENSE-MIT"])?;
            manifest += &format!("{name} = {{ path = '{folder}' }}\n");
        }
        sh.write_file("Cargo.toml", manifest)?;
        sh.copy_file(clone.join("Cargo.lock"), "Cargo.lock")?;
        run(cmd!(sh, "cargo build --release --workspace"))?;
        sh.copy_file(self.target.join(format!("release/halvik{EXE_SUFFIX}")), sh.create_dir(bin)?)?;
        Ok(bin.to_owned())
    }

    /// A new environment with one package in it. Returns the folder of its programs.
    fn pip_install(&self, venv: &Path, package: impl AsRef<OsStr>) -> Result<PathBuf> {
        let (python, bin) = (python::interpreter(&self.project.sh)?, venv.join(python::BIN));
        run(cmd!(self.project.sh, "{python} -m venv {venv}"))?;
        let sh = self.shell(&self.scratch);
        run(cmd!(sh, "{bin}/pip install --quiet {package}")).map(|()| bin)
    }

    fn build(&self, clone: &Path, flag: &str, ending: &str) -> Result<PathBuf> {
        let (tools, dist) = (self.scratch.join("tools"), self.scratch.join("sources/dist"));
        if !tools.exists() {
            self.pip_install(&tools, "build")?;
        }
        let (sh, python) = (self.shell(clone), tools.join(python::BIN).join("python"));
        run(cmd!(sh, "{python} -m build {flag} --outdir {dist}"))?;
        let made = files_named(&sh, dist, "halvik", ending).pop();
        made.context(format!("`build {flag}` made no {ending}"))
    }

    /// Runs `work` while nothing that the installations were built from is where it was.
    fn with_sources_away(&self, work: impl FnOnce() -> Result) -> Result {
        let (sh, home) = (&self.project.sh, env::var_os("CARGO_HOME").map(PathBuf::from));
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo"))).unwrap_or_default();
        let copies =
            ["git/checkouts", "git/db"].map(|it| files_named(sh, home.join(it), CLONE, ""));
        for folder in copies.concat().into_iter().chain([self.scratch.join("sources")]) {
            sh.remove_path(folder)?;
        }
        let away = self.target.with_extension(format!("away-{}", process::id()));
        fs::rename(&self.target, &away).with_context(|| self.target.display().to_string())?;
        let outcome = work();
        fs::rename(&away, &self.target).with_context(|| away.display().to_string()).and(outcome)
    }

    fn try_out(&self, way: &str, bin: PathBuf, model: &Path) -> Result {
        let sh = self.project.sh.clone();
        sh.change_dir(sh.create_dir(self.scratch.join(format!("empty folder for {way}")))?);
        MODEL_FILES.iter().try_for_each(|file| sh.copy_file(model.join(file), file))?;
        // `cargo run` has put the checkout's target folder on the library path.
        let paths = ["LD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "PYTHONPATH"];
        let program = |name| paths.iter().fold(sh.cmd(bin.join(name)), Cmd::env_remove);
        // All but the first use files that are built in, and the last two start the program again.
        for words in [CALL, "demo", CONFORMANCE, SELFTEST] {
            run(program("halvik").args(words.split(' ')))?;
        }
        // Cargo's installations compile with the wheel's package.
        let own = bin.join(format!("python{EXE_SUFFIX}"));
        let has_python = own.exists();
        let python = if has_python {
            own
        } else {
            self.scratch.join("wheel").join(python::BIN).join("python")
        };
        sh.set_var("HALVIK_CACHE_DIR", sh.current_dir().join("cache"));
        sh.set_var("HALVIK_PYTHON", if has_python { Path::new("absent") } else { &python });
        sh.set_var("JAX_PLATFORMS", "halvik");
        for script in
            [PYTHON_CALL, SMALL_MODEL].into_iter().chain((way == "wheel").then_some(JAX_CALL))
        {
            run(paths.iter().fold(sh.cmd(&python), Cmd::env_remove).args(["-c", script]))?;
        }
        for words in ["compile small.onnx --portable", SMALL_CALL] {
            run(program("halvik").args(words.split(' ')))?;
        }
        Ok(sh.remove_path(sh.current_dir())?)
    }
}

/// The names of the crates at the top and in `crates/` that don't have `publish = false`.
fn published_crates(sh: &Shell) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for folder in [sh.read_dir("")?, sh.read_dir("crates")?].concat() {
        let manifest = sh.read_file(folder.join("Cargo.toml")).unwrap_or_default();
        let name = manifest.lines().find_map(|line| line.strip_prefix("name = "));
        if let (Some(name), false) = (name, manifest.contains("publish = false")) {
            names.push(name.trim_matches('"').to_owned());
        }
    }
    ensure!(!names.is_empty(), "{} has no crates", sh.current_dir().display());
    Ok(names)
}

/// Fails with the path of the first file that `folder` lacks.
fn require(folder: &Path, names: &[&str]) -> Result {
    let mut paths = names.iter().map(|name| folder.join(name));
    paths.try_for_each(|path| path.metadata().map(drop).context(path.display().to_string()))
}
