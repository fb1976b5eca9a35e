//! What a module needs of a device, read without running it.
//!
//! A module has no table of this. But the compiler writes each device's target attribute into the
//! message with which the module fails when it finds no such device, and that is read here. It is
//! also the only record of the CPU features that the kernels use; running one on a CPU that lacks
//! them would kill the process. Without that message, only the executables' formats can be read.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use halvik_base::{Error, Result, bail, error};
use halvik_hal::{Device, Driver};
use halvik_vm::Module;

/// The start of the message that holds a device's targets.
pub(crate) const NO_DEVICE: &str = "HAL device `";

const CPU_FLAGS: &str = "--iree-hal-target-device=local \
    --iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=host";
const VULKAN_FLAGS: &str = "--iree-hal-target-device=vulkan";

/// One thing that a module's kernels were compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The module's own name for the device that this is an option for.
    pub device_name: String,
    /// The kind of device: `local`, `vulkan`, `cuda`.
    pub device: String,
    /// The executable format.
    pub format: String,
    /// The CPU model, if there is one.
    pub cpu: Option<String>,
    /// The CPU features that its kernels may use, by LLVM's names.
    pub cpu_features: Vec<String>,
}

impl Target {
    fn missing_features(&self, device: &Device) -> Vec<&str> {
        let features = self.cpu_features.iter().map(String::as_str);
        features.filter(|feature| device.query("hal.cpu", feature) == Some(0)).collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.device, self.format)?;
        self.cpu.iter().try_for_each(|cpu| write!(f, ", CPU {cpu}"))?;
        f.write_str(")")
    }
}

/// The targets that a module was compiled for. It prints as a sentence.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    targets: Vec<Target>,
    /// Whether only kernels whose accesses are all checked may run.
    pub(crate) is_untrusted: bool,
}

impl Requirements {
    /// Reads a module's requirements.
    pub fn of(module: &Module) -> Self {
        let messages = module.messages().filter(|text| text.starts_with(NO_DEVICE.as_bytes()));
        let messages: Vec<_> = messages.map(String::from_utf8_lossy).collect();
        let mut declared: Vec<_> = messages.iter().flat_map(|message| parse(message)).collect();
        if declared.is_empty() {
            declared = by_format(module);
        }
        // When it links a module's executables, the compiler keeps only one of its targets' code.
        let built = built_formats(&messages);
        let has_code = |target: &&Target| {
            built.get(&target.device_name).is_none_or(|formats| formats.contains(&*target.format))
        };
        let usable: Vec<_> = declared.iter().filter(has_code).cloned().collect();
        let targets = if usable.is_empty() { declared } else { usable };
        Self { targets, is_untrusted: !module.is_trusted() }
    }

    pub(crate) fn of_all(modules: &[Module]) -> Self {
        let targets = modules.iter().flat_map(|it| Self::of(it).targets).collect();
        Self { targets, is_untrusted: !modules.iter().all(Module::is_trusted) }
    }

    /// Each target of each device that the module uses. Empty if it uses none.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// Succeeds if `device` can be one of the module's devices, and otherwise says why not.
    pub fn check(&self, device: &Device) -> Result<()> {
        self.choose(device).map(drop)
    }

    pub(crate) fn might_run_on(&self, driver: &Driver) -> bool {
        self.targets.is_empty()
            || self.targets.iter().any(|it| driver.formats().contains(&it.format))
    }

    /// The needs of each of the module's devices on its own; for a module with none, just these.
    pub(crate) fn by_device(&self) -> Vec<Self> {
        let devices = self.targets.chunk_by(|a, b| a.device_name == b.device_name);
        let devices: Vec<_> = devices.map(|it| Self { targets: it.to_vec(), ..*self }).collect();
        if devices.is_empty() { vec![self.clone()] } else { devices }
    }

