//! The built-in drivers, and the choice of a device when the user names none.

use std::sync::LazyLock;

use halvik_base::{Result, error};
use halvik_hal::{Device, DeviceKind, Driver};
use halvik_loader::Registry;
use halvik_vm::Module;

use crate::requirements::{Requirements, list};

/// It has run no kernel on real hardware, so it is taken only where no other driver will do.
const LAST_RESORT: &str = "cuda";

/// A registry of the drivers that this build's Cargo features link in. It starts none of them.
pub fn drivers() -> Registry {
    // A plugin's tables are never freed, so they are made only once.
    static BUILT_IN: LazyLock<Registry> = LazyLock::new(built_in);
    BUILT_IN.clone()
}

fn built_in() -> Registry {
    crate::log::start();
    let plugins = [
        #[cfg(feature = "cpu")]
        halvik_driver_cpu::PLUGIN,
        #[cfg(feature = "wgpu")]
        halvik_driver_wgpu::PLUGIN,
        #[cfg(feature = "cuda")]
        halvik_driver_cuda::PLUGIN,
    ];
    let mut registry = Registry::new();
    for plugin in plugins {
        registry.register(plugin).expect("a built-in driver's table is generated, so it is whole");
    }
    registry
}

/// Opens the best device that can run `module`: a real GPU, else the CPU, else any other device,
/// else a software GPU, and `cuda` only if none of those can. Drivers that load none of the module's
/// formats aren't started.
pub fn best_device(registry: &Registry, module: &Module) -> Result<Device> {
    best_for(registry, &Requirements::of(module), &|uri| registry.open(uri))
}

/// Opens the [best device](best_device) for each of the devices that `module` uses.
pub fn best_devices(registry: &Registry, module: &Module) -> Result<Vec<Device>> {
    best_for_each(registry, module, &|uri| registry.open(uri))
}

/// Gives the device of a URI.
pub(crate) type Open<'a> = dyn Fn(&str) -> Result<Device> + Send + Sync + 'a;

pub(crate) fn best_for_each(
    registry: &Registry,
    module: &Module,
    open: &Open,
) -> Result<Vec<Device>> {
    Requirements::of(module).by_device().iter().map(|it| best_for(registry, it, open)).collect()
}

fn best_for(registry: &Registry, needs: &Requirements, open: &Open) -> Result<Device> {
    let open = |uri: &str| open(uri).and_then(|device| needs.check(&device).map(|()| device));
    let might_run = |driver: &Driver| needs.might_run_on(driver);
    best(registry, might_run, needs.targets().is_empty(), open)
        .map_err(|tried| error!(Unavailable, "no device here can run this module. {needs}{tried}"))
}

/// The best device that the compiler has a target for.
#[cfg(feature = "compile")]
pub(crate) fn best_for_compiling(registry: &Registry, open: &Open) -> Result<Device> {
    let is_target = |it: &String| it == "vulkan-spirv-fb" || it.starts_with("embedded-elf-");
    best(registry, |driver| driver.formats().iter().any(is_target), false, open)
        .map_err(|tried| error!(Unavailable, "no device here runs compiled models.{tried}"))
}

/// Opens the best device that loads executables of this format, such as `wgsl`, in the order of
/// [`best_device`].
pub fn best_device_for_format(registry: &Registry, format: &str) -> Result<Device> {
    let has = |formats: &[String]| formats.iter().any(|it| it == format);
    let open = |uri: &str| match registry.open(uri)? {
        device if has(&device.info().formats) => Ok(device),
        _ => Err(error!(Incompatible, "it doesn't load {format}")),
    };
    best(registry, |driver| has(driver.formats()), false, open)
        .map_err(|tried| error!(Unavailable, "no device here loads {format}.{tried}"))
}

/// The error is a line for each reason why a driver wasn't taken.
fn best(
    registry: &Registry,
    might_run: impl Fn(&Driver) -> bool,
    any_will_do: bool,
    open: impl Fn(&str) -> Result<Device>,
) -> Result<Device, String> {
    let mut reasons = Vec::<(String, String)>::new();
    let mut reject = |name: &str, why: &str| {
        tracing::debug!(driver = name, why, "passed over");
        match reasons.iter_mut().find(|it| it.1 == why) {
            Some((names, _)) => *names += &format!(", {name}"),
            None => reasons.push((name.to_owned(), why.to_owned())),
        }
    };
    let mut drivers = Vec::from_iter(registry.drivers().into_iter().map(|it| it.driver));
    drivers.sort_by_key(|it| it.name() == LAST_RESORT);
    let mut candidates = Vec::new();
    for driver in drivers {
        if driver.name() == LAST_RESORT
            && let Some(device) = first_that_passes(&mut candidates, &open, &mut reject)
        {
            return Ok(device);
        }
        if !might_run(&driver) {
            reject(driver.name(), &format!("only for {}", list(driver.formats())));
            continue;
        }
        match driver.devices() {
            Ok(devices) => candidates.extend(
                (0..).zip(devices).map(|(ordinal, it)| (rank(it.kind), driver.clone(), ordinal)),
            ),
            Err(error) => reject(driver.name(), error.message()),
        }
        // Looking further starts more GPU stacks, which is slow and can't find a better device.
        if candidates.iter().any(|&(rank, ..)| rank == 0 || any_will_do)
            && let Some(device) = first_that_passes(&mut candidates, &open, &mut reject)
        {
            return Ok(device);
        }
    }
    first_that_passes(&mut candidates, &open, &mut reject)
        .ok_or_else(|| reasons.iter().map(|(names, why)| format!("\n  {names}: {why}")).collect())
}

fn first_that_passes(
    candidates: &mut Vec<(u8, Driver, u32)>,
    open: &impl Fn(&str) -> Result<Device>,
    reject: &mut impl FnMut(&str, &str),
) -> Option<Device> {
    candidates.sort_by_key(|&(rank, ..)| rank);
    candidates.drain(..).find_map(|(_, driver, ordinal)| {
        let device = open(&format!("{}://{ordinal}", driver.name()));
        device.inspect_err(|error| reject(driver.name(), error.message())).ok()
    })
}

fn rank(kind: DeviceKind) -> u8 {
    match kind {
        DeviceKind::DiscreteGpu => 0,
        DeviceKind::IntegratedGpu => 1,
        DeviceKind::Cpu => 2,
        DeviceKind::SoftwareGpu => 4,
        _ => 3,
    }
}
