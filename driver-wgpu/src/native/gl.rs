//! Asks OpenGL whether an allocation worked, which wgpu doesn't.

use glow::HasContext;
use halvik_driver_api::{Result, ensure};

/// OpenGL keeps one flag for each kind of error, and has fewer kinds than this.
const ERROR_KINDS: usize = 16;

/// Fails if the device is an OpenGL one that has run out of memory since the last call.
pub(crate) fn check_memory(device: &wgpu::Device) -> Result<()> {
    // SAFETY: nothing is destroyed or changed through the handle.
    let Some(device) = (unsafe { device.as_hal::<wgpu::hal::api::Gles>() }) else { return Ok(()) };
    let context = device.context().lock();
    // SAFETY: the lock makes the context current on this thread.
    let errors = (0..ERROR_KINDS).map(|_| unsafe { context.get_error() });
    let mut errors = errors.take_while(|&code| code != glow::NO_ERROR);
    let exhausted = errors.any(|code| code == glow::OUT_OF_MEMORY);
    ensure!(!exhausted, ResourceExhausted, "the GPU is out of memory");
    Ok(())
}
