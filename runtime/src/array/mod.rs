//! Tensors in host memory, as people write and store them.

mod compare;
mod npy;
mod npz;
pub(crate) mod number;
mod text;

use bytemuck::Pod;
use halvik_base::{Result, ensure, error};
use halvik_hal::{BufferView, ElementType};

pub use compare::Tolerance;
pub use npz::NpzReader;

/// A Rust type that a tensor's elements can have. Implement it for one of your own, such as a
/// complex number, that has exactly the bits of its element type.
pub trait Element: Pod + Send + Sync {
    /// The element type that it stands for.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty = $name:ident),*) => {$(
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$name;
        }
    )*};
}

elements!(
    i8 = I8,
    i16 = I16,
    i32 = I32,
    i64 = I64,
    u8 = UI8,
    u16 = UI16,
    u32 = UI32,
    u64 = UI64,
    half::f16 = F16,
    half::bf16 = BF16,
    f32 = F32,
    f64 = F64
);

/// A dense, row-major tensor in host memory.
///
/// It parses from and prints as text such as `2x2xf32=[1 2][3 4]`, and reads and writes `.npy`
/// and `.npz`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    shape: Vec<u64>,
    element_type: ElementType,
    bytes: Vec<u8>,
}

impl Array {
    /// Copies `elements`, which are in row-major order.
    pub fn from_slice<T: Element>(shape: &[u64], elements: &[T]) -> Result<Self> {
        Self::from_bytes(shape, T::TYPE, bytemuck::cast_slice(elements).to_vec())
    }

    /// Takes the little-endian bytes of the elements. Those under 8 bits are packed, low bits first.
    pub fn from_bytes(shape: &[u64], element_type: ElementType, bytes: Vec<u8>) -> Result<Self> {
        Self::check_size(shape, element_type, bytes.len())?;
        Ok(Self { shape: shape.to_vec(), element_type, bytes })
    }

    /// An array whose bytes are all zero.
    pub fn zeros(shape: &[u64], element_type: ElementType) -> Result<Self> {
        Self::from_bytes(shape, element_type, zeroed(dense_size(shape, element_type)?)?)
    }

    /// The dimensions, the outermost first. Empty for a scalar.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// Its shape and element type as text: `2x2xf32`.
    pub fn type_name(&self) -> String {
        type_name(&self.shape, self.element_type)
    }

    /// The bytes of its elements.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Copies its elements. `T` is its element type; integers may differ in sign.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        check_element::<T>(self.element_type)?;
        Ok(bytemuck::pod_collect_to_vec(&self.bytes))
    }

    pub(crate) fn check_size(shape: &[u64], element_type: ElementType, given: usize) -> Result<()> {
        let needed = dense_size(shape, element_type)?;
        ensure!(
            needed == given as u64,
            InvalidArgument,
            "a {} tensor takes {needed} bytes, but {given} were given",
            type_name(shape, element_type)
        );
        Ok(())
    }

    /// The number of elements, which fits since their bytes do.
    fn count(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product::<u64>() as usize }
    }
}

pub(crate) fn type_name(shape: &[u64], element_type: ElementType) -> String {
    shape.iter().map(|dim| format!("{dim}x")).chain([element_type.to_string()]).collect()
}

pub(crate) fn dense_size(shape: &[u64], element_type: ElementType) -> Result<u64> {
    let (rank, most) = (shape.len(), BufferView::MAX_RANK);
    ensure!(rank <= most, InvalidArgument, "a tensor has rank {rank}; the limit is {most}");
    let bits = element_type.bits();
    ensure!(
        (1..=128).contains(&bits),
        InvalidArgument,
        "an element has {bits} bits; it must have 1 to 128"
    );
    element_type.dense_size(shape).ok_or_else(|| {
        error!(OutOfRange, "the size of a {} tensor overflows", type_name(shape, element_type))
    })
}

pub(crate) fn check_element<T: Element>(held: ElementType) -> Result<()> {
    const { assert!(size_of::<T>() > 0 && 8 * size_of::<T>() == T::TYPE.bits() as usize) };
    ensure!(T::TYPE.accepts(held), InvalidArgument, "expected {} elements, found {held}", T::TYPE);
    Ok(())
}

/// A vector of zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: Pod>(count: u64) -> Result<Vec<T>> {
    let elements = count.try_into().ok().and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    elements.ok_or_else(|| {
        let bytes = u128::from(count) * size_of::<T>() as u128;
        error!(ResourceExhausted, "can't allocate {bytes} bytes of host memory")
    })
}
