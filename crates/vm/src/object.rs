//! References to typed objects, and the types that a module can name.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::{fmt, ptr};

use halvik_base::{Error, Result, error};

use crate::Buffer;

/// A Rust type that a program can hold in a [`Ref`].
pub trait Object: Any + Send + Sync {
    /// The name that modules give the type, such as `hal.buffer`.
    const TYPE_NAME: &'static str;

    /// Whether two objects stand for one thing, which is what `vm.cmp.eq.ref` asks. A type that
    /// wraps a shared handle compares the handles here, so that wrapping one twice is harmless.
    fn is_same(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

/// The part of [`Object`] that needs no static type.
trait AnyObject: Any + Send + Sync {
    fn type_name(&self) -> &'static str;
    fn type_key(&self) -> u64;
    fn is_same_as(&self, other: &dyn Any) -> bool;
}

impl<T: Object> AnyObject for T {
    fn type_name(&self) -> &'static str {
        T::TYPE_NAME
    }

    fn type_key(&self) -> u64 {
        const { type_key(T::TYPE_NAME) }
    }

    fn is_same_as(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other| self.is_same(other))
    }
}

/// A type's name as one number (FNV-1a), so that bytecode checks types with no registry and no
/// string comparison. A collision would only delay an error: a downcast checks the Rust type.
const fn type_key(name: &str) -> u64 {
    let mut key = 0xcbf2_9ce4_8422_2325_u64;
    let mut index = 0;
    while index < name.len() {
        key = (key ^ name.as_bytes()[index] as u64).wrapping_mul(0x100_0000_01b3);
        index += 1;
    }
    key
}

/// A counted reference to an [`Object`], or null. Two are equal when they refer to the same thing.
#[derive(Clone)]
pub struct Ref(Held);

/// A kernel's every load and store finds its buffer here, so that takes no virtual call.
#[derive(Clone)]
enum Held {
    BufferOrNull(Option<Arc<Buffer>>),
    Other(Arc<dyn AnyObject>),
}

impl Ref {
    /// The reference to nothing.
    pub const NULL: Self = Self(Held::BufferOrNull(None));

    /// Makes the first reference to `object`.
    pub fn new<T: Object>(object: T) -> Self {
        Arc::new(object).into()
    }

    /// Whether this refers to nothing.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self.0, Held::BufferOrNull(None))
    }

    #[inline]
    fn object(&self) -> Option<&dyn AnyObject> {
        match &self.0 {
            Held::BufferOrNull(buffer) => buffer.as_deref().map(|it| it as _),
            Held::Other(object) => Some(&**object),
        }
    }

    /// The name of the object's type, or `None` for null.
    pub fn type_name(&self) -> Option<&'static str> {
        self.object().map(AnyObject::type_name)
    }

    /// The object, if there is one and it is a `T`.
    #[inline(always)]
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match &self.0 {
            Held::BufferOrNull(buffer) => (buffer.as_deref()? as &dyn Any).downcast_ref(),
            Held::Other(_) if TypeId::of::<T>() == TypeId::of::<Buffer>() => None,
            Held::Other(object) => (&**object as &dyn Any).downcast_ref(),
        }
    }

    /// The object, or an error if this is null or of another type.
    #[inline]
    pub fn get<T: Object>(&self) -> Result<&T> {
        self.downcast().ok_or_else(|| self.mismatch(T::TYPE_NAME))
    }

    /// The object, `None` for null, or an error if it is of another type.
    #[inline]
    pub fn optional<T: Object>(&self) -> Result<Option<&T>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// The object, if it is a `T` other than a buffer, and nothing else refers to it.
    pub(crate) fn unique<T: Object>(&mut self) -> Option<&mut T> {
        let Held::Other(object) = &mut self.0 else { return None };
        (Arc::get_mut(object)? as &mut dyn Any).downcast_mut()
    }

    #[cold]
    fn mismatch(&self, expected: &str) -> Error {
        error!(InvalidArgument, "expected a {expected}, found {self}")
    }
}

impl<T: Object> From<T> for Ref {
    fn from(object: T) -> Self {
        Self::new(object)
    }
}

impl<T: Object> From<Arc<T>> for Ref {
    fn from(object: Arc<T>) -> Self {
        Self(match TypeId::of::<T>() == TypeId::of::<Buffer>() {
            true => Held::BufferOrNull((object as Arc<dyn Any + Send + Sync>).downcast().ok()),
            false => Held::Other(object),
        })
    }
}

impl Default for Ref {
    fn default() -> Self {
        Self::NULL
    }
}

impl PartialEq for Ref {
    fn eq(&self, other: &Self) -> bool {
        match (self.object(), other.object()) {
            (Some(a), Some(b)) => ptr::addr_eq(a, b) || a.is_same_as(b),
            (a, b) => a.is_none() && b.is_none(),
        }
    }
}

impl Eq for Ref {}

/// Writes `null`, or the type: `a hal.buffer`.
impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.type_name() {
            Some(name) => write!(f, "a {name}"),
            None => f.write_str("null"),
        }
    }
}

impl fmt::Debug for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.object() {
            Some(object) => {
                write!(f, "{}@{:p}", object.type_name(), ptr::from_ref(object).cast::<()>())
            }
            None => f.write_str("null"),
        }
    }
}

/// An entry of a module's type table.
#[derive(Clone, Debug)]
pub(crate) enum Type {
    /// Anything at all.
    Any,
    Integer {
        bits: u32,
    },
    F32,
    F64,
    Object {
        key: u64,
        name: Arc<str>,
    },
}

impl Type {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "i8" => Self::Integer { bits: 8 },
            "i16" => Self::Integer { bits: 16 },
            "i32" => Self::Integer { bits: 32 },
            "i64" => Self::Integer { bits: 64 },
            "f32" => Self::F32,
            "f64" => Self::F64,
            "!vm.opaque" | "!vm.ref<?>" => Self::Any,
            _ => {
                // Lists are one type, whatever they hold.
                let name =
                    if text.starts_with("!vm.list") { "vm.list" } else { text.strip_prefix('!')? };
                Self::Object { key: type_key(name), name: name.into() }
            }
        })
    }

    /// Whether a place of this type can hold `reference`. Null fits everywhere.
    #[inline]
    pub fn admits(&self, reference: &Ref) -> bool {
        match (self, reference.object()) {
            (_, None) | (Self::Any, _) => true,
            (Self::Object { key, .. }, Some(object)) => *key == object.type_key(),
            _ => false,
        }
    }

    #[inline]
    pub fn check(&self, reference: &Ref) -> Result<()> {
        if self.admits(reference) { Ok(()) } else { Err(reference.mismatch(&self.to_string())) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("?"),
            Self::Integer { bits } => write!(f, "i{bits}"),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
            Self::Object { name, .. } => f.write_str(name),
        }
    }
}
