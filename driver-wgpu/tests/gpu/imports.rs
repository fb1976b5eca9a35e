//! Buffers over the host's own memory.

use halvik_hal::{Buffer, BufferParams, Device, File, HostBytes};

use crate::dispatches::ADD;
use crate::support::{Chain, assert_same, buffer, load, noise, on_each_api, run};

fn import(device: &Device, bytes: &HostBytes) -> Buffer {
    device.allocator().import(BufferParams::default(), bytes.clone()).unwrap()
}

fn read(bytes: &HostBytes) -> Vec<u8> {
    let mut found = vec![0; bytes.len()];
    bytes.read(0, &mut found).unwrap();
    found
}

/// Runs the test where the adapter imports, and checks the refusal where it doesn't.
fn where_importing(test: impl Fn(&Device)) {
    on_each_api(|device| {
        if device.info().imports_host_memory {
            return test(device);
        }
        assert!(!device.info().name.ends_with("bits) on Vulkan"), "lavapipe can import");
        let bytes = HostBytes::zeroed(64).unwrap();
        assert!(device.allocator().import(BufferParams::default(), bytes).is_err());
    });
}

#[test]
fn memory_at_any_address_is_shared_in_both_directions() {
    where_importing(|device| {
        let mut model = noise(20_000, 1);
        let all = HostBytes::writable(model.clone());
        let shared = import(device, &all.slice(4001, 9003).unwrap());
        all.write(5000, b"later").unwrap();
        model[5000..5005].copy_from_slice(b"later");
        assert_same(&shared.to_vec().unwrap(), &model[4001..13_004]);

        let (queue, mut chain) = (device.queue(), Chain::new());
        chain.then(|w, s| queue.fill(w, s, shared.range(0, 2), &[1]));
        chain.then(|w, s| queue.fill(w, s, shared.range(9000, 3), &[2])).wait().unwrap();
        model[4001..4003].fill(1);
        model[13_001..13_004].fill(2);
        assert_same(&read(&all), &model);
    });
}

#[test]
fn a_kernel_reads_and_writes_host_memory() {
    where_importing(|device| {
        let all = HostBytes::zeroed(1024).unwrap();
        let aligned = all.address().align_offset(256) as u64;
        let [terms, sums] = [0, 256].map(|at| all.slice(aligned + at, 8).unwrap());
        terms.write(0, bytemuck::cast_slice(&[5u32, 6])).unwrap();
        let buffers = [import(device, &terms.into_read_only()), import(device, &sums)];
        let bindings = buffers.each_ref().map(Into::into);
        run(device, &load(device, ADD).unwrap(), [1; 3], &[2, 100], &bindings);
        assert_eq!(read(&sums), bytemuck::cast_slice::<u32, u8>(&[105, 106]));
    });
}

#[test]
fn transfers_and_imports_of_the_same_memory_keep_their_order() {
    where_importing(|device| {
        let bytes = HostBytes::zeroed(64).unwrap();
        let (shared, twin) = (import(device, &bytes), import(device, &bytes));
        let file = File::from_memory(bytes);
        let [one, two, three, four] = [1u8, 2, 3, 4].map(|value| buffer(device, &[value; 64]));
        let (queue, mut chain) = (device.queue(), Chain::new());
        chain.then(|w, s| queue.write(w, s, &one, &file, 0));
        chain.then(|w, s| queue.copy(w, s, &shared, &two));
        chain.then(|w, s| queue.fill(w, s, &shared, &[9]));
        chain.then(|w, s| queue.read(w, s, &file, 0, &three));
        chain.then(|w, s| queue.fill(w, s, &shared, &[8]));
        chain.then(|w, s| queue.copy(w, s, &twin, &four)).wait().unwrap();
        let found = [two, three, four].map(|it| it.to_vec().unwrap());
        assert_eq!(found, [[1; 64], [9; 64], [8; 64]]);
    });
}
