//! Every kernel that the compiler makes from the test programs gives the same results through naga
//! as when Vulkan is handed its SPIR-V. Each runs as one workgroup, on made-up constants and inputs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use halvik_hal::{BufferParams, BufferRef, Device, ExecutableSource, Fence, Semaphore};
use halvik_loader::Registry;
use halvik_shaders::naga::{BinaryOperator, Expression, Handle, Scalar, ScalarKind, TypeInner};
use halvik_shaders::{Ir, Kernel, Options, Source};

const FORMAT: &str = "vulkan-spirv-fb";
/// The length of every binding.
const WORDS: usize = 64 * PERIOD;
/// Inputs repeat after this many words, a prime.
const PERIOD: usize = 1021;

/// The executables in the modules of all the test programs.
fn executables() -> Vec<(String, Vec<u8>)> {
    let tools =
        std::env::var_os("HALVIK_TOOLS").expect("HALVIK_TOOLS is unset: run `cargo xtask test`");
    let listing = Command::new(PathBuf::from(tools).join("python"))
        .args(["-m", "tests.e2e.modules", "vulkan"])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(listing.status.success(), "the test programs didn't compile");
    let mut found = Vec::new();
    for path in String::from_utf8(listing.stdout).unwrap().lines().map(Path::new) {
        // A module stores them uncompressed, each behind a header that gives its size.
        let module = std::fs::read(path).unwrap();
        for (start, header) in module.windows(12).enumerate() {
            if let Some(size) = header.strip_prefix(b"VKE1\0\0\0\0") {
                let size = u32::from_le_bytes(size.try_into().unwrap()) as usize;
                let name = path.file_stem().unwrap().display().to_string();
                found.push((name, module[start..][..64 + size].to_vec()));
            }
        }
    }
    found
}

/// What a kernel's code says about the inputs on which its results are defined.
struct Needs {
    /// For each binding, whether it holds `f32`s.
    floats: Vec<bool>,
    /// It divides integers by a variable, which must not be zero.
    divides: bool,
    /// It stores integers that may come from floats, which must be in range.
    truncates: bool,
    /// It converts floats to unsigned integers, so they must not be negative.
    unsigned: bool,
}

impl Needs {
    fn of(kernel: &Kernel) -> Self {
        let prepared = kernel.naga(&Options::default()).unwrap();
        let Ir { module, info, .. } = &prepared.code;
        let mut floats = vec![false; kernel.bindings().len()];
        for (_, variable) in module.global_variables.iter() {
            let Some(place) = variable.binding else { continue };
            let TypeInner::Struct { members, .. } = &module.types[variable.ty].inner else {
                continue;
            };
            let TypeInner::Array { base, .. } = module.types[members[0].ty].inner else { continue };
            let binding = prepared.layout.slots[place.binding as usize].binding;
            floats[binding] |= module.types[base].inner.scalar() == Some(Scalar::F32);
        }
        let stores_integers =
            kernel.bindings().iter().zip(&floats).any(|(b, float)| b.writable && !float);
        let mut needs = Self { floats, divides: false, truncates: false, unsigned: false };
        for (handle, function) in module.functions.iter() {
            let is_float = |value: Handle<Expression>| {
                let ty = &info[handle][value].ty;
                ty.inner_with(&module.types).scalar_kind() == Some(ScalarKind::Float)
            };
            for (_, expression) in function.expressions.iter() {
                match *expression {
                    Expression::Binary {
                        op: BinaryOperator::Divide | BinaryOperator::Modulo,
                        right,
                        ..
                    } => {
                        let divisor = match function.expressions[right] {
                            Expression::Bitcast { expr, .. } => expr,
                            _ => right,
                        };
                        let constant =
                            matches!(function.expressions[divisor], Expression::Constant(_));
                        needs.divides |= !is_float(right) && !constant;
                    }
                    Expression::As { expr, target }
                        if is_float(expr) && target.kind != ScalarKind::Float =>
                    {
                        needs.truncates |= stores_integers;
                        needs.unsigned |= target.kind == ScalarKind::Uint;
                    }
                    _ => {}
                }
            }
        }
        needs
    }

    /// The contents of a binding. With `wild` they hold extreme integers, NaN and infinities. Those
    /// swamp sums and put indices out of range, so there is a tame form too.
    fn contents(&self, binding: usize, wild: bool) -> Vec<u32> {
        // Nothing finite is larger: the compiler's sine converts its argument to an integer.
        const SPECIAL: [f32; 8] =
            [f32::NAN, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, 1.0, -1e5, 1e5];
        let mut state = binding as u64 * 2 + u64::from(wild);
        let word = |_| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let (random, choice) = ((state >> 24) as u32, (state >> 59) as usize);
            if self.floats[binding] {
                let plain = (random % 1601) as f32 / 100.0 - if self.unsigned { 0.0 } else { 8.0 };
                let special = SPECIAL.get(choice).filter(|_| wild && !self.truncates);
                special.unwrap_or(&plain).to_bits()
            } else if self.divides {
                // No byte is 0 or -1, whatever the width of the elements.
                u32::from_le_bytes(random.to_le_bytes().map(|byte| byte.clamp(1, 254)))
            } else if wild && choice < 16 {
                random
            } else if wild {
                (random % 41).wrapping_sub(20)
            } else {
                random % 4
            }
        };
        (0..PERIOD).map(word).collect::<Vec<_>>().repeat(WORDS / PERIOD)
    }
}

