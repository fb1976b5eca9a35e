//! Finds the adapters of each graphics API, and says why when there are none.

use std::sync::{Arc, Once};

use halvik_driver_api::{DeviceKind, DeviceListing, Error, Result, ensure, error};
use parking_lot::Mutex;
use wgpu::{Backends, DeviceType, DownlevelFlags};

use crate::gate::Gate;
use crate::native::OwnContext;

/// A graphics API that wgpu has a back end for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Vulkan,
    Metal,
    Dx12,
    Gl,
}

impl Api {
    /// In order of preference.
    pub(crate) const ALL: [Self; 4] = [Self::Vulkan, Self::Metal, Self::Dx12, Self::Gl];

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Vulkan => "Vulkan",
            Self::Metal => "Metal",
            Self::Dx12 => "DirectX 12",
            Self::Gl => "OpenGL",
        }
    }

    fn backends(self) -> Backends {
        match self {
            Self::Vulkan => Backends::VULKAN,
            Self::Metal => Backends::METAL,
            Self::Dx12 => Backends::DX12,
            Self::Gl => Backends::GL,
        }
    }

    /// Whether this platform has it at all.
    pub(crate) fn is_built(self) -> bool {
        wgpu::Instance::enabled_backend_features().contains(self.backends())
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Vulkan if cfg!(target_os = "linux") => {
                "install the Vulkan loader and your GPU's driver (on Debian or Ubuntu, \
                 `apt install libvulkan1 mesa-vulkan-drivers`, which includes a software GPU)"
            }
            Self::Gl if cfg!(target_os = "linux") => {
                "install EGL and a driver with OpenGL 4.3 or OpenGL ES 3.1 (on Debian or Ubuntu, \
                 `apt install libegl1 libegl-mesa0 libgl1-mesa-dri`, which includes a software GPU)"
            }
            _ => "install or update your GPU's driver",
        }
    }
}

/// An adapter that can run compute kernels.
#[derive(Clone)]
pub(crate) struct Adapter {
    pub(crate) raw: wgpu::Adapter,
    pub(crate) identity: Identity,
    /// For what follows its first device.
    pub(crate) opened: Arc<Once>,
    pub(crate) gate: Gate,
    /// Whether an ancestor had started its API before this process was forked.
    after_fork: bool,
}

impl Adapter {
    /// The error for a device that didn't open.
    pub(crate) fn refusal(&self, why: &str) -> Error {
        let (name, title) = (self.identity.listing().name, self.identity.api.title());
        match self.after_fork {
            false => error!(Unavailable, "can't open {name}: {why}"),
            true => error!(
                FailedPrecondition,
                "can't open {name}: {why}; {title} was started before this process forked, which \
                 not every GPU's driver survives, so spawn the process instead"
            ),
        }
    }
}

/// What is known of an adapter, even through a device that the program opened itself.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) api: Api,
    pub(crate) info: wgpu::AdapterInfo,
}

impl Identity {
    pub(crate) fn of(device: &wgpu::Device) -> Result<Self> {
        let info = device.adapter_info();
        let api = Api::ALL.into_iter().find(|api| api.backends() == info.backend.into());
        let api = api.ok_or_else(|| error!(Unimplemented, "`{}` runs no kernels", info.backend))?;
        Ok(Self { api, info })
    }

    /// Whether it is a desktop OpenGL before 4.3. wgpu offers compute kernels there if the driver
    /// has them as an extension, but can't write their GLSL.
    pub(crate) fn is_old_gl(&self) -> bool {
        self.api == Api::Gl && is_before_4_3(&self.info.driver_info)
    }

    pub(crate) fn kind(&self) -> DeviceKind {
        match self.info.device_type {
            DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu,
            DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu,
            DeviceType::Cpu => DeviceKind::SoftwareGpu,
            DeviceType::VirtualGpu | DeviceType::Other => DeviceKind::Other,
        }
    }

    /// Lower is better. OpenGL gives most hardware no type, so `Other` comes before software.
    pub(crate) fn rank(&self) -> u8 {
        match self.info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        }
    }

    pub(crate) fn listing(&self) -> DeviceListing {
        DeviceListing::new(format!("{} on {}", self.info.name, self.api.title()), self.kind())
    }
}

/// Desktop OpenGL's version begins with its number, and that of OpenGL ES with its name.
fn is_before_4_3(version: &str) -> bool {
    let mut numbers = version.split(['.', ' ']).map_while(|part| part.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|found| found < (4, 3))
}

/// The adapters found so far, by process and API. They are kept for good: finding them is slow, and
/// unloading a GPU's driver while threads that used it live can crash. A forked child finds its
/// own, because those of its parent rely on threads that it doesn't have.
static FOUND: Mutex<Vec<(u32, Api, Vec<Adapter>)>> = Mutex::new(Vec::new());

/// The adapters of one API, the best first; at least one.
pub(crate) fn find(api: Api) -> Result<Vec<Adapter>> {
    let (title, process) = (api.title(), std::process::id());
    ensure!(
        api.is_built(),
        Unavailable,
        "{title} is not available on {}; the `wgpu` driver picks an API that is",
        std::env::consts::OS
    );
    let mut found = FOUND.lock();
    let after_fork = found.iter().any(|entry| entry.1 == api && entry.0 != process);
    // EGL has one display for the whole process, so a child can't make its own.
    ensure!(
        api != Api::Gl || !after_fork,
        FailedPrecondition,
        "OpenGL was started before this process forked, and can't be used in the child"
    );
    let known = found.iter().position(|entry| (entry.0, entry.1) == (process, api));
    let index = known.unwrap_or_else(|| {
        found.push((process, api, enumerate(api, after_fork)));
        found.len() - 1
    });
    let adapters = found[index].2.clone();
    ensure!(
        !adapters.is_empty(),
        Unavailable,
        "no {title} adapter that can run compute kernels was found: {}",
        api.remedy()
    );
    Ok(adapters)
}

fn enumerate(api: Api, after_fork: bool) -> Vec<Adapter> {
    let _turn = Gate::new(api, None).enter();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: api.backends(),
        // wgpu's default would switch validation layers on in every debug build.
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let usable = |theirs: wgpu::Adapter| {
        let (raw, context) = OwnContext::replace(&instance, &theirs).unzip();
        let (raw, gate) = (raw.unwrap_or(theirs), Gate::new(api, context));
        let identity = Identity { api, info: raw.get_info() };
        let computes =
            raw.get_downlevel_capabilities().flags.contains(DownlevelFlags::COMPUTE_SHADERS)
                && raw.features().contains(wgpu::Features::IMMEDIATES)
                && !identity.is_old_gl();
        computes.then(|| Adapter { raw, identity, opened: Arc::new(Once::new()), gate, after_fork })
    };
    let found = pollster::block_on(instance.enumerate_adapters(api.backends()));
    let mut adapters: Vec<_> = found.into_iter().filter_map(usable).collect();
    adapters.sort_by_key(|adapter| adapter.identity.rank());
    crate::exit::go_first();
    adapters
}

#[test]
fn only_a_desktop_version_below_4_3_is_old() {
    let versions =
        ["3.3.0 NVIDIA 580.1", "4.2 Mesa", "4.3.0", "4.10", "OpenGL ES 3.1 Mesa 2.0", ""];
    assert_eq!(versions.map(is_before_4_3), [true, true, false, false, false, false]);
}
