//! Finds the adapters of each graphics API, and says why when there are none.

use std::sync::{Arc, Once};

use halvik_driver_api::{DeviceKind, DeviceListing, Result, ensure, error};
use parking_lot::Mutex;
use wgpu::{Backends, DeviceType, DownlevelFlags};

use crate::gpu::Gate;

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
    // EGL has one display for the whole process, so a child can't make its own.
    ensure!(
        api != Api::Gl || found.iter().all(|entry| entry.1 != api || entry.0 == process),
        FailedPrecondition,
        "OpenGL was started before this process forked, and can't be used in the child"
    );
    let known = found.iter().position(|entry| (entry.0, entry.1) == (process, api));
    let index = known.unwrap_or_else(|| {
        found.push((process, api, enumerate(api)));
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

fn enumerate(api: Api) -> Vec<Adapter> {
    let _turn = Gate::of(api).enter();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: api.backends(),
        // wgpu's default would switch validation layers on in every debug build.
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let computes = |raw: &wgpu::Adapter| {
        raw.get_downlevel_capabilities().flags.contains(DownlevelFlags::COMPUTE_SHADERS)
            && raw.features().contains(wgpu::Features::IMMEDIATES)
    };
    let mut adapters: Vec<_> = pollster::block_on(instance.enumerate_adapters(api.backends()))
        .into_iter()
        .filter(computes)
        .map(|raw| Adapter {
            identity: Identity { api, info: raw.get_info() },
            raw,
            opened: Arc::new(Once::new()),
        })
        .collect();
    adapters.sort_by_key(|adapter| adapter.identity.rank());
    crate::exit::go_first();
    adapters
}