/// The bindings' contents after one workgroup has run.
fn run(
    device: &Device,
    kernel: &halvik_hal::Kernel,
    constants: &[u32],
    inputs: &[Vec<u32>],
) -> halvik_hal::Result<Vec<Vec<u32>>> {
    let allocate = |words: &Vec<u32>| {
        device.allocator().allocate_with(BufferParams::default(), bytemuck::cast_slice(words))
    };
    let buffers = inputs.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
    let bindings: Vec<_> = buffers.iter().map(BufferRef::from).collect();
    let done = Semaphore::new(0);
    device.queue().dispatch(&Fence::new(), &done.at(1), kernel, [1; 3], constants, &bindings)?;
    done.wait(1, Duration::from_secs(120))?;
    let mut outputs = inputs.to_vec();
    for (buffer, words) in buffers.iter().zip(&mut outputs) {
        buffer.read(0, bytemuck::cast_slice_mut(words))?;
    }
    Ok(outputs)
}

/// Floats may differ by rounding, since a driver is free to fuse and reorder, and in a NaN's bits.
fn agree(a: u32, b: u32, floats: bool) -> bool {
    let (x, y) = (f32::from_bits(a), f32::from_bits(b));
    let close = x.is_finite() && (x - y).abs() <= 1e-4 * x.abs().max(1.0);
    a == b || floats && (close || x.is_nan() && y.is_nan())
}

/// Runs a kernel on both devices. A driver gives it lengths and offsets as constants, most of them
/// as a low and a high word; these patterns stand in for them.
fn compare(kernel: &Kernel, loaded: [(&Device, &halvik_hal::Kernel); 2]) -> Result<(), String> {
    let needs = Needs::of(kernel);
    let count = kernel.constant_count() as usize;
    let patterns =
        [[12, 0], [3, 3], [0, 5]].map(|pair| pair.into_iter().cycle().take(count).collect());
    let mut patterns: Vec<Vec<u32>> = patterns.to_vec();
    patterns.dedup();
    let mut wrote = false;
    for wild in [false, true] {
        let inputs: Vec<_> = (0..needs.floats.len()).map(|b| needs.contents(b, wild)).collect();
        for constants in &patterns {
            let [expected, found] =
                loaded.map(|(device, kernel)| run(device, kernel, constants, &inputs));
            let (expected, found) =
                (expected.map_err(|e| e.to_string())?, found.map_err(|e| e.to_string())?);
            wrote |= expected != inputs;
            for (binding, (expected, found)) in
                expected.iter().zip(&found).enumerate().filter(|(_, (a, b))| a != b)
            {
                if let Some(at) =
                    (0..WORDS).find(|at| !agree(expected[*at], found[*at], needs.floats[binding]))
                {
                    return Err(format!(
                        "word {at} of binding {binding} is {:#x}, not {:#x} (wild: {wild}, constants: {constants:?})",
                        found[at], expected[at]
                    ));
                }
            }
            if wrote && expected != inputs {
                break;
            }
        }
    }
    if wrote { Ok(()) } else { Err("it wrote nothing, so nothing was compared".to_owned()) }
}

/// Compares the device at `uri`, which takes its kernels through naga, with passthrough.
fn check_against_passthrough(uri: &str) {
    let mut registry = Registry::new();
    registry.register(halvik_driver_wgpu::PLUGIN).unwrap();
    let devices = ["vulkan://0?shaders=passthrough", uri].map(|uri| registry.open(uri).unwrap());
    let (mut distinct, mut failures) = (HashSet::new(), Vec::new());
    for (program, data) in executables() {
        let kernels = halvik_shaders::load(&Source::new(FORMAT, &data)).unwrap();
        // Prepared code has no names, so kernels that differ only in those count once.
        let is_new = |(_, kernel): &(usize, &Kernel)| {
            distinct.insert(kernel.spirv(&Options::default()).unwrap().code)
        };
        let new: Vec<_> = kernels.iter().enumerate().filter(is_new).collect();
        if new.is_empty() {
            continue;
        }
        let source = ExecutableSource::new(FORMAT, &data);
        let loaded = devices.each_ref().map(|device| device.load_executable(&source).unwrap());
        for (index, kernel) in new {
            let [direct, translated] =
                loaded.each_ref().map(|loaded| loaded.kernel_at(index).unwrap());
            if let Err(failure) =
                compare(kernel, [(&devices[0], &direct), (&devices[1], &translated)])
            {
                failures.push(format!("{program}, {}: {failure}", kernel.name()));
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} of {} kernels:\n{}",
        failures.len(),
        distinct.len(),
        failures.join("\n")
    );
    assert!(distinct.len() >= 200, "only {} distinct kernels", distinct.len());
    println!("{} distinct kernels agree", distinct.len());
}

#[test]
fn naga_on_vulkan_agrees_with_passthrough() {
    check_against_passthrough("vulkan://0?shaders=naga");
}

#[cfg(target_os = "linux")]
#[test]
fn naga_on_gl_agrees_with_passthrough() {
    check_against_passthrough("gl");
}
