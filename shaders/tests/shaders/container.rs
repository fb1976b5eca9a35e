//! Executables as `iree-compile` emits them.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use halvik_shaders::{BufferKind, Feature, Options, Source, load};

use crate::{assert_says, executables, tool};

const PROGRAM: &str = "func.func @main(%a: tensor<?xf16>, %b: tensor<?xf16>) -> tensor<?xf16> {
  %c = arith.maximumf %a, %b : tensor<?xf16>
  return %c : tensor<?xf16>
}";

/// The program's one executable.
fn compile(program: &str, flags: &[&str]) -> Vec<u8> {
    let mut compiler = Command::new(tool("iree-compile"))
        .args(["-", "--iree-hal-target-device=vulkan"])
        .args(flags)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(program.as_bytes()).unwrap();
    executables(&compiler.wait_with_output().unwrap().stdout).next().unwrap().to_vec()
}

pub static EXECUTABLE: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile(&PROGRAM.replace("f16", "f32"), &[]));

#[test]
fn a_compiled_kernel_is_described() {
    // One byte in, as it may be in a module.
    let misaligned = [&[0], &EXECUTABLE[..]].concat();
    let kernels = load(&Source::new("vulkan-spirv-fb", &misaligned[1..])).unwrap();
    let [kernel] = &kernels[..] else { panic!("{kernels:?}") };
    assert_eq!(kernel.name(), "main_dispatch_0_elementwise_D_f32");
    let bindings: Vec<_> =
        kernel.bindings().iter().map(|b| (b.group, b.binding, b.writable, b.min_length)).collect();
    assert_eq!(bindings, [(0, 0, false, 0), (0, 1, false, 0), (0, 2, true, 0)]);
    assert!(kernel.bindings().iter().all(|binding| binding.kind == BufferKind::Storage));
    // Each of the two lengths is passed as two words.
    assert_eq!((kernel.constant_count(), kernel.workgroup_size()), (4, [64, 1, 1]));
    assert_eq!((kernel.features(), kernel.subgroup_size()), (&[][..], None));
    assert_eq!(
        kernel.spirv(&Options::default()).unwrap().layout,
        kernel.naga(&Options::default()).unwrap().layout
    );
}

#[test]
fn a_richer_target_names_its_features() {
    let executable = compile(PROGRAM, &["--iree-vulkan-target=ampere"]);
    let kernel = load(&Source::new("vulkan-spirv-fb", &executable)).unwrap().remove(0);
    assert!(
        [Feature::Float16, Feature::Storage16].iter().all(|need| kernel.features().contains(need))
    );
    kernel.naga(&Options::default()).unwrap();
    let error = kernel.require(|need| need != Feature::Float16).unwrap_err();
    assert_says(&error, &["f16", "--iree-vulkan-target"]);
}

#[test]
fn a_reduction_gives_the_subgroup_size_of_its_target() {
    let program = "func.func @main(%a: tensor<4xLENGTHxf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
      %c = linalg.reduce { arith.addf } ins(%a : tensor<4xLENGTHxf32>) outs(%b : tensor<4xf32>)
          dimensions = [1]
      return %c : tensor<4xf32>
    }";
    for (target, length, size) in
        [("ampere", "4096", 32), ("ampere", "128", 32), ("adreno", "512", 64)]
    {
        let flag = format!("--iree-vulkan-target={target}");
        let executable = compile(&program.replace("LENGTH", length), &[&flag]);
        let kernel = load(&Source::new("vulkan-spirv-fb", &executable)).unwrap().remove(0);
        assert_eq!(kernel.subgroup_size(), Some(size), "{target}: {kernel:?}");
    }
}

#[test]
fn a_kernel_that_takes_addresses_gets_the_bindings_that_it_would_have_had() {
    let describe = |format, abi: &str| {
        let flags = ["--iree-vulkan-target=ampere", &format!("--iree-vulkan-dispatch-abi={abi}")];
        let kernel = load(&Source::new(format, &compile(PROGRAM, &flags))).unwrap().remove(0);
        (Vec::from_iter(kernel.bindings().iter().map(|it| it.writable)), kernel.constant_count())
    };
    assert_eq!(describe("vulkan-spirv-bda-v1", "bda"), describe("vulkan-spirv-fb", "descriptors"));
}
