//! What only OpenGL needs: a lock on its context, a context that is new enough, and two checks.

#[cfg(egl)]
mod egl;
mod lock;

#[cfg(egl)]
pub(crate) use egl::with_own_context;
pub(crate) use lock::ContextLock;

/// Without EGL, wgpu's own context serves.
#[cfg(not(egl))]
pub(crate) fn with_own_context(
    _: &wgpu::Instance,
    _: &wgpu::Adapter,
) -> Option<(wgpu::Adapter, ContextLock)> {
    None
}

/// Whether the device is an OpenGL one that has run out of memory since the last call. wgpu doesn't
/// ask that when it allocates.
#[cfg_attr(not(gl_and_vulkan), expect(unused_variables))]
pub(crate) fn is_out_of_memory(device: &wgpu::Device) -> bool {
    #[cfg(gl_and_vulkan)]
    // SAFETY: nothing is destroyed or changed through the handle.
    if let Some(device) = unsafe { device.as_hal::<wgpu::hal::api::Gles>() } {
        /// OpenGL keeps one flag for each kind of error, and has fewer kinds than this.
        const ERROR_KINDS: usize = 16;
        let context = device.context().lock();
        // SAFETY: the lock makes the context current on this thread.
        let errors = (0..ERROR_KINDS).map(|_| unsafe { glow::HasContext::get_error(&*context) });
        let mut errors = errors.take_while(|&code| code != glow::NO_ERROR);
        return errors.any(|code| code == glow::OUT_OF_MEMORY);
    }
    false
}

/// Whether it is a desktop OpenGL before 4.3. wgpu offers compute kernels there if the driver has
/// them as an extension, but can't write their GLSL.
pub(crate) fn is_too_old(adapter: &wgpu::AdapterInfo) -> bool {
    adapter.backend == wgpu::Backend::Gl && is_before_4_3(&adapter.driver_info)
}

/// Desktop OpenGL's version begins with its number, and that of OpenGL ES with its name.
fn is_before_4_3(version: &str) -> bool {
    let mut numbers = version.split(['.', ' ']).map_while(|part| part.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|found| found < (4, 3))
}

#[test]
fn only_a_desktop_version_below_4_3_is_old() {
    let versions =
        ["3.3.0 NVIDIA 580.1", "4.2 Mesa", "4.3.0", "4.10", "OpenGL ES 3.1 Mesa 2.0", ""];
    assert_eq!(versions.map(is_before_4_3), [true, true, false, false, false, false]);
}
