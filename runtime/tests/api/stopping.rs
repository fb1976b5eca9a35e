//! Deadlines, cancellers and dropped futures.

use std::sync::{LazyLock, mpsc};
use std::task::{self, Waker};
use std::time::Duration;

use halvik::hal::{Fence, Semaphore};
use halvik::vm::NativeModule;
use halvik::{Canceller, Code, Context, Device, Function, Tensor};
use pollster::block_on;

use crate::{Program, compile, devices};

const FOR_EVER: i64 = i64::MAX;
const SOON: Duration = Duration::from_millis(20);

static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    compile(
        "func.func private @host.started()
        func.func @spin(%n: i64) -> i64 {
          %zero = arith.constant 0 : i64
          %one = arith.constant 1 : i64
          call @host.started() : () -> ()
          %r = scf.for %i = %zero to %n step %one iter_args(%x = %one) -> i64 : i64 {
            %square = arith.muli %x, %x : i64
            %next = arith.addi %square, %i : i64
            scf.yield %next : i64
          }
          return %r : i64
        }
        func.func @square(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = arith.mulf %x, %x : tensor<2xf32>
          return %y : tensor<2xf32>
        }
        func.func @await(%fence: !hal.fence) -> i32 {
          %first = arith.constant 0 : index
          %any = arith.constant -1 : i64
          %device = hal.devices.get %first : !hal.device
          %done = hal.fence.create device(%device : !hal.device) flags(\"None\") : !hal.fence
          hal.device.queue.barrier<%device : !hal.device> affinity(%any) wait(%fence) signal(%done) flags(\"None\")
          call @host.started() : () -> ()
          %never = arith.constant -1 : i32
          %status = hal.fence.await until([%done]) timeout_millis(%never) flags(\"None\") : i32
          return %status : i32
        }",
        &[],
    )
});

/// A context, and a message for each time that its `spin` or `await` has begun.
fn context(device: &Device) -> (Context, mpsc::Receiver<()>) {
    let host = NativeModule::<mpsc::Sender<()>>::builder("host", 0)
        .function("started", "0v_v", |sender, _| {
            sender.send(()).unwrap();
            Ok(())
        })
        .build();
    let (sender, started) = mpsc::channel();
    let builder = Context::builder().device(device).module(PROGRAM.on(device));
    (builder.native_module(&host.unwrap(), sender).build().unwrap(), started)
}

fn assert_usable(context: &Context) {
    let [spin, square] = ["spin", "square"].map(|name| context.function(name).unwrap());
    // 1, 1, 2, 6, 39.
    assert_eq!(spin.input(4_i64).run::<i64>().unwrap(), 39);
    assert_eq!(square.input(&[2.0_f32, 3.0]).run::<Vec<f32>>().unwrap(), [4.0, 9.0]);
}

fn code_of(call: halvik::Call<'_>) -> Code {
    call.run::<Vec<halvik::Value>>().unwrap_err().code()
}

#[test]
fn an_endless_loop_stops_and_so_does_a_call_that_waits_behind_it() {
    for device in devices() {
        let (context, started) = context(&device);
        let (spin, canceller) = (context.function("spin").unwrap(), Canceller::new());
        std::thread::scope(|scope| {
            let endless = || code_of(spin.input(FOR_EVER).canceller(&canceller));
            let running = scope.spawn(endless);
            started.recv().unwrap();
            let waiting = scope.spawn(endless);
            let found_meanwhile: Function = context.function("spin").unwrap();
            assert_eq!(code_of(found_meanwhile.input(1_i64).timeout(SOON)), Code::DeadlineExceeded);
            canceller.cancel();
            assert_eq!([running, waiting].map(|it| it.join().unwrap()), [Code::Cancelled; 2]);
        });
        assert_eq!(code_of(spin.input(1_i64).canceller(&canceller)), Code::Cancelled);
        assert_usable(&context);

        assert_eq!(code_of(spin.input(FOR_EVER).timeout(SOON)), Code::DeadlineExceeded);
        let late = block_on(spin.input(FOR_EVER).timeout(SOON).run_async::<i64>());
        assert_eq!(late.unwrap_err().code(), Code::DeadlineExceeded);
        assert_eq!(spin.input(0_i64).timeout(Duration::MAX).run::<i64>().unwrap(), 1);
        assert_usable(&context);
    }
}

#[test]
fn polling_never_blocks_and_dropping_the_future_cancels() {
    for device in devices() {
        let (context, started) = context(&device);
        let spin = context.function("spin").unwrap();
        let mut future = Box::pin(spin.input(FOR_EVER).run_async::<i64>());
        let mut poll = || future.as_mut().poll(&mut task::Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        started.recv().unwrap();
        assert!(poll().is_pending());
        drop(future);
        assert_usable(&context);
    }
}

#[test]
fn a_wait_for_a_fence_that_never_comes_stops() {
    for device in devices() {
        let (context, _started) = context(&device);
        let never = Semaphore::new(0).at(1);
        let call = context.function("await").unwrap();
        assert_eq!(code_of(call.input(&never).timeout(SOON)), Code::DeadlineExceeded);
        assert_usable(&context);
    }
}

#[test]
fn the_next_call_comes_after_the_work_that_a_stopped_one_left_running() {
    for device in devices() {
        let (context, started) = context(&device);
        let ((release, gate), done) = (mpsc::channel::<()>(), Semaphore::new(0).at(1));
        let work = move || {
            gate.recv().unwrap();
            Ok(())
        };
        device.queue().host_call(&Fence::new(), &done, work).unwrap();
        let [call, spin] = ["await", "spin"].map(|name| context.function(name).unwrap());
        let canceller = Canceller::new();
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| code_of(call.input(&done).canceller(&canceller)));
            started.recv().unwrap();
            canceller.cancel();
            assert_eq!(waiting.join().unwrap(), Code::Cancelled);
        });
        assert_eq!(code_of(spin.input(0_i64).timeout(SOON)), Code::DeadlineExceeded);
        release.send(()).unwrap();
        assert_usable(&context);
    }
}

