//! Arrays on a device, and their ways to and from NumPy and DLPack.

mod device_array;
#[allow(unsafe_code)]
mod dlpack;
mod dtype;
mod host;
#[allow(unsafe_code)]
mod ndarray;

pub use device_array::{DeviceArrayBase, copy_to_device, import_dlpack};
pub use dlpack::{from_capsule, from_object, to_capsule};
pub use dtype::{dtype, dtype_of, element_type_of};
pub use host::{dense, upload};
pub use ndarray::{is_ndarray, over};