    /// The target that each device is to run. Each takes, if it can, one of the module's devices
    /// that no earlier one has taken.
    pub(crate) fn assign(&self, devices: &[Device]) -> Result<Vec<Option<Target>>> {
        let mut open = self.clone();
        let assign = |device| {
            let target = match open.choose(device) {
                Ok(Some(target)) => Some(target.clone()),
                _ => self.choose(device)?.cloned(),
            };
            open.targets
                .retain(|it| target.as_ref().is_none_or(|t| t.device_name != it.device_name));
            Ok(target)
        };
        devices.iter().map(assign).collect()
    }

    /// The target that `device` is to run: that of its most native format.
    fn choose(&self, device: &Device) -> Result<Option<&Target>> {
        let (uri, info) = (device.uri(), device.info());
        // Of two targets in one format, the module itself always takes the first.
        let offered = |format: &String| self.targets.iter().find(|target| target.format == *format);
        let is_allowed = |format: &&String| !self.is_untrusted || checks(device, format);
        let mut offers = info.formats.iter().filter(is_allowed).filter_map(offered);
        let runnable = offers.clone().find(|target| target.missing_features(device).is_empty());
        if runnable.is_some() || self.targets.is_empty() {
            return Ok(runnable);
        }
        if let Some(target) = offers.next() {
            bail!(
                Incompatible,
                "the module was compiled for another CPU ({}) and needs {}, which this one \
                 lacks; compile it here, or anywhere with `halvik compile --portable`. By hand, \
                 those are --iree-llvmcpu-target-cpu=host and --iree-llvmcpu-target-cpu=generic",
                target.cpu.as_deref().unwrap_or("unnamed"),
                target.missing_features(device).join(", ")
            );
        }
        if let Some(target) = info.formats.iter().find_map(offered) {
            return Err(unchecked(device, &target.format));
        }
        let flags = info.formats.iter().find_map(|format| match format.as_str() {
            "vulkan-spirv-fb" => Some(VULKAN_FLAGS),
            "cuda-nvptx-fb" => Some("--iree-hal-target-device=cuda"),
            other => other.starts_with("embedded-elf").then_some(CPU_FLAGS),
        });
        bail!(
            Incompatible,
            "the module was compiled for {}, but {uri} loads {}{}",
            self.names(),
            list(&info.formats),
            flags
                .map(|flags| format!(
                    "; use `halvik compile --device={uri}`, or by hand compile with {flags}"
                ))
                .unwrap_or_default()
        )
    }

    /// The targets, for a message: alternatives for one device, then the next device.
    pub(crate) fn names(&self) -> String {
        let devices = self.targets.chunk_by(|a, b| a.device_name == b.device_name);
        let options = |targets: &[Target]| {
            targets.iter().map(Target::to_string).collect::<Vec<_>>().join(" or ")
        };
        devices.map(options).collect::<Vec<_>>().join(" and ")
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.targets.is_empty() {
            return f.write_str("It needs no particular device.");
        }
        write!(
            f,
            "It was compiled for {}. For the CPU, compile with {CPU_FLAGS}; for a GPU, with \
             {VULKAN_FLAGS}.",
            self.names()
        )
    }
}

/// Whether every access that `device`'s kernels make in this format is checked.
pub(crate) fn checks(device: &Device, format: &str) -> bool {
    device.query("halvik.checked_format", format) == Some(1)
}

/// The refusal to run an untrusted module's kernels in a format that `device` doesn't check.
pub(crate) fn unchecked(device: &Device, format: &str) -> Error {
    error!(
        PermissionDenied,
        "the module is untrusted, and {} would run its {format} kernels unchecked; compile it with \
         {VULKAN_FLAGS}, and run it on local-task",
        device.uri()
    )
}

