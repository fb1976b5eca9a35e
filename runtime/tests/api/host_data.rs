//! Loading in one call, and calls on the host's own data.

use std::sync::LazyLock;

use halvik::parameters::{Entry, Index};
use halvik::{Array, Code, Context, Device, ElementType, LoadOptions, Tensor, Value};
use pollster::block_on;

use crate::{Program, compile, devices};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    compile(
        r#"util.global private @bias = #flow.parameter.named<"model"::"bias"> : tensor<2xf32>
        func.func @shift(%x: tensor<2xf32>) -> tensor<2xf32> {
          %bias = util.global.load @bias : tensor<2xf32>
          %y = arith.addf %x, %bias : tensor<2xf32>
          return %y : tensor<2xf32>
        }
        func.func @both(%x: tensor<?x2xf32>, %n: tensor<i32>) -> (tensor<?x2xf32>, tensor<i32>) {
          %y = arith.mulf %x, %x : tensor<?x2xf32>
          %m = arith.addi %n, %n : tensor<i32>
          return %y, %m : tensor<?x2xf32>, tensor<i32>
        }
        func.func @sum(%a: i32, %b: i32) -> i32 {
          %c = arith.addi %a, %b : i32
          return %c : i32
        }"#,
        &[],
    )
});

fn weights() -> Index {
    let mut index = Index::new();
    index.add(Entry::from_memory("bias", [10.0_f32, 20.0].map(f32::to_le_bytes).concat())).unwrap();
    index
}

fn context(device: &Device) -> Context {
    let builder = Context::builder().device(device).module(PROGRAM.on(device));
    builder.parameters("model", weights()).build().unwrap()
}

