//! Times each kind of work at 1,000, 10,000 and 100,000 items, and prints a line of JSON for it.

use std::time::Instant;

use halvik::hal::{
    BufferParams, CommandBuffer, CommandBufferMode, Device, ExecutableSource, Fence, Semaphore,
    Timeout,
};
use halvik::{Kernel, Result, Tensor};
use halvik_base::ensure;
use serde_json::json;

const COUNTS: [u64; 3] = [1_000, 10_000, 100_000];
const TRIES: usize = 9;

const INCREMENT: &str = "
    @group(0) @binding(0) var<storage, read_write> count: u32;
    @compute @workgroup_size(1) fn main() { count += 1u; }";

/// Does an amount of work, and returns the number of items that it saw done.
type Work<'a> = &'a dyn Fn(u64) -> Result<u64>;

fn counter(device: &Device) -> Result<Tensor> {
    Tensor::from_slice(device, &[1], &[0_u32])
}

fn count_of(counter: &Tensor) -> Result<u64> {
    Ok(counter.to_vec::<u32>()?[0].into())
}

fn recorded_dispatches(device: &Device, kernel: &halvik::hal::Kernel, count: u64) -> Result<u64> {
    let counter = counter(device)?;
    let mut commands = CommandBuffer::new(device, CommandBufferMode::OneShot, 0);
    commands.begin()?;
    for _ in 0..count {
        commands.dispatch(kernel, [1, 1, 1], &[], &[counter.view().buffer().into()])?;
        commands.barrier()?;
    }
    commands.end()?;
    let done = Semaphore::new(0).at(1);
    device.queue().execute(&Fence::new(), &done, &commands, &[])?;
    done.wait(Timeout::Never)?;
    count_of(&counter)
}

fn queued_dispatches(device: &Device, kernel: &Kernel, count: u64) -> Result<u64> {
    let counter = counter(device)?;
    (0..count).try_for_each(|_| kernel.dispatch([1, 1, 1], &[], &[&counter]).map(drop))?;
    count_of(&counter)
}

/// A chain on one semaphore, queued last to first, that nothing releases until it is whole.
fn pending_operations(device: &Device, count: u64) -> Result<u64> {
    let (queue, semaphore, target) = (device.queue(), Semaphore::new(0), counter(device)?);
    for value in (1..=count).rev() {
        queue.fill(&semaphore.at(value), &semaphore.at(value + 1), target.view().buffer(), &[1])?;
    }
    semaphore.signal(1)?;
    semaphore.wait(count + 1, Timeout::Never)?;
    Ok(semaphore.query()? - 1)
}

/// One operation that waits for them all.
fn semaphores(device: &Device, count: u64) -> Result<u64> {
    let all: Fence = (0..count).map(|_| (Semaphore::new(0), 1)).collect();
    let done = Semaphore::new(0).at(1);
    device.queue().barrier(&all, &done)?;
    all.signal()?;
    done.wait(Timeout::Never)?;
    all.iter().map(|(semaphore, _)| semaphore.query()).sum()
}

fn live_buffers(device: &Device, count: u64) -> Result<u64> {
    let allocate = |n| device.allocator().allocate(BufferParams::default(), 64 + n % 1000);
    let buffers = (0..count).map(allocate).collect::<Result<Vec<_>>>()?;
    let count = buffers.len() as u64;
    drop(buffers);
    device.allocator().trim();
    Ok(count)
}

/// The counts take turns, so that a change in the machine's speed reaches them all.
fn least_seconds(work: Work<'_>) -> Result<[f64; COUNTS.len()]> {
    let mut seconds = [f64::MAX; COUNTS.len()];
    for _ in 0..TRIES {
        for (least, count) in seconds.iter_mut().zip(COUNTS) {
            let start = Instant::now();
            let done = work(count)?;
            *least = least.min(start.elapsed().as_secs_f64());
            ensure!(done == count, Internal, "{done} of {count} items were done");
        }
    }
    Ok(seconds)
}

fn main() -> Result<()> {
    let device = &halvik::drivers().open("local-task")?;
    let kernel = Kernel::from_wgsl(device, INCREMENT)?;
    let bare = device.load_executable(&ExecutableSource::new("wgsl", INCREMENT.as_bytes()))?;
    let bare = bare.kernel_at(0)?;
    let works: [(&str, Work<'_>); 5] = [
        ("dispatches in a command buffer", &|count| recorded_dispatches(device, &bare, count)),
        ("queued dispatches", &|count| queued_dispatches(device, &kernel, count)),
        ("pending operations", &|count| pending_operations(device, count)),
        ("semaphores", &|count| semaphores(device, count)),
        ("live buffers", &|count| live_buffers(device, count)),
    ];
    for (name, work) in works {
        let seconds = least_seconds(work)?;
        println!("{}", json!({ "name": name, "counts": COUNTS, "seconds": seconds }));
    }
    Ok(())
}
