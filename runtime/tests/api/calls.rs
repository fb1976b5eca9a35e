//! Contexts and calls.

use std::sync::{LazyLock, mpsc};

use halvik::hal::{Fence, Semaphore, Timeout};
use halvik::vm::NativeModule;
use halvik::{Code, Context, Device, Error, Function, Tensor, Value};

use crate::{Program, compile, devices};

fn floats(device: &Device, elements: &[f32]) -> Value {
    Tensor::from_slice(device, &[elements.len() as u64], elements).unwrap().into()
}

fn first(results: &[Value]) -> Vec<f32> {
    results[0].as_tensor().unwrap().to_vec().unwrap()
}

fn call(function: &Function, argument: Value) -> Vec<f32> {
    first(&function.call(&[argument]).unwrap())
}

const SQUARE: &str = "
    func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = arith.mulf %x, %x : tensor<?xf32>
      return %y : tensor<?xf32>
    }";

pub static SYNCHRONOUS_SQUARE: LazyLock<Program> = LazyLock::new(|| compile(SQUARE, &[]));
pub static ASYNCHRONOUS_SQUARE: LazyLock<Program> =
    LazyLock::new(|| compile(SQUARE, &["--iree-execution-model=async-external"]));

#[test]
fn threads_take_turns_on_a_context_with_globals() {
    let module = compile(
        "util.global private mutable @total = dense<0.0> : tensor<2xf32>
         func.func @add(%x: tensor<2xf32>) -> tensor<2xf32> {
           %old = util.global.load @total : tensor<2xf32>
           %new = arith.addf %old, %x : tensor<2xf32>
           util.global.store %new, @total : tensor<2xf32>
           return %new : tensor<2xf32>
         }",
        &[],
    );
    for device in devices() {
        let add = module.function(&device);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope
                    .spawn(|| (0..25).for_each(|_| drop(call(&add, floats(&device, &[1.0, 2.0])))));
            }
        });
        assert_eq!(call(&add, floats(&device, &[0.0, 0.0])), [100.0, 200.0], "{device:?}");
        let fresh = module.function(&device);
        assert_eq!(call(&fresh, floats(&device, &[0.0, 0.0])), [0.0, 0.0], "{device:?}");
    }
}

#[test]
fn a_slice_at_an_odd_offset_can_be_an_argument() {
    for device in devices() {
        let square = SYNCHRONOUS_SQUARE.function(&device);
        let whole = Tensor::from_slice(&device, &[41], &[3.0_f32; 41]).unwrap();
        let rest = whole.view().buffer().subspan(4, 160).unwrap();
        let view = halvik::hal::BufferView::new(rest, &[40], whole.element_type()).unwrap();
        assert_eq!(call(&square, Tensor::from_view(&device, view).unwrap().into()), [9.0; 40]);
    }
}

#[test]
fn a_tensor_on_another_device_is_refused_until_it_is_copied() {
    let [cpu, _, gpu] = devices();
    let square = SYNCHRONOUS_SQUARE.function(&gpu);
    let x = Tensor::from_slice(&cpu, &[1], &[4.0_f32]).unwrap();
    assert!(square.call(&[(&x).into()]).unwrap_err().message().contains("to_device"));
    assert_eq!(call(&square, x.to_device(&gpu).unwrap().into()), [16.0]);
}

#[test]
fn an_asynchronous_function_waits_for_its_fence() {
    for device in devices() {
        let square = ASYNCHRONOUS_SQUARE.function(&device);
        assert_eq!(call(&square, floats(&device, &[2.0])), [4.0]);

        let (x, step) = (floats(&device, &[0.0, 0.0]), Semaphore::new(0));
        let results = square.call(&[x.clone(), step.at(1).into(), step.at(2).into()]).unwrap();
        assert_eq!(step.query().unwrap(), 0);
        let input = x.as_tensor().unwrap().view().buffer();
        input.write(0, &[5.0_f32, 6.0].map(f32::to_le_bytes).concat()).unwrap();
        step.signal(1).unwrap();
        assert_eq!(first(&results), [25.0, 36.0], "{device:?}");

        let results = square.call(&[x, step.at(3).into(), step.at(4).into()]).unwrap();
        step.fail(Error::new(Code::Aborted, "the producer gave up"));
        let read = results[0].as_tensor().unwrap().to_vec::<f32>();
        assert_eq!(read.unwrap_err().message(), "the producer gave up");
        assert!(step.wait(4, Timeout::Never).is_err());
    }
}

#[test]
fn an_argument_of_many_asynchronous_calls_keeps_only_the_last_ones_fence() {
    for device in devices() {
        let (square, x) = (ASYNCHRONOUS_SQUARE.function(&device), floats(&device, &[3.0]));
        for _ in 0..4 {
            let done = Semaphore::new(0).at(1);
            let results = square.call(&[x.clone(), Fence::new().into(), done.clone().into()]);
            assert_eq!(first(&results.unwrap()), [9.0]);
            assert_eq!(x.as_tensor().unwrap().ready(), done);
        }
    }
}

