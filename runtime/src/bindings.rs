//! What the Python package needs beyond the public API, because IREE's works at the level of the
//! VM. None of it is a promise.

use halvik_base::Result;
use halvik_hal::{Buffer, BufferView, Device, Fence};
use halvik_vm::{self as vm, Ref};

pub use crate::context::imports::own_module;
use crate::context::marshal::Tensors;
pub use crate::context::sending::weights_to_send;
use crate::control::Control;
pub use crate::control::Poll;
use crate::hal_module::objects::{BufferObject, FenceObject, ViewObject};
use crate::parameters::Provider;
pub use crate::parameters::{Content, Weight};
use crate::{Context, ContextBuilder, Function, Value};

/// Links `builder`'s modules after those of `earlier`, whose globals and lock the result shares.
/// It needs no device.
pub fn extend(
    earlier: Option<&Context>,
    mut builder: ContextBuilder,
    poll: Option<Poll>,
) -> Result<Context> {
    let lock = earlier.map(|context| context.0.lock.clone()).unwrap_or_default();
    builder.may_be_sent = true;
    builder.build_in(lock, &Control { poll, ..Control::default() })
}

/// Adds parameters to whichever scopes the modules ask for.
pub fn parameters_for_all(mut builder: ContextBuilder, provider: impl Provider) -> ContextBuilder {
    builder.scopes.add(None, provider);
    builder
}

/// Does what [`Function::call`] does, with results as [`shallow`] reads them.
pub fn call(function: &Function, poll: Option<Poll>, arguments: &[Value]) -> Result<Vec<Value>> {
    function.call_raising(&Control { poll, ..Control::default() }, arguments, raise)
}

/// Does what [`Value::from_vm`] does, but a list, or a view on another device, stays the object
/// that it is.
pub fn shallow(value: &vm::Value, devices: &[Device]) -> Result<Value> {
    raise(value, devices, &mut Tensors::default())
}

fn raise(value: &vm::Value, devices: &[Device], tensors: &mut Tensors) -> Result<Value> {
    let is_foreign =
        |view: &BufferView| !devices.iter().any(|device| device.allocator().owns(view.buffer()));
    match value {
        vm::Value::Ref(object)
            if object.downcast::<vm::List>().is_some()
                || as_view(object).is_some_and(is_foreign) =>
        {
            Ok(Value::Object(object.clone()))
        }
        _ => Value::raise(value, devices, tensors, 0),
    }
}

macro_rules! objects {
    ($($from:ident, $as:ident: $object:ident($held:ty);)*) => {$(
        /// Makes the VM's object.
        pub fn $from(held: $held) -> Ref {
            Ref::new($object(held))
        }

        /// Reads the VM's object, if it is of this type.
        pub fn $as(object: &Ref) -> Option<&$held> {
            object.downcast().map(|$object(held)| held)
        }
    )*};
}

objects! {
    from_buffer, as_buffer: BufferObject(Buffer);
    from_view, as_view: ViewObject(BufferView);
    from_fence, as_fence: FenceObject(Fence);
}
