//! A result as an array, as text and as JSON.

use halvik::hal::ElementKind;
use halvik::{Array, ElementType, Error, Result, Value, vm};
use halvik_base::bail;
use serde_json::{Number, Value as Json, json};

pub fn to_array(value: &Value) -> Result<Array> {
    let bytes = |bytes: Vec<u8>| Array::from_bytes(&[bytes.len() as u64], ElementType::I8, bytes);
    match value {
        Value::I32(number) => Array::from_slice(&[], &[*number]),
        Value::I64(number) => Array::from_slice(&[], &[*number]),
        Value::F32(number) => Array::from_slice(&[], &[*number]),
        Value::F64(number) => Array::from_slice(&[], &[*number]),
        Value::Tensor(tensor) => tensor.to_array(),
        Value::Buffer(buffer) => bytes(buffer.to_vec()?),
        Value::Object(object) => bytes(object.get::<vm::Buffer>()?.read().to_vec()),
        other => bail!(InvalidArgument, "expected a tensor or a number, found {other:?}"),
    }
}

/// A result as `iree-run-module` prints it, so that scripts which read that keep working.
pub fn describe(value: &Value, most: usize) -> Result<String> {
    let elements = || Ok::<_, Error>(to_array(value)?.abridged(most).to_string());
    Ok(match value {
        Value::Tensor(_) => format!("hal.buffer_view\n{}", elements()?),
        Value::Buffer(_) => format!("hal.buffer\n{}", elements()?),
        Value::Null => "(null)".to_owned(),
        Value::Fence(_) => "hal.fence".to_owned(),
        Value::Object(object) if object.downcast::<vm::Buffer>().is_none() => object.to_string(),
        Value::List(items) => {
            let mut text = "vm.list".to_owned();
            for (index, item) in items.iter().enumerate() {
                text += &format!("\nchild_list[{index}]: {}", describe(item, most)?);
            }
            text
        }
        _ => elements()?,
    })
}

/// A result with all its elements, flat and in row-major order.
pub fn to_json(value: &Value) -> Result<Json> {
    let kind = match value {
        Value::Null => return Ok(Json::Null),
        Value::List(items) => {
            let items = items.iter().map(to_json).collect::<Result<Vec<_>>>()?;
            return Ok(json!({"kind": "list", "items": items}));
        }
        Value::Tensor(_) => "tensor",
        Value::I32(_) | Value::I64(_) | Value::F32(_) | Value::F64(_) => "scalar",
        Value::Buffer(_) => "buffer",
        Value::Object(object) if object.downcast::<vm::Buffer>().is_some() => "buffer",
        other => return Ok(json!({"kind": "object", "text": describe(other, 0)?})),
    };
    let array = to_array(value)?;
    let element = |text| element_to_json(text, array.element_type().kind());
    let values = Json::from_iter(array.element_texts().map(element));
    let dtype = array.element_type().to_string();
    Ok(json!({"kind": kind, "dtype": dtype, "shape": array.shape(), "values": values}))
}

/// What no JSON number holds stays text: infinity, NaN, complex numbers, bits, and integers past 64
/// bits.
fn element_to_json(text: String, kind: ElementKind) -> Json {
    let whole = text.parse::<Number>().ok().filter(|it| !it.is_f64());
    let number = match kind {
        ElementKind::Opaque => None,
        // `serde_json` can read a fraction as the double next to the nearest one.
        ElementKind::Float => whole.or_else(|| Number::from_f64(text.parse().ok()?)),
        _ => whole,
    };
    number.map_or(Json::String(text), Json::Number)
}
