//! Functions, and the values that they take and return.

use std::ffi::{CString, c_char};
use std::ptr;
use std::time::Duration;

use halvik::{Canceller, Function, Value, ValueType};
use halvik_base::{Result, bail, ensure};

use crate::buffer::halvik_buffer_t;
use crate::context::halvik_context_t;
use crate::handles::{Object, add, get};
use crate::pointers::{
    c_string, create, items, optional_text, place, read_optional, text, write_sized, zeroed,
};
use crate::semaphore::{fences, halvik_sync_t};
use crate::status::{guard, halvik_status_t};
use crate::tensor::halvik_tensor_t;

/// A function of a context.
pub struct halvik_function_t {
    function: Function,
    name: CString,
    declaration: CString,
    arguments: Vec<halvik_value_kind_t>,
    results: Vec<halvik_value_kind_t>,
}

/// A result that C can't look into, such as a list. It can be passed to another call.
pub struct halvik_object_t(Value);

/// Stops the calls that it is given to.
pub struct halvik_canceller_t(Canceller);

impl Object for halvik_function_t {
    const KIND: &str = "function";
}

impl Object for halvik_object_t {
    const KIND: &str = "module's object";
}

impl Object for halvik_canceller_t {
    const KIND: &str = "canceller";
}

/// A HALVIK_VALUE_* value.
pub type halvik_value_kind_t = u32;
/// No object.
pub const HALVIK_VALUE_NULL: halvik_value_kind_t = 0;
/// `of.i32`. Booleans and narrower integers travel as one too.
pub const HALVIK_VALUE_I32: halvik_value_kind_t = 1;
/// `of.i64`.
pub const HALVIK_VALUE_I64: halvik_value_kind_t = 2;
/// `of.f32`.
pub const HALVIK_VALUE_F32: halvik_value_kind_t = 3;
/// `of.f64`.
pub const HALVIK_VALUE_F64: halvik_value_kind_t = 4;
/// `of.tensor`.
pub const HALVIK_VALUE_TENSOR: halvik_value_kind_t = 5;
/// `of.buffer`, such as the storage for a result.
pub const HALVIK_VALUE_BUFFER: halvik_value_kind_t = 6;
/// `of.object`. In a halvik_function_info_t, anything but a number.
pub const HALVIK_VALUE_OBJECT: halvik_value_kind_t = 7;

/// What a value holds.
#[repr(C)]
#[allow(missing_docs)]
pub union halvik_payload_t {
    pub i64: i64,
    pub i32: i32,
    pub f32: f32,
    pub f64: f64,
    pub tensor: *mut halvik_tensor_t,
    pub buffer: *mut halvik_buffer_t,
    pub object: *mut halvik_object_t,
}

/// An argument or a result.
#[repr(C)]
pub struct halvik_value_t {
    /// Which member of `of` it is.
    pub kind: halvik_value_kind_t,
    /// The number or handle.
    pub of: halvik_payload_t,
}

/// Describes a function.
#[repr(C)]
pub struct halvik_function_info_t {
    /// Set by the caller.
    pub size: usize,
    /// Its name, without its module's.
    pub name: *const c_char,
    /// Its arguments' and results' types, for people.
    pub declaration: *const c_char,
    /// The kind of each argument.
    pub arguments: *const halvik_value_kind_t,
    /// How many there are.
    pub argument_count: usize,
    /// The kind of each result.
    pub results: *const halvik_value_kind_t,
    /// How many there are.
    pub result_count: usize,
}

/// Settings for one call. A field that is zero does nothing. Stopping a call doesn't stop the
/// kernels that it has queued, and leaves the context usable.
#[repr(C)]
pub struct halvik_call_options_t {
    /// Set by the caller.
    pub size: usize,
    /// Can end the call with HALVIK_CODE_CANCELLED.
    pub canceller: *mut halvik_canceller_t,
    /// For a function compiled with --iree-execution-model=async-external: the call returns once
    /// its work is queued, and its results wait for the signals when they are used.
    pub sync: *const halvik_sync_t,
    /// Ends the call with HALVIK_CODE_DEADLINE_EXCEEDED after this long.
    pub timeout_ns: u64,
}

fn kind_of(value_type: &ValueType) -> halvik_value_kind_t {
    match value_type {
        ValueType::I32 => HALVIK_VALUE_I32,
        ValueType::I64 => HALVIK_VALUE_I64,
        ValueType::F32 => HALVIK_VALUE_F32,
        ValueType::F64 => HALVIK_VALUE_F64,
        _ => HALVIK_VALUE_OBJECT,
    }
}

impl halvik_value_t {
    unsafe fn to_value(&self) -> Result<Value> {
        Ok(match self.kind {
            HALVIK_VALUE_NULL => Value::Null,
            HALVIK_VALUE_I32 => self.of.i32.into(),
            HALVIK_VALUE_I64 => self.of.i64.into(),
            HALVIK_VALUE_F32 => self.of.f32.into(),
            HALVIK_VALUE_F64 => self.of.f64.into(),
            HALVIK_VALUE_TENSOR => get(self.of.tensor)?.0.clone().into(),
            HALVIK_VALUE_BUFFER => get(self.of.buffer)?.0.clone().into(),
            HALVIK_VALUE_OBJECT => get(self.of.object)?.0.clone(),
            other => bail!(InvalidArgument, "{other} is not a HALVIK_VALUE_* value"),
        })
    }
}

