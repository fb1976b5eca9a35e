//! Loads `cuda-nvptx-fb`: a FlatBuffer of PTX modules, and of the kernels that they export.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use halvik_base::flatbuffer::{Table, u32_in};
use halvik_base::{Code, Error, Result, ensure, error};
use halvik_driver_api::{BindingAccess, BindingInfo, ExecutableSource, KernelInfo};

use crate::api::Handle;
use crate::context::{Attribute, Context, Current};

pub const FORMAT: &str = "cuda-nvptx-fb";

// The positions of fields in their tables.
const EXPORTS: usize = 0;
const MODULES: usize = 1;
const EXPORT_MODULE: usize = 0;
const EXPORT_SYMBOL: usize = 1;
const EXPORT_BLOCK: usize = 2;
const EXPORT_SHARED_BYTES: usize = 3;
const EXPORT_CONSTANTS: usize = 4;
const EXPORT_BINDINGS: usize = 5;
const EXPORT_DEBUG_INFO: usize = 6;
const EXPORT_NAME: usize = 7;
const DEBUG_NAME: usize = 0;
const MODULE_IMAGE: usize = 0;

/// A bit of a binding's flags.
const READ_ONLY: u64 = 1;
/// What the compiler declares of a kernel's pointers.
const BINDING_ALIGNMENT: u32 = 16;

// Values of `CUjit_option`, and of `CUfunction_attribute`.
const ERROR_LOG: c_int = 5;
const ERROR_LOG_SIZE: c_int = 6;
const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;

pub struct Kernel {
    pub name: String,
    pub function: Handle,
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

pub struct Executable {
    context: Arc<Context>,
    modules: Vec<Handle>,
    pub kernels: Vec<Kernel>,
}

impl Executable {
    pub fn load(
        context: &Arc<Context>,
        source: &ExecutableSource<'_>,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        ensure!(
            source.constants.is_empty() && source.overrides.is_empty(),
            Unimplemented,
            "a CUDA executable takes no constants or overrides when it is loaded"
        );
        let (root, cuda) = (Table::of_executable(source.data, FORMAT, "CDA1")?, context.enter()?);
        let mut this = Self { context: context.clone(), modules: Vec::new(), kernels: Vec::new() };
        for module in root.tables(MODULES)? {
            this.modules.push(load_module(&cuda, module?.bytes(MODULE_IMAGE)?)?);
        }
        let mut described = Vec::new();
        for export in root.tables(EXPORTS)? {
            let export = export?;
            let name = String::from_utf8_lossy(name_of(export)?);
            let kernel = this
                .kernel(&cuda, export, &name)
                .map_err(|error| error.context(format_args!("kernel `{}`", name.escape_debug())))?;
            let bindings = export.structs(EXPORT_BINDINGS)?.iter().map(binding).collect();
            let mut info = KernelInfo::new(name, export.u32(EXPORT_CONSTANTS)?, bindings);
            info.workgroup_size = kernel.block;
            described.push(info);
            this.kernels.push(kernel);
        }
        Ok((this, described))
    }

    fn kernel(&self, cuda: &Current<'_>, export: Table<'_>, name: &str) -> Result<Kernel> {
        let damaged = |what| error!(InvalidArgument, "the executable is damaged: {what}");
        let module = self.modules.get(export.u32(EXPORT_MODULE)? as usize);
        let module = *module.ok_or_else(|| damaged("its module is missing"))?;
        let symbol = CString::new(export.bytes(EXPORT_SYMBOL)?)
            .map_err(|_| damaged("its symbol has a NUL"))?;

        let block = export.inline::<12>(EXPORT_BLOCK)?;
        let block = [0, 4, 8].map(|at| u32_in(&block, at));
        let threads = block.iter().fold(1_u32, |all, &it| all.saturating_mul(it));
        let most = self.context.gpu.attribute(Attribute::MaxThreadsPerBlock)?;
        ensure!(
            (1..=most).contains(&threads),
            Incompatible,
            "its blocks are {block:?} threads, but this GPU's have 1 to {most}"
        );
        let shared_bytes = export.u32(EXPORT_SHARED_BYTES)?;
        let most = self.context.gpu.attribute(Attribute::MaxSharedMemory)?;
        ensure!(
            shared_bytes <= most,
            Incompatible,
            "it needs {shared_bytes} bytes of shared memory, but this GPU has {most}; compile it \
             with `halvik compile --device=cuda`"
        );
        let mut function = Handle::default();
        // SAFETY: the module lives, and it stores one handle, which is valid for as long.
        unsafe {
            cuda.cuModuleGetFunction(&mut function, module, symbol.as_ptr())?;
            cuda.cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_BYTES, shared_bytes as c_int)?;
        }
        Ok(Kernel { name: name.to_owned(), function, block, shared_bytes })
    }
}

/// The name by which a program asks for a kernel. Its symbol has `_` for each character that PTX
/// doesn't allow, and an older compiler keeps the name itself only for debuggers.
fn name_of(export: Table<'_>) -> Result<&[u8]> {
    let for_debuggers = export.table(EXPORT_DEBUG_INFO)?.bytes(DEBUG_NAME)?;
    let names = [export.bytes(EXPORT_NAME)?, for_debuggers, export.bytes(EXPORT_SYMBOL)?];
    Ok(names.into_iter().find(|it| !it.is_empty()).unwrap_or_default())
}

fn binding(flags: &[u8; 8]) -> BindingInfo {
    let access = match u64::from_le_bytes(*flags) & READ_ONLY {
        0 => BindingAccess::Write,
        _ => BindingAccess::Read,
    };
    BindingInfo::new(BINDING_ALIGNMENT, access)
}

/// `image` is PTX, which NVIDIA's driver compiles, or what `ptxas` has made of that.
fn load_module(cuda: &Current<'_>, image: &[u8]) -> Result<Handle> {
    let (image, mut log, mut module) = ([image, &[0]].concat(), [0_u8; 2048], Handle::default());
    let mut options = [ERROR_LOG, ERROR_LOG_SIZE];
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    // SAFETY: the image ends with a NUL, and the log has the room that is stated.
    let loaded = unsafe {
        let (image, options) = (image.as_ptr().cast(), options.as_mut_ptr());
        cuda.cuModuleLoadDataEx(&mut module, image, 2, options, values.as_mut_ptr())
    };
    loaded.map(|()| module).map_err(|cause| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        let advice = match cause.code() {
            Code::Incompatible | Code::InvalidArgument => {
                "; if it is for another GPU or a later driver, use `halvik compile --device=cuda`"
            }
            _ => "",
        };
        Error::new(cause.code(), format!("{cause}{advice}\n{log}").trim_end())
    })
}

impl Drop for Executable {
    fn drop(&mut self) {
        for &module in &self.modules {
            // SAFETY: it is ours, and no work uses it.
            self.context.release(|cuda| unsafe { cuda.cuModuleUnload(module) });
        }
    }
}
