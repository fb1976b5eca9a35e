//! The imports on allocators, buffers, views and files.

use halvik_base::{Result, bail, ensure, error};
use halvik_hal::{
    Buffer, BufferUsage, BufferView, CopyWhen, ElementType, Features, File, HostBytes,
    MemoryAccess, WHOLE_BUFFER,
};
use halvik_vm::{self as vm, Call, Ref};

use super::objects::{
    AllocatorObject, Arguments, BufferObject, DeviceObject, FileObject, ViewObject,
};
use super::state::{Builder, State, give};
use crate::constants::{self, Constant};
use crate::tensor::Tensor;

/// The only encoding that a view can have.
const DENSE_ROW_MAJOR: i32 = 1;

pub(super) fn add(module: Builder) -> Builder {
    add_views(module)
        .function("allocator.allocate", "0rIiiI_r", |_, call| {
            let (allocator, _affinity) = (call.get::<AllocatorObject>()?, call.u64());
            let buffer = allocator.0.allocate(call.params(), call.u64())?;
            give(call, BufferObject(buffer))
        })
        .function("allocator.import", "0riIiirII_r", import)
        .function("allocator.select", "0iiICrID_rI", select)
        .function("ex.file.from_memory", "0rIirIIi_r", |_, call| {
            let (_device, _affinity) = (call.get::<DeviceObject>()?, call.u64());
            let access = MemoryAccess::from_bits_truncate(call.u32() as u16);
            ensure!(
                !access.contains(MemoryAccess::WRITE),
                PermissionDenied,
                "a file over a program's memory can only be read, but {access} was asked for"
            );
            let (bytes, _) = host_bytes(call)?;
            give(call, FileObject(File::from_memory(bytes)))
        })
        .function("buffer.assert", "0rrrIii_v", assert_buffer)
        .function("buffer.allocation.preserve", "0r_v", |_, call| {
            call.buffer().map(Buffer::preserve)
        })
        .function("buffer.allocation.discard", "0r_i", of_buffer(Buffer::discard))
        .function("buffer.allocation.is_terminal", "0r_i", of_buffer(Buffer::is_terminal))
        .function("buffer.load", "0rIi_i", |_, call| {
            let mut bytes = [0; 4];
            call.buffer()?.read(call.u64(), &mut bytes[..word_length(call)?])?;
            give(call, i32::from_le_bytes(bytes))
        })
        .function("buffer.store", "0irIi_v", |_, call| {
            let bytes = call.i32().to_le_bytes();
            call.buffer()?.write(call.u64(), &bytes[..word_length(call)?])
        })
}

/// The imports that `hal_inline` has too.
pub(super) fn add_views(module: Builder) -> Builder {
    module
        .function("buffer.length", "0r_I", of_buffer(|buffer| buffer.len() as i64))
        .function("buffer.subspan", "0rII_r", |_, call| {
            let subspan = call.buffer()?.subspan(call.u64(), call.u64())?;
            give(call, BufferObject(subspan))
        })
        .function("buffer_view.create", "0rIIiiCID_r", |_, call| {
            let buffer = call.buffer()?.subspan(call.u64(), call.u64())?;
            let (element_type, _encoding) = (call.element_type(), call.i32());
            let view = BufferView::new(buffer, &call.shape(), element_type)?;
            give(call, ViewObject(view))
        })
        .function("buffer_view.assert", "0rriiCID_v", assert_view)
        .function("buffer_view.buffer", "0r_r", of_view(|view| BufferObject(view.buffer().clone())))
        .function("buffer_view.element_type", "0r_i", of_view(|it| it.element_type().code() as i32))
        .function("buffer_view.encoding_type", "0r_i", of_view(|_| DENSE_ROW_MAJOR))
        .function("buffer_view.rank", "0r_i", of_view(|view| view.shape().len() as i32))
        .function("buffer_view.dim", "0ri_I", |_, call| {
            // A program reads its argument's dimensions before it checks the rank, and that check
            // has the better message.
            let dim = call.view()?.shape().get(call.u32() as usize).copied().unwrap_or(0);
            give(call, dim as i64)
        })
        .function("buffer_view.trace", "0rCrD_v", |state, call| {
            let key = call.with_text(str::to_owned)?;
            let tensors = (0..call.count()).map(|_| {
                Tensor::on_one_of(&state.devices, call.view()?.clone())
                    .ok_or_else(|| error!(InvalidArgument, "a traced tensor is on another device"))
            });
            let tensors = tensors.collect::<Result<Vec<_>>>()?;
            state.trace.lock()(&key, &tensors)
        })
}

fn of_buffer<T: Into<vm::Value>>(
    get: impl Fn(&Buffer) -> T,
) -> impl Fn(&mut State, &mut Call<'_>) -> Result<()> {
    move |_, call| call.buffer().map(|buffer| call.push(get(buffer)))
}

fn of_view<T: Into<vm::Value>>(
    get: impl Fn(&BufferView) -> T,
) -> impl Fn(&mut State, &mut Call<'_>) -> Result<()> {
    move |_, call| call.view().map(|view| call.push(get(view)))
}

