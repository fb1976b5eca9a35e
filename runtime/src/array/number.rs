//! Single elements: their bits in an array, their values and their text.

use std::fmt;

use half::{bf16, f16};
use halvik_base::{Result, ensure, error};
use halvik_hal::{ElementKind, ElementType};

use super::Array;

/// One element of any type.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub(crate) bits: u128,
    pub(super) element_type: ElementType,
}

impl Array {
    pub(super) fn get(&self, index: usize) -> Number {
        let width = self.element_type.bits() as usize;
        let bits = if width.is_multiple_of(8) {
            let mut bytes = [0; 16];
            bytes[..width / 8].copy_from_slice(&self.bytes[index * (width / 8)..][..width / 8]);
            u128::from_le_bytes(bytes)
        } else {
            let bit = |at: usize| u128::from(self.bytes[at / 8] >> (at % 8) & 1);
            (0..width).map(|place| bit(index * width + place) << place).sum()
        };
        Number { bits, element_type: self.element_type }
    }

    /// Sets an element that is zero.
    pub(super) fn set(&mut self, index: usize, bits: u128) {
        let width = self.element_type.bits() as usize;
        if width.is_multiple_of(8) {
            let target = &mut self.bytes[index * (width / 8)..][..width / 8];
            return target.copy_from_slice(&bits.to_le_bytes()[..width / 8]);
        }
        for (place, at) in (index * width..).take(width).enumerate() {
            self.bytes[at / 8] |= ((bits >> place) as u8 & 1) << (at % 8);
        }
    }
}

impl Number {
    pub(crate) fn parse(text: &str, element_type: ElementType) -> Result<Self> {
        let bits = match element_type.kind() {
            _ if is_bits_only(element_type) => Some(parse_bits(text, element_type)?),
            ElementKind::Float => parse_float(text, element_type),
            ElementKind::Complex => parse_complex(text, element_type),
            ElementKind::Opaque => parse_bytes(text, element_type),
            _ => Some(parse_integer(text, element_type)?),
        };
        let bits =
            bits.ok_or_else(|| error!(InvalidArgument, "{text:?} is not a {element_type}"))?;
        let number = Self { bits, element_type };
        let is_infinite = number.as_floats().is_some_and(|it| it.iter().any(|it| it.is_infinite()));
        ensure!(
            !is_infinite || text.to_ascii_lowercase().contains("inf"),
            OutOfRange,
            "{text} is too large for {element_type}; for infinity, write inf"
        );
        Ok(number)
    }

    /// The real and imaginary parts, unless it is an integer or opaque.
    pub(super) fn as_floats(self) -> Option<[f64; 2]> {
        match complex_part(self.element_type) {
            Some(part) => Some([
                decode_float(self.bits as u64, part)?,
                decode_float((self.bits >> part.bits()) as u64, part)?,
            ]),
            None => Some([decode_float(self.bits as u64, self.element_type)?, 0.0]),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bits, element_type } = *self;
        let width = element_type.bits();
        // The fewest digits that read back the same, without a needless `.0`.
        let short = |value: f64| {
            let is_double = complex_part(element_type).unwrap_or(element_type) == ElementType::F64;
            let text = if is_double { format!("{value:?}") } else { format!("{:?}", value as f32) };
            text.strip_suffix(".0").map_or(text.clone(), str::to_owned)
        };
        match (element_type.kind(), self.as_floats()) {
            (ElementKind::Complex, Some([real, imaginary])) => {
                let sign = if short(imaginary).starts_with('-') { "" } else { "+" };
                write!(f, "{}{sign}{}j", short(real), short(imaginary))
            }
            (_, Some([value, _])) => f.write_str(&short(value)),
            // One packed bit has the name of a boolean, so it prints as one.
            (ElementKind::Signless, _) if width == 1 => write!(f, "{bits}"),
            (ElementKind::Signless | ElementKind::Signed, _) => {
                write!(f, "{}", (bits << (128 - width)) as i128 >> (128 - width))
            }
            (ElementKind::Unsigned, _) => write!(f, "{bits}"),
            // As in NumPy, any byte but zero is true.
            (ElementKind::Bool, _) => write!(f, "{}", bits.min(1)),
            // Without the prefix, they could pass for a decimal number.
            (ElementKind::Float | ElementKind::Complex, None) => write!(f, "{bits:#X}"),
            _ => {
                let bytes = &bits.to_le_bytes()[..width.div_ceil(8) as usize];
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))
            }
        }
    }
}

fn parse_integer(text: &str, element_type: ElementType) -> Result<u128> {
    let lower = text.to_ascii_lowercase();
    let (negative, digits) = lower.strip_prefix('-').map_or((false, &*lower), |rest| (true, rest));
    let magnitude = match (digits, digits.strip_prefix("0x")) {
        ("true", _) => Some(1),
        ("false", _) => Some(0),
        (_, Some(hex)) => u128::from_str_radix(hex, 16).ok(),
        // `1e3` and `2.0` are whole numbers too, as far as a double holds them exactly.
        _ => digits.parse().ok().or_else(|| {
            let float = digits.parse::<f64>().ok()?;
            (float.fract() == 0.0 && (0.0..9e15).contains(&float)).then_some(float as u128)
        }),
    };
    let value =
        magnitude.and_then(|it| i128::try_from(it).ok()).map(|it| if negative { -it } else { it });
    let value = value.ok_or_else(|| {
        error!(InvalidArgument, "{text:?} is not an integer, which {element_type} needs")
    })?;
    let half = 1_i128 << (element_type.bits().min(126) - 1);
    let (least, most) = match element_type.kind() {
        ElementKind::Bool => (0, 1),
        ElementKind::Signed => (-half, half - 1),
        ElementKind::Unsigned => (0, 2 * half - 1),
        _ => (-half, 2 * half - 1),
    };
    ensure!(
        (least..=most).contains(&value),
        OutOfRange,
        "{text} doesn't fit in {element_type}, which holds {least} to {most}"
    );
    Ok(value as u128)
}

