//! The host's side of the C table. Every call into a driver, and back, goes through here.

mod callbacks;
mod device;
mod device_memory;
mod driver;
mod imports;

pub(crate) use callbacks::Listener;
pub(crate) use device::{RawBuffer, RawDevice, RawExecutable};
pub use driver::Driver;

const CHECKED: &str = "checked when the table was read";

/// Splits one of the table's comma-separated lists.
fn split_list(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}