/// A target for each format of executable that the module names among its constants. It passes
/// that name when it asks for a device and when it loads an executable.
fn by_format(module: &Module) -> Vec<Target> {
    let imports = |start: &str| module.imports().iter().any(|it| it.name().starts_with(start));
    let loads = imports("hal.executable.create") || imports("hal_loader.executable.load");
    let device_of = |format: &str| match format.split('-').collect::<Vec<_>>()[..] {
        ["embedded" | "system", _, _] | ["vmvx", "bytecode", "fb"] => Some("local".to_owned()),
        [device, _, "fb" | "bda", ..] => Some(device.to_owned()),
        _ => None,
    };
    let names = module.rodata().filter(|it| it.len() <= 64 && it.iter().all(u8::is_ascii_graphic));
    let target = |format: &str| {
        let (device_name, format) = ("__device_0".to_owned(), format.to_owned());
        Some(Target {
            device_name,
            device: device_of(&format)?,
            format,
            cpu: None,
            cpu_features: vec![],
        })
    };
    if !loads {
        // The kernels of `inline-static` are the module's own functions, and so are bytecode too.
        return target(halvik_vmvx::FORMAT)
            .into_iter()
            .filter(|_| imports("hal_inline."))
            .collect();
    }
    names.filter_map(|it| target(str::from_utf8(it).ok()?)).collect()
}

/// For each of the module's devices, the formats that all of its executables have code in.
fn built_formats<'a>(messages: &'a [Cow<'_, str>]) -> HashMap<String, HashSet<&'a str>> {
    let mut built = HashMap::<_, HashSet<_>>::new();
    for message in messages {
        let Some((start, formats)) = message.split_once("available formats: [") else { continue };
        let mut formats: HashSet<_> = formats.split([',', ']']).map(str::trim).collect();
        let device = device_name(start);
        if let Some(earlier) = built.get(&device) {
            formats.retain(|format| earlier.contains(format));
        }
        built.insert(device, formats);
    }
    built
}

fn device_name(message: &str) -> String {
    name(message.split('`').nth(1).unwrap_or_default())
}

/// A name fit to print. Each target has a copy of its device's, so a long one is cut.
fn name(text: &str) -> String {
    text.chars().take(256).collect::<String>().escape_debug().to_string()
}

/// Reads ``HAL device `NAME` ...: #hal.device.target<"ID", ... [#hal.executable.target<"BACKEND",
/// "FORMAT", {cpu = "...", cpu_features = "+a,-b"}>, ...]>``, which may repeat.
fn parse(message: &str) -> Vec<Target> {
    fn quoted(text: &str, index: usize) -> Option<&str> {
        text.split('"').nth(2 * index + 1)
    }
    let attribute = |text: &str, key: &str| {
        let starts =
            text.match_indices(&format!("{key} = \"")).map(|(at, _)| at).collect::<Vec<_>>();
        let at = starts.into_iter().find(|&at| text[..at].ends_with(['{', ' ']))?;
        quoted(&text[at..], 0).filter(|it| !it.is_empty()).map(|it| it.escape_debug().to_string())
    };
    let device_name = device_name(message);
    let mut targets = Vec::new();
    for device in message.split("#hal.device.target<").skip(1) {
        let kind = quoted(device, 0).map(name);
        for executable in device.split("#hal.executable.target<").skip(1) {
            let (Some(device), Some(format)) = (kind.clone(), quoted(executable, 1).map(name))
            else {
                continue;
            };
            let features = attribute(executable, "cpu_features").unwrap_or_default();
            // As in LLVM, the last entry for a feature counts.
            let entries = features.split(',').filter_map(|it| it.trim().split_at_checked(1));
            let signs: BTreeMap<_, _> = entries.map(|(sign, feature)| (feature, sign)).collect();
            let enabled = signs.into_iter().filter(|it| it.1 == "+").map(|it| it.0.to_owned());
            targets.push(Target {
                device_name: device_name.clone(),
                device,
                format,
                cpu: attribute(executable, "cpu"),
                cpu_features: enabled.collect(),
            });
        }
    }
    targets
}

/// Executable formats, for a message.
pub(crate) fn list(formats: &[String]) -> String {
    if formats.is_empty() { "no executables".to_owned() } else { formats.join(", ") }
}
