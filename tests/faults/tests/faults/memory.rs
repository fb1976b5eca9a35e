//! Memory goes back after a spike, and none is touched that isn't ours.

use std::process;

use halvik::hal::{Buffer, Fence, File, HostBytes, Timeout};
use halvik::{Device, Result};
use halvik_soak::process::{resident, thread_names, tick, wait_until};
use halvik_soak::work::point;

use crate::child::{in_a_fork, on_devices, on_each_device};
use crate::open;

const SPIKE: u64 = 256 << 20;
const ALLOWED: u64 = 64 << 20;

fn filled(device: &Device, size: u64, byte: u8) -> Buffer {
    let (buffer, done) = (device.allocator().allocate(<_>::default(), size).unwrap(), point());
    device.queue().fill(&Fence::new(), &done, &buffer, &[byte]).unwrap();
    done.wait(Timeout::Never).map(|()| buffer).unwrap()
}

/// Takes memory in large buffers and in ones that come from `malloc`, and frees all but the last.
/// Gives the resident size that the process must come back to.
fn spike(device: &Device) -> (u64, Buffer) {
    filled(device, 4, 1);
    let limit = resident(process::id()) + ALLOWED;
    let large = [filled(device, SPIKE / 4, 1), filled(device, SPIKE / 4, 1)];
    let small: Vec<_> = (0..SPIKE / 2 / 100_000).map(|_| filled(device, 100_000, 1)).collect();
    let last = filled(device, 100_000, 1);
    drop((large, small));
    assert!(device.allocator().statistics().cached > SPIKE / 2);
    (limit, last)
}

#[test]
fn an_idle_process_gives_a_spike_back_and_is_left_with_no_thread_for_it() {
    on_each_device(|uri| {
        let device = open(uri);
        let (limit, _last) = spike(&device);
        wait_until(|| resident(process::id()) < limit);
        wait_until(|| !thread_names().iter().any(|name| name == "halvik-trim"));
    });
}

#[test]
fn a_busy_process_gives_a_spike_back_and_reuses_the_buffers_of_its_loop() {
    on_each_device(|uri| {
        let device = open(uri);
        let (limit, _last) = spike(&device);
        filled(&device, 16 << 20, 7);
        while resident(process::id()) >= limit {
            // A new buffer would be zeroed.
            let (buffer, mut byte) = (device.allocator().allocate(<_>::default(), 16 << 20), [0]);
            buffer.unwrap().read(12345, &mut byte).unwrap();
            assert_eq!(byte, [7]);
            tick();
        }
    });
}

#[test]
fn a_forked_child_gives_its_own_spike_back() {
    on_devices(&["local-task"], |uri| {
        let device = open(uri);
        filled(&device, 16 << 20, 1);
        let status = in_a_fork(|| {
            let (limit, _last) = spike(&device);
            wait_until(|| resident(process::id()) < limit);
        });
        assert!(status.success(), "{status}");
    });
}

#[test]
fn buffers_that_outlive_their_device_are_not_pooled() {
    on_each_device(|uri| {
        let device = open(uri);
        let (allocator, buffer) = (device.allocator().clone(), filled(&device, 16 << 20, 1));
        filled(&device, 16 << 20, 1);
        drop((device, buffer));
        assert_eq!(allocator.statistics().cached, 0);
        wait_until(|| !thread_names().iter().any(|name| name == "halvik-trim"));
    });
}

#[test]
fn racing_accesses_leave_each_byte_as_one_of_them_wrote_it() {
    on_each_device(|uri| {
        let (device, shared) = (open(uri), HostBytes::zeroed(4096).unwrap());
        let (queue, buffer) = (device.queue(), filled(&device, 4096, 0));
        let file = File::from_memory(shared.clone());
        let race = |byte: u8| -> Result<()> {
            let done = [point(), point(), point()];
            shared.write(0, &[byte; 4096])?;
            queue.read(&Fence::new(), &done[0], &file, 0, &buffer)?;
            queue.write(&Fence::new(), &done[1], &buffer, &file, 0)?;
            queue.fill(&Fence::new(), &done[2], &buffer, &[byte, 0])?;
            buffer.write(0, &[byte; 4096])?;
            assert!(buffer.to_vec()?.iter().all(|it| [0, 0x0f, 0xf0].contains(it)));
            Fence::join(&done).wait(Timeout::Never)
        };
        std::thread::scope(|scope| {
            for byte in [0x0f, 0xf0] {
                scope.spawn(move || (0..100).try_for_each(|_| race(byte)).unwrap());
            }
        });
    });
}