impl From<Value> for halvik_value_t {
    fn from(value: Value) -> Self {
        use halvik_payload_t as Of;
        let (kind, of) = match value {
            Value::Null => (HALVIK_VALUE_NULL, Of { object: ptr::null_mut() }),
            Value::I32(i32) => (HALVIK_VALUE_I32, Of { i32 }),
            Value::I64(i64) => (HALVIK_VALUE_I64, Of { i64 }),
            Value::F32(f32) => (HALVIK_VALUE_F32, Of { f32 }),
            Value::F64(f64) => (HALVIK_VALUE_F64, Of { f64 }),
            Value::Tensor(it) => (HALVIK_VALUE_TENSOR, Of { tensor: add(halvik_tensor_t(it)) }),
            Value::Buffer(it) => (HALVIK_VALUE_BUFFER, Of { buffer: add(halvik_buffer_t(it)) }),
            other => (HALVIK_VALUE_OBJECT, Of { object: add(halvik_object_t(other)) }),
        };
        Self { kind, of }
    }
}

/// Finds "function" or "module.function"; for null, the last module's only one. The caller owns
/// *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_context_function(
    context: *const halvik_context_t,
    name: *const c_char,
    out: *mut *mut halvik_function_t,
) -> halvik_status_t {
    guard(|| {
        create(out, || {
            let function = match optional_text(name, "name")? {
                Some(name) => get(context)?.0.function(name)?,
                None => get(context)?.0.only_function()?,
            };
            Ok(halvik_function_t {
                name: c_string(function.name()),
                declaration: c_string(&function.declaration()),
                arguments: function.parameters().iter().map(kind_of).collect(),
                results: function.results().iter().map(kind_of).collect(),
                function,
            })
        })
    })
}

/// Describes a function. Its handle owns the text and the arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_function_info(
    function: *const halvik_function_t,
    info: *mut halvik_function_info_t,
) -> halvik_status_t {
    guard(|| {
        let function = get(function)?;
        let found = halvik_function_info_t {
            size: 0,
            name: function.name.as_ptr(),
            declaration: function.declaration.as_ptr(),
            arguments: function.arguments.as_ptr(),
            argument_count: function.arguments.len(),
            results: function.results.as_ptr(),
            result_count: function.results.len(),
        };
        write_sized(info, found)
    })
}

/// Finds the position of an argument by its name, which a module that Halvik compiled has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_function_input_index(
    function: *const halvik_function_t,
    name: *const c_char,
    out: *mut usize,
) -> halvik_status_t {
    guard(|| {
        let out = place(out, "out")?;
        *out = get(function)?.function.input_index(text(name, "name")?)?;
        Ok(())
    })
}

/// The same for a result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_function_output_index(
    function: *const halvik_function_t,
    name: *const c_char,
    out: *mut usize,
) -> halvik_status_t {
    guard(|| {
        let out = place(out, "out")?;
        *out = get(function)?.function.output_index(text(name, "name")?)?;
        Ok(())
    })
}

/// Calls a function, and returns when its results are ready. `options` may be null. The arguments
/// are borrowed. The caller owns the handle in each result, and has none to release after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_function_call(
    function: *const halvik_function_t,
    options: *const halvik_call_options_t,
    arguments: *const halvik_value_t,
    argument_count: usize,
    results: *mut halvik_value_t,
    result_count: usize,
) -> halvik_status_t {
    guard(|| {
        // The arguments are read before the results are cleared, since one array may be both.
        let given = items(arguments, argument_count, "arguments").and_then(|all| {
            let read = |(index, it): (usize, &halvik_value_t)| {
                it.to_value().map_err(|error| error.context(format_args!("argument {index}")))
            };
            all.iter().enumerate().map(read).collect::<Result<Vec<_>>>()
        });
        let results = zeroed(results, result_count, "results")?;
        let (function, given) = (&get(function)?.function, given?);
        let count = function.results().len();
        ensure!(
            count == result_count,
            InvalidArgument,
            "`result_count` must be {count}, but is {result_count}; the function is {}",
            function.declaration()
        );
        let mut call = function.prepare().inputs(given);
        if let Some(options) = read_optional(options, "options")? {
            if !options.sync.is_null() {
                ensure!(
                    function.takes_fences(),
                    InvalidArgument,
                    "`{}` takes no `sync`; compile it with --iree-execution-model=async-external",
                    function.name()
                );
                let (wait, signal) = fences(options.sync)?;
                call = call.inputs([wait, signal].map(Value::Fence));
            }
            if !options.canceller.is_null() {
                call = call.canceller(&get(options.canceller)?.0);
            }
            if options.timeout_ns > 0 {
                call = call.timeout(Duration::from_nanos(options.timeout_ns));
            }
        }
        let found: Vec<Value> = call.run()?;
        results.iter_mut().zip(found).for_each(|(place, value)| *place = value.into());
        Ok(())
    })
}

/// Makes a canceller. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_canceller_create(
    out: *mut *mut halvik_canceller_t,
) -> halvik_status_t {
    guard(|| create(out, || Ok(halvik_canceller_t(Canceller::new()))))
}

/// Makes its running and later calls fail, without waiting for them. The canceller is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_canceller_cancel(canceller: *mut halvik_canceller_t) -> halvik_status_t {
    guard(|| get(canceller).map(|canceller| canceller.0.cancel()))
}
