//! The exported functions: those of the CUDA driver API that Halvik, IREE and the tests call, and
//! the tests' own controls.
//!
//! The safety condition of each is that its pointers are as NVIDIA's reference asks.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, OnceLock};
use std::{process, ptr, slice, thread};

use crate::kernels::{MOST_BLOCKS, MOST_SHARED_BYTES, MOST_THREADS};
use crate::memory::{GPU_BYTES, Kind};
use crate::state::{Fault, GPUS, Handle, RELEASED, State, call, lock, with_stack};
use crate::status::{self, Failure, Outcome, Status, require, violation};
use crate::streams::{Event, Operation, Place, wait_for};

/// Defines each function, and a look-up of them by their names without the version.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn $name($($argument: $type),*) -> Status {
                // SAFETY: see the module's comment.
                call(unversioned(stringify!($name)), || unsafe {
                    $body;
                    Ok(())
                })
            }
        )*

        fn look_up(name: &str) -> Option<*const c_void> {
            let all = [$((stringify!($name), $name as *const c_void)),*];
            all.into_iter().find(|it| unversioned(it.0) == name).map(|it| it.1)
        }
    };
}

fn unversioned(name: &str) -> &str {
    name.trim_end_matches("_v2")
}

functions! {
    fn cuInit(flags: u32) {
        require!(flags == 0, INVALID_VALUE, "flags {flags}");
        lock().process.get_or_insert(process::id());
    }
    fn cuDriverGetVersion(version: *mut i32) {
        *version = 12040;
    }
    fn cuDeviceGetCount(count: *mut i32) {
        lock().check_started()?;
        *count = GPUS as i32;
    }
    fn cuDeviceGet(device: *mut i32, ordinal: i32) {
        *device = lock().gpu(ordinal)? as i32;
    }
    fn cuDeviceGetName(name: *mut u8, room: i32, device: i32) {
        let text = format!("Stand-in GPU {}", lock().gpu(device)?);
        write_text(&text, slice::from_raw_parts_mut(name, room as usize));
    }
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: i32) {
        *uuid = [lock().gpu(device)? as u8 + 1; 16];
    }
    fn cuDeviceTotalMem_v2(bytes: *mut u64, device: i32) {
        *bytes = lock().gpu(device).map(|_| GPU_BYTES)?;
    }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        let state = lock();
        state.gpu(device)?;
        *value = match attribute as usize {
            1 => MOST_THREADS[0] as i32,
            at @ 2..=4 => MOST_THREADS[at - 2] as i32,
            at @ 5..=7 => MOST_BLOCKS[at - 5] as i32,
            // Unified addressing, concurrent managed access, and registering read-only memory.
            41 | 89 | 113 => 1,
            75 => state.capability / 10,
            76 => state.capability % 10,
            97 => MOST_SHARED_BYTES as i32,
            _ => 0,
        };
    }

    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) {
        let mut state = lock();
        let gpu = state.gpu(device)?;
        *context = state.retain(gpu);
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let mut state = lock();
        let gpu = state.gpu(device)?;
        state.release(gpu)?;
    }
    fn cuCtxPushCurrent_v2(context: Handle) {
        let gpu = lock().context(context)?;
        with_stack(|it| it.push(gpu));
    }
    fn cuCtxPopCurrent_v2(context: *mut Handle) {
        let gpu = with_stack(Vec::pop);
        require!(gpu.is_some(), INVALID_CONTEXT, "the thread has no context");
        context.as_mut().into_iter().for_each(|it| *it = State::context_handle(gpu));
    }
    fn cuCtxSetCurrent(context: Handle) {
        let gpu = (context != 0).then(|| lock().context(context)).transpose()?;
        with_stack(|it| {
            it.pop();
            it.extend(gpu);
        });
    }
    fn cuCtxGetCurrent(context: *mut Handle) {
        *context = State::context_handle(with_stack(|it| it.last().copied()));
    }
    fn cuCtxSynchronize() {
        synchronize(|state| {
            let gpu = state.current()?;
            let streams = state.streams.iter().filter(|it| it.1.gpu == gpu);
            Ok(streams.map(|it| state.end_of(*it.0)).collect())
        })?;
    }

    fn cuStreamCreate(stream: *mut Handle, flags: u32) {
        require!(flags == 1, NOT_SUPPORTED, "the stand-in has only non-blocking streams");
        *stream = lock().new_stream()?;
    }
    fn cuStreamDestroy_v2(stream: Handle) {
        let mut state = lock();
        let key = state.stream(stream)?;
        require!(key == stream, INVALID_HANDLE, "a default stream");
        state.streams.entry(key).and_modify(|it| it.is_owned = false);
    }
    fn cuStreamSynchronize(stream: Handle) {
        synchronize(|state| state.stream(stream).map(|key| vec![state.end_of(key)]))?;
    }
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        require!(flags == 0, INVALID_VALUE, "flags {flags}");
        let mut state = lock();
        let place = recorded(&mut state, event)?;
        state.enqueue(stream, Operation::Wait(place))?;
    }
    fn cuLaunchHostFunc(stream: Handle, function: Callback, data: usize) {
        let mut state = lock();
        let key = state.stream(stream)?;
        CALLBACKS.send((state.end_of(key), function, data)).unwrap();
    }

    fn cuEventCreate(event: *mut Handle, flags: u32) {
        let mut state = lock();
        let (gpu, handle) = (state.current()?, state.new_handle());
        state.events.insert(handle, Event { gpu, keeps_time: flags & 2 == 0, recorded: None });
        *event = handle;
    }
    fn cuEventDestroy_v2(event: Handle) {
        let mut state = lock();
        state.event(event)?;
        state.events.remove(&event);
    }
    fn cuEventRecord(event: Handle, stream: Handle) {
        let (mut state, time) = (lock(), Arc::new(OnceLock::new()));
        state.event(event)?;
        let place = state.enqueue(stream, Operation::Record(time.clone()))?;
        state.event(event)?.recorded = Some((place, time));
    }
    fn cuEventSynchronize(event: Handle) {
        synchronize(|state| recorded(state, event).map(|place| vec![place]))?;
    }
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) {
        let [start, end] = [start, end].map(|handle| {
            let mut state = lock();
            let event = state.event(handle)?;
            require!(event.keeps_time, INVALID_HANDLE, "the event keeps no time");
            let time = event.recorded.as_ref().and_then(|it| it.1.get().copied());
            time.ok_or_else(|| violation!(NOT_READY, "the event hasn't happened"))
        });
        *milliseconds = (end? - start?).as_secs_f32() * 1e3;
    }

    fn cuMemAlloc_v2(address: *mut u64, size: u64) {
        *address = allocate(Kind::Device, size)?;
    }
    fn cuMemAllocManaged(address: *mut u64, size: u64, _flags: u32) {
        *address = allocate(Kind::Managed, size)?;
    }
    fn cuMemHostAlloc(address: *mut u64, size: u64, _flags: u32) {
        *address = allocate(Kind::Pinned, size)?;
    }
    fn cuMemHostRegister_v2(address: u64, size: u64, _flags: u32) {
        let mut state = lock();
        let gpu = state.current()?;
        state.memory.register(gpu, address..address + size);
    }
    fn cuMemHostGetDevicePointer_v2(mapped: *mut u64, address: u64, _flags: u32) {
        *mapped = lock().current().map(|_| address)?;
    }
    fn cuMemPrefetchAsync(_address: u64, _size: u64, _device: i32, _stream: Handle) {
        lock().current()?;
    }
    fn cuMemFree_v2(address: u64) {
        free(address, &[Kind::Device, Kind::Managed])?;
    }
    fn cuMemFreeHost(address: u64) {
        free(address, &[Kind::Pinned])?;
    }
    fn cuMemHostUnregister(address: u64) {
        free(address, &[Kind::Registered])?;
    }
    fn cuPointerGetAttributes(count: u32, names: *const i32, values: *const *mut u8, address: u64) {
        let state = lock();
        let current = state.current()?;
        let found = state.memory.around(address).filter(|it| address < it.span.end);
        for index in 0..count as usize {
            let value = *values.add(index);
            let is_on_gpu = found.map(|it| matches!(it.kind, Kind::Device | Kind::Managed));
            let reaches = found.is_some_and(|it| it.kind != Kind::Device || it.gpu == current);
            match *names.add(index) {
                2 => *value.cast() = is_on_gpu.map_or(0, |it| 1 + u32::from(it)),
                3 => *value.cast() = if reaches { address } else { 0 },
                8 => *value.cast() = found.is_some_and(|it| it.kind == Kind::Managed),
                9 => *value.cast() = found.map_or(-2, |it| it.gpu as i32),
                name => return Err(violation!(NOT_SUPPORTED, "pointer attribute {name}")),
            }
        }
    }

    fn cuMemcpyAsync(target: u64, source: u64, length: u64, stream: Handle) {
        let mut state = lock();
        let gpu = state.current()?;
        state.memory.reach(gpu, target, length).and(state.memory.reach(gpu, source, length))?;
        state.enqueue(stream, Operation::Copy { target, source, length })?;
    }
    fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, length: usize, stream: Handle) {
        let pattern = slice::from_raw_parts(source, length).to_vec();
        lock().enqueue(stream, Operation::Set { target, pattern, count: 1 })?;
    }
    fn cuMemsetD8Async(target: u64, value: u8, count: u64, stream: Handle) {
        set(target, &[value], count, stream)?;
    }
    fn cuMemsetD16Async(target: u64, value: u16, count: u64, stream: Handle) {
        set(target, &value.to_le_bytes(), count, stream)?;
    }
    fn cuMemsetD32Async(target: u64, value: u32, count: u64, stream: Handle) {
        set(target, &value.to_le_bytes(), count, stream)?;
    }

    fn cuModuleLoadDataEx(
        module: *mut Handle,
        image: *const c_char,
        count: u32,
        options: *const i32,
        values: *const usize
    ) {
        let mut state = lock();
        let gpu = state.current()?;
        let option = |name| (0..count as usize).find(|&it| *options.add(it) == name);
        let loaded = state.load_module(gpu, &CStr::from_ptr(image).to_string_lossy());
        *module = loaded.map_err(|log| {
            if let (Some(at), Some(room)) = (option(5), option(6)) {
                write_text(&log, slice::from_raw_parts_mut(*values.add(at) as _, *values.add(room)));
            }
            Failure::Status(status::INVALID_PTX)
        })?;
    }
    fn cuModuleUnload(module: Handle) {
        let mut state = lock();
        state.check_owner("module", module, state.modules.get(&module).copied())?;
        state.modules.remove(&module);
        state.functions.retain(|_, it| it.module != module);
    }
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) {
        let (state, name) = (lock(), CStr::from_ptr(name).to_string_lossy());
        state.check_owner("module", module, state.modules.get(&module).copied())?;
        let found = state.functions.iter().find(|(_, it)| it.module == module && it.name == name);
        *function = *found.ok_or(Failure::Status(status::NOT_FOUND))?.0;
    }
    fn cuFuncSetAttribute(function: Handle, attribute: i32, value: u32) {
        require!(attribute == 8, NOT_SUPPORTED, "function attribute {attribute}");
        require!(value <= MOST_SHARED_BYTES, INVALID_VALUE, "{value} bytes of shared memory");
        lock().function(function)?.most_shared_bytes = value;
    }
    fn cuLaunchKernel(
        function: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Handle,
        values: *const *const c_void,
        extra: *const c_void
    ) {
        require!(extra.is_null(), NOT_SUPPORTED, "packed arguments");
        let (mut state, sizes) = (lock(), [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]]);
        let launch = state.function(function)?.launch(sizes, shared_bytes, values)?;
        state.enqueue(stream, Operation::Launch(launch))?;
    }
}

