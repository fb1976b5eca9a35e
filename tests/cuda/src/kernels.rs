//! Modules and launches. Of PTX, only the target and each kernel's parameters are read.

use std::ffi::c_void;

use serde_json::{Value, json};

use crate::state::{Handle, State};
use crate::status::{Outcome, require, violation};
use crate::twins;

pub const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub const MOST_THREADS: [u32; 3] = [1024, 1024, 64];
pub const MOST_SHARED_BYTES: u32 = 99 << 10;
/// Of the memory at a pointer, so many bytes are logged.
const LOGGED_BYTES: u64 = 16;

pub struct Function {
    pub module: Handle,
    pub name: String,
    /// Whether each parameter is a pointer. Any other is 32 bits.
    are_pointers: Vec<bool>,
    pub most_shared_bytes: u32,
}

pub enum Argument {
    Pointer(u64),
    Word(u32),
}

pub struct Launch {
    pub name: String,
    pub grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    pub arguments: Vec<Argument>,
}

impl Launch {
    pub fn pointers(&self) -> impl Iterator<Item = u64> {
        self.arguments.iter().filter_map(|it| match it {
            Argument::Pointer(address) => Some(*address),
            Argument::Word(_) => None,
        })
    }
}

impl State {
    /// The error is the compiler's log.
    pub fn load_module(&mut self, gpu: usize, ptx: &str) -> Result<Handle, String> {
        let target = ptx.lines().find_map(|it| it.strip_prefix(".target sm_")?.parse::<i32>().ok());
        let target = target.ok_or("missing .target directive")?;
        if target > self.capability {
            return Err(format!("sm_{target} is higher than this GPU's sm_{}", self.capability));
        }
        let module = self.new_handle();
        for entry in ptx.split(".entry ").skip(1) {
            let (name, rest) = entry.split_once('(').ok_or("a kernel has no parameter list")?;
            let list = rest.split_once(')').ok_or("a parameter list has no end")?.0;
            let is_pointer = |text: &str| match text.split_whitespace().next() {
                Some(".u64" | ".b64") => Ok(true),
                Some(".u32" | ".b32") => Ok(false),
                _ => Err(format!("the stand-in doesn't know the parameter `{text}`")),
            };
            let are_pointers =
                list.split(".param").skip(1).map(is_pointer).collect::<Result<_, _>>()?;
            let (handle, name) = (self.new_handle(), name.trim().to_owned());
            let function = Function { module, name, are_pointers, most_shared_bytes: 48 << 10 };
            self.functions.insert(handle, function);
        }
        self.modules.insert(module, gpu);
        Ok(module)
    }

    pub fn function(&mut self, handle: Handle) -> Outcome<&mut Function> {
        let gpu = self.functions.get(&handle).and_then(|it| self.modules.get(&it.module).copied());
        self.check_owner("function", handle, gpu)?;
        Ok(self.functions.get_mut(&handle).unwrap())
    }

    pub fn run_kernel(&mut self, gpu: usize, launch: &Launch) -> Outcome {
        let Launch { name, grid, block, shared_bytes, arguments } = launch;
        let arguments = arguments.iter().map(|it| self.describe(gpu, it));
        let arguments = arguments.collect::<Outcome<Vec<_>>>()?;
        self.log(json!({
            "kernel": name, "grid": grid, "block": block, "shared": shared_bytes,
            "arguments": arguments,
        }));
        twins::run(&mut self.memory, gpu, launch)
    }

    fn describe(&mut self, gpu: usize, argument: &Argument) -> Outcome<Value> {
        let address = match *argument {
            Argument::Word(word) => return Ok(word.into()),
            Argument::Pointer(0) => return Ok(Value::Null),
            Argument::Pointer(address) => address,
        };
        require!(address.is_multiple_of(16), ILLEGAL_ADDRESS, "{address:#x} is misaligned");
        let span = self.memory.around(address).map(|it| it.span.clone());
        let span =
            span.ok_or_else(|| violation!(ILLEGAL_ADDRESS, "{address:#x} isn't allocated"))?;
        let (mut bytes, length) = ([0_u8; LOGGED_BYTES as _], LOGGED_BYTES.min(span.end - address));
        // SAFETY: both have that many bytes.
        unsafe {
            self.memory.reach(gpu, address, length)?.copy_to(bytes.as_mut_ptr(), length as _)
        };
        Ok(json!({"allocation": span.start, "offset": address - span.start, "bytes": bytes}))
    }
}

impl Function {
    /// # Safety
    /// `values` has a pointer to each parameter's value.
    pub unsafe fn launch(
        &self,
        [grid, block]: [[u32; 3]; 2],
        shared_bytes: u32,
        values: *const *const c_void,
    ) -> Outcome<Launch> {
        let within =
            |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&sizes[i]));
        require!(within(grid, MOST_BLOCKS), INVALID_VALUE, "a grid of {grid:?}");
        let fits = within(block, MOST_THREADS) && block.iter().product::<u32>() <= MOST_THREADS[0];
        require!(fits, INVALID_VALUE, "a block of {block:?}");
        require!(
            shared_bytes <= self.most_shared_bytes,
            INVALID_VALUE,
            "{shared_bytes} bytes of shared memory were not asked for"
        );
        // SAFETY: the caller's promise.
        let read = |(index, &is_pointer)| unsafe {
            match is_pointer {
                true => Argument::Pointer(values.add(index).read().cast::<u64>().read()),
                false => Argument::Word(values.add(index).read().cast::<u32>().read()),
            }
        };
        let arguments = self.are_pointers.iter().enumerate().map(read).collect();
        Ok(Launch { name: self.name.clone(), grid, block, shared_bytes, arguments })
    }
}
