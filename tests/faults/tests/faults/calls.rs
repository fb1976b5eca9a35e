//! Awkward arguments, and modules that can't run here.

use halvik::{Code, Context, Module, Tensor, Value};
use halvik_soak::work::failures::refused;
use halvik_soak::work::{FAILURES, calls};
use halvik_soak::{DEVICES, Files, Station};

use crate::child::{FILES, on_each_device};
use crate::{open, works};

fn on_each_station(test: impl FnOnce(&Station)) {
    on_each_device(|uri| test(&Station::new(&open(uri), &FILES).unwrap()));
}

#[test]
fn an_empty_tensor_gives_an_empty_result() {
    on_each_station(|station| {
        let x = Tensor::from_slice::<i32>(&station.device, &[0, 16], &[]).unwrap();
        let y: Tensor = station.context.function("mix").unwrap().input(&x).run().unwrap();
        assert_eq!((y.shape(), y.to_vec::<i32>().unwrap()), (&[0, 16][..], vec![]));
    });
}

#[test]
fn a_scalar_of_another_type_is_refused_and_never_misread() {
    on_each_station(|station| {
        let call = |name, a: Value, b: Value| station.context.function(name)?.call(&[a, b]);
        let sum = call("add", 1.0_f32.into(), 2.0_f32.into()).unwrap();
        assert!(matches!(sum[..], [Value::F32(3.0)]));
        refused(call("add", 1.into(), 2.into()), "expected f32, found i32");
        refused(call("divide", 1.5_f32.into(), 1.into()), "argument 0");
        refused(call("divide", 1.into(), (1_i64 << 40).into()), "argument 1");
    });
}

#[test]
fn a_context_works_after_each_failure_that_a_user_can_bring_about() {
    on_each_station(|station| {
        let mut random = fastrand::Rng::with_seed(1);
        for (name, failure) in FAILURES.repeat(8) {
            failure([station; 2], &mut random).expect(name);
            calls::mix([station; 2], &mut random).expect(name);
        }
        works(station);
    });
}

#[test]
fn a_module_that_cannot_run_here_says_what_it_needs() {
    on_each_device(|uri| {
        refused(Module::open(Files::SOURCE), "halvik compile");
        let device = open(uri);
        // The other way round there is no fault: the CPU runs Vulkan's kernels too.
        if uri == DEVICES[2] {
            let outcome = Context::new(&Module::open(FILES.0.join("local.vmfb")).unwrap(), &device);
            let error = refused(outcome, "embedded-elf");
            assert!(error.code() == Code::Incompatible && error.message().contains(uri), "{error}");
        }
        let old = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/fixtures/releases/3.10.vmfb");
        refused(Module::open(old).and_then(|it| Context::new(&it, &device)), "iree-compile 3.11");
    });
}