fn write_text(text: &str, room: &mut [u8]) {
    let length = text.len().min(room.len() - 1);
    room[..length].copy_from_slice(&text.as_bytes()[..length]);
    room[length] = 0;
}

fn synchronize(places: impl FnOnce(&mut State) -> Outcome<Vec<Place>>) -> Outcome {
    let places = places(&mut lock())?;
    wait_for(&places);
    lock().current().map(drop)
}

/// A wait for an event that was never recorded is legal, but waits for nothing.
fn recorded(state: &mut State, event: Handle) -> Outcome<Place> {
    let place = state.event(event)?.recorded.as_ref().map(|it| it.0);
    place.ok_or_else(|| violation!(INVALID_HANDLE, "the event was never recorded"))
}

fn allocate(kind: Kind, size: u64) -> Outcome<u64> {
    let mut state = lock();
    let gpu = state.current()?;
    state.memory.allocate(gpu, kind, size)
}

/// The real calls may wait for queued work, but don't promise to.
fn free(address: u64, kinds: &[Kind]) -> Outcome {
    let mut state = lock();
    state.current()?;
    let found = state.memory.around(address).filter(|it| kinds.contains(&it.kind));
    let span = found.map(|it| it.span.clone()).filter(|it| it.start == address);
    let span =
        span.ok_or_else(|| violation!(INVALID_VALUE, "no {kinds:?} memory at {address:#x}"))?;
    state.check_unused(&span)?;
    state.memory.free(address);
    Ok(())
}

