//! `cargo xtask install-c`: builds `libhalvik`, and installs it with its headers and pkg-config file.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail};
use lexopt::Arg::{Long, Short};

use crate::process::run;
use crate::project::Project;
use crate::{Result, help};

const USAGE: &str = "\
usage: cargo xtask install-c --prefix DIR [--debug] [--features LIST] [--from DIR]

  --prefix DIR     Where include/, lib/ and lib/pkgconfig/ go
  --debug          Build without optimisation
  --features LIST  The drivers to link in, of cpu, cuda, jit and wgpu; by default all
  --from DIR       Build nothing, and install the shared library that is in a Cargo profile's folder";

/// The name that programs load it by, which `capi/build.rs` writes into it.
const VERSIONED: &str =
    if cfg!(target_vendor = "apple") { "libhalvik.1.dylib" } else { "libhalvik.so.1" };

pub fn install(project: &Project, args: &[OsString]) -> Result {
    let (mut prefix, mut from, mut features, mut debug) = (None, None, None, false);
    let mut args = lexopt::Parser::from_args(args);
    while let Some(arg) = args.next()? {
        match arg {
            Long("prefix") => prefix = Some(path::absolute(args.value()?).context("--prefix")?),
            Long("from") => from = Some(path::absolute(args.value()?).context("--from")?),
            Long("features") => features = Some(args.value()?),
            Long("debug") => debug = true,
            Long("help") | Short('h') => return help(USAGE),
            _ => bail!("{}\n\n{USAGE}", arg.unexpected()),
        }
    }
    let prefix = prefix.context(format!("--prefix is needed\n\n{USAGE}"))?;
    let lib = prefix.join("lib");
    let (built, system_libraries) = match from {
        Some(folder) => (folder, String::new()),
        None => {
            let (folder, system_libraries) = build(project, debug, features)?;
            let [from, to] = match cfg!(target_env = "msvc") {
                true => ["halvik_capi.lib", "halvik_static.lib"],
                false => ["libhalvik_capi.a", "libhalvik.a"],
            };
            copy(&folder.join(from), &lib.join(to))?;
            (folder, system_libraries)
        }
    };
    install_shared(&built, &prefix)?;
    for header in ["capi/include/halvik.h", "driver-api/include/halvik_driver.h"].map(Path::new) {
        let name = header.file_name().unwrap_or_default();
        copy(&project.root.join(header), &prefix.join("include").join(name))?;
    }
    replace(&lib.join("pkgconfig/halvik.pc"), |path| fs::write(path, pkg_config(&system_libraries)))
}

/// Builds both libraries, and returns their folder and what the static one must be linked with.
fn build(project: &Project, debug: bool, features: Option<OsString>) -> Result<(PathBuf, String)> {
    let (profile, folder) = if debug { ("dev", "debug") } else { ("release", "release") };
    let folder = project.target.join(folder);
    let list = folder.join("halvik_capi.system-libraries");
    let mut cargo = project.cargo("rustc --locked -p halvik-capi --profile").arg(profile);
    cargo = cargo.args(["--lib", "--crate-type", "cdylib,staticlib"]);
    if let Some(features) = features {
        cargo = cargo.args(["--no-default-features", "--features"]).arg(features);
    }
    let mut print = OsString::from("--print=native-static-libs=");
    print.push(&list);
    run(cargo.arg("--").arg(print))?;
    Ok((folder, project.sh.read_file(list)?))
}

fn install_shared(built: &Path, prefix: &Path) -> Result {
    let (name, lib) = (format!("{DLL_PREFIX}halvik_capi{DLL_SUFFIX}"), prefix.join("lib"));
    if cfg!(windows) {
        // The import library holds the DLL's name, so that has to stay.
        copy(&built.join(&name), &prefix.join("bin").join(&name))?;
        return match cfg!(target_env = "msvc") {
            true => copy(&built.join("halvik_capi.dll.lib"), &lib.join("halvik.lib")),
            false => copy(&built.join("libhalvik_capi.dll.a"), &lib.join("libhalvik.dll.a")),
        };
    }
    copy(&built.join(name), &lib.join(VERSIONED))?;
    #[cfg(unix)]
    replace(&lib.join(format!("libhalvik{DLL_SUFFIX}")), |path| {
        std::os::unix::fs::symlink(VERSIONED, path)
    })?;
    Ok(())
}

/// Its paths are relative to itself, so the prefix can be moved.
fn pkg_config(system_libraries: &str) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..\n\
         includedir=${{prefix}}/include\n\
         libdir=${{prefix}}/lib\n\n\
         Name: Halvik\n\
         Description: Runs compiled tensor programs and compute kernels on any device\n\
         Version: {}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -L${{libdir}} -lhalvik\n\
         Libs.private: {}\n",
        env!("CARGO_PKG_VERSION"),
        system_libraries.trim()
    )
}

fn copy(from: &Path, to: &Path) -> Result {
    from.metadata().with_context(|| from.display().to_string())?;
    replace(to, |path| fs::copy(from, path).map(drop))
}

/// The old file is removed first: writing over a library would crash the programs that use it.
fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => write(path),
    }
    .with_context(|| path.display().to_string())?;
    eprintln!("installed {}", path.display());
    Ok(())
}
