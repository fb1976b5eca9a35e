//! Finds the adapters of each graphics API, and says why when there are none.

use std::sync::{Arc, Once};

use halvik_base::fork;
use halvik_driver_api::{DeviceKind, DeviceListing, Error, Result, ensure, error};
use parking_lot::Mutex;
use wgpu::{Backends, DeviceType, DownlevelFlags};

use crate::exit;
use crate::gl::{self, ContextLock};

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
    /// Has run once its first device is open.
    pub(crate) opened: Arc<Once>,
    pub(crate) context: ContextLock,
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

/// The adapters found so far, by fork generation and API. They are kept for good: finding them is slow, and
/// unloading a GPU's driver while threads that used it live can crash. A forked child finds its
/// own, because those of its parent rely on threads that it doesn't have.
static FOUND: Mutex<Vec<(u32, Api, Vec<Adapter>)>> = Mutex::new(Vec::new());

/// The adapters of one API, the best first; at least one.
pub(crate) fn find(api: Api) -> Result<Vec<Adapter>> {
    let (title, generation) = (api.title(), fork::watch());
    ensure!(
        api.is_built(),
        Unavailable,
        "{title} is not available on {}; the `wgpu` driver picks an API that is",
        std::env::consts::OS
    );
    let mut found = FOUND.lock();
    let after_fork = found.iter().any(|entry| entry.1 == api && entry.0 != generation);
    // EGL has one display for the whole process, so a child can't make its own.
    ensure!(
        api != Api::Gl || !after_fork,
        FailedPrecondition,
        "OpenGL was started before this process forked, and can't be used in the child"
    );
    let known = found.iter().position(|entry| (entry.0, entry.1) == (generation, api));
    let index = known.unwrap_or_else(|| {
        found.push((generation, api, enumerate(api, after_fork)));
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
    let _span = tracing::debug_span!("find_adapters", api = api.title()).entered();
    let lock = ContextLock::new(api == Api::Gl, None);
    let _context = lock.lock();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: api.backends(),
        // wgpu's default would switch validation layers on in every debug build.
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let usable = |theirs: wgpu::Adapter| {
        let (raw, context) = gl::with_own_context(&instance, &theirs).unwrap_or((theirs, lock));
        let identity = Identity { api, info: raw.get_info() };
        let computes =
            raw.get_downlevel_capabilities().flags.contains(DownlevelFlags::COMPUTE_SHADERS)
                && raw.features().contains(wgpu::Features::IMMEDIATES)
                && !gl::is_too_old(&identity.info);
        let wgpu::AdapterInfo { name, driver_info, .. } = &identity.info;
        tracing::debug!(name, driver_info, usable = computes, "found an adapter");
        let opened = Arc::new(Once::new());
        computes.then_some(Adapter { raw, identity, opened, context, after_fork })
    };
    let found = pollster::block_on(instance.enumerate_adapters(api.backends()));
    let mut adapters: Vec<_> = found.into_iter().filter_map(usable).collect();
    adapters.sort_by_key(|adapter| adapter.identity.rank());
    exit::register_handlers();
    adapters
}