/// Whether it is a floating-point format whose values aren't read. No compiled module has one.
fn is_bits_only(element_type: ElementType) -> bool {
    matches!(element_type.kind(), ElementKind::Float | ElementKind::Complex)
        && Number { bits: 0, element_type }.as_floats().is_none()
}

fn parse_bits(text: &str, element_type: ElementType) -> Result<u128> {
    let most = u128::MAX >> (128 - element_type.bits());
    let bits = text.strip_prefix("0x").and_then(|hex| u128::from_str_radix(hex, 16).ok());
    bits.filter(|&bits| bits <= most).ok_or_else(|| {
        error!(InvalidArgument, "{element_type} is given as bits, 0x0 to {most:#X}, not {text:?}")
    })
}

/// Bytes in hexadecimal, in the order of memory.
fn parse_bytes(text: &str, element_type: ElementType) -> Option<u128> {
    let length = element_type.bits().div_ceil(8);
    let value =
        u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 2 * length as usize)?;
    Some(value.swap_bytes() >> (128 - 8 * length))
}

fn complex_part(element_type: ElementType) -> Option<ElementType> {
    match element_type {
        ElementType::COMPLEX64 => Some(ElementType::F32),
        ElementType::COMPLEX128 => Some(ElementType::F64),
        _ => None,
    }
}

/// `1.5`, `2j` or `1.5-2j`.
fn parse_complex(text: &str, element_type: ElementType) -> Option<u128> {
    let part = complex_part(element_type)?;
    let text = text.trim_start_matches('(').trim_end_matches(')');
    let Some(both) = text.strip_suffix(['j', 'i']) else { return parse_float(text, part) };
    let mut signs = both.rmatch_indices(['+', '-']).map(|(at, _)| at);
    let split = signs.find(|&at| at > 0 && !both[..at].ends_with(['e', 'E']));
    let (real, imaginary) = split.map_or(("0", both), |at| both.split_at(at));
    Some(parse_float(real, part)? | parse_float(imaginary, part)? << part.bits())
}

fn parse_float(text: &str, element_type: ElementType) -> Option<u128> {
    let value: f64 = text.parse().ok()?;
    Some(match element_type {
        ElementType::F64 => value.to_bits().into(),
        // Parsed anew, since rounding twice can differ from rounding once.
        ElementType::F32 => text.parse::<f32>().ok()?.to_bits().into(),
        ElementType::F16 => f16::from_f64(value).to_bits().into(),
        ElementType::BF16 => bf16::from_f64(value).to_bits().into(),
        _ => nearest_float8(value, element_type)?.into(),
    })
}

/// Tries all 256: the nearest wins, and of two as near, the even one.
fn nearest_float8(value: f64, element_type: ElementType) -> Option<u8> {
    let all =
        (0..=255_u8).filter_map(|bits| Some((bits, decode_float(bits.into(), element_type)?)));
    if !value.is_finite() {
        return all
            .into_iter()
            .find(|(_, it)| *it == value || it.is_nan() && value.is_nan())
            .map(|it| it.0);
    }
    // Far above the greatest, all would seem as near as each other.
    let finite = || all.clone().map(|it| it.1).filter(|it| it.is_finite());
    let greatest = finite().fold(0.0, f64::max);
    let below = finite().filter(|&it| it < greatest).fold(0.0, f64::max);
    if value.abs() > greatest + (greatest - below) / 2.0 {
        return None;
    }
    let cost = |&(bits, it): &(u8, f64)| {
        ((it - value).abs().to_bits(), it.is_sign_negative() != value.is_sign_negative(), bits & 1)
    };
    all.filter(|(_, it)| it.is_finite()).min_by_key(cost).map(|(bits, _)| bits)
}

fn decode_float(bits: u64, element_type: ElementType) -> Option<f64> {
    let byte = bits as u8;
    let small = |fraction_bits: u32, bias: i32| {
        let (exponent, fraction) =
            ((byte & 0x7f) >> fraction_bits, byte & ((1 << fraction_bits) - 1));
        let significand =
            f64::from(fraction) / f64::from(1 << fraction_bits) + f64::from(exponent.min(1));
        let magnitude = significand * 2_f64.powi(i32::from(exponent.max(1)) - bias);
        if byte < 0x80 { magnitude } else { -magnitude }
    };
    Some(match element_type {
        ElementType::F64 => f64::from_bits(bits),
        ElementType::F32 => f32::from_bits(bits as u32).into(),
        ElementType::F16 => f16::from_bits(bits as u16).into(),
        ElementType::BF16 => bf16::from_bits(bits as u16).into(),
        ElementType::F8E5M2 => f16::from_bits(u16::from(byte) << 8).into(),
        ElementType::F8E4M3FN if byte & 0x7f == 0x7f => f64::NAN,
        ElementType::F8E4M3FN => small(3, 7),
        ElementType::F8E5M2FNUZ | ElementType::F8E4M3FNUZ if byte == 0x80 => f64::NAN,
        ElementType::F8E5M2FNUZ => small(2, 16),
        ElementType::F8E4M3FNUZ => small(3, 8),
        ElementType::F8E8M0FNU if byte == 0xff => f64::NAN,
        ElementType::F8E8M0FNU => 2_f64.powi(i32::from(byte) - 127),
        _ => return None,
    })
}
