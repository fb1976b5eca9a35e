//! A loaded kernel library: its start, and calls to its kernels.

use std::mem::transmute;
use std::ops::Range;
use std::ptr;

use halvik_driver_api::{
    BindingAccess, BindingInfo, ExecutableSource, KernelInfo, Result, bail, ensure, error,
};

use super::abi::{self, InitializerFn, QueryFn};
use super::dynamic::Entries;
use super::image::Image;
use super::import_table::ImportTable;
use super::machine;
use super::tables::{Kernel, read_imports, read_kernels, read_tables};
use crate::executable::Call;
use crate::scratch::Scratch;
use crate::{buffer, processor};

/// Constants are padded to this many, so that a kernel that was given too few reads zeros.
const LEAST_CONSTANTS: usize = 64;

pub(crate) struct Library {
    kernels: Vec<Kernel>,
    environment: Box<abi::Environment>,
    max_concurrency: u8,
    imports: ImportTable,
    /// What `kernels` and `environment` point into.
    _storage: (Image, Vec<u32>),
}

// SAFETY: its pointers are into its own storage, which nothing changes after loading, and any
// thread may call an import with its context.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub(crate) fn load(
        source: &ExecutableSource<'_>,
        threads: usize,
        resolve: impl FnOnce(&mut ImportTable) -> Result<()>,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        let machine = machine::HOST
            .ok_or_else(|| error!(Unimplemented, "this processor has no ELF executable format"))?;
        let (image, entries) = match source.format {
            #[cfg(target_os = "linux")]
            it if it == machine.system_format => Image::open(source.data, machine, abi::QUERY),
            _ => Image::load(source.data, machine, abi::QUERY),
        }?;
        let mut constants = source.constants.to_vec();
        constants.resize(constants.len().max(LEAST_CONSTANTS), 0);
        let mut environment = Box::new(abi::Environment {
            constants: constants.as_ptr(),
            import_thunk: abi::thunk,
            import_functions: ptr::null(),
            import_contexts: ptr::null(),
            processor: processor::kernel_data(),
        });
        let tables = read_tables(&image, start(&image, &entries, &environment)?)?;
        let mut imports = ImportTable::new(read_imports(&image, &tables)?);
        resolve(&mut imports)?;
        let (functions, contexts) = imports.entries();
        (environment.import_functions, environment.import_contexts) = (functions, contexts);
        // The compiler leaves the count at 0 even when kernels read constants.
        ensure!(
            [0, source.constants.len()].contains(&(tables.constant_count as usize)),
            InvalidArgument,
            "the executable takes {} constants, but was given {}",
            tables.constant_count,
            source.constants.len()
        );
        let kernels = read_kernels(&image, &tables)?;
        let calls_only_libraries =
            source.format == machine.system_format && tables.import_count == 0;
        let access = super::access::of_kernels(&image, &kernels, threads, calls_only_libraries)?;
        let infos = kernels.iter().zip(access).map(|(it, access)| describe(it, access)).collect();
        let max_concurrency = u8::try_from(threads).unwrap_or(u8::MAX);
        let _storage = (image, constants);
        Ok((Self { kernels, environment, max_concurrency, imports, _storage }, infos))
    }

    /// # Safety
    /// As for [`Executable::run`](crate::executable::Executable::run).
    pub(crate) unsafe fn run(
        &self,
        call: &Call<'_>,
        workgroups: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Kernel { name, function, attributes } = &self.kernels[call.kernel];
        let [count_x, count_y, count_z] = call.grid;
        let Ok(count_z) = u16::try_from(count_z) else {
            let name = name.escape_debug();
            bail!(OutOfRange, "kernel `{name}` takes at most 65535 workgroups in z, not {count_z}");
        };
        let dispatch = abi::Dispatch {
            size_x: attributes.size_x.max(1),
            size_y: attributes.size_y.max(1),
            size_z: attributes.size_z.max(1),
            constant_count: attributes.constant_count.into(),
            count_x,
            count_y,
            count_z,
            max_concurrency: self.max_concurrency,
            binding_count: attributes.binding_count,
            constants: call.constants.as_ptr(),
            addresses: call.addresses.as_ptr(),
            lengths: call.lengths.as_ptr(),
        };
        let local_memory_size = u32::from(attributes.local_memory_pages) * abi::LOCAL_MEMORY_PAGE;
        let row = workgroups.start / u64::from(count_x);
        let mut at = abi::Workgroup {
            x: (workgroups.start % u64::from(count_x)) as u32,
            y: (row % u64::from(count_y)) as u32,
            z: (row / u64::from(count_y)) as u16,
            reserved: 0,
            processor_id: 0,
            local_memory: scratch.memory(local_memory_size as usize)?,
            local_memory_size,
        };
        for _ in workgroups {
            // SAFETY: the kernel is trusted, and the caller vouches for its arguments.
            let status = unsafe { function(&*self.environment, &dispatch, &at) };
            if status != 0 {
                let (name, id) = (name.escape_debug(), (at.x, at.y, at.z));
                let cause =
                    self.imports.blame(status).map(|it| format!(": {it}")).unwrap_or_default();
                bail!(
                    Internal,
                    "kernel `{name}` failed with status {status} in workgroup {id:?}{cause}"
                );
            }
            at.x += 1;
            if at.x == count_x {
                (at.x, at.y) = (0, at.y + 1);
                if at.y == count_y {
                    (at.y, at.z) = (0, at.z + 1);
                }
            }
        }
        Ok(())
    }
}

/// Runs a library's initializers, and gives its entry point.
pub(super) fn initialize(image: &Image, entries: &Entries) -> Result<*const u8> {
    let query = image.function(entries.export, "its entry point")?;
    for &address in &entries.initializers {
        let initializer = image.function(address, "an initializer")?;
        // SAFETY: the library's code is trusted, and ELF gives initializers this signature.
        unsafe { transmute::<*const u8, InitializerFn>(initializer)() };
    }
    Ok(query)
}

/// Starts the library, and asks it for the address of its tables.
fn start(image: &Image, entries: &Entries, environment: &abi::Environment) -> Result<usize> {
    let query = initialize(image, entries)?;
    // SAFETY: the library's code is trusted, and the ABI gives its export this signature.
    Ok(unsafe { transmute::<*const u8, QueryFn>(query)(abi::VERSION, environment) })
}

fn describe(Kernel { name, attributes, .. }: &Kernel, access: Vec<BindingAccess>) -> KernelInfo {
    let binding = |access| BindingInfo::new(buffer::ALIGNMENT as u32, access);
    let bindings = access.into_iter().map(binding).collect();
    let mut info = KernelInfo::new(name, attributes.constant_count.into(), bindings);
    let size = [attributes.size_x, attributes.size_y, attributes.size_z.into()];
    info.workgroup_size = size.map(|count| count.max(1));
    info
}
