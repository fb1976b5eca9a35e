//! Queue operations, and the host's access to buffers.

use std::io::Write;

use fastrand::Rng;
use halvik::hal::{
    Buffer, BufferParams, BufferUsage, Fence, File, HostBytes, MappingMode, MemoryAccess,
    MemoryType, Semaphore, Timeout,
};
use halvik::{Device, Result};

use super::{check, noise, point, size};
use crate::Station;

const PARAMS: BufferParams =
    BufferParams::new(MemoryType::DEVICE_LOCAL, BufferUsage::DEFAULT.union(BufferUsage::MAPPING));
/// The largest page of any host.
const PAGE: usize = 64 << 10;

fn noisy(device: &Device, random: &mut Rng, length: usize) -> Result<(Buffer, Vec<u8>)> {
    let bytes = noise(random, length);
    Ok((device.allocator().allocate_with(PARAMS, &bytes)?, bytes))
}

/// Bytes go through a transient buffer, in operations that are queued out of order.
pub fn transients([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (queue, steps, length) = (station.device.queue(), Semaphore::new(0), size(random, 20));
    let (buffer, mut expected) = noisy(&station.device, random, length)?;
    let (at, cut, byte) = (|step| steps.at(step), random.usize(..length), random.u8(..));
    let transient = queue.alloca(&at(1), &at(2), PARAMS, length as u64)?;
    let mut order = [2, 3, 4, 5, 6];
    random.shuffle(&mut order);
    for step in order {
        let (wait, signal) = (at(step), at(step + 1));
        match step {
            2 => queue.copy(&wait, &signal, &buffer, &transient),
            3 => queue.fill(&wait, &signal, &buffer, &[0]),
            4 => queue.fill(&wait, &signal, transient.range(0, cut as u64), &[byte]),
            5 => queue.copy(&wait, &signal, &transient, &buffer),
            _ => queue.dealloca(&wait, &signal, &transient),
        }?;
    }
    steps.signal(1)?;
    if random.bool() { at(7).wait(Timeout::Never) } else { pollster::block_on(at(7)) }?;
    expected[..cut].fill(byte);
    check(&buffer.to_vec()?, &expected)
}

/// A buffer is read and changed through a mapping, which is a copy on a GPU.
pub fn mapping([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let length = size(random, 18);
    let (buffer, mut expected) = noisy(&station.device, random, length)?;
    let mut mapping = buffer.map(MappingMode::Scoped, MemoryAccess::READ | MemoryAccess::WRITE)?;
    let (mut found, cut) = (vec![0; length], random.usize(..length));
    mapping.read(0, &mut found)?;
    check(&found, &expected)?;
    random.fill(&mut expected[cut..]);
    mapping.write(cut as u64, &expected[cut..])?;
    mapping.unmap()?;
    check(&buffer.to_vec()?, &expected)
}

/// Bytes go from a file to a buffer, to the file's end, and to another buffer.
pub fn file([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (queue, steps, length) = (station.device.queue(), Semaphore::new(0), size(random, 17));
    let (expected, mut file) = (noise(random, length), tempfile::tempfile()?);
    file.write_all(&expected)?;
    let (file, end) = (File::from_std(file, MemoryAccess::ALL), length as u64);
    let allocator = station.device.allocator();
    let (first, second) = (allocator.allocate(PARAMS, end)?, allocator.allocate(PARAMS, end)?);
    queue.read(&steps.at(0), &steps.at(1), &file, 0, &first)?;
    queue.write(&steps.at(1), &steps.at(2), &first, &file, end)?;
    queue.read(&steps.at(2), &steps.at(3), &file, end, &second)?;
    steps.wait(3, Timeout::Never)?;
    check(&second.to_vec()?, &expected)
}

/// Host memory is dropped while a copy from it is still blocked.
pub fn import([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (device, gate, done, length) = (&station.device, point(), point(), size(random, 17));
    let (pages, expected) = (HostBytes::zeroed(length + 2 * PAGE)?, noise(random, length));
    let bytes = pages.slice(pages.address().align_offset(PAGE) as u64, length as u64)?;
    bytes.write(0, &expected)?;
    let target = device.allocator().allocate(PARAMS, length as u64)?;
    if device.info().imports_host_memory {
        device.queue().copy(&gate, &done, &device.allocator().import(PARAMS, bytes)?, &target)?;
    } else {
        device.queue().read(&gate, &done, &File::from_memory(bytes), 0, &target)?;
    }
    drop(pages);
    gate.signal()?;
    done.wait(Timeout::Never)?;
    check(&target.to_vec()?, &expected)
}

/// One device fills part of its buffer, a host call changes another part, and the other device
/// copies it.
pub fn two_devices([here, there]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (steps, length, byte) = (Semaphore::new(0), 1 + size(random, 14), random.u8(..));
    let (source, mut expected) = noisy(&there.device, random, length)?;
    let (target, written) = (noisy(&here.device, random, length)?.0, source.clone());
    here.device.accept_buffers_of(&there.device);
    here.device.queue().copy(&steps.at(2), &steps.at(3), &source, &target)?;
    here.device
        .queue()
        .host_call(&steps.at(1), &steps.at(2), move || written.write(1, &[!byte]))?;
    there.device.queue().fill(&Fence::new(), &steps.at(1), source.range(0, 2), &[byte])?;
    steps.wait(3, Timeout::Never)?;
    expected[..2].copy_from_slice(&[byte, !byte]);
    check(&target.to_vec()?, &expected)
}
