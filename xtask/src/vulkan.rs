//! Gives the tests a Vulkan device, and makes the validation layer available without enabling it.
//!
//! Where there is no GPU the device is lavapipe 26 from conda-forge. Distributions ship older
//! builds, and 22.3 silently ends shader loops after 65,535 iterations.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::environment::Environment;
use crate::process::{at, command_line, files_named, has_system_library, install, output};
use crate::project::Project;
use crate::{Result, stamp};

const LAVAPIPE_PACKAGES: [&str; 2] = ["mesa-lavapipe=26.2", "libvulkan-loader=1.4"];
const LAYER_PACKAGE: &str = "vulkan-validation-layers=1.4";
const LAYER_MANIFEST: &str = "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json";
const LAYER_LIBRARY: &str = "libVkLayer_khronos_validation.so";
const LOADER: &str = "libvulkan.so.1";

/// Installs what this Linux machine lacks, and adds the variables that make Vulkan find it.
pub fn set_up(project: &Project, environment: &mut Environment) -> Result {
    let lavapipe = match env::var("HALVIK_TEST_VULKAN").as_deref() {
        Ok("lavapipe") => true,
        Ok("system") => false,
        Ok(other) => {
            return Err(format!("HALVIK_TEST_VULKAN is `{other}`; use `lavapipe` or `system`"));
        }
        Err(_) => !has_gpu(),
    };
    if !lavapipe && Path::new("/usr").join(LAYER_MANIFEST).exists() {
        return Ok(());
    }

    let mut packages = vec![LAYER_PACKAGE];
    if lavapipe {
        packages.extend(LAVAPIPE_PACKAGES);
    }
    let prefix = project.tool("vulkan");
    let (layers, loader) = (prefix.join("layer-only"), prefix.join("loader-only"));
    stamp::fresh_folder(&prefix, &packages.join("\n"), || {
        create_prefix(&prefix, &packages, lavapipe)?;
        expose_layer(&prefix, &layers)?;
        if lavapipe { expose_loader(&prefix, &loader) } else { Ok(()) }
    })?;

    environment.prepend("VK_ADD_LAYER_PATH", layers);
    if lavapipe {
        let manifests = prefix.join("share/vulkan/icd.d");
        let driver = files_named(&manifests, "lvp_icd", ".json").pop().ok_or_else(|| {
            format!("lavapipe's manifest is missing; remove {} and try again", prefix.display())
        })?;
        environment.set("VK_DRIVER_FILES", driver);
        environment.prepend("LD_LIBRARY_PATH", loader);
    }
    Ok(())
}

/// Whether there is a GPU, a Vulkan driver from its maker and a loader. A render node alone says
/// little: virtual machines have them, and Mesa installs drivers for hardware that is absent.
fn has_gpu() -> bool {
    let has_driver = |name| {
        ["/usr/share/vulkan/icd.d", "/etc/vulkan/icd.d"]
            .iter()
            .any(|folder| !files_named(folder, name, ".json").is_empty())
    };
    let usable = |node: &PathBuf| {
        let in_sysfs = Path::new("/sys/class/drm").join(node.file_name().unwrap_or_default());
        match fs::read_to_string(in_sysfs.join("device/vendor")).unwrap_or_default().trim() {
            "0x1002" => has_driver("radeon") || has_driver("amd"),
            "0x10de" => has_driver("nouveau"),
            "0x8086" => has_driver("intel"),
            _ => false,
        }
    };
    let nvidia = Path::new("/dev/nvidiactl").exists() && has_driver("nvidia");
    (nvidia || files_named("/dev/dri", "renderD", "").iter().any(usable))
        && has_system_library(LOADER)
}

fn create_prefix(prefix: &Path, packages: &[&str], lavapipe: bool) -> Result {
    let create = |installer| {
        let mut command = Command::new(installer);
        command.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
        command.arg("--prefix").arg(prefix).args(packages);
        command
    };
    let found = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|installer| output(Command::new(installer).arg("--version")).is_some());
    match found {
        Some(installer) => install(&mut create(installer)),
        None if lavapipe => Err(format!(
            "found no GPU, and none of micromamba, mamba and conda to install lavapipe with.\n\
             Install one, for example with: \"$SHELL\" <(curl -L https://micro.mamba.pm)\n\
             Then try again, and setup will run: {}\n\
             To test on a Vulkan driver that is already here, set HALVIK_TEST_VULKAN=system.",
            command_line(&create("micromamba"))
        )),
        None => Err("Vulkan's validation layer is missing. On Debian or Ubuntu, run: \
                     sudo apt-get install vulkan-validationlayers"
            .into()),
    }
}

/// Writes a manifest that names the layer by its full path, which no search path then needs.
fn expose_layer(prefix: &Path, folder: &Path) -> Result {
    let source = prefix.join(LAYER_MANIFEST);
    let manifest = fs::read_to_string(&source).map_err(at(&source))?;
    let library = prefix.join("lib").join(LAYER_LIBRARY);
    let escaped = library.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
    let manifest = manifest.replace(&format!("\"{LAYER_LIBRARY}\""), &format!("\"{escaped}\""));
    fs::create_dir_all(folder).map_err(at(folder))?;
    fs::write(folder.join("validation.json"), manifest).map_err(at(folder))?;
    // conda-forge's loader also searches its own prefix, and would warn of a duplicate.
    fs::remove_file(&source).map_err(at(&source))
}

/// Copies the loader to a folder of its own: with the whole prefix on the library path, its
/// libraries would replace the system's in every program that the tests start.
fn expose_loader(prefix: &Path, folder: &Path) -> Result {
    let source = prefix.join("lib").join(LOADER);
    fs::create_dir_all(folder).map_err(at(folder))?;
    fs::copy(&source, folder.join(LOADER)).map(drop).map_err(at(&source))
}
