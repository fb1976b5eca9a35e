//! The type of a tensor's elements, encoded as compiled modules encode it.

use std::fmt;
use std::str::FromStr;

use halvik_base::{Error, Result, error};

/// How an element's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElementKind {
    /// Bits with no meaning, or with one that this release doesn't know.
    Opaque,
    /// An integer that each operation reads as signed or unsigned.
    Signless,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// 0 or 1.
    Bool,
    /// A floating-point number, of any format.
    Float,
    /// Two IEEE floating-point numbers.
    Complex,
}

/// The type of a tensor's elements. It prints and parses as in MLIR: `f32`, `i8`, `ui16`, `bf16`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ElementType(u32);

macro_rules! named_types {
    ($($constant:ident = ($family:literal, $bits:literal), $name:literal;)*) => {
        impl ElementType {
            $(
                #[doc = concat!("`", $name, "`")]
                pub const $constant: Self = Self::new($family, $bits);
            )*
        }
        const NAMES: &[(ElementType, &str)] = &[$((ElementType::$constant, $name)),*];
    };
}

named_types! {
    BOOL = (0x13, 8), "i1";
    I8 = (0x10, 8), "i8";
    I16 = (0x10, 16), "i16";
    I32 = (0x10, 32), "i32";
    I64 = (0x10, 64), "i64";
    SI8 = (0x11, 8), "si8";
    SI16 = (0x11, 16), "si16";
    SI32 = (0x11, 32), "si32";
    SI64 = (0x11, 64), "si64";
    UI8 = (0x12, 8), "ui8";
    UI16 = (0x12, 16), "ui16";
    UI32 = (0x12, 32), "ui32";
    UI64 = (0x12, 64), "ui64";
    F16 = (0x21, 16), "f16";
    F32 = (0x21, 32), "f32";
    F64 = (0x21, 64), "f64";
    BF16 = (0x22, 16), "bf16";
    COMPLEX64 = (0x23, 64), "cf64";
    COMPLEX128 = (0x23, 128), "cf128";
    F8E5M2 = (0x24, 8), "f8E5M2";
    F8E4M3FN = (0x25, 8), "f8E4M3FN";
    F8E5M2FNUZ = (0x26, 8), "f8E5M2FNUZ";
    F8E4M3FNUZ = (0x27, 8), "f8E4M3FNUZ";
    F8E8M0FNU = (0x28, 8), "f8E8M0FNU";
    // No compiled module names these, but other libraries hand them over and take them back.
    COMPLEX32 = (0x23, 32), "cf32";
    F8E3M4 = (0x2d, 8), "f8E3M4";
    F8E4M3 = (0x2e, 8), "f8E4M3";
    F8E4M3B11FNUZ = (0x2f, 8), "f8E4M3B11FNUZ";
    F6E2M3FN = (0x2d, 6), "f6E2M3FN";
    F6E3M2FN = (0x2e, 6), "f6E3M2FN";
    F4E2M1FN = (0x2c, 4), "f4E2M1FN";
    F4E2M1FNX2 = (0x2c, 8), "f4E2M1FNx2";
}

/// The families that come in any width, by the prefix of their names.
const FAMILIES: [(u8, &str); 4] = [(0x10, "i"), (0x11, "si"), (0x12, "ui"), (0x00, "*")];

impl ElementType {
    const fn new(family: u8, bits: u8) -> Self {
        Self((family as u32) << 24 | bits as u32)
    }

    /// The type that a compiled module means by this number.
    pub const fn from_code(code: u32) -> Self {
        Self(code)
    }

    /// The number by which a compiled module means this type.
    pub const fn code(self) -> u32 {
        self.0
    }

    /// The bits of one element.
    pub const fn bits(self) -> u32 {
        self.0 & 0xff
    }

    /// How its bits are read.
    pub fn kind(self) -> ElementKind {
        match self.family() {
            0x10 => ElementKind::Signless,
            0x11 => ElementKind::Signed,
            0x12 => ElementKind::Unsigned,
            0x13 => ElementKind::Bool,
            0x23 => ElementKind::Complex,
            0x20..=0x2f => ElementKind::Float,
            _ => ElementKind::Opaque,
        }
    }

    /// Whether a program that expects this type takes `given`. Integers of one width stand for each
    /// other, as most programs leave the sign to their operations, and so do opaque bits.
    pub fn accepts(self, given: Self) -> bool {
        let is_integer = |it: Self| it.family() & 0xf0 == 0x10;
        let same_sort = given.family() == 0 || is_integer(self) && is_integer(given);
        self == given || same_sort && self.bits() == given.bits()
    }

    /// The bytes that a dense tensor of this shape takes, with elements under 8 bits packed, or
    /// `None` if that overflows.
    pub fn dense_size(self, shape: &[u64]) -> Option<u64> {
        if shape.contains(&0) {
            return Some(0);
        }
        let bits = shape.iter().try_fold(u64::from(self.bits()), |all, &dim| all.checked_mul(dim));
        bits.map(|bits| bits.div_ceil(8))
    }

    fn family(self) -> u8 {
        (self.0 >> 24) as u8
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, name)) = NAMES.iter().find(|(known, _)| known == self) {
            return f.write_str(name);
        }
        match FAMILIES.iter().find(|(family, _)| *family == self.family()) {
            Some((_, prefix)) => write!(f, "{prefix}{}", self.bits()),
            None => write!(f, "type{:#010x}", self.0),
        }
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for ElementType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let name = match lower.as_str() {
            "bool" => "i1",
            "complex<f32>" => "cf64",
            "complex<f64>" => "cf128",
            other => other,
        };
        let named = NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        let sized = || {
            FAMILIES.iter().find_map(|&(family, prefix)| {
                let bits = name.strip_prefix(prefix)?.parse().ok().filter(|&bits| bits > 0)?;
                Some(Self::new(family, bits))
            })
        };
        named.map(|&(known, _)| known).or_else(sized).ok_or_else(|| {
            let names: Vec<_> = NAMES.iter().map(|&(_, name)| name).collect();
            error!(InvalidArgument, "unknown element type {text:?}; expected {}", names.join(", "))
        })
    }
}