#[test]
fn a_module_loads_with_its_device_and_weights() {
    let folder = tempfile::tempdir().unwrap();
    let (path, module) = (folder.path().join("weights.irpa"), &PROGRAM.0[1]);
    weights().save(&path).unwrap();
    let on_vulkan = LoadOptions::new().device("vulkan").scoped_parameters("model", &path);
    for (options, driver) in
        [(LoadOptions::new().parameters(&path), None), (on_vulkan, Some("vulkan"))]
    {
        let model = options.load_module(module).unwrap();
        assert!(driver.is_none_or(|driver| model.devices()[0].driver().name() == driver));
        let y: Vec<f32> = model.function("shift").unwrap().input(&[1.0_f32, 2.0]).run().unwrap();
        assert_eq!(y, [11.0, 22.0]);
    }
    let misplaced = LoadOptions::new().scoped_parameters("other", &path).load_module(module);
    assert!(misplaced.unwrap_err().message().contains(r#"is in the scope "other""#));
    assert_eq!(halvik::load(folder.path().join("absent.vmfb")).unwrap_err().code(), Code::NotFound);
}

#[test]
fn results_come_in_the_form_that_is_asked_for() {
    let x = vec![1.0_f32, 2.0, 3.0, 4.0];
    for device in devices() {
        let context = context(&device);
        let (both, sum) = (context.function("both").unwrap(), context.function("sum").unwrap());
        let (y, m): (Vec<f32>, i32) = both.input(([2, 2], &x)).input(21).run().unwrap();
        assert_eq!((&y[..], m), (&[1.0, 4.0, 9.0, 16.0][..], 42));

        let (y, m): (Tensor, Array) = both.input(([1, 2], &x[2..])).input(1).run().unwrap();
        let (z, _): (Array, Value) = block_on(both.input(&y).input(&m).run_async()).unwrap();
        assert_eq!(z.to_string(), "1x2xf32=[81 256]");
        assert_eq!(block_on(y.read_async::<Vec<f32>>()).unwrap(), [9.0, 16.0]);

        let (none, _): (Vec<f32>, i32) = both.input(([0, 2], &x[..0])).input(0).run().unwrap();
        assert!(none.is_empty());
        assert_eq!(sum.prepare().inputs([2, 3]).run::<i32>().unwrap(), 5);
    }
}

#[test]
fn results_go_to_the_callers_memory_and_tensors() {
    for device in devices() {
        let both = context(&device).function("both").unwrap();
        let (mut y, m) = ([0.0_f32; 2], Tensor::zeros(&device, &[], ElementType::I32).unwrap());
        both.input(([1, 2], &[2.0_f32, 3.0])).input(4).run_into((&mut y, &m)).unwrap();
        assert_eq!((y, m.read::<i32>().unwrap()), ([4.0, 9.0], 8));

        let call = both.input(([1, 2], &[5.0_f32, 6.0])).input(&m);
        block_on(call.run_into_async((&mut y[..], &m))).unwrap();
        assert_eq!((y, m.read::<i32>().unwrap()), ([25.0, 36.0], 16));

        let call = both.input(([1, 2], &[1.0_f32, 1.0])).input(1);
        let error = call.run_into((&mut y, &mut [0_i32; 3])).unwrap_err();
        assert_eq!(
            error.message(),
            "result 1: the tensor is i32, but its destination has 3 elements"
        );
        assert_eq!(y, [25.0, 36.0]);
    }
}

#[test]
fn a_returned_argument_is_read_before_another_result_replaces_it() {
    let fibonacci = compile(
        "func.func @step(%last: tensor<i32>, %before: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
          %next = arith.addi %last, %before : tensor<i32>
          return %next, %last : tensor<i32>, tensor<i32>
        }",
        &[],
    );
    for device in devices() {
        let step = fibonacci.function(&device);
        let [last, before] = [3, 2].map(|number: i32| Tensor::new(&device, number).unwrap());
        let state = || [&last, &before].map(|tensor| tensor.read::<i32>().unwrap());
        step.input(&last).input(&before).run_into((&last, &before)).unwrap();
        assert_eq!(state(), [5, 3]);
        block_on(step.input(&last).input(&before).run_into_async((&last, &before))).unwrap();
        assert_eq!(state(), [8, 5]);
    }
}

#[test]
fn a_mistake_names_its_argument_or_result() {
    let both = context(&devices()[0]).function("both").unwrap();
    let x = [1.0_f32; 4];
    let call = |shape: [i32; 2]| both.input((shape, &x)).input(1);
    for (outcome, expected) in [
        (call([3, 2]).run::<Vec<Value>>().map(drop), "argument 0: a 3x2xf32 tensor takes 24 bytes"),
        (call([-2, 2]).run::<Vec<Value>>().map(drop), "argument 0: a shape has a negative"),
        (call([1, 4]).run::<Vec<Value>>().map(drop), "expected 1x2xf32, found 1x4xf32"),
        (call([2, 2]).input(1).run::<Vec<Value>>().map(drop), "takes 2 arguments, but got 3"),
        (call([2, 2]).run::<Vec<f32>>().map(drop), "has 2 results, but the call takes 1"),
        (call([2, 2]).run::<(Vec<f64>, i32)>().map(drop), "result 0: expected f64 elements"),
        (call([2, 2]).run::<(f32, i32)>().map(drop), "result 0: expected one f32, found 2x2xf32"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn futures_own_their_inputs_and_move_between_threads() {
    for device in devices() {
        let shift = context(&device).function("shift").unwrap();
        let start = |x: f32| shift.input(&vec![x, -x]).run_async::<Vec<f32>>();
        let futures: Vec<_> = (0..8_u8).map(|x| start(x.into())).collect();
        drop(shift);
        let threads: Vec<_> =
            futures.into_iter().map(|it| std::thread::spawn(|| block_on(it))).collect();
        for (x, thread) in (0..8_u8).map(f32::from).zip(threads) {
            assert_eq!(thread.join().unwrap().unwrap(), [10.0 + x, 20.0 - x]);
        }
    }
}
