//! Transfers that wgpu can't do by itself, against the same ones on a `Vec`.

use halvik_hal::{File, HostBytes};

use crate::support::{Chain, assert_same, buffer, noise, on_each_api};

const MIB: usize = 1 << 20;

#[test]
fn every_phase_and_length_leaves_its_neighbours_alone() {
    on_each_api(|device| {
        let (mut model, other) = (noise(MIB, 1), noise(8192, 2));
        let (target, source) = (buffer(device, &model), buffer(device, &other));
        let (queue, mut chain, mut free) = (device.queue(), Chain::new(), 8192usize);
        for length in [1, 2, 3, 4, 5, 8, 11, 513, 4102] {
            for (from, phase) in (0..4).flat_map(|from| (0..4).map(move |to| (from, to))) {
                for operation in 0..if from == 0 { 5 } else { 2 } {
                    let at = free + phase;
                    free = (at + length + 1).next_multiple_of(4);
                    let range = target.range(at as u64, length as u64);
                    let (start, size) = (from as u64, length as u64);
                    let bytes = match operation {
                        0 => other[from..][..length].to_vec(),
                        1 => model[from..][..length].to_vec(),
                        2 => noise(length, at as u64),
                        3 => vec![0; length],
                        _ => vec![0xa5; length],
                    };
                    chain.then(|w, s| match operation {
                        0 => queue.copy(w, s, source.range(start, size), range),
                        1 => queue.copy(w, s, target.range(start, size), range),
                        2 => queue.update(w, s, &bytes, range),
                        _ => queue.fill(w, s, range, &bytes[..1]),
                    });
                    model[at..][..length].copy_from_slice(&bytes);
                }
            }
        }
        chain.wait().unwrap();
        assert_same(&target.to_vec().unwrap(), &model);
        for (offset, length) in [(1, 1), (3, 2), (2, 9), (MIB - 3, 3)] {
            let mut found = vec![0; length];
            target.read(offset as u64, &mut found).unwrap();
            assert_eq!(found, model[offset..][..length]);
        }
    });
}

#[test]
fn wide_patterns_keep_their_phase() {
    on_each_api(|device| {
        for pattern in [&[1, 2][..], &[1, 2, 3, 4], &[1, 2, 3, 4, 5, 6, 7, 8]] {
            let mut model = noise(2000, 3);
            let target = buffer(device, &model);
            let (offset, length) = (35 * pattern.len(), 77 * pattern.len());
            let range = target.range(offset as u64, length as u64);
            Chain::new().then(|w, s| device.queue().fill(w, s, range, pattern)).wait().unwrap();
            model[offset..][..length].copy_from_slice(&pattern.repeat(77));
            assert_same(&target.to_vec().unwrap(), &model);
        }
    });
}

/// The buffer is longer than a software adapter can bind, and than all the staging there may be.
#[test]
fn long_ragged_ranges_stream_through() {
    on_each_api(|device| {
        let mut model = noise(140 * MIB + 3, 4);
        let (target, queue) = (buffer(device, &model), device.queue());
        let range = |offset: usize, length: usize| target.range(offset as u64, length as u64);
        let (mut chain, upload) = (Chain::new(), noise(9 * MIB + 1, 5));
        for (from, to, length) in [(1, 121 * MIB + 2, 17 * MIB + 5), (6, 100 * MIB + 2, 5 * MIB)] {
            chain.then(|w, s| queue.copy(w, s, range(from, length), range(to, length)));
            model.copy_within(from..from + length, to);
        }
        chain.then(|w, s| queue.fill(w, s, range(20 * MIB + 2, 33 * MIB), &[7, 9]));
        model[20 * MIB + 2..][..33 * MIB].copy_from_slice(&[7, 9].repeat(33 * MIB / 2));
        chain.wait().unwrap();
        target.write(60 * MIB as u64 + 3, &upload).unwrap();
        model[60 * MIB + 3..][..upload.len()].copy_from_slice(&upload);

        let mut found = vec![0; model.len() - 1];
        target.read(1, &mut found).unwrap();
        assert_same(&found, &model[1..]);
    });
}

#[test]
fn an_upload_sees_an_earlier_download() {
    on_each_api(|device| {
        let bytes = noise(1001, 6);
        let (first, second) = (buffer(device, &bytes), buffer(device, &[0u8; 1001]));
        let (queue, file) = (device.queue(), File::from_memory(HostBytes::zeroed(1001).unwrap()));
        let mut chain = Chain::new();
        chain.then(|w, s| queue.write(w, s, &first, &file, 0));
        chain.then(|w, s| queue.read(w, s, &file, 0, &second)).wait().unwrap();
        assert_same(&second.to_vec().unwrap(), &bytes);
    });
}
