//! VMVX executables: modules of bytecode whose exports are kernels. The VM checks every access.

use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use halvik_driver_api::{
    BindingAccess, BindingInfo, ExecutableSource, KernelInfo, Result, ensure, error,
};
use halvik_vm::{Buffer, Context, Export, Function, List, Module, Ref, SharedBytes, Value};

use crate::executable::Call;

pub(crate) use halvik_vmvx::FORMAT;

/// Workgroup memory, constants and a list of bindings; then the workgroup's place, its size, and
/// the size of the grid.
const KERNEL: &str = "0rrriiiiiiiii_v";
const BINDINGS_ARGUMENT: usize = 2;
const SET_CONSTANTS: &str = "__set_constants";

/// As in IREE's ABI, which counts both in a byte.
const MOST_BINDINGS_OR_CONSTANTS: u64 = 255;
const MOST_LOCAL_MEMORY: u64 = 256 << 20;

pub(crate) struct Kernels {
    module: Module,
    constants: SharedBytes,
    kernels: Vec<Kernel>,
    /// A thread takes one while it runs workgroups.
    idle: Mutex<Vec<Worker>>,
}

struct Kernel {
    name: String,
    local_memory: u64,
    /// Whether each binding is lent as writable.
    writes: Vec<bool>,
}

/// A context, and the arguments of its calls.
struct Worker {
    context: Context,
    functions: Vec<Option<Function>>,
    local_memory: Arc<Buffer>,
    /// For a dispatch's constants, and then for each binding. They are empty between runs.
    borrowers: Vec<Arc<Buffer>>,
}

impl Kernels {
    pub(crate) fn load(source: &ExecutableSource<'_>) -> Result<(Self, Vec<KernelInfo>)> {
        let module = Module::from_slice(source.data)?;
        let exports = module
            .exports()
            .iter()
            .filter(|it| !matches!(it.name(), SET_CONSTANTS | "__init" | "__deinit"));
        let described = exports.map(|export| {
            describe(&module, export)
                .map_err(|it| it.context(format_args!("kernel `{}`", export.name())))
        });
        let (kernels, infos) = described.collect::<Result<_>>()?;
        let takes_constants = module.export(SET_CONSTANTS).is_some();
        ensure!(
            takes_constants != source.constants.is_empty(),
            InvalidArgument,
            "the executable takes {} constants, but was given {}",
            if takes_constants { "some" } else { "no" },
            source.constants.len()
        );
        let constants = source.constants.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
        let this =
            Self { module, constants: SharedBytes::new(constants), kernels, idle: <_>::default() };
        // A missing import is then an error of the load.
        this.rest(this.new_worker()?);
        Ok((this, infos))
    }

    fn new_worker(&self) -> Result<Worker> {
        let mut context = Context::new();
        context.expect_kernels();
        if !self.module.imports().is_empty() {
            context.add_native(halvik_vmvx::module()?, ());
        }
        context.add_module(&self.module)?;
        if !self.constants.is_empty() {
            let constants = Buffer::from(self.constants.clone());
            context.call(&context.function(SET_CONSTANTS)?, &[constants.into()])?;
        }
        let (functions, local_memory) =
            (vec![None; self.kernels.len()], Buffer::unlocked(0)?.into());
        Ok(Worker { context, functions, local_memory, borrowers: Vec::new() })
    }

    fn rest(&self, worker: Worker) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(worker);
    }

    /// # Safety
    /// As for [`Executable::run`](crate::executable::Executable::run).
    pub(crate) unsafe fn run(&self, call: &Call<'_>, workgroups: Range<u64>) -> Result<()> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut worker = idle.map_or_else(|| self.new_worker(), Ok)?;
        let kernel = &self.kernels[call.kernel];
        let count = 1 + kernel.writes.len();
        let missing = count.saturating_sub(worker.borrowers.len());
        worker.borrowers.extend((0..missing).map(|_| Arc::new(Buffer::borrower())));

        let constants =
            (call.constants.as_ptr().cast_mut().cast(), size_of_val(call.constants), false);
        let bindings =
            (0..count - 1).map(|at| (call.addresses[at], call.lengths[at], kernel.writes[at]));
        for (borrower, (address, length, is_writable)) in
            worker.borrowers.iter().zip([constants].into_iter().chain(bindings))
        {
            // SAFETY: only this worker's context has the buffer, and that runs on this thread. The
            // caller vouches for the memory, which is taken back below, as a kernel may keep the
            // buffer. After a panic the worker is dropped, which then runs no bytecode.
            unsafe { borrower.lend(address, length, is_writable) };
        }
        let outcome = worker.run(kernel, call, workgroups);
        for borrower in &worker.borrowers[..count] {
            // SAFETY: as above, and there are no bytes.
            unsafe { borrower.lend(ptr::null_mut(), 0, false) };
        }
        self.rest(worker);
        outcome
    }
}

impl Worker {
    fn run(&mut self, kernel: &Kernel, call: &Call<'_>, workgroups: Range<u64>) -> Result<()> {
        let function = match &mut self.functions[call.kernel] {
            Some(function) => function,
            unknown => unknown.insert(self.context.function(&kernel.name)?),
        };
        if (self.local_memory.len() as u64) < kernel.local_memory {
            self.local_memory = Buffer::unlocked(kernel.local_memory)?.into();
        }
        let value = |buffer: &Arc<Buffer>| Value::Ref(Ref::from(buffer.clone()));
        let bindings = Vec::from_iter(self.borrowers[1..][..kernel.writes.len()].iter().map(value));
        let mut arguments =
            vec![value(&self.local_memory), value(&self.borrowers[0]), List::from(bindings).into()];
        arguments.extend(
            [[0; 3], [1; 3], call.grid].as_flattened().iter().map(|&it| Value::I32(it as i32)),
        );
        let [width, height, _] = call.grid.map(u64::from);
        for index in workgroups {
            let id = [index % width, index / width % height, index / width / height];
            arguments[3..6].clone_from_slice(&id.map(|it| Value::I32(it as i32)));
            self.context.call(function, &arguments).map_err(|error| {
                error.context(format_args!("kernel `{}` failed in workgroup {id:?}", kernel.name))
            })?;
        }
        Ok(())
    }
}

fn describe(module: &Module, export: &Export) -> Result<(Kernel, KernelInfo)> {
    let signature = export.signature();
    ensure!(
        signature.as_str() == KERNEL,
        InvalidArgument,
        "it has the type {signature}, which is not that of a VMVX kernel"
    );
    let number = |key: &str, most: u64| {
        let text = export.attributes().get(key).unwrap_or("0");
        text.parse().ok().filter(|&it| it <= most).ok_or_else(|| {
            error!(InvalidArgument, "its {key} is `{}`; the limit is {most}", text.escape_debug())
        })
    };
    let written = module.written_elements(export, BINDINGS_ARGUMENT);
    let bindings = 0..number("binding_count", MOST_BINDINGS_OR_CONSTANTS)?;
    let writes: Vec<_> = bindings.map(|at| written >> at.min(63) & 1 != 0).collect();
    let access = |&writes: &bool| if writes { BindingAccess::Write } else { BindingAccess::Read };
    let bindings = writes.iter().map(|it| BindingInfo::new(1, access(it))).collect();
    let constant_count = number("constant_count", MOST_BINDINGS_OR_CONSTANTS)? as u32;
    let info = KernelInfo::new(export.name(), constant_count, bindings);
    let (name, local_memory) =
        (export.name().to_owned(), number("local_memory", MOST_LOCAL_MEMORY)?);
    Ok((Kernel { name, local_memory, writes }, info))
}
