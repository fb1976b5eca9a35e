//! The modules `hal_inline` and `hal_loader`, for programs that were compiled with an inline
//! execution model. Those have no queues: their bytecode works on the bytes of buffers itself, and
//! each dispatch ends before the next instruction.

use std::sync::LazyLock;

use halvik_base::{Result, ensure, error};
use halvik_hal::{Buffer, BufferRef, Features, Fence, Semaphore};
use halvik_vm::{self as vm, Call, Context, Module, NativeModule};
use smallvec::SmallVec;

use super::objects::{Arguments, BufferObject, ExecutableObject};
use super::state::{State, give};
use super::views::{Storage, copy_of};
use super::{buffers, devices, fences};
use crate::tensor;

pub(crate) static INLINE: LazyLock<Result<NativeModule<State>>> = LazyLock::new(|| {
    buffers::add_views(NativeModule::builder("hal_inline", 0))
        .function("buffer.allocate", "0iI_rr", |state, call| {
            let (_alignment, length) = (call.u32(), call.u64());
            give_with_storage(
                call,
                state.devices[0].allocator().allocate(tensor::params(), length)?,
            )
        })
        .function("buffer.allocate.initialized", "0irII_rr", |state, call| {
            let _alignment = call.u32();
            let copy = copy_of(&state.devices[0], call.get()?, call.u64(), call.u64())?;
            give_with_storage(call, copy)
        })
        .function("buffer.wrap", "0rII_r", |state, call| {
            let (source, offset, length) = (call.get()?, call.u64(), call.u64());
            give(
                call,
                BufferObject(state.views.of(&state.devices[0], source)?.subspan(offset, length)?),
            )
        })
        .function("buffer.storage", "0r_r", |_, call| {
            let storage = Storage::of(call.buffer()?.clone());
            give(call, storage)
        })
        .function("device.query.i64", "0rr_iI", |state, call| {
            let category = call.with_text(str::to_owned)?;
            let answer = call.with_text(|key| state.devices[0].query(&category, key))?;
            call.push(answer.is_some());
            give(call, answer.unwrap_or(0))
        })
        .build()
});

pub(crate) static LOADER: LazyLock<Result<NativeModule<State>>> = LazyLock::new(|| {
    NativeModule::<State>::builder("hal_loader", 1)
        .function("executable.query_support", "0r_i", |state, call| {
            let device = &state.devices[0];
            let is_allowed =
                |format: &str| !state.is_untrusted || crate::requirements::checks(device, format);
            let is_supported = |format: &str| {
                device.info().formats.iter().any(|it| it == format) && is_allowed(format)
            };
            let answer = call.with_text(is_supported)?;
            give(call, answer)
        })
        .function("executable.load", "0rrr_r", |state, call| {
            devices::create_executable(&state.devices[0].clone(), state, call)
        })
        .function("executable.lookup.function", "0rr_I", devices::look_up_kernel)
        .function("executable.dispatch", "0rIiiiCiDCrIID_v", |state, call| {
            dispatch(state, call, Call::u64)
        })
        // Compiler 3.11 dispatches by position.
        .function("executable.dispatch", "0riiiiCiDCrIID_v", |state, call| {
            dispatch(state, call, |call| call.u32().into())
        })
        .build()
});

/// Adds those of these modules and `vmvx` that `modules` import, on the context's first device that
/// works on host memory.
pub(crate) fn add(context: &mut Context, modules: &[Module]) -> Result<()> {
    let imports = |provider: &str| {
        let mut imports = modules.iter().flat_map(Module::imports);
        imports.any(|it| it.name().split('.').next() == Some(provider))
    };
    if imports(halvik_vmvx::NAME) {
        context.add_native(halvik_vmvx::module()?, ());
    }
    for (name, module) in [("hal_inline", &INLINE), ("hal_loader", &LOADER)] {
        let Some(hal) = context.states_mut::<State>().last().filter(|_| imports(name)) else {
            continue;
        };
        let device =
            hal.devices.iter().find(|it| it.info().features.contains(Features::HOST_MEMORY));
        let device = device.ok_or_else(|| {
            error!(
                Incompatible,
                "the module was compiled for an inline execution model, which runs only on the CPU"
            )
        })?;
        let mut state = hal.for_device(device);
        state.is_untrusted |= !modules.iter().all(Module::is_trusted);
        context.add_native(module.as_ref().map_err(Clone::clone)?, state);
        context.expect_kernels();
    }
    Ok(())
}

fn give_with_storage(call: &mut Call<'_>, buffer: Buffer) -> Result<()> {
    call.push(BufferObject(buffer.clone()));
    give(call, Storage::of(buffer))
}

fn dispatch<'a>(
    state: &mut State,
    call: &mut Call<'a>,
    index: fn(&mut Call<'a>) -> u64,
) -> Result<()> {
    let (device, executable) = (&state.devices[0], call.get::<ExecutableObject>()?.0.get()?);
    let kernel = executable.kernel_at(index(call) as usize)?;
    let workgroups = [call.u32(), call.u32(), call.u32()];
    let constants: SmallVec<[u32; 32]> = (0..call.count()).map(|_| call.u32()).collect();
    let mut bound = SmallVec::<[(&vm::Buffer, Buffer, u64, u64); 8]>::new();
    for _ in 0..call.count() {
        let source = call.get::<vm::Buffer>()?;
        // Two parts of one piece of scratch must be parts of one copy.
        let earlier = bound.iter().find(|it| std::ptr::eq(it.0, source)).map(|it| it.1.clone());
        let view = earlier.map_or_else(|| state.views.of(device, source), Ok)?;
        bound.push((source, view, call.u64(), call.u64()));
    }
    let range = |(_, view, offset, length): &(_, Buffer, u64, u64)| view.subspan(*offset, *length);
    let ranges = bound.iter().map(range).collect::<Result<SmallVec<[_; 8]>>>()?;
    let bindings: SmallVec<[BufferRef<'_>; 8]> = ranges.iter().map(Into::into).collect();
    let done = Semaphore::new(0).at(1);
    device.queue().dispatch(&Fence::new(), &done, &kernel, workgroups, &constants, &bindings)?;
    fences::wait_until(call, &done, None).inspect_err(|_| state.note_queued(&done))?;

    for ((source, view, offset, _), range) in bound.iter().zip(&ranges) {
        match source.constant() {
            None if source.mapped::<Storage>().is_none() => {
                source.write_at(*offset, &range.to_vec()?)?
            }
            // Bytecode would go on reading the old bytes.
            Some(bytes) if view.has_been_copied() => ensure!(
                range.to_vec()? == bytes[source.range(*offset, range.len())?],
                PermissionDenied,
                "kernel `{}` writes to a constant of the module; compile it without an inline execution model",
                kernel.info().name.escape_debug()
            ),
            _ => {}
        }
    }
    Ok(())
}
