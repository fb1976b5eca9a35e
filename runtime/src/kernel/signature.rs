//! The types that a kernel declares, and the checks and conversions of its arguments.
//!
//! The host reads them from the WGSL itself, so they hold for every driver and plugin.

use std::fmt;

use halvik_base::{Result, ensure, error};
use halvik_hal::{ElementKind, ElementType, KernelInfo};

use crate::Tensor;
use crate::array::number::Number;

/// From here on, an integer is also the bits of an ordinary `f32`.
const LEAST_FLOAT_BITS: u64 = 1 << 23;

#[cfg_attr(not(feature = "wgsl"), allow(dead_code, reason = "only `read` makes one"))]
pub(super) struct Signature {
    bindings: Vec<Binding>,
    constants: Vec<Field>,
    constant_words: usize,
}

#[cfg_attr(not(feature = "wgsl"), allow(dead_code, reason = "only `read` makes one"))]
struct Binding {
    declaration: String,
    scalars: Vec<ElementType>,
    has_struct: bool,
    has_padded_rows: bool,
}

#[cfg_attr(not(feature = "wgsl"), allow(dead_code, reason = "only `read` makes one"))]
struct Field {
    path: String,
    offset: usize,
    scalar: ElementType,
}

/// A number for a `var<immediate>`, from a front end.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Its value.
    pub text: String,
    /// Whether it came in an array of 32-bit integers, which is also how bits are passed around.
    pub is_word: bool,
}

impl Signature {
    /// `None` if only the driver's own compiler can read the source.
    #[cfg(feature = "wgsl")]
    pub(super) fn read(wgsl: &str, info: &KernelInfo) -> Result<Option<Self>> {
        use halvik_shaders::naga::{Scalar, ScalarKind};
        let element = |scalar: Scalar| {
            let family = match scalar.kind {
                ScalarKind::Float => "f",
                ScalarKind::Sint => "si",
                _ => "ui",
            };
            format!("{family}{}", 8 * scalar.width).parse::<ElementType>()
        };
        let source = halvik_shaders::Source::new("wgsl", wgsl.as_bytes());
        let found = match halvik_shaders::Signature::of(&source, &info.name) {
            Err(error) if error.code() == crate::Code::InvalidArgument => return Ok(None),
            found => found?,
        };
        let bindings = found.bindings.into_iter().map(|it| {
            Ok(Binding {
                declaration: it.declaration,
                scalars: it.contents.scalars.into_iter().map(element).collect::<Result<_>>()?,
                has_struct: it.contents.has_struct,
                has_padded_rows: it.contents.has_padded_rows,
            })
        });
        let constants = found.constants.into_iter().map(|it| {
            Ok(Field { path: it.path, offset: it.offset as usize, scalar: element(it.scalar)? })
        });
        let signature = Self {
            bindings: bindings.collect::<Result<_>>()?,
            constants: constants.collect::<Result<_>>()?,
            constant_words: info.constant_count as usize,
        };
        let end = signature.constants.last().map_or(0, Field::end);
        ensure!(
            signature.bindings.len() == info.bindings.len() && end <= 4 * signature.constant_words,
            Internal,
            "the driver says that `{}` has {} bindings and {} constants, but its source has {} and {}",
            info.name.escape_debug(),
            info.bindings.len(),
            info.constant_count,
            signature.bindings.len(),
            end.div_ceil(4)
        );
        Ok(Some(signature))
    }

    #[cfg(not(feature = "wgsl"))]
    pub(super) fn read(_: &str, _: &KernelInfo) -> Result<Option<Self>> {
        Ok(None)
    }

    /// Refuses a tensor whose elements the kernel would read as something else. Wrong counts and
    /// lengths are left to the queue, which words them.
    pub(super) fn check(&self, info: &KernelInfo, tensors: &[&Tensor]) -> Result<()> {
        if tensors.len() != self.bindings.len() {
            return Ok(());
        }
        for (index, (binding, tensor)) in self.bindings.iter().zip(tensors).enumerate() {
            let given = tensor.element_type();
            let advice = if !binding.takes(given) {
                "convert it, or make it a tensor of that type if its bits are what is meant"
            } else if binding.has_padded_rows
                && binding.scalars[0].accepts(given)
                && matches!(tensor.shape(), [_, .., 3])
            {
                "in WGSL a vector of three takes the room of four, so pad its last dimension to 4"
            } else {
                continue;
            };
            let shape = tensor.shape().iter().map(|dim| format!("{dim}x"));
            ensure!(
                tensor.view().byte_length() < info.bindings[index].min_length,
                InvalidArgument,
                "binding {index} of `{}` is `{}`, but got a {}{given} tensor; {advice}",
                info.name.escape_debug(),
                binding.describe(),
                shape.collect::<String>()
            );
        }
        Ok(())
    }

