//! Element types as DLPack names them.

use halvik_base::{Result, error};
use halvik_hal::{ElementKind, ElementType};

/// DLPack's `DLDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(super) struct DataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

const INT: u8 = 0;
const UINT: u8 = 1;

/// The types other than integers, with their codes and lanes.
const NAMED: [(ElementType, u8, u16); 20] = [
    (ElementType::F16, 2, 1),
    (ElementType::F32, 2, 1),
    (ElementType::F64, 2, 1),
    (ElementType::BF16, 4, 1),
    (ElementType::COMPLEX32, 5, 1),
    (ElementType::COMPLEX64, 5, 1),
    (ElementType::COMPLEX128, 5, 1),
    (ElementType::BOOL, 6, 1),
    (ElementType::F8E3M4, 7, 1),
    (ElementType::F8E4M3, 8, 1),
    (ElementType::F8E4M3B11FNUZ, 9, 1),
    (ElementType::F8E4M3FN, 10, 1),
    (ElementType::F8E4M3FNUZ, 11, 1),
    (ElementType::F8E5M2, 12, 1),
    (ElementType::F8E5M2FNUZ, 13, 1),
    (ElementType::F8E8M0FNU, 14, 1),
    (ElementType::F6E2M3FN, 15, 1),
    (ElementType::F6E3M2FN, 16, 1),
    (ElementType::F4E2M1FN, 17, 1),
    (ElementType::F4E2M1FNX2, 17, 2),
];

impl DataType {
    pub(super) fn of(element_type: ElementType) -> Result<Self> {
        let (code, lanes) = match element_type.kind() {
            ElementKind::Signless | ElementKind::Signed => (INT, 1),
            ElementKind::Unsigned => (UINT, 1),
            _ => NAMED.iter().find(|it| it.0 == element_type).map(|it| (it.1, it.2)).ok_or_else(
                || error!(Unimplemented, "DLPack has no type for {element_type} elements"),
            )?,
        };
        Ok(Self { code, bits: (element_type.bits() / u32::from(lanes)) as u8, lanes })
    }

    pub(super) fn element_type(self) -> Result<ElementType> {
        let Self { code, bits, lanes } = self;
        let integer = |byte: ElementType| ElementType::from_code(byte.code() - 8 + u32::from(bits));
        let is_integer = lanes == 1 && (bits < 8 && bits > 0 || bits.is_power_of_two());
        let found = match code {
            INT if is_integer => Some(integer(ElementType::SI8)),
            UINT if is_integer => Some(integer(ElementType::UI8)),
            _ => NAMED.iter().map(|it| it.0).find(|&it| Self::of(it).is_ok_and(|it| it == self)),
        };
        found.ok_or_else(|| {
            error!(
                Unimplemented,
                "no element type is DLPack's type code {code} with {bits} bits and {lanes} lanes"
            )
        })
    }
}