fn word_length(call: &mut Call<'_>) -> Result<usize> {
    let length = call.u32();
    ensure!(length <= 4, InvalidArgument, "a load or store has {length} bytes; the most is 4");
    Ok(length as usize)
}

/// Reads a `vm.buffer`, an offset and a length. A constant is shared; anything else is copied,
/// since the program may go on to change it. Also says whether the memory is a user's.
fn host_bytes(call: &mut Call<'_>) -> Result<(HostBytes, bool)> {
    let (source, offset, mut length) = (call.get::<vm::Buffer>()?, call.u64(), call.u64());
    if length == WHOLE_BUFFER {
        length = (source.len() as u64).saturating_sub(offset);
    }
    let range = source.range(offset, length)?;
    match source.constant() {
        Some(bytes) => {
            Ok((HostBytes::read_only(bytes.clone()).slice(offset, length)?, bytes.is_lent()))
        }
        None => Ok((HostBytes::read_only(source.read()[range].to_vec()), false)),
    }
}

/// Picks where a buffer that several devices use will live: in host memory if one of them works on
/// that, since every other device reaches it with one copy.
fn select(_: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (_params, _flags) = (call.params(), call.u64());
    let options = (0..call.count()).map(|_| (call.reference(), call.i64()));
    let chosen = options.min_by_key(|(device, _)| {
        let features = device.downcast::<DeviceObject>().map(|it| it.device().info().features);
        !features.is_some_and(|features| features.contains(Features::HOST_MEMORY))
    });
    let Some((device, affinity)) = chosen else {
        bail!(InvalidArgument, "there is no device to select an allocator from")
    };
    call.push(device.clone());
    give(call, affinity)
}

/// A constant is used in place where the device's memory is the host's, and is otherwise shared
/// with other contexts on the device. Small ones are copied, which costs nothing.
fn import(_: &mut State, call: &mut Call<'_>) -> Result<()> {
    const SMALL: usize = 64 << 10;
    let AllocatorObject(allocator, device) = call.get()?;
    let (_may_fail, _affinity, params) = (call.i32(), call.u64(), call.params());
    let (bytes, is_lent) = host_bytes(call)?;
    let buffer = if bytes.len() > SMALL && params.usage.contains(BufferUsage::SHARING_IMMUTABLE) {
        let when = if is_lent { CopyWhen::MaybeWritten } else { CopyWhen::Written };
        let (length, read) = (bytes.len() as u64, &|at, piece: &mut _| bytes.read(at, piece));
        match constants::in_place(device, params, bytes.clone(), when) {
            Some(buffer) => buffer,
            None => Constant { name: "", length, in_order: false, read }.load(device, params)?,
        }
    } else {
        let mut contents = crate::array::zeroed(bytes.len() as u64)?;
        bytes.read(0, &mut contents)?;
        allocator.allocate_with(params, &contents)?
    };
    give(call, BufferObject(buffer))
}

fn assert_buffer(state: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (buffer, name) = (call.reference(), call.get::<vm::Buffer>()?);
    let (_allocator, least) = (call.reference(), call.u64());
    // Every memory type works on every device here, and each command checks the usage it needs.
    let (_memory_type, _usage) = (call.u32(), call.u32());
    let Some(BufferObject(buffer)) = buffer.downcast() else {
        bail!(InvalidArgument, "{}: expected a buffer, found {buffer}", label(name))
    };
    ensure!(
        buffer.len() >= least,
        InvalidArgument,
        "{}: expected a buffer of at least {least} bytes, found {}",
        label(name),
        buffer.len()
    );
    state.uses.note_check(buffer, false);
    Ok(())
}

fn assert_view(state: &mut State, call: &mut Call<'_>) -> Result<()> {
    let (view, name) = (call.reference(), call.get::<vm::Buffer>()?);
    let (element_type, _encoding) = (call.element_type(), call.i32());
    if let Some(ViewObject(view)) = view.downcast() {
        state.uses.note_check(view.buffer(), true);
    }
    check_view(view, &call.shape(), element_type).map_err(|error| {
        state.refused = Some(view.clone());
        match label(name).as_str() {
            // What the compiler calls a tensor that has no name.
            "tensor" => error,
            name => error.context(name),
        }
    })
}

fn check_view(view: &Ref, shape: &[u64], element_type: ElementType) -> Result<()> {
    let Some(ViewObject(view)) = view.downcast() else {
        bail!(InvalidArgument, "expected a tensor, found {view}")
    };
    let (rank, found) = (shape.len(), view.shape().len());
    ensure!(
        found == rank,
        InvalidArgument,
        "expected a {element_type} tensor of rank {rank}, found {view}, of rank {found}"
    );
    ensure!(
        view.shape() == shape && element_type.accepts(view.element_type()),
        InvalidArgument,
        "expected {}, found {view}",
        crate::array::type_name(shape, element_type)
    );
    Ok(())
}

fn label(name: &vm::Buffer) -> String {
    String::from_utf8_lossy(&name.read()).escape_debug().to_string()
}
