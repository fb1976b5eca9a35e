//! A call's values as the VM holds them.

use halvik::{Value, bindings, vm};
use pyo3::prelude::*;

use crate::error::Result;
use crate::hal::settle;

/// The VM's form of a value, without waiting for its work.
pub fn lower(value: Value) -> Result<vm::Value> {
    Ok(match value {
        Value::Tensor(tensor) => bindings::from_view(tensor.view().clone()).into(),
        Value::List(items) => {
            vm::List::from(items.into_iter().map(lower).collect::<Result<Vec<_>>>()?).into()
        }
        other => other.to_vm(&[])?,
    })
}

/// The same once its work is done, for a program: that knows nothing of a tensor's work.
pub fn lower_settled(py: Python<'_>, value: Value) -> Result<vm::Value> {
    fn settle_all(py: Python<'_>, value: &Value) -> Result<()> {
        match value {
            Value::Tensor(tensor) => settle(py, tensor),
            Value::List(items) => items.iter().try_for_each(|item| settle_all(py, item)),
            _ => Ok(()),
        }
    }

    settle_all(py, &value)?;
    lower(value)
}
