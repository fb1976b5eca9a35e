//! `vm.list`: a growable sequence of values.

use std::{fmt, mem};

use halvik_base::{Error, Result, bail, ensure, error};
use parking_lot::Mutex;

use crate::object::Type;
use crate::{Object, Value, limits};

/// A sequence of values that a program and its host can both change.
///
/// A list made by the host holds any mix of values. A program may make one with an element type,
/// and numbers stored in that are converted to it. A list that contains itself is never freed.
pub struct List {
    element: Type,
    // Dropping an element can run any code, so elements are dropped with the lock released.
    items: Mutex<Vec<Value>>,
}

impl Object for List {
    const TYPE_NAME: &'static str = "vm.list";
}

impl List {
    /// An empty list for values of any type.
    pub fn new() -> Self {
        Self::of(Type::Any)
    }

    pub(crate) fn of(element: Type) -> Self {
        Self { element, items: Mutex::default() }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.items.lock().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many elements fit without another allocation.
    pub fn capacity(&self) -> usize {
        self.items.lock().capacity()
    }

    /// Makes room for `capacity` elements in all.
    pub fn reserve(&self, capacity: usize) -> Result<()> {
        make_room(&mut self.items.lock(), capacity)
    }

    /// Drops elements from the end, or adds zeros or nulls to it.
    pub fn resize(&self, length: usize) -> Result<()> {
        let mut items = self.items.lock();
        if length < items.len() {
            let _dropped = items.split_off(length);
            drop(items);
        } else {
            make_room(&mut items, length)?;
            items.resize(length, convert(&Value::I32(0), &self.element).unwrap_or(Value::NULL));
        }
        Ok(())
    }

    /// The element at `index`.
    pub fn get(&self, index: usize) -> Result<Value> {
        let items = self.items.lock();
        items.get(index).cloned().ok_or_else(|| out_of_range(index, items.len()))
    }

    /// Replaces the element at `index`.
    pub fn set(&self, index: usize, value: impl Into<Value>) -> Result<()> {
        let value = self.fit(value.into());
        let mut items = self.items.lock();
        let length = items.len();
        let item = items.get_mut(index).ok_or_else(|| out_of_range(index, length))?;
        let _dropped = mem::replace(item, value?);
        drop(items);
        Ok(())
    }

    /// Adds an element at the end.
    pub fn push(&self, value: impl Into<Value>) -> Result<()> {
        let value = self.fit(value.into())?;
        let mut items = self.items.lock();
        let length = items.len();
        make_room(&mut items, length + 1)?;
        items.push(value);
        Ok(())
    }

    /// A copy of the elements.
    pub fn to_vec(&self) -> Vec<Value> {
        self.items.lock().clone()
    }

    /// The number at `index`, converted to the numeric type `wanted`.
    pub(crate) fn number(&self, index: usize, wanted: &Type) -> Result<Value> {
        convert(&self.get(index)?, wanted).ok_or_else(|| {
            error!(
                FailedPrecondition,
                "expected an {wanted} at index {index} of a vm.list, found a ref"
            )
        })
    }

    fn fit(&self, value: Value) -> Result<Value> {
        match (&self.element, &value) {
            (Type::Any, _) => Ok(value),
            (Type::Object { .. }, Value::Ref(reference)) => {
                self.element.check(reference).map(|()| value)
            }
            (element, _) => match convert(&value, element) {
                Some(value) => Ok(value),
                None => bail!(
                    FailedPrecondition,
                    "a vm.list of {element} cannot hold a value of type {}",
                    value.value_type()
                ),
            },
        }
    }
}

/// Converts between widths; `None` unless both sides are numeric. Between integers and floats the
/// result is zero, as it is in IREE.
fn convert(value: &Value, to: &Type) -> Option<Value> {
    let (integer, float) = match *value {
        Value::F32(_) if matches!(to, Type::F32) => return Some(value.clone()),
        Value::I32(integer) => (integer.into(), 0.0),
        Value::I64(integer) => (integer, 0.0),
        Value::F32(float) => (0, float.into()),
        Value::F64(float) => (0, float),
        Value::Ref(_) => return None,
    };
    match *to {
        Type::Integer { bits: 64 } => Some(Value::I64(integer)),
        Type::Integer { bits } => Some(Value::I32((integer as i32) << (32 - bits) >> (32 - bits))),
        Type::F32 => Some(Value::F32(float as f32)),
        Type::F64 => Some(Value::F64(float)),
        Type::Any | Type::Object { .. } => None,
    }
}

fn make_room(items: &mut Vec<Value>, capacity: usize) -> Result<()> {
    ensure!(
        capacity <= limits::LIST_LENGTH,
        ResourceExhausted,
        "a vm.list holds at most {} elements, but {capacity} were asked for",
        limits::LIST_LENGTH
    );
    items
        .try_reserve(capacity.saturating_sub(items.len()))
        .map_err(|_| error!(ResourceExhausted, "no memory for a vm.list of {capacity} elements"))
}

#[cold]
fn out_of_range(index: usize, length: usize) -> Error {
    error!(OutOfRange, "index {index} is outside a vm.list of {length} elements")
}

impl Default for List {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self { element: Type::Any, items: Mutex::new(items) }
    }
}

impl Drop for List {
    /// Flattens nested lists, which a program can make deep enough to overflow the stack.
    fn drop(&mut self) {
        let mut pending = mem::take(self.items.get_mut());
        while let Some(mut value) = pending.pop() {
            if let Value::Ref(reference) = &mut value
                && let Some(list) = reference.unique::<Self>()
            {
                pending.append(list.items.get_mut());
            }
        }
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.to_vec()).finish()
    }
}
