//! The driver `faulty`: the C table of `local-sync`, with the fault that the option `fault` names.
//!
//! The wrapped driver ends each submission inside `submit`, so every fault here strikes in the same
//! way each time. A worker process opens devices with only one fault, so that is a global.

#![expect(unsafe_op_in_unsafe_fn, reason = "the contract of the table covers every call here")]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};
use std::{ptr, thread};

use halvik_driver_api::Plugin;
use halvik_driver_api::abi::*;
use halvik_driver_api::raw::{size_field, slice};

// SAFETY: the entry point returns tables that live for ever; the faults are the point.
pub const PLUGIN: Plugin = unsafe { Plugin::from_entry(entry) };

type Handle = *mut c_void;

/// Lets raw pointers cross threads, as the contract does.
struct Shared<T>(T);
// SAFETY: any thread may use the tables, handles and open submissions.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

static TABLES: OnceLock<Shared<(HalvikHost, HalvikDriver)>> = OnceLock::new();
static FAULT: OnceLock<String> = OnceLock::new();
/// The host's side of each device.
static OWNERS: Mutex<Shared<BTreeMap<Handle, Handle>>> = Mutex::new(Shared(BTreeMap::new()));
static BACKLOG: Mutex<Vec<Shared<Job>>> = Mutex::new(Vec::new());
static QUEUE_LOCK: Mutex<()> = Mutex::new(());
/// The handle of an executable that failed to load.
const PHANTOM: Handle = ptr::dangling_mut();

thread_local! {
    /// How the wrapped driver ended the last submission.
    static OUTCOME: Cell<*mut HalvikError> = const { Cell::new(ptr::null_mut()) };
}

fn is(fault: &str) -> bool {
    FAULT.get().is_some_and(|it| it == fault)
}

fn good() -> &'static HalvikDriver {
    &TABLES.get().unwrap().0.1
}

fn leak<T>(value: T) -> *const T {
    Box::leak(Box::new(value))
}

unsafe extern "C" fn entry(host: *const HalvikHost) -> *const HalvikPlugin {
    unsafe extern "C" fn complete(_: Handle, _: u64, error: *mut HalvikError) {
        OUTCOME.set(error);
    }
    TABLES.get_or_init(|| {
        let plugin = *halvik_driver_cpu::PLUGIN.entry()(leak(HalvikHost { complete, ..*host }));
        let mut drivers = slice(plugin.drivers, plugin.driver_count.into()).iter().map(|it| **it);
        Shared((*host, drivers.find(|it| it.name.text() == "local-sync").unwrap()))
    });
    let driver = HalvikDriver {
        name: HalvikBytes::new("faulty"),
        open_device: Some(open),
        close_device: Some(close),
        free_buffer: Some(free_buffer),
        submit: Some(submit),
        load_executable: Some(load),
        describe_kernel: Some(describe),
        free_executable: Some(free_executable),
        wait: Some(wait),
        extension: Some(extension),
        ..*good()
    };
    let size = size_field::<HalvikPlugin>();
    leak(HalvikPlugin { size, driver_count: 1, drivers: leak(leak(driver)) })
}

unsafe extern "C" fn open(
    context: Handle,
    request: *const HalvikOpenRequest,
    device: *mut Handle,
    info: *mut *const HalvikDeviceInfo,
) -> *mut HalvikError {
    let mut request = *request;
    let (fault, others) =
        slice(request.options, request.option_count.into()).split_first().unwrap();
    FAULT.get_or_init(|| fault.value.text().into_owned());
    request.options = others.as_ptr();
    request.option_count = if is("ignores-options") { 0 } else { others.len() as u32 };
    let error = good().open_device.unwrap()(context, &request, device, info);
    if error.is_null() {
        OWNERS.lock().unwrap().0.insert(*device, request.owner);
        if is("claims-order") {
            let features = (**info).features | HALVIK_FEATURE_IN_ORDER;
            *info = leak(HalvikDeviceInfo { features, ..**info });
        }
        if is("leaks-threads") {
            thread::spawn(|| {
                loop {
                    thread::park();
                }
            });
        }
    }
    error
}

unsafe extern "C" fn close(device: Handle) {
    if is("aborts-on-close") {
        std::process::abort();
    }
    good().close_device.unwrap()(device);
}

unsafe extern "C" fn free_buffer(device: Handle, buffer: Handle) {
    if is("signals-early") {
        take_backlog().into_iter().for_each(|job| _ = job.0.run());
    }
    if !is("leaks-buffers") {
        good().free_buffer.unwrap()(device, buffer);
    }
}

/// A submission that can be altered, and kept past its completion.
struct Job {
    device: Handle,
    raw: HalvikSubmission,
    commands: Vec<HalvikCommand>,
    ranges: Vec<HalvikRange>,
    _data: Vec<Vec<u32>>,
}

impl Job {
    unsafe fn copy(device: Handle, raw: HalvikSubmission) -> Self {
        let mut commands = slice(raw.commands, raw.command_count.into()).to_vec();
        let count = commands.iter().map(|it| it.first_range + it.range_count).max().unwrap();
        let mut data = Vec::<Vec<u32>>::new();
        for command in commands.iter_mut().filter(|it| it.kind != HALVIK_COMMAND_DOWNLOAD) {
            let bytes = slice(command.data.cast::<u8>(), command.data_size);
            command.data = data.push_mut(bytemuck::pod_collect_to_vec(bytes)).as_mut_ptr().cast();
        }
        Self {
            device,
            raw,
            commands,
            ranges: slice(raw.ranges, count.into()).to_vec(),
            _data: data,
        }
    }

