//! The suite has no kernels in this driver's own format, so the driver tests those itself.

use halvik_hal::{BufferParams, Code, Driver, ExecutableSource, Fence, Semaphore, Timeout};

#[test]
fn its_kernels_run_in_order_on_their_bindings() {
    let driver = &Driver::from_plugin(halvik_example_driver::PLUGIN).unwrap()[0];
    let device = driver.open(0, &[]).unwrap();
    let load = |text: &[u8]| device.load_executable(&ExecutableSource::new("example-text", text));
    assert_eq!(load(b"add divide").unwrap_err().code(), Code::InvalidArgument);

    let executable = load(b"add xor").unwrap();
    let [add, xor] = ["add", "xor"].map(|name| executable.kernel(name).unwrap());
    let buffer =
        device.allocator().allocate_with(BufferParams::default(), &[1, 2, 3, 250]).unwrap();
    let (queue, step) = (device.queue(), Semaphore::new(0));
    queue.dispatch(&step.at(1), &step.at(2), &xor, [1; 3], &[1], &[buffer.range(1, 2)]).unwrap();
    queue.dispatch(&Fence::new(), &step.at(1), &add, [1; 3], &[10], &[(&buffer).into()]).unwrap();
    step.wait(2, Timeout::Never).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [11, 13, 12, 4]);
}
