//! The calls that compile programs, describe them and run them.

use std::ffi::c_int;
use std::sync::Arc;

use halvik::hal::Fence;
use halvik_base::ensure;
use prost::Message;

use crate::abi::foreign::{BlankProgram, ExecuteOptions, Lists, Program};
use crate::abi::{Given, Lent, List, Out, Unused};
use crate::buffer::Buffer;
use crate::device::Device;
use crate::executable::{Executable, Operands};
use crate::launch::Loaded;

/// A count, and two lists.
#[repr(C)]
struct Counted<A, B>(usize, *const A, *const B);

impl Operands {
    fn memory_kinds(&self) -> Counted<&'static u8, usize> {
        Counted(self.all.len(), self.memories.as_ptr(), self.memory_lengths.as_ptr())
    }
}

calls! {
    fn Client_Compile(
        client: Unused,
        program: &'a Program<'a>,
        options: List<'a, u8>,
        loaded: Out<Box<Loaded>>,
    ) {
        let format = String::from_utf8_lossy(&program.format);
        ensure!(format == "mlir", Unimplemented, "a program must be `mlir`, and not `{format}`");
        loaded.set(Loaded::new(Executable::compile(&program.code, options)?)?.into());
    }
    fn Executable_DeserializeAndLoad(
        client: Unused,
        bytes: List<'a, u8>,
        loaded: Out<Box<Loaded>>,
        options: List<'a, u8>,
    ) {
        loaded.set(Loaded::new(Executable::deserialise(bytes, options)?)?.into());
    }
    fn Executable_Serialize(executable: &'a Arc<Executable>, bytes: Out<Given>) {
        bytes.set(Given::new(executable.serialise()));
    }

    fn Executable_Destroy(executable: Option<Box<Arc<Executable>>>) { *executable = None; }
    fn Executable_Name(executable: &'a Arc<Executable>, name: Out<Lent<u8>>) {
        name.lend(&executable.name);
    }
    fn Executable_NumReplicas(executable: Unused, count: Out<usize>) { count.set(1); }
    fn Executable_NumPartitions(executable: &'a Arc<Executable>, count: Out<usize>) {
        count.set(executable.devices.len());
    }
    fn Executable_NumOutputs(executable: &'a Arc<Executable>, count: Out<usize>) {
        count.set(executable.results.all.len());
    }
    fn Executable_SizeOfGeneratedCodeInBytes(executable: &'a Arc<Executable>, size: Out<i64>) {
        size.set(executable.modules[0].bytes().len() as i64);
    }
    fn Executable_OutputElementTypes(executable: &'a Arc<Executable>, types: Out<Lent<c_int>>) {
        types.lend(&executable.results.types);
    }
    fn Executable_OutputDimensions(executable: &'a Arc<Executable>, dims: Out<Counted<i64, usize>>) {
        let results = &executable.results;
        dims.set(Counted(results.all.len(), results.dims.as_ptr(), results.ranks.as_ptr()));
    }
    fn Executable_OutputMemoryKinds(
        executable: &'a Arc<Executable>,
        kinds: Out<Counted<&'static u8, usize>>,
    ) {
        kinds.set(executable.results.memory_kinds());
    }
    fn Executable_ParameterMemoryKinds(
        executable: &'a Arc<Executable>,
        kinds: Out<Counted<&'static u8, usize>>,
    ) {
        kinds.set(executable.arguments.memory_kinds());
    }
    fn Executable_OptimizedProgram(executable: &'a Arc<Executable>, program: &'a mut BlankProgram) {
        program.fill(&executable.outline)?;
    }
    fn Executable_GetCompileOptions(executable: &'a Arc<Executable>, options: Out<Given>) {
        options.set(Given::new(executable.options.clone()));
    }

    fn LoadedExecutable_Destroy(loaded: Option<Box<Loaded>>) { *loaded = None; }
    fn LoadedExecutable_Delete(loaded: &'a Loaded) { loaded.delete(); }
    fn LoadedExecutable_IsDeleted(loaded: &'a Loaded, is_deleted: Out<bool>) {
        is_deleted.set(loaded.is_deleted());
    }
    fn LoadedExecutable_GetExecutable(loaded: &'a Loaded, executable: Out<Box<Arc<Executable>>>) {
        executable.set(loaded.executable.clone().into());
    }
    fn LoadedExecutable_AddressableDevices(loaded: &'a Loaded, devices: Out<Lent<&'static Device>>) {
        devices.lend(&loaded.executable.devices);
    }
    fn LoadedExecutable_AddressableDeviceLogicalIds(loaded: &'a Loaded, ids: Out<Lent<[c_int; 2]>>) {
        ids.lend(&loaded.executable.logical_ids);
    }
    fn LoadedExecutable_GetDeviceAssignment(loaded: &'a Loaded, assignment: Out<Given>) {
        assignment.set(Given::new(loaded.executable.assignment.encode_to_vec()));
    }
    fn LoadedExecutable_Execute(
        loaded: &'a Loaded,
        options: &'a ExecuteOptions<'a>,
        lists: Lists<'a, Buffer, Fence>,
        only_device: Option<&'static Device>,
    ) {
        let Executable { devices, results: operands, .. } = &*loaded.executable;
        let is_whole = only_device.is_none_or(|it| devices.iter().all(|own| own.id == it.id));
        ensure!(is_whole, Unimplemented, "a program runs on all its devices at once, and no others");
        let outcomes = loaded.launch(lists.arguments(), &options.not_donated)?;
        for (at, (results, end)) in outcomes.into_iter().enumerate() {
            let memories = devices[at].memories();
            let pairs = operands.all.iter().zip(results);
            let buffers = pairs.map(|(it, new)| Buffer::new(it.shape.clone(), memories[it.memory], new));
            lists.set(at, buffers, end);
        }
    }
}
