//! DLPack in a device's own memory, between two devices of the example driver. `tests/cuda` has the
//! same for CUDA, through Python.

#![allow(unsafe_code)]

use std::thread;
use std::time::Duration;

use halvik_hal::{Semaphore, Stream};

use super::{CPU, Consumer, Copying, ManagedTensor};
use crate::{Code, Device, Error, Tensor};

const PLACE: (i32, i32) = (12, 0);

fn devices() -> [Device; 2] {
    let mut registry = crate::drivers();
    registry.register(halvik_example_driver::PLUGIN).unwrap();
    [(); 2].map(|()| registry.open("example-rust").unwrap())
}

#[test]
fn a_tensor_crosses_in_place_unless_a_copy_is_asked_for() {
    let [first, second] = devices();
    // SAFETY: the device outlives every use.
    let consumer = Consumer::Stream(unsafe { Stream::from_handle(second.stream().unwrap()) });
    let tensor = Tensor::from_slice(&first, &[3], &[1, 2, 3]).unwrap();
    assert_eq!(tensor.dlpack_device(), PLACE);
    let ways =
        [[Copying::Never; 2], [Copying::Always, Copying::Never], [Copying::Never, Copying::Always]];
    let crossed = ways.map(|[out, back]| {
        let raw = tensor.to_dlpack_on(PLACE, out, consumer).unwrap().into_versioned();
        // SAFETY: it is valid, and ours.
        let managed = unsafe { ManagedTensor::from_versioned(raw) }.unwrap();
        Tensor::from_dlpack(&second, managed, back).unwrap()
    });
    tensor.view().buffer().write(0, &9_i32.to_le_bytes()).unwrap();
    assert_eq!(crossed.map(|it| it.to_vec::<i32>().unwrap()), [[9, 2, 3], [1, 2, 3], [1, 2, 3]]);
}

#[test]
fn a_device_that_does_not_share_the_memory_refuses_it() {
    let ([device, _], cpu) = (devices(), crate::drivers().open("local-sync").unwrap());
    let tensor = Tensor::from_slice(&device, &[1], &[1]).unwrap();
    let export =
        |tensor: &Tensor, place| tensor.to_dlpack_on(place, Copying::Never, Consumer::Host);
    let errors = [
        Tensor::from_dlpack(&cpu, export(&tensor, PLACE).unwrap(), Copying::IfNeeded).unwrap_err(),
        export(&tensor, (2, 0)).unwrap_err(),
        export(&tensor.to_device(&cpu).unwrap(), CPU).unwrap_err(),
    ];
    assert_eq!(errors.map(|it| it.code()), [Code::Unimplemented; 3]);
}

#[test]
fn an_export_waits_for_work_that_is_held_back_and_gives_its_failure() {
    let [device, _] = devices();
    for consumer in [Consumer::Host, Consumer::Unordered] {
        let (tensor, gate) = (Tensor::from_slice(&device, &[1], &[1]).unwrap(), Semaphore::new(0));
        tensor.hold_until(&gate.at(1));
        let export = thread::spawn(move || tensor.to_dlpack_on(PLACE, Copying::Never, consumer));
        thread::sleep(Duration::from_millis(50));
        gate.fail(Error::new(Code::DataLoss, "on purpose"));
        assert_eq!(export.join().unwrap().unwrap_err().code(), Code::DataLoss);
    }
}
