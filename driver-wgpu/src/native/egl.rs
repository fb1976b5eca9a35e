//! An OpenGL context that is new enough for compute kernels.
//!
//! wgpu asks for version 3.3. Mesa answers with its newest, but NVIDIA's driver gives exactly that,
//! and its GLSL has no kernels.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use khronos_egl as egl;
use wgpu::hal::api::Gles;

use crate::gate::Gate;

/// The minor versions of OpenGL 4 to ask for. naga writes GLSL 4.5 at most, and needs 4.3.
const MINORS: [egl::Int; 3] = [5, 4, 3];

/// It lasts as long as the process, as adapters do.
pub(crate) struct OwnContext {
    library: egl::DynamicInstance<egl::EGL1_4>,
    display: egl::Display,
    context: egl::Context,
    has_failed: AtomicBool,
    /// wgpu ends the display with the last of these.
    _owners: (wgpu::Instance, wgpu::Adapter),
}

// SAFETY: EGL's handles are valid on any thread, and the gate lets one at a time use the context.
unsafe impl Sync for OwnContext {}
// SAFETY: as above.
unsafe impl Send for OwnContext {}

impl OwnContext {
    /// An adapter on a new context for the display of `theirs`, if that is an OpenGL adapter whose
    /// driver has such a context. It must only be used inside a turn of the context's [`Gate`].
    pub(crate) fn replace(
        instance: &wgpu::Instance,
        theirs: &wgpu::Adapter,
    ) -> Option<(wgpu::Adapter, &'static Self)> {
        // SAFETY: nothing is destroyed through the handle.
        let display = *unsafe { theirs.as_hal::<Gles>() }?.adapter_context().raw_display()?;
        // SAFETY: it is the library that wgpu has loaded already.
        let library = unsafe { egl::DynamicInstance::<egl::EGL1_4>::load_required() }.ok()?;
        let context = create(&library, display)?;
        let (has_failed, _owners) = (AtomicBool::new(false), (instance.clone(), theirs.clone()));
        let own = &*Box::leak(Box::new(Self { library, display, context, has_failed, _owners }));

        let _turn = Gate::new(crate::adapters::Api::Gl, Some(own)).enter();
        if own.has_failed() {
            return None;
        }
        let find =
            |name: &str| own.library.get_proc_address(name).map_or(ptr::null(), |it| it as _);
        // SAFETY: the context is current, and is whenever the adapter or its objects are used.
        let adapter = unsafe {
            let exposed = wgpu::hal::gles::Adapter::new_external(find, Default::default())?;
            instance.create_adapter_from_hal(exposed)
        };
        Some((adapter, own))
    }

    /// Makes it this thread's context.
    pub(crate) fn enter(&self) {
        if self.library.make_current(self.display, None, None, Some(self.context)).is_err() {
            self.has_failed.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn leave(&self) {
        // If this fails, so does the next thread's `enter`.
        let _ = self.library.make_current(self.display, None, None, None);
    }

    /// Whether a thread went without it, so that its calls did nothing.
    pub(crate) fn has_failed(&self) -> bool {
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
