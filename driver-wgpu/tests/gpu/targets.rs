//! Kernels compiled for a particular GPU: right where the adapter can run them, and else refused.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use halvik_hal::{Code, Device, ExecutableSource, Kernel};

use crate::support::{buffer, contents, on_each_api, run};

/// The one executable that `iree-compile` makes of `mlir` for NVIDIA's Ampere.
fn for_ampere(mlir: &str) -> Vec<u8> {
    let tools = env::var_os("HALVIK_TOOLS").expect("HALVIK_TOOLS is unset; run `cargo xtask test`");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.mlir"), mlir).unwrap();
    let mut compile = Command::new(Path::new(&tools).join("iree-compile"));
    compile.args(["in.mlir", "--iree-hal-target-device=vulkan", "--iree-vulkan-target=ampere"]);
    assert!(compile.args(["-o", "out.vmfb"]).current_dir(&folder).status().unwrap().success());

    // The module holds it uncompressed, and its header gives its length.
    let module = fs::read(folder.path().join("out.vmfb")).unwrap();
    let identifier = module.windows(4).position(|bytes| bytes == b"VKE1").unwrap();
    module[identifier..].to_vec()
}

/// The kernel, unless it is refused with `cause` and the flag to change.
fn load_or_refuse(device: &Device, executable: &[u8], cause: &str) -> Option<Kernel> {
    match device.load_executable(&ExecutableSource::new("vulkan-spirv-fb", executable)) {
        Ok(executable) => Some(executable.kernel_at(0).unwrap()),
        Err(error) => {
            assert_eq!(error.code(), Code::FailedPrecondition, "{error}");
            let says = |text| error.message().contains(text);
            assert!(says(cause) && says("--iree-vulkan-target"), "{error}");
            None
        }
    }
}

#[test]
fn bytes_are_stored_with_or_without_the_adapters_help() {
    let executable = for_ampere(
        "func.func @main(%a: tensor<7xi8>) -> tensor<7xi8> {
           %squares = arith.muli %a, %a : tensor<7xi8>
           return %squares : tensor<7xi8>
         }",
    );
    on_each_api(|device| {
        let kernel = load_or_refuse(device, &executable, "8-bit").unwrap();
        let (input, output) =
            (buffer(device, &[1i8, -2, 3, 4, 5, 6, 12]), buffer(device, &[9i8; 8]));
        run(device, &kernel, [1; 3], &[], &[(&input).into(), output.range(0, 7)]);
        assert_eq!(contents::<i8>(&output), [1, 4, 9, 16, 25, 36, -112, 9]);
    });
}

#[test]
fn a_reduction_over_subgroups_of_another_size_is_refused() {
    let executable = for_ampere(
        "func.func @main(%a: tensor<4x4096xf32>) -> tensor<4xf32> {
           %zeros = arith.constant dense<0.0> : tensor<4xf32>
           %sums = linalg.reduce { arith.addf }
               ins(%a : tensor<4x4096xf32>) outs(%zeros : tensor<4xf32>) dimensions = [1]
           return %sums : tensor<4xf32>
         }",
    );
    on_each_api(|device| {
        if let Some(kernel) = load_or_refuse(device, &executable, "subgroups") {
            let (input, sums) = (buffer(device, &[1f32; 4 * 4096]), buffer(device, &[0f32; 4]));
            run(device, &kernel, [4, 1, 1], &[], &[(&input).into(), (&sums).into()]);
            assert_eq!(contents::<f32>(&sums), [4096.0; 4]);
        }
    });
}

#[test]
fn cooperative_matrices_are_refused_unless_the_subgroups_match() {
    let executable = for_ampere(
        "func.func @main(%a: tensor<256x256xf16>, %b: tensor<256x256xf16>) -> tensor<256x256xf16> {
           %zeros = arith.constant dense<0.0> : tensor<256x256xf16>
           %product = linalg.matmul ins(%a, %b : tensor<256x256xf16>, tensor<256x256xf16>)
               outs(%zeros : tensor<256x256xf16>) -> tensor<256x256xf16>
           return %product : tensor<256x256xf16>
         }",
    );
    on_each_api(|device| {
        let accepted = load_or_refuse(device, &executable, "kernel").is_some();
        assert!(!accepted || device.query("vulkan.device", "subgroup_size") == Some(32));
    });
}
