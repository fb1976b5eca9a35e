//! What a driver says about its devices and kernels. The host reads the same types back.

use std::fmt;

use crate::abi::{self, HalvikBinding};

/// What sort of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum DeviceKind {
    /// None of the others.
    Other = abi::HALVIK_DEVICE_OTHER,
    /// The host's own processor.
    Cpu = abi::HALVIK_DEVICE_CPU,
    /// A GPU that is emulated on the host's processor.
    SoftwareGpu = abi::HALVIK_DEVICE_SOFTWARE_GPU,
    /// A GPU that shares the host's memory.
    IntegratedGpu = abi::HALVIK_DEVICE_INTEGRATED_GPU,
    /// A GPU with memory of its own.
    DiscreteGpu = abi::HALVIK_DEVICE_DISCRETE_GPU,
}

impl DeviceKind {
    /// The kind with this `HALVIK_DEVICE_*` value; one that this release lacks is `Other`.
    #[doc(hidden)]
    pub fn from_number(number: u32) -> Self {
        let known = [Self::Cpu, Self::SoftwareGpu, Self::IntegratedGpu, Self::DiscreteGpu];
        known.into_iter().find(|kind| *kind as u32 == number).unwrap_or(Self::Other)
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Other => "other",
            Self::Cpu => "CPU",
            Self::SoftwareGpu => "software GPU",
            Self::IntegratedGpu => "integrated GPU",
            Self::DiscreteGpu => "discrete GPU",
        })
    }
}

bitflags::bitflags! {
    /// The optional abilities of a device.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u64 {
        /// Submissions run one after another, in the order of their `submit` calls, each seeing
        /// the writes of those before it.
        const IN_ORDER = abi::HALVIK_FEATURE_IN_ORDER;
        /// Every buffer has a host address.
        const HOST_MEMORY = abi::HALVIK_FEATURE_HOST_MEMORY;
        /// A dispatch can read its workgroup counts from a buffer.
        const INDIRECT_DISPATCH = abi::HALVIK_FEATURE_INDIRECT_DISPATCH;
        /// The device times its dispatches when asked to.
        const TIMESTAMPS = abi::HALVIK_FEATURE_TIMESTAMPS;
        /// Its work goes on even while a thread waits for it from inside `complete`, as a user's
        /// waker may. Without this, the host acts on a completion on a thread of its own.
        const REENTRANT_WAIT = abi::HALVIK_FEATURE_REENTRANT_WAIT;
    }
}

/// A device that could be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceListing {
    /// Its name, for people.
    pub name: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
}

impl DeviceListing {
    /// Describes a device.
    pub fn new(name: impl Into<String>, kind: DeviceKind) -> Self {
        Self { name: name.into(), kind }
    }
}

/// What an open device can do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name, for people.
    pub name: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// Its optional abilities.
    pub features: Features,
    /// The largest buffer that it may be asked for.
    pub max_buffer_size: u64,
    /// The executable formats that it loads, the native one first.
    pub formats: Vec<String>,
    /// Whether it can make buffers over memory that the host already has.
    pub imports_host_memory: bool,
    /// Whether a program can give it functions for its executables to import.
    pub takes_imports: bool,
    /// DLPack's device type and number for its memory, if it shares that memory and its stream with
    /// other libraries. Only for a device that is in order, and doesn't work on host memory.
    pub dlpack_device: Option<(i32, i32)>,
    /// Whether its host-local buffers are pinned memory, which the host and it both reach in place.
    pub has_pinned_memory: bool,
}

impl DeviceInfo {
    /// Describes a device that has no optional ability; set the fields for those that it has.
    pub fn new(name: impl Into<String>, kind: DeviceKind, max_buffer_size: u64) -> Self {
        Self {
            name: name.into(),
            kind,
            features: Features::empty(),
            max_buffer_size,
            formats: Vec::new(),
            imports_host_memory: false,
            takes_imports: false,
            dlpack_device: None,
            has_pinned_memory: false,
        }
    }
}

/// What a kernel does with a binding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum BindingAccess {
    /// The executable doesn't say.
    #[default]
    Unknown = abi::HALVIK_BINDING_UNKNOWN,
    /// It never writes it.
    Read = abi::HALVIK_BINDING_READ,
    /// It may write it.
    Write = abi::HALVIK_BINDING_WRITE,
}

/// What a kernel needs of one binding. The host refuses a dispatch that doesn't meet it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BindingInfo {
    /// The least length in bytes.
    pub min_length: u64,
    /// The greatest length in bytes.
    pub max_length: u64,
    /// A power of two that divides the offset (on a device with [`Features::HOST_MEMORY`], the
    /// address) of a binding that isn't empty.
    pub alignment: u32,
    /// What the kernel does with it.
    pub access: BindingAccess,
}

impl BindingInfo {
    /// A binding of any length; set the fields for further needs.
    pub fn new(alignment: u32, access: BindingAccess) -> Self {
        Self { min_length: 0, max_length: u64::MAX, alignment, access }
    }
}

impl From<BindingInfo> for HalvikBinding {
    fn from(info: BindingInfo) -> Self {
        let BindingInfo { min_length, max_length, alignment, access } = info;
        Self { min_length, max_length, alignment, access: access as u32 }
    }
}

impl From<HalvikBinding> for BindingInfo {
    fn from(raw: HalvikBinding) -> Self {
        Self {
            min_length: raw.min_length,
            max_length: if raw.max_length == 0 { u64::MAX } else { raw.max_length },
            alignment: raw.alignment.max(1),
            access: match raw.access {
                abi::HALVIK_BINDING_READ => BindingAccess::Read,
                abi::HALVIK_BINDING_WRITE => BindingAccess::Write,
                _ => BindingAccess::Unknown,
            },
        }
    }
}

/// One kernel of an executable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name.
    pub name: String,
    /// How many 32-bit constants a dispatch passes.
    pub constant_count: u32,
    /// Its bindings, in the order in which a dispatch passes them.
    pub bindings: Vec<BindingInfo>,
    /// The invocations of one workgroup, in x, y and z.
    pub workgroup_size: [u32; 3],
}

impl KernelInfo {
    /// Describes a kernel whose workgroups have one invocation.
    pub fn new(name: impl Into<String>, constant_count: u32, bindings: Vec<BindingInfo>) -> Self {
        Self { name: name.into(), constant_count, bindings, workgroup_size: [1; 3] }
    }
}
