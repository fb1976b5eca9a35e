//! x86-64 Windows under Wine. It is built with MinGW, since Microsoft's libraries can't be installed.

use std::path::PathBuf;

use xshell::{Cmd, cmd};

use super::wine::Wine;
use super::{Plan, Toolchain};
use crate::process::run;
use crate::project::Project;
use crate::{Result, chores, python, python_package, stamp, system};

pub(super) const STEPS: [&str; 5] = ["selftest", "rust", "programs", "hosts", "python"];
const TARGET: &str = "x86_64-pc-windows-gnu";
const MINGW: (&str, &str) = ("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32");
const BUILT: &str = "-p halvik-cli -p halvik-capi -p halvik-python -p halvik-driver-cpu \
                     -p halvik-driver-wgpu -p halvik-example-driver --lib --bins --examples";
/// Those that are skipped need a C library whose sine is right for huge numbers, Cargo, and OpenGL.
const TESTS: [&str; 2] = [
    "-p halvik-base -p halvik-kernels -p halvik-jit -p halvik-hal -p halvik-params \
     -p halvik-driver-cpu -p halvik-loader --tests -- --skip sines_of_any_float",
    "-p halvik --test api -- --skip footprint --skip calls_come_in_order",
];
/// What runs in the Python for Windows.
const PYTHON_TESTS: [&str; 2] = ["python/tests", "tests/models/test_workflow.py"];
/// The first need OpenGL, or Unix's forks, signals, `/proc`, limits, links, names or C compiler. One
/// lists a folder while a replaced file is still mapped, and one sleeps as the interpreter ends.
/// The last two hide Vulkan from a child, with a variable that has no effect under Wine.
const PYTHON_LEFT_OUT: &str = "not ([gl or gl] or narrow_types or a_portable_module or fork or \
    ctrl_c or on_request or ten_contexts or descriptors or may_be_linked or not_imported_from or \
    test_c_finds or may_replace_its_source or daemon_threads_are_in_python or \
    cannot_land_or_leave or a_missing_device_is_an_error)";

pub(super) fn test(project: &Project, plan: &mut Plan) -> Result {
    let mut environment = chores::setup(project)?;
    system::provide_programs(&project.sh, &[MINGW])?;
    python::add_packages(project, python::BENCH)?;
    let toolchain = Toolchain::install(project)?;
    add_start_files(project, &toolchain)?;
    let cargo = |command| toolchain.cargo(command, &[TARGET]);
    run(cargo("build").args(BUILT.split(' ')))?;
    let built = toolchain.built(TARGET);
    let package = built.join("python");
    python_package::stage_in(project, &package, &built.join("halvik_python.dll"), "_native.pyd")?;

    let wine = Wine::start(project, &mut environment)?;
    environment.set("HALVIK_WINDOWS_BUILD", built.clone());
    environment.set("HALVIK_WINDOWS_TOOLS", wine.tools.clone());
    environment.set("HALVIK_BIN", project.root.join("tests/cross/halvik-on-wine"));
    let on_host = |words| run(environment.apply(project.python(words)));
    let on_windows = |command: Cmd| {
        let mut command = environment.apply(command);
        let paths = [
            ("HALVIK_TOOLS", wine.tools.clone()),
            ("HALVIK_BIN", built.join("halvik.exe")),
            ("HALVIK_PYTHON", wine.tools.join("python.exe")),
            ("HALVIK_CACHE", project.target.join("modules")),
            ("HALVIK_CACHE_DIR", built.join("cache")),
            ("PYTHONPATH", package.clone()),
        ];
        // Wine has the host's files on this drive, which a test that changes its folder leaves.
        command.envs(paths.map(|(name, path)| (name, format!("Z:{}", path.display()))));
        run(command)
    };

    let (launcher, halvik) = (&wine.launcher, built.join("halvik.exe"));
    plan.step("selftest", || {
        let devices =
            ["local-sync", "local-task", "vulkan", "dx12"].map(|it| format!("--device={it}"));
        on_windows(cmd!(project.sh, "{launcher} {halvik} selftest {devices...} --time-limit=1800"))
    });
    plan.step("rust", || {
        let test = || cargo("test").env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", launcher);
        let tests = TESTS.map(|it| test().arg("--no-fail-fast").args(it.split(' ')));
        tests.map(on_windows).into_iter().collect()
    });
    plan.step("programs", || on_host("pytest --quiet tests/cross/windows_programs.py"));
    plan.step("hosts", || on_host("pytest --quiet tests/cross/windows.py"));
    plan.step("python", || {
        let python = wine.tools.join("python.exe");
        let pytest =
            cmd!(project.in_root, "{launcher} {python} -m pytest --quiet {PYTHON_TESTS...}");
        on_windows(pytest.args(["-k", PYTHON_LEFT_OUT]))
    });
    Ok(())
}

/// The linker is given two objects that `-Zbuild-std` doesn't make. On x86-64 they hold nothing.
fn add_start_files(project: &Project, toolchain: &Toolchain) -> Result {
    let rustlib = toolchain.prefix.join("lib/rustlib");
    let folder: PathBuf = rustlib.join(TARGET).join("lib");
    stamp::fresh_folder(&project.sh, &folder, "rsbegin rsend", || {
        project.sh.create_dir(&folder)?;
        ["rsbegin", "rsend"].iter().try_for_each(|name| {
            let rustc = toolchain.program("rustc").args(["--emit=obj", "--target", TARGET]);
            let source = rustlib.join(format!("src/rust/library/rtstartup/{name}.rs"));
            run(rustc.arg(source).arg("--out-dir").arg(&folder))
        })
    })
}
