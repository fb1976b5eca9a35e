//! An OpenGL context that is new enough for compute kernels.
//!
//! wgpu asks for version 3.3. Mesa answers with its newest, but NVIDIA's driver gives exactly that,
//! and its GLSL has no kernels.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use khronos_egl as egl;
use wgpu::hal::api::Gles;

use super::lock::{Context, ContextLock};

/// The minor versions of OpenGL 4 to ask for. naga writes GLSL 4.5 at most, and needs 4.3.
const MINORS: [egl::Int; 3] = [5, 4, 3];

/// It lasts as long as the process, as adapters do.
struct EglContext {
    library: egl::DynamicInstance<egl::EGL1_4>,
    display: egl::Display,
    context: egl::Context,
    has_failed: AtomicBool,
    /// wgpu ends the display with the last of these.
    _owners: (wgpu::Instance, wgpu::Adapter),
}

// SAFETY: EGL's handles are valid on any thread, and the lock lets one at a time use the context.
unsafe impl Sync for EglContext {}
// SAFETY: as above.
unsafe impl Send for EglContext {}

/// An adapter on a new context for the display of `theirs`, if that is an OpenGL adapter whose
/// driver has such a context. It must only be used under the lock that comes with it.
pub(crate) fn with_own_context(
    instance: &wgpu::Instance,
    theirs: &wgpu::Adapter,
) -> Option<(wgpu::Adapter, ContextLock)> {
    // SAFETY: nothing is destroyed through the handle.
    let display = *unsafe { theirs.as_hal::<Gles>() }?.adapter_context().raw_display()?;
    // SAFETY: it is the library that wgpu has loaded already.
    let library = unsafe { egl::DynamicInstance::<egl::EGL1_4>::load_required() }.ok()?;
    let context = create(&library, display)?;
    let (has_failed, _owners) = (AtomicBool::new(false), (instance.clone(), theirs.clone()));
    let own = &*Box::leak(Box::new(EglContext { library, display, context, has_failed, _owners }));

    let lock = ContextLock::new(true, Some(own));
    let _context = lock.lock();
    if own.has_failed() {
        return None;
    }
    let find = |name: &str| own.library.get_proc_address(name).map_or(ptr::null(), |it| it as _);
    // SAFETY: the context is current, and is whenever the adapter or its objects are used.
    unsafe {
        let exposed = wgpu::hal::gles::Adapter::new_external(find, Default::default())?;
        Some((instance.create_adapter_from_hal(exposed), lock))
    }
}

impl Context for EglContext {
    fn make_current(&self) {
        if self.library.make_current(self.display, None, None, Some(self.context)).is_err() {
            self.has_failed.store(true, Ordering::Relaxed);
        }
    }

    fn release(&self) {
        // If this fails, so does the next thread's `make_current`.
        let _ = self.library.make_current(self.display, None, None, None);
    }

    fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }
}

fn create(
    library: &egl::Instance<impl egl::api::EGL1_4>,
    on: egl::Display,
) -> Option<egl::Context> {
    let needs = [egl::RENDERABLE_TYPE, egl::OPENGL_BIT, egl::SURFACE_TYPE, 0, egl::NONE];
    let config = library.choose_first_config(on, &needs).ok()??;
    library.bind_api(egl::OPENGL_API).ok()?;
    let mut kinds = MINORS.into_iter().flat_map(|minor| [(minor, true), (minor, false)]);
    kinds.find_map(|(minor, robust)| {
        let mut wishes = vec![egl::CONTEXT_MAJOR_VERSION, 4, egl::CONTEXT_MINOR_VERSION, minor];
        if robust {
            wishes.extend([egl::CONTEXT_OPENGL_ROBUST_ACCESS, egl::TRUE as egl::Int]);
        }
        wishes.push(egl::NONE);
        library.create_context(on, config, None, &wishes).ok()
    })
}
