//! An array in one of a device's memories. It never changes, and may be yet to be computed.

use std::sync::{Arc, OnceLock};

use halvik::dlpack::{Copying, ManagedTensor};
use halvik::hal::{BufferView, Fence, HostBytes, Timeout};
use halvik::{Tensor, Value};
use halvik_base::{Error, Result, error};
use parking_lot::Mutex;

use crate::device::{Client, Memory};
use crate::event;
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) enum Contents {
    Present(Tensor),
    /// The tensor is there once the fence is reached.
    Promised(Fence, Arc<OnceLock<Tensor>>),
}

impl Contents {
    pub(crate) fn spoiled(cause: Error) -> Self {
        let fence = event::pending();
        fence.fail(cause);
        Self::Promised(fence, Arc::default())
    }

    /// Whether [`Self::wait`] would give a tensor at once.
    pub(crate) fn is_present(&self) -> bool {
        match self {
            Self::Present(_) => true,
            Self::Promised(_, slot) => slot.get().is_some(),
        }
    }

    /// The tensor, or the error that spoiled it.
    pub(crate) fn wait(self) -> Result<Tensor> {
        match self {
            Self::Present(tensor) => Ok(tensor),
            Self::Promised(fence, slot) => {
                fence.wait(Timeout::Never)?;
                Ok(slot.get().expect("it is set before its fence is reached").clone())
            }
        }
    }

    /// The same, as an argument of a function on `device`.
    pub(crate) fn into_argument(self, device: &halvik::Device) -> Result<Value> {
        let tensor = self.wait()?;
        Ok(if tensor.device() == device { tensor } else { tensor.to_device(device)? }.into())
    }

    pub(crate) fn ready(&self) -> Fence {
        match self {
            Self::Present(tensor) => tensor.ready(),
            Self::Promised(fence, _) => fence.clone(),
        }
    }
}

pub(crate) struct Buffer {
    pub(crate) shape: Arc<Shape>,
    pub(crate) memory: &'static Memory,
    /// `None` once it is deleted or donated. Work that is queued keeps its own.
    contents: Mutex<Option<Contents>>,
    /// Its memory, once for each reference that another library holds.
    lent: Mutex<Vec<HostBytes>>,
}

impl Buffer {
    pub(crate) fn new(shape: Arc<Shape>, memory: &'static Memory, contents: Contents) -> Self {
        Self { shape, memory, contents: Some(contents).into(), lent: Mutex::default() }
    }

    pub(crate) fn from_host(
        shape: Shape,
        memory: &'static Memory,
        bytes: ManagedTensor,
        copying: Copying,
    ) -> Result<Self> {
        let (device, (dims, element_type)) = (memory.holder()?, shape.stored());
        let bytes = Tensor::from_dlpack(device, bytes, copying)?.view().buffer().clone();
        let tensor = Tensor::from_view(device, BufferView::new(bytes, &dims, element_type)?)?;
        Ok(Self::new(shape.into(), memory, Contents::Present(tensor)))
    }

    pub(crate) fn contents(&self) -> Result<Contents> {
        let contents = self.contents.lock().clone();
        contents.ok_or_else(|| error!(InvalidArgument, "the array has been deleted or donated"))
    }

    pub(crate) fn delete(&self) {
        let contents = self.contents.lock().take();
        // This may give memory back to the caller, who must find no lock held.
        drop(contents);
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.contents.lock().is_none()
    }

    /// A copy, which shares no memory with it. The caller doesn't wait for either.
    pub(crate) fn copy_to(&self, memory: &'static Memory) -> Result<Self> {
        let (source, target) = (self.contents()?, memory.holder()?);
        let (done, slot) = (event::pending(), Arc::<OnceLock<_>>::default());
        let copy =
            Self::new(self.shape.clone(), memory, Contents::Promised(done.clone(), slot.clone()));
        let job = move || {
            let copy = || Tensor::from_array(target, &source.wait()?.to_array()?);
            event::settle(&done, event::guarded(copy).map(|it| drop(slot.set(it))));
        };
        Client::get().push([(memory.device[0], Box::new(job) as _)]).map(|()| copy)
    }

    /// Calls `read` with its bytes' buffer once that is ready, and gives the end of that.
    pub(crate) fn read(
        &self,
        read: impl FnOnce(&halvik::hal::Buffer) -> Result<()> + Send + 'static,
    ) -> Result<Fence> {
        let (contents, done) = (self.contents()?, event::pending());
        let signal = done.clone();
        let finish = |contents: Contents| {
            let tensor = contents.wait()?;
            tensor.ready().wait(Timeout::Never)?;
            read(tensor.view().buffer())
        };
        match &contents {
            Contents::Promised(fence, _) => event::on_ready(&fence.clone(), move |_| {
                event::settle(&signal, event::guarded(|| finish(contents)));
            }),
            Contents::Present(_) => event::settle(&signal, finish(contents)),
        }
        Ok(done)
    }

    /// Waits for it, and gives the memory that it is in, if that is the host's.
    pub(crate) fn host_bytes(&self) -> Result<HostBytes> {
        if let Some(bytes) = self.lent.lock().last() {
            return Ok(bytes.clone());
        }
        let tensor = self.contents()?.wait()?;
        tensor.ready().wait(Timeout::Never)?;
        tensor.view().buffer().export()?.ok_or_else(|| {
            error!(Unimplemented, "the memory of {} has no address", tensor.device().uri())
        })
    }

    /// Keeps that memory alive, even if it is deleted, until [`Self::take_back`].
    pub(crate) fn lend(&self) -> Result<()> {
        self.host_bytes().map(|bytes| self.lent.lock().push(bytes))
    }

    pub(crate) fn take_back(&self) -> Result<()> {
        let bytes = self.lent.lock().pop();
        bytes
            .map(drop)
            .ok_or_else(|| error!(InvalidArgument, "the array has no external reference"))
    }
}