#[test]
fn a_wait_for_an_argument_stops() {
    let later = &*crate::calls::ASYNCHRONOUS_SQUARE;
    for device in devices() {
        let (context, _started) = context(&device);
        let (square, step) = (context.function("square").unwrap(), Semaphore::new(0));
        let producer = later.function(&device);
        let call = producer.input(&[1.0_f32, 2.0]).input(step.at(1)).input(step.at(2));
        let pending: Tensor = call.run().unwrap();
        assert_eq!(code_of(square.input(&pending).timeout(SOON)), Code::DeadlineExceeded);
        step.signal(1).unwrap();
        assert_eq!(square.input(&pending).run::<Vec<f32>>().unwrap(), [1.0, 16.0]);
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_does_not_wait_for_a_call_that_its_parent_was_running() {
    let device = halvik::drivers().open("local-sync").unwrap();
    let [(busy, started), (idle, _started)] = [context(&device), context(&device)];
    let [spin, other] = [&busy, &idle].map(|context| context.function("spin").unwrap());
    let mut future = Box::pin(spin.input(FOR_EVER).run_async::<i64>());
    let mut poll = || future.as_mut().poll(&mut task::Context::from_waker(Waker::noop()));
    assert!(poll().is_pending());
    started.recv().unwrap();

    // SAFETY: the child uses only this test's own objects, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: a hang ends with a signal, which the parent sees.
        unsafe { libc::alarm(20) };
        let is_refused =
            |it: halvik::Result<i64>| it.is_err_and(|it| it.message().contains("fork"));
        let passed = poll().map(is_refused) == task::Poll::Ready(true)
            && is_refused(spin.input(4_i64).run())
            && other.input(4_i64).run::<i64>().is_ok_and(|it| it == 39);
        // SAFETY: it ends the child, without running the test harness again.
        unsafe { libc::_exit((!passed).into()) }
    }
    let mut status = -1;
    // SAFETY: the child is this test's own.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0);
    drop(future);
    assert_usable(&busy);
}
