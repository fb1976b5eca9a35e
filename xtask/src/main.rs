//! `cargo xtask`: the one entry point for the project's chores.

mod c_library;
mod chores;
mod conda;
mod cross;
mod environment;
mod fuzz;
mod gpu_bundle;
mod mpi;
mod packages;
mod process;
mod profiles;
mod project;
mod python;
mod python_package;
mod stamp;
mod system;
mod translated;
mod vulkan;

use std::process::ExitCode;

use anyhow::bail;
use project::Project;

type Result<T = ()> = anyhow::Result<T>;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  setup           Install what the tests need, under the target folder
  lint            Run rustfmt, clippy, rustdoc, ruff and mypy
  test [ARG...]   Set up, lint, build and run every test; pytest gets the arguments
  python          Build, and run only the Python package's tests
  frameworks      Exchange tensors with PyTorch and TensorFlow, which it installs
  clusters [...]  Send models to Ray and Dask, which it installs; pytest gets the arguments
  operators [...] Run all of ONNX's own operator tests; see `operators --help`
  primitives ...  Run all of JAX's own harnesses of its primitives; see `primitives --help`
  kernels [...]   Check our own GPU and CPU kernels on random shapes; see `kernels --help`
  translated ...  Compile and run the HLSL and MSL of every test kernel; pytest gets the arguments
  variants [...]  Run every test program as VMVX, inline and as a system library; pytest gets the arguments
  mpi [ARG...]    Run every test of collectives over MPI, as root; pytest gets the arguments
  models [ARG...] Compile and run published models, which it fetches; pytest gets the arguments
  cuda [ARG...]   Compare CUDA launches with IREE's, on a stand-in; pytest gets the arguments
  profiles [...]  Run conformance and three models within other GPUs' limits; pytest gets the arguments
  generate [...]  Run the Python example, in which SmolLM2 replies; see `generate --help`
  embed ARG...    Run the Python example that embeds texts on Ray; see `embed --help`
  bench [ARG...]  Check and time real models beside other runtimes; see `bench --help`
  gpu-bundle ...  Pack the self-test and the GPU benchmarks for another machine; see its --help
  fuzz [ARG...]   Fuzz the parsers, for ten minutes each; takes targets and libFuzzer's flags
  model [ARG...]  Model-check the semaphores, queues and pools; see `model --help`
  soak [ARG...]   Run calls, queue operations and failures on 8 threads; see `soak --help`
  cross SYSTEM    Test AArch64 or Windows in an emulator; see `cross --help`
  install-c ...   Build and install the C library; see `install-c --help`
  packages ...    Check every way of installing; see `packages --help`
  env             Set up, and print the exports that tests need: eval \"$(cargo xtask env)\"

environment:
  CARGO_TARGET_DIR    The target folder
  HALVIK_PYTHON       The Python, 3.11 or later, that the tools' environment is made from
  HALVIK_TEST_VULKAN  `lavapipe` or `system`; by default `system` where a GPU is found
  CI                  When `true` and run as root, setup installs system packages with apt-get";

fn main() -> ExitCode {
    let Err(error) = chore() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn chore() -> Result {
    let mut args = std::env::args_os().skip(1);
    let command = args.next().map_or("help".into(), |it| it.to_string_lossy().into_owned());
    let (project, rest) = (&Project::locate()?, &args.collect::<Vec<_>>()[..]);
    match (&*command, rest) {
        ("setup", []) => chores::setup(project).map(drop),
        ("lint", []) => chores::lint(project),
        ("test", _) => chores::test(project, rest),
        ("python", []) => python_package::build_and_test(project),
        ("frameworks", []) => python_package::frameworks(project),
        ("clusters", _) => python_package::clusters(project, rest),
        ("operators", _) => python_package::operators(project, rest),
        ("primitives", _) => python_package::primitives(project, rest),
        ("kernels", _) => python_package::kernels(project, rest),
        ("translated", _) => translated::run_all(project, rest),
        ("variants", _) => chores::variants(project, rest),
        ("models", _) => python_package::models(project, rest),
        ("cuda", _) => python_package::cuda(project, rest),
        ("mpi", _) => mpi::run_all(project, rest),
        ("profiles", _) => profiles::check(project, rest),
        ("generate", _) => python_package::generate(project, rest),
        ("embed", _) => python_package::embed(project, rest),
        ("bench", _) => chores::bench(project, rest),
        ("gpu-bundle", _) => gpu_bundle::pack(project, rest),
        ("fuzz", _) => fuzz::fuzz(project, rest),
        ("model", _) => chores::model(project, rest),
        ("soak", _) => chores::soak(project, rest),
        ("cross", _) => cross::cross(project, rest),
        ("install-c", _) => c_library::install(project, rest),
        ("packages", _) => packages::check(project, rest),
        ("env", []) => chores::setup(project).map(|found| print!("{}", found.shell_exports())),
        ("help" | "--help" | "-h", _) => help(USAGE),
        ("setup" | "lint" | "env" | "python" | "frameworks", _) => {
            bail!("`{command}` takes no arguments")
        }
        _ => bail!("unknown command `{command}`\n\n{USAGE}"),
    }
}

fn help(usage: &str) -> Result {
    println!("{usage}");
    Ok(())
}
