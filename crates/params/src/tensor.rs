//! An entry's element type and shape, and the form in which IRPA's metadata holds them.

use std::fmt;

use serde_json::{Value, json};

use crate::limits;

/// What IREE's Python package writes before its JSON, and what IREE Turbine does.
const PREFIXES: [&str; 2] = ["TENSORv0:", "PYTORCH:"];

/// The element type and shape that a file records for an entry. It prints as `float32[4,8]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    dtype: Box<str>,
    shape: Box<[u64]>,
}

impl TensorType {
    /// See [`dtype`](Self::dtype) and [`shape`](Self::shape).
    pub fn new(dtype: impl Into<Box<str>>, shape: impl Into<Box<[u64]>>) -> Self {
        Self { dtype: dtype.into(), shape: shape.into() }
    }

    /// The element type: by the name that NumPy or `ml_dtypes` gives it (`float32`, `bfloat16`), or
    /// GGUF's for a quantised one (`Q4_K`). From an IRPA file it can be any text.
    pub fn dtype(&self) -> &str {
        &self.dtype
    }

    /// The number of elements along each dimension, the outermost first.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub(crate) fn from_metadata(metadata: &[u8]) -> Option<Self> {
        let text = PREFIXES.iter().find_map(|it| metadata.strip_prefix(it.as_bytes()))?;
        if text.len() as u64 > limits::TENSOR_TYPE_BYTES {
            return None;
        }
        let fields =
            serde_json::from_slice::<Value>(text).ok().filter(|it| it["type"] == "Tensor")?;
        let shape: Option<Vec<_>> = fields["shape"].as_array()?.iter().map(Value::as_u64).collect();
        let shape = shape.filter(|it| it.len() as u64 <= limits::RANK)?;
        Some(Self::new(fields["dtype"].as_str()?, shape))
    }

    pub(crate) fn to_metadata(&self) -> Vec<u8> {
        // Spelled out, so that the order of the fields doesn't hang on a feature of `serde_json`.
        let (prefix, dtype, shape) = (PREFIXES[0], json!(self.dtype()), json!(self.shape()));
        format!(r#"{prefix}{{"type":"Tensor","dtype":{dtype},"shape":{shape}}}"#).into_bytes()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        write!(f, "{}[{}]", self.dtype.escape_debug(), shape.join(","))
    }
}
