//! What the tests share: devices, buffers of words, and single dispatches.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod compile;

use std::time::{Duration, Instant};

use halvik_hal::{
    Buffer, BufferParams, BufferRef, Device, Executable, ExecutableSource, Fence, Kernel, Result,
    Semaphore, Timeout,
};
use halvik_loader::Registry;

pub const DRIVERS: [&str; 2] = ["local-sync", "local-task"];
/// Only reached when something hangs.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn try_open(uri: &str) -> Result<Device> {
    let mut registry = Registry::new();
    registry.register(halvik_driver_cpu::PLUGIN)?;
    registry.open(uri)
}

pub fn open(uri: &str) -> Device {
    try_open(uri).unwrap()
}

pub fn load(device: &Device, elf: &[u8]) -> Result<Executable> {
    device.load_executable(&ExecutableSource::new(&device.info().formats[0], elf))
}

pub fn kernel(device: &Device, elf: &[u8], name: &str) -> Kernel {
    load(device, elf).unwrap().kernel(name).unwrap()
}

pub fn buffer(device: &Device, words: &[u32]) -> Buffer {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    device.allocator().allocate_with(BufferParams::default(), &bytes).unwrap()
}

pub fn words(buffer: &Buffer) -> Vec<u32> {
    let bytes = buffer.to_vec().unwrap();
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// Submits a dispatch, and returns the fence that it signals.
pub fn start(
    device: &Device,
    kernel: &Kernel,
    grid: [u32; 3],
    constant: u32,
    bindings: [&Buffer; 2],
) -> Fence {
    let (done, bindings) = (Semaphore::new(0).at(1), bindings.map(BufferRef::from));
    device.queue().dispatch(&Fence::new(), &done, kernel, grid, &[constant], &bindings).unwrap();
    done
}

pub fn run(
    device: &Device,
    kernel: &Kernel,
    grid: [u32; 3],
    constant: u32,
    bindings: [&Buffer; 2],
) -> Result<()> {
    start(device, kernel, grid, constant, bindings).wait(Timeout::Never)
}

/// Waits without lending this thread to any device.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}