    /// The words of the `var<immediate>`, from a number for each of its scalars, or for each of its
    /// words with the padding among them.
    pub(super) fn pack(&self, name: &str, numbers: &[Constant]) -> Result<Vec<u32>> {
        let (fields, name) = (&self.constants, name.escape_debug());
        let by_word = numbers.len() != fields.len();
        let fills_words = fields.iter().all(|field| field.scalar.bits() == 32);
        ensure!(
            !by_word || fills_words && numbers.len() == self.constant_words,
            InvalidArgument,
            "`{name}` takes {} constants, but got {}{}",
            fields.len(),
            numbers.len(),
            fmt::from_fn(|f| {
                let shown =
                    fields.iter().take(8).map(|it| format!("{}: {}", it.path, wgsl(it.scalar)));
                let (shown, more) = (shown.collect::<Vec<_>>().join(", "), fields.len() > 8);
                match shown.is_empty() {
                    true => f.write_str("; it has no var<immediate>"),
                    false => write!(f, "; they are {shown}{}", if more { ", ..." } else { "" }),
                }
            })
        );
        let mut bytes = vec![0; 4 * self.constant_words];
        for (index, field) in fields.iter().enumerate() {
            let index = if by_word { field.offset / 4 } else { index };
            let bits = field.bits(&numbers[index]).map_err(|error| {
                let (path, scalar) = (&field.path, wgsl(field.scalar));
                error!(
                    InvalidArgument,
                    "constant {index} of `{name}` is `{path}: {scalar}`: {error}"
                )
            })?;
            let target = &mut bytes[field.offset..field.end()];
            target.copy_from_slice(&bits.to_le_bytes()[..target.len()]);
        }
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }
}

impl Binding {
    fn takes(&self, given: ElementType) -> bool {
        let part = match given {
            ElementType::COMPLEX32 => ElementType::F16,
            ElementType::COMPLEX64 => ElementType::F32,
            ElementType::COMPLEX128 => ElementType::F64,
            other => other,
        };
        // WGSL has no types of other widths to speak of, so `u32` is how a kernel takes them.
        let is_packed = self.scalars == [ElementType::UI32] && !(32..=64).contains(&part.bits());
        // No element type is a struct, so the caller has laid one out in bytes or words.
        let is_raw = || ElementType::UI8.accepts(given) || ElementType::UI32.accepts(given);
        self.scalars.iter().any(|scalar| scalar.accepts(part))
            || is_packed
            || self.has_struct && is_raw()
            || given.kind() == ElementKind::Opaque
    }

    fn describe(&self) -> String {
        let scalars: Vec<_> = self.scalars.iter().map(|scalar| wgsl(*scalar)).collect();
        match self.has_struct {
            true => format!("{}`, made of `{}", self.declaration, scalars.join("` and `")),
            false => self.declaration.clone(),
        }
    }
}

impl Field {
    fn end(&self) -> usize {
        self.offset + self.scalar.bits() as usize / 8
    }

    fn bits(&self, number: &Constant) -> Result<u128> {
        let text = number.text.trim();
        let is_large = |it: i64| it.unsigned_abs() >= LEAST_FLOAT_BITS;
        ensure!(
            !(number.is_word
                && self.scalar == ElementType::F32
                && text.parse().is_ok_and(is_large)),
            InvalidArgument,
            "the 32-bit integer {text} may be meant as a float's bits; pass a float, or bytes"
        );
        Ok(Number::parse(text, self.scalar)?.bits)
    }
}

/// WGSL's name for a scalar type.
fn wgsl(scalar: ElementType) -> String {
    scalar.to_string().replace("si", "i").replace("ui", "u")
}
