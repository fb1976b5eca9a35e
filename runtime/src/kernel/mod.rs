//! The user's own WGSL, dispatched on tensors.

mod signature;

use std::fmt;
use std::sync::Arc;

use halvik_base::{Result, bail};
use halvik_hal::{self as hal, Device, ExecutableSource, Fence, KernelInfo};

pub use self::signature::Constant;
use self::signature::Signature;
use crate::Tensor;

/// A WGSL compute entry point, compiled for a device. Cheap to clone, and usable from any thread.
///
/// ```no_run
/// use halvik::{Kernel, Tensor};
///
/// let device = halvik::drivers().open("wgpu")?;
/// let square = Kernel::from_wgsl(&device, "
///     @group(0) @binding(0) var<storage, read_write> x: array<f32>;
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&x) { x[id.x] *= x[id.x]; }
///     }")?;
/// let x = Tensor::from_slice(&device, &[3], &[1.0_f32, 2.0, 3.0])?;
/// square.dispatch([1, 1, 1], &[], &[&x])?;
/// assert_eq!(x.to_vec::<f32>()?, [1.0, 4.0, 9.0]);
/// # Ok::<(), halvik::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    kernel: hal::Kernel,
    signature: Arc<Option<Signature>>,
}

impl Kernel {
    /// Compiles the only entry point of `source`.
    pub fn from_wgsl(device: &Device, source: &str) -> Result<Self> {
        Self::builder(source).build(device)
    }

    /// For choosing an entry point, naming the source or setting overrides.
    pub fn builder(source: &str) -> KernelBuilder<'_> {
        KernelBuilder { source, label: "", entry_point: None, overrides: Vec::new() }
    }

    /// Its name, workgroup size, constants and bindings.
    pub fn info(&self) -> &KernelInfo {
        self.kernel.info()
    }

    /// The words of its `var<immediate>`, from a number for each scalar in it. Each is converted to
    /// that scalar's type, or refused if it doesn't fit, and the padding is added.
    pub fn constants<T: fmt::Display>(
        &self,
        numbers: impl IntoIterator<Item = T>,
    ) -> Result<Vec<u32>> {
        let constant = |number: T| Constant { text: number.to_string(), is_word: false };
        self.pack(&numbers.into_iter().map(constant).collect::<Vec<_>>())
    }

    /// [`constants`](Self::constants), for the front ends.
    #[doc(hidden)]
    pub fn pack(&self, numbers: &[Constant]) -> Result<Vec<u32>> {
        match &*self.signature {
            Some(signature) => signature.pack(&self.info().name, numbers),
            None if numbers.is_empty() => Ok(Vec::new()),
            None => bail!(
                Unimplemented,
                "the types of {self:?} aren't known, so give its constants as bytes or words; \
                 reading them takes the feature `wgsl`, and WGSL that naga accepts"
            ),
        }
    }

    /// Queues a run of `workgroups` in x, y and z, and returns at once with the fence of its end.
    ///
    /// `constants` are the words of its `var<immediate>`, as [`constants`](Self::constants) makes
    /// them. `tensors` are its bindings, in the order of group and then binding. It runs after
    /// earlier work on them, and later work waits for it; if it fails, so does every later use of
    /// them.
    ///
    /// A tensor's elements must be the scalars of its binding; integers may differ in sign. `u32`
    /// also takes narrower elements, packed, a struct also takes bytes or 32-bit words, and any
    /// binding takes opaque elements.
    pub fn dispatch(
        &self,
        workgroups: [u32; 3],
        constants: &[u32],
        tensors: &[&Tensor],
    ) -> Result<Fence> {
        if let Some(signature) = &*self.signature {
            signature.check(self.info(), tensors)?;
        }
        let bindings: Vec<_> = tensors.iter().map(|tensor| tensor.bytes()).collect();
        Tensor::in_order(tensors, |wait, done| {
            self.device.queue().dispatch(wait, done, &self.kernel, workgroups, constants, &bindings)
        })
    }
}

/// For a dispatch on buffers, on a [`Queue`](hal::Queue) or in a command buffer.
impl AsRef<hal::Kernel> for Kernel {
    fn as_ref(&self) -> &hal::Kernel {
        &self.kernel
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.info().name, self.device.uri())
    }
}

/// Settings for compiling a [`Kernel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelBuilder<'a> {
    source: &'a str,
    label: &'a str,
    entry_point: Option<&'a str>,
    overrides: Vec<(String, String)>,
}

impl<'a> KernelBuilder<'a> {
    /// Names the source in errors, as its file's name would.
    pub fn label(self, label: &'a str) -> Self {
        Self { label, ..self }
    }

    /// Chooses the entry point. It may be left out when there is only one.
    pub fn entry_point(self, name: &'a str) -> Self {
        Self { entry_point: Some(name), ..self }
    }

    /// Sets an `override`, by its name or `@id`, to a number or a boolean.
    pub fn set_override(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.overrides.push((name.to_owned(), value.to_string()));
        self
    }

    /// Compiles it for `device`.
    pub fn build(&self, device: &Device) -> Result<Kernel> {
        let mut source = ExecutableSource::new("wgsl", self.source.as_bytes());
        (source.label, source.overrides) = (self.label, &self.overrides);
        let executable = device.load_executable(&source)?;
        let kernel = match (self.entry_point, executable.kernels()) {
            (Some(name), _) => executable.kernel(name)?,
            (None, [_]) => executable.kernel_at(0)?,
            (None, _) => {
                bail!(InvalidArgument, "name the entry point to run; the source has {executable:?}")
            }
        };
        let signature = Arc::new(Signature::read(self.source, kernel.info())?);
        Ok(Kernel { device: device.clone(), kernel, signature })
    }
}