fn set(target: u64, pattern: &[u8], count: u64, stream: Handle) -> Outcome {
    let (mut state, width) = (lock(), pattern.len() as u64);
    require!(target.is_multiple_of(width), INVALID_VALUE, "{target:#x} is misaligned");
    let gpu = state.current()?;
    state.memory.reach(gpu, target, count * width)?;
    state.enqueue(stream, Operation::Set { target, pattern: pattern.to_vec(), count }).map(drop)
}

type Callback = unsafe extern "C" fn(usize);

/// Only IREE has callbacks. Unlike the real ones, they don't hold up their stream's later work.
static CALLBACKS: LazyLock<Sender<(Place, Callback, usize)>> = LazyLock::new(|| {
    let (sender, callbacks) = channel::<(Place, Callback, usize)>();
    thread::spawn(|| {
        for (place, function, data) in callbacks {
            wait_for(&[place]);
            // SAFETY: the program gave the two together.
            unsafe { function(data) };
        }
    });
    sender
});

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorName(status: Status, text: *mut *const c_char) -> Status {
    let name = status::name(status);
    // SAFETY: see the module's comment.
    unsafe { *text = name.map_or(ptr::null(), CStr::as_ptr) };
    name.map_or(status::INVALID_VALUE, |_| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status {
    // SAFETY: see the module's comment.
    unsafe { *text = status::name(status).map_or(ptr::null(), |_| c"from the stand-in".as_ptr()) };
    status::name(status).map_or(status::INVALID_VALUE, |_| 0)
}

/// IREE looks up every function that it might call, so one that is missing fails only if called.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress(name: *const c_char, found: *mut *const c_void) -> Status {
    extern "C" fn missing() -> Status {
        call("a function", || Err(violation!(NOT_SUPPORTED, "the stand-in doesn't have it")))
    }
    // SAFETY: see the module's comment.
    unsafe {
        *found = match &*CStr::from_ptr(name).to_string_lossy() {
            "cuGetErrorName" => cuGetErrorName as _,
            "cuGetErrorString" => cuGetErrorString as _,
            "cuGetProcAddress" => cuGetProcAddress as _,
            name => look_up(name).unwrap_or(missing as _),
        };
    }
    0
}

/// Plants a [`Fault`], or with a null name none. Says whether the last one has yet to strike.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_fail(name: *const c_char, skipped: u64, status: Status) -> bool {
    // SAFETY: it is null, or a C string.
    let call = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into());
    std::mem::replace(&mut lock().fault, call.map(|call| Fault { call, skipped, status })).is_some()
}

/// Keeps a stream's work from running, or lets it again.
#[unsafe(no_mangle)]
extern "C" fn stand_in_hold(stream: Handle, is_held: bool) {
    lock().streams.get_mut(&stream).expect("no such stream").is_held = is_held;
    RELEASED.notify_all();
}

/// How often a GPU's context is retained.
#[unsafe(no_mangle)]
extern "C" fn stand_in_references(gpu: usize) -> u32 {
    lock().contexts[gpu].references
}
