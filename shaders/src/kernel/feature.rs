//! The optional device abilities that a kernel can need.

use std::fmt;

use rspirv::spirv::Capability;

/// How an error ends when a module has to be compiled again. Every device runs what this gives.
pub const RETARGET: &str = "; compile it with IREE 3.14 for the default Vulkan target, with \
    --iree-vulkan-target-features=spirv:v1.3,cap:Shader,cap:Float16,cap:Int16,cap:Int8,\
    cap:StorageBuffer16BitAccess,cap:StorageBuffer8BitAccess,ext:SPV_KHR_8bit_storage";

/// Something that a kernel needs and not every device has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// 16-bit floats.
    Float16,
    /// 64-bit floats.
    Float64,
    /// Arithmetic on 8-bit integers.
    Int8,
    /// Arithmetic on 16-bit integers.
    Int16,
    /// 64-bit integers.
    Int64,
    /// 8-bit values in buffers.
    Storage8,
    /// 16-bit values in buffers.
    Storage16,
    /// Atomic operations on 64-bit integers.
    Int64Atomics,
    /// Atomic addition of 32-bit floats.
    Float32Atomics,
    /// Subgroup operations and built-in values.
    Subgroups,
    /// SPIR-V's integer dot product instructions.
    IntegerDotProduct,
    /// Cooperative matrices.
    CooperativeMatrix,
    /// Any other SPIR-V capability, by its number.
    Capability(u32),
}

impl Feature {
    /// Whether it is about types of 8 or 16 bits.
    pub(crate) fn is_narrow(self) -> bool {
        matches!(self, Self::Float16 | Self::Int8 | Self::Int16 | Self::Storage8 | Self::Storage16)
    }

    /// What a SPIR-V capability asks for, if not every Vulkan device has it.
    pub(crate) fn of(capability: Capability) -> Option<Self> {
        use Capability as C;
        Some(match capability {
            C::Shader | C::Matrix => return None,
            C::Float16 => Self::Float16,
            C::Float64 => Self::Float64,
            C::Int8 => Self::Int8,
            C::Int16 => Self::Int16,
            C::Int64 => Self::Int64,
            C::StorageBuffer8BitAccess | C::UniformAndStorageBuffer8BitAccess => Self::Storage8,
            C::StorageBuffer16BitAccess | C::UniformAndStorageBuffer16BitAccess => Self::Storage16,
            C::Int64Atomics => Self::Int64Atomics,
            C::AtomicFloat32AddEXT => Self::Float32Atomics,
            C::GroupNonUniform
            | C::GroupNonUniformVote
            | C::GroupNonUniformArithmetic
            | C::GroupNonUniformBallot
            | C::GroupNonUniformShuffle
            | C::GroupNonUniformShuffleRelative
            | C::GroupNonUniformClustered
            | C::GroupNonUniformQuad => Self::Subgroups,
            C::DotProduct
            | C::DotProductInputAll
            | C::DotProductInput4x8Bit
            | C::DotProductInput4x8BitPacked => Self::IntegerDotProduct,
            C::CooperativeMatrixKHR => Self::CooperativeMatrix,
            other => Self::Capability(other as u32),
        })
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Float16 => "16-bit floats (f16)",
            Self::Float64 => "64-bit floats (f64)",
            Self::Int8 => "8-bit integers",
            Self::Int16 => "16-bit integers",
            Self::Int64 => "64-bit integers",
            Self::Storage8 => "8-bit storage",
            Self::Storage16 => "16-bit storage",
            Self::Int64Atomics => "64-bit atomics",
            Self::Float32Atomics => "f32 atomics",
            Self::Subgroups => "subgroups",
            Self::IntegerDotProduct => "integer dot products",
            Self::CooperativeMatrix => "cooperative matrices",
            Self::Capability(number) => {
                return match Capability::from_u32(number) {
                    Some(capability) => write!(f, "the SPIR-V capability {capability:?}"),
                    None => write!(f, "the SPIR-V capability {number}"),
                };
            }
        })
    }
}