    unsafe fn damage(&mut self) {
        for command in &mut self.commands {
            let ranges = &mut self.ranges[command.first_range as usize..];
            match (FAULT.get().unwrap().as_str(), command.kind) {
                ("drops-last-byte", HALVIK_COMMAND_COPY) if ranges[0].length > 1 => {
                    ranges[..2].iter_mut().for_each(|range| range.length -= 1);
                }
                ("writes-one-more", HALVIK_COMMAND_FILL) if command.data_size == 1 => {
                    ranges[0].length += 1;
                }
                ("ignores-offset", HALVIK_COMMAND_UPLOAD)
                | ("ignores-binding-offset", HALVIK_COMMAND_DISPATCH)
                | ("ignores-counts-offset", HALVIK_COMMAND_DISPATCH_INDIRECT) => {
                    ranges[0].offset = 0
                }
                ("shortens-patterns", HALVIK_COMMAND_FILL) => {
                    command.data_size = command.data_size.min(4);
                }
                ("swaps-constants", HALVIK_COMMAND_DISPATCH) if command.data_size >= 8 => {
                    (*command.data.cast::<[u32; 2]>()).reverse();
                }
                ("clamps-workgroups", HALVIK_COMMAND_DISPATCH) => {
                    command.workgroups = command.workgroups.map(|count| count.min(65_535));
                }
                ("segfaults", HALVIK_COMMAND_FILL) if command.data_size == 2 => {
                    ptr::without_provenance_mut::<u8>(8).write_volatile(1);
                }
                _ => {}
            }
        }
        // Without barriers, any order is allowed.
        if is("skips-barriers") {
            self.commands.retain(|command| command.kind != HALVIK_COMMAND_BARRIER);
            self.commands.reverse();
        }
        if is("forgets-timestamps") {
            self.raw.timestamps = ptr::null_mut();
        }
    }

    unsafe fn run(&self) -> *mut HalvikError {
        let (commands, ranges) = (self.commands.as_ptr(), self.ranges.as_ptr());
        let command_count = self.commands.len() as u32;
        let raw = HalvikSubmission { commands, command_count, ranges, ..self.raw };
        good().submit.unwrap()(self.device, &raw);
        OUTCOME.replace(ptr::null_mut())
    }

    unsafe fn complete(&self, error: *mut HalvikError) {
        let owner = OWNERS.lock().unwrap().0[&self.device];
        (TABLES.get().unwrap().0.0.complete)(owner, self.raw.ticket, error);
    }
}

fn take_backlog() -> Vec<Shared<Job>> {
    std::mem::take(&mut BACKLOG.lock().unwrap())
}

unsafe extern "C" fn submit(device: Handle, submission: *const HalvikSubmission) {
    let mut job = Job::copy(device, *submission);
    job.damage();
    match FAULT.get().unwrap().as_str() {
        "signals-early" => {
            take_backlog().into_iter().for_each(|job| _ = job.0.run());
            job.complete(ptr::null_mut());
            BACKLOG.lock().unwrap().push(Shared(job));
        }
        "claims-order" | "needs-a-waiter" => BACKLOG.lock().unwrap().push(Shared(job)),
        "never-completes" if job.commands[0].data_size == 8 => {}
        "hoards" => std::mem::forget(std::hint::black_box(vec![1_u8; 96 << 20])),
        "completes-twice" => {
            job.complete(job.run());
            job.complete(ptr::null_mut());
        }
        "completes-under-a-lock" => {
            let (_turn, job) = (QUEUE_LOCK.lock().unwrap(), Shared(job));
            thread::spawn(move || {
                let (_turn, job) = (QUEUE_LOCK.lock().unwrap(), &job);
                job.0.complete(job.0.run());
            });
        }
        _ => job.complete(job.run()),
    }
}

unsafe extern "C" fn wait(_: Handle, _: *const u32, _: u64) {
    if !is("signals-early") {
        take_backlog().into_iter().rev().for_each(|job| job.0.complete(job.0.run()));
    }
}

unsafe extern "C" fn load(
    device: Handle,
    source: *const HalvikExecutableSource,
    executable: *mut Handle,
) -> *mut HalvikError {
    let error = good().load_executable.unwrap()(device, source, executable);
    if error.is_null() || !is("swallows-errors") {
        return error;
    }
    *executable = PHANTOM;
    ptr::null_mut()
}

unsafe extern "C" fn describe(executable: Handle, index: u32) -> *const HalvikKernel {
    match executable == PHANTOM {
        true => ptr::null(),
        false => good().describe_kernel.unwrap()(executable, index),
    }
}

unsafe extern "C" fn free_executable(device: Handle, executable: Handle) {
    if executable != PHANTOM {
        good().free_executable.unwrap()(device, executable);
    }
}

unsafe extern "C" fn extension(device: Handle, name: HalvikBytes) -> *const c_void {
    unsafe extern "C" fn import_a_copy(
        device: Handle,
        address: *mut c_void,
        size: u64,
        _: u32,
        buffer: *mut Handle,
        offset: *mut u64,
    ) -> *mut HalvikError {
        let mut copy = ptr::null_mut();
        assert!(good().allocate.unwrap()(device, size, buffer, &mut copy).is_null());
        copy.copy_from(address, size as usize);
        *offset = 0;
        ptr::null_mut()
    }
    if !is("imports-a-copy") {
        return good().extension.unwrap()(device, name);
    }
    let size = size_field::<HalvikImportHostMemory>();
    leak(HalvikImportHostMemory { size, import: Some(import_a_copy) }).cast()
}
