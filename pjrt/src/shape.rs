//! An array's type and dimensions, as PJRT has them and as a module does.

use std::ffi::c_int;
use std::fmt;

use halvik::ElementType;
use halvik_base::{Result, error};

/// `PJRT_Buffer_Type`, in order from 1: NumPy's name, and the bytes of an element on the host.
/// Those under 8 bits take a byte each, on the device too.
const TYPES: [(&str, u8); 34] = [
    ("bool", 1),
    ("int8", 1),
    ("int16", 2),
    ("int32", 4),
    ("int64", 8),
    ("uint8", 1),
    ("uint16", 2),
    ("uint32", 4),
    ("uint64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("bfloat16", 2),
    ("complex64", 8),
    ("complex128", 16),
    ("float8_e5m2", 1),
    ("float8_e4m3fn", 1),
    ("float8_e4m3b11fnuz", 1),
    ("float8_e5m2fnuz", 1),
    ("float8_e4m3fnuz", 1),
    ("int4", 1),
    ("uint4", 1),
    ("token", 1),
    ("int2", 1),
    ("uint2", 1),
    ("float8_e4m3", 1),
    ("float8_e3m4", 1),
    ("float8_e8m0fnu", 1),
    ("float4_e2m1fn", 1),
    ("int1", 1),
    ("uint1", 1),
    ("float6_e2m3fn", 1),
    ("float6_e3m2fn", 1),
    ("float8_e5m3fnu", 1),
];

#[derive(PartialEq)]
pub(crate) struct Shape {
    /// Its `PJRT_Buffer_Type`.
    pub(crate) element_type: c_int,
    pub(crate) dims: Vec<i64>,
}

impl Shape {
    pub(crate) fn new(element_type: c_int, dims: &[i64]) -> Result<Self> {
        match (1..=TYPES.len() as c_int).contains(&element_type) {
            true => Ok(Self { element_type, dims: dims.to_vec() }),
            false => Err(error!(Unimplemented, "arrays of PJRT's type {element_type}")),
        }
    }

    pub(crate) fn named(name: &str, dims: &[i64]) -> Result<Self> {
        Self::new(TYPES.iter().position(|it| it.0 == name).map_or(0, |it| it as c_int + 1), dims)
    }

    fn name(&self) -> &'static str {
        TYPES[self.element_type as usize - 1].0
    }

    pub(crate) fn element_size(&self) -> i64 {
        TYPES[self.element_type as usize - 1].1.into()
    }

    pub(crate) fn size(&self) -> usize {
        self.dims.iter().fold(self.element_size(), |all, dim| all.saturating_mul(*dim)) as usize
    }

    /// The tensor that a module takes for it: plain bits, with a last axis for a complex number.
    pub(crate) fn stored(&self) -> (Vec<u64>, ElementType) {
        let parts = self.name().starts_with("complex").then_some(2);
        let dims = self.dims.iter().map(|&it| it as u64).chain(parts).collect();
        (dims, ElementType::from_code(8 * self.element_size() as u32 / parts.unwrap_or(1) as u32))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name(), self.dims)
    }
}