#[test]
fn a_trace_goes_to_its_callback_whose_error_fails_the_call() {
    let module = compile(
        r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
             %twice = arith.addf %x, %x : tensor<2xf32>
             flow.tensor.trace "twice" = [%twice : tensor<2xf32>]
             %y = arith.mulf %twice, %x : tensor<2xf32>
             return %y : tensor<2xf32>
           }"#,
        &[],
    );
    for device in devices() {
        let (sender, traced) = mpsc::channel();
        let builder = Context::builder().device(&device).module(module.on(&device)).on_trace(
            move |key, tensors| {
                let seen = (key.to_owned(), tensors[0].to_vec::<f32>()?);
                sender.send(seen).map_err(|_| Error::new(Code::Aborted, "nobody listens"))
            },
        );
        let main = builder.build().unwrap().only_function().unwrap();
        assert_eq!(call(&main, floats(&device, &[1.0, 3.0])), [2.0, 18.0]);
        assert_eq!(traced.try_iter().collect::<Vec<_>>(), [("twice".to_owned(), vec![2.0, 6.0])]);
        drop(traced);
        let error = main.call(&[floats(&device, &[1.0, 3.0])]).unwrap_err();
        assert!(error.message().starts_with("nobody listens"), "{error}");
    }
}

#[test]
fn a_module_calls_an_earlier_one_and_functions_written_in_rust() {
    let library = compile(&format!("module @library {{ {SQUARE} }}"), &[]);
    let program = compile(
        "func.func private @library.square(tensor<?xf32>) -> tensor<?xf32>
         func.func private @host.reverse(tensor<?xf32>) -> tensor<?xf32>
         func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
           %squares = call @library.square(%x) : (tensor<?xf32>) -> tensor<?xf32>
           %result = call @host.reverse(%squares) : (tensor<?xf32>) -> tensor<?xf32>
           return %result : tensor<?xf32>
         }",
        &[],
    );
    let host = NativeModule::<[Device; 1]>::builder("host", 0).function(
        "reverse",
        "0r_r",
        |devices, call| {
            let mut elements = first(&[Value::from_vm(&call.value().unwrap(), devices)?]);
            elements.reverse();
            call.push(floats(&devices[0], &elements).to_vm(devices)?);
            Ok(())
        },
    );
    let host = host.build().unwrap();
    for device in devices() {
        let builder = || {
            Context::builder()
                .device(&device)
                .module(library.on(&device))
                .module(program.on(&device))
        };
        assert!(builder().build().unwrap_err().message().contains("host"));
        let context = builder().native_module(&host, [device.clone()]).build().unwrap();
        let main = context.only_function().unwrap();
        assert_eq!(call(&main, floats(&device, &[1.0, 2.0, 3.0])), [9.0, 4.0, 1.0]);
    }
}

#[test]
fn in_a_long_list_only_tensors_that_share_memory_share_their_order() {
    let devices = [halvik::drivers().open("local-sync").unwrap()];
    let mut items: Vec<_> = (0..100).map(|_| floats(&devices[0], &[0.0])).collect();
    items.extend([items[0].clone(), items[99].clone()]);
    let list = Value::List(items).to_vm(&devices).unwrap();
    let Value::List(items) = Value::from_vm(&list, &devices).unwrap() else { panic!("no list") };
    let tensor = |at: usize| items[at].as_tensor().unwrap();
    let source = Tensor::from_slice(&devices[0], &[1], &[1.0_f32]).unwrap();
    for at in [100, 101] {
        source.read_into(tensor(at)).unwrap();
    }
    let written: Vec<_> = (0..102).filter(|&at| !tensor(at).ready().is_empty()).collect();
    assert_eq!(written, [0, 99, 100, 101]);
}

#[test]
fn an_argument_is_unchanged_by_a_function_that_computes_in_it() {
    let program = compile(include_str!("../../../tests/e2e/fixtures/in_place.mlir"), &[]);
    for device in devices() {
        let context = Context::new(program.on(&device), &device).unwrap();
        let x = Tensor::new(&device, &[1.0_f32; 32]).unwrap();
        let y: Vec<f32> =
            context.function("by_kernel").unwrap().input(&x).input(&[3.0_f32; 16]).run().unwrap();
        assert_eq!((y, x.to_vec::<f32>().unwrap()), ([9.0, 1.0].repeat(16), vec![1.0; 32]));
    }
}

#[test]
fn a_kernel_that_writes_a_constant_leaves_the_lent_module_as_it_was() {
    let numbers = (0..20_000).map(|it| format!("{it}.0")).collect::<Vec<_>>().join(", ");
    let source = format!(
        "func.func @main(%u: tensor<2xf32>) -> tensor<20000xf32> {{
           %c = arith.constant dense<[{numbers}]> : tensor<20000xf32>
           %y = tensor.insert_slice %u into %c[0] [2] [2] : tensor<2xf32> into tensor<20000xf32>
           %z = arith.addf %y, %y : tensor<20000xf32>
           return %z : tensor<20000xf32>
         }}"
    );
    for module in compile(&source, &[]).0 {
        // Aligned, so that its constants can be used where they are.
        let mut room = vec![0; module.bytes().len() + 64];
        let start = room.as_ptr().align_offset(64);
        room[start..][..module.bytes().len()].copy_from_slice(module.bytes());
        let lent: &[u8] = &room.leak()[start..][..module.bytes().len()];
        let options = halvik::LoadOptions::new().device("local-task");
        let main = options.load_module(&halvik::Module::from_bytes(lent).unwrap()).unwrap();
        let z: Vec<f32> = main.only_function().unwrap().input(&[7.0_f32; 2]).run().unwrap();
        assert_eq!(z[..4], [14.0, 2.0, 14.0, 6.0]);
        assert!(std::hint::black_box(lent) == &**module.bytes());
    }
}

#[test]
fn native_code_of_an_untrusted_module_is_refused() {
    let [native, checked] = compile(include_str!("../../../tests/e2e/fixtures/add.mlir"), &[]).0;
    let options = halvik::LoadOptions::new().untrusted();
    assert!(options.load_module(&native).unwrap_err().message().contains("untrusted"));
    assert_eq!(options.load_module(&checked).unwrap().devices()[0].uri(), "local-task://0");
}
