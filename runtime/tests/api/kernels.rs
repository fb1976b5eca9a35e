//! WGSL kernels on tensors.

use halvik::hal::Timeout;
use halvik::{ElementType, Kernel, Tensor};

use crate::{compile, devices};

const SOURCE: &str = "
    @group(0) @binding(0) var<storage, read> x: array<u32>;
    @group(0) @binding(1) var<storage, read_write> y: array<u32>;
    @compute @workgroup_size(64) fn step(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) { y[id.x] = 3 * x[id.x] + y[id.x] + 1; }
    }";

#[test]
fn dispatches_run_in_the_order_of_their_tensors() {
    let start: Vec<u32> = (0..10_000).collect();
    let (mut a, mut b) = (start.clone(), vec![0_u32; start.len()]);
    for _ in 0..50 {
        b.iter_mut()
            .zip(&a)
            .for_each(|(y, x)| *y = x.wrapping_mul(3).wrapping_add(*y).wrapping_add(1));
        (a, b) = (b, a);
    }
    for device in devices() {
        let step = Kernel::from_wgsl(&device, SOURCE).unwrap();
        let mut x = Tensor::from_slice(&device, &[10_000], &start).unwrap();
        let mut y = Tensor::zeros(&device, &[10_000], ElementType::UI32).unwrap();
        for _ in 0..50 {
            step.dispatch([157, 1, 1], &[], &[&x, &y]).unwrap();
            (x, y) = (y, x);
        }
        assert!(x.to_vec::<u32>().unwrap() == a && y.to_vec::<u32>().unwrap() == b, "{device:?}");
    }
}

#[test]
fn a_kernel_and_a_module_pass_tensors_to_each_other() {
    let module = compile(
        "func.func @double(%x: tensor<3xi32>) -> tensor<3xi32> {
           %y = arith.addi %x, %x : tensor<3xi32>
           return %y : tensor<3xi32>
         }",
        &[],
    );
    for device in devices() {
        let double = module.function(&device);
        let step = Kernel::builder(SOURCE).entry_point("step").build(&device).unwrap();
        let x = Tensor::from_slice(&device, &[3], &[1, 2, 3]).unwrap();
        let y = Tensor::zeros(&device, &[3], ElementType::I32).unwrap();
        step.dispatch([1; 3], &[], &[&x, &y]).unwrap();
        let results = double.call(&[y.into()]).unwrap();
        let doubled = results[0].as_tensor().unwrap();
        step.dispatch([1; 3], &[], &[doubled, &x]).unwrap().wait(Timeout::Never).unwrap();
        assert_eq!(x.to_vec::<i32>().unwrap(), [26, 45, 64], "{device:?}");
    }
}

const TYPED: &str = "
    struct Settings { count: u32, offset: vec3f, sign: i32 }
    var<immediate> settings: Settings;
    @group(0) @binding(0) var<storage> unused: array<i32>;
    @group(1) @binding(0) var<storage, read_write> x: array<f32>;
    @compute @workgroup_size(1) fn other() { _ = unused[0]; }
    @compute @workgroup_size(3) fn shift(@builtin(local_invocation_index) i: u32) {
        let offset = settings.offset;
        x[i] += f32(settings.count) * offset[i] * f32(settings.sign);
    }";

#[test]
fn a_tensor_of_another_type_is_refused() {
    for device in devices() {
        let shift = Kernel::builder(TYPED).entry_point("shift").build(&device).unwrap();
        for element in [ElementType::F64, ElementType::I32, ElementType::F16, ElementType::UI8] {
            let x = Tensor::zeros(&device, &[12], element).unwrap();
            let error = shift.dispatch([1; 3], &[0; 8], &[&x]).unwrap_err();
            let expected =
                format!("binding 0 of `shift` is `x: array<f32>`, but got a 12x{element}");
            assert!(error.message().contains(&expected), "{error}");
        }
    }
}

#[test]
fn numbers_become_the_words_of_the_constants() {
    for device in devices() {
        let shift = Kernel::builder(TYPED).entry_point("shift").build(&device).unwrap();
        let words = shift.constants([2.0, 1.0, 0.5, 4.0, -1.0]).unwrap();
        let opaque = "*8".parse().unwrap();
        let x = Tensor::zeros(&device, &[12], opaque).unwrap();
        shift.dispatch([1; 3], &words, &[&x]).unwrap();
        let expected = [-2.0_f32, -1.0, -8.0].map(f32::to_le_bytes);
        assert_eq!(x.to_array().unwrap().bytes(), expected.as_flattened(), "{device:?}");
        let error = shift.constants([-2, 1, 1, 1, 1]).unwrap_err();
        assert!(error.message().contains("`settings.count: u32`"), "{error}");
    }
}

#[test]
fn a_refused_dispatch_leaves_its_tensors_usable() {
    for device in devices() {
        let step = Kernel::from_wgsl(&device, SOURCE).unwrap();
        let x = Tensor::from_slice(&device, &[2], &[5_u32, 6]).unwrap();
        let error = step.dispatch([1; 3], &[], &[&x]).unwrap_err();
        assert!(error.message().contains("takes 2 bindings, but got 1"), "{error}");
        assert_eq!(x.to_vec::<u32>().unwrap(), [5, 6]);
    }
}
