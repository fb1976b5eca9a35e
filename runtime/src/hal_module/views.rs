//! A device's buffer as a `vm.buffer`, and the reverse, for programs of the inline models.

use std::collections::HashMap;
use std::sync::OnceLock;

use halvik_base::Result;
use halvik_hal::{Buffer, CopyWhen, Device, HostBytes};
use halvik_vm::{self as vm, SharedBytes};

use crate::{constants, tensor};

/// A buffer as bytecode sees it. It is mapped when bytecode first touches it, and that is also when
/// an argument is copied, so one that only dispatches read is not.
pub(super) struct Storage {
    buffer: Buffer,
    bytes: OnceLock<HostBytes>,
}

impl Storage {
    pub(super) fn of(buffer: Buffer) -> vm::Buffer {
        let length = buffer.len() as usize;
        vm::Buffer::mapping(Self { buffer, bytes: OnceLock::new() }, length)
    }
}

// SAFETY: it keeps the `HostBytes`, which keep their memory and make no reference to what is writable.
#[allow(unsafe_code)]
unsafe impl vm::Mappable for Storage {
    fn map(&self) -> Result<(*mut u8, usize, bool)> {
        let mapped = self.buffer.map_bytes()?;
        let bytes = self.bytes.get_or_init(|| mapped);
        Ok((bytes.address(), bytes.len(), bytes.is_writable()))
    }
}

pub(super) fn copy_of(
    device: &Device,
    source: &vm::Buffer,
    offset: u64,
    length: u64,
) -> Result<Buffer> {
    let range = source.range(offset, length)?;
    device.allocator().allocate_with(tensor::params(), &source.read()[range])
}

/// The buffers that stand for a module's constants, by address. Each keeps its constant there.
#[derive(Default)]
pub(super) struct Views(HashMap<(usize, usize), (Buffer, SharedBytes)>);

impl Views {
    /// A buffer with the bytes of `source`: the same memory, unless that is the program's scratch.
    pub(super) fn of(&mut self, device: &Device, source: &vm::Buffer) -> Result<Buffer> {
        if let Some(storage) = source.mapped::<Storage>() {
            return Ok(storage.buffer.clone());
        }
        let whole = || copy_of(device, source, 0, source.len() as u64);
        let Some(bytes) = source.constant() else { return whole() };
        let key = (bytes.as_ptr().addr(), bytes.len());
        if let Some((known, _)) = self.0.get(&key) {
            return Ok(known.clone());
        }
        let shared = HostBytes::read_only(bytes.clone());
        let view =
            match constants::in_place(device, tensor::params(), shared, CopyWhen::MaybeWritten) {
                Some(view) => view,
                None => whole()?.copy_on_write(CopyWhen::MaybeWritten)?,
            };
        self.0.insert(key, (view.clone(), bytes.clone()));
        Ok(view)
    }
}
