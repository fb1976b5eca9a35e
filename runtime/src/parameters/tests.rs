//! What can't be seen from the command line: addresses, ordering, and parameters in memory.

use halvik_base::{Code, Result, error};
use halvik_hal::{BufferParams, BufferUsage, Device, Fence, MemoryType, Semaphore, Timeout};
use halvik_vm as vm;

use super::scopes::Shortfall;
use super::transfer::{Transfers, in_place};
use super::{Entry, FileHandle, Index, Mode, Provider, Scopes};
use crate::analysis::requests::{Span, spans};

fn device() -> Device {
    crate::drivers().open("local-sync").unwrap()
}

fn span(key: &str, offset: u64, buffer_offset: u64, length: u64) -> Span {
    Span { key: key.into(), offset, buffer_offset, length, may_be_whole: false }
}

/// Gathers one span into a buffer of 0xEE that has three bytes more.
fn gathered(entry: &Entry, span: &Span) -> Vec<u8> {
    let (device, wait, done) = (device(), Fence::new(), Semaphore::new(0).at(1));
    let before = vec![0xEE; (span.buffer_offset + span.length) as usize + 3];
    let buffer = device.allocator().allocate_with(BufferParams::default(), &before).unwrap();
    let queue = device.queue();
    let mut transfers = Transfers::new(&queue, &wait);
    transfers.read(entry, span, &buffer).unwrap();
    transfers.finish(&done).unwrap();
    done.wait(Timeout::Never).unwrap();
    buffer.to_vec().unwrap()
}

#[test]
fn only_aligned_constants_in_memory_are_used_in_place() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let (path, mut index) = (folder.path().join("a.irpa"), Index::new());
    index.add(Entry::from_memory("a", [7; 256])).unwrap();
    index.save(&path).unwrap();
    let usage = BufferUsage::DEFAULT | BufferUsage::SHARING_IMMUTABLE;
    let constant = BufferParams::new(MemoryType::DEVICE_LOCAL, usage);
    let entry = |mode| Index::open(&path, mode).unwrap().entries()[0].clone();

    for mode in [Mode::Map, Mode::Preload] {
        let entry = entry(mode);
        let buffer = in_place(&device, constant, &entry, &span("a", 64, 0, 100)).unwrap();
        assert_eq!(device.allocator().statistics().device.allocated, 0);
        assert!(in_place(&device, constant, &entry, &span("a", 2, 0, 100)).is_none());
        drop(entry);
        assert_eq!(buffer.to_vec().unwrap(), [7; 100]);
    }
    for mode in [Mode::File, Mode::Async, Mode::Writable] {
        assert!(in_place(&device, constant, &entry(mode), &span("a", 0, 0, 256)).is_none());
    }
}

#[test]
fn any_part_of_a_splat_lands_at_any_offset() {
    let counting: Vec<u8> = (1..=16).collect();
    let patterns = [1, 2, 4, 8, 16].map(|length| &counting[..length]);
    for pattern in patterns.into_iter().chain([&[5, 6, 5, 6][..]]) {
        let entry = Entry::splat("a", pattern, 1024).unwrap();
        for (offset, at, length) in [(0, 0, 1024), (8, 16, 64), (3, 0, 8), (0, 1, 8), (0, 0, 301)] {
            let mut expected = vec![0xEE; at];
            expected.extend((offset..offset + length).map(|it| pattern[it % pattern.len()]));
            expected.extend([0xEE; 3]);
            let span = span("a", offset as u64, at as u64, length as u64);
            assert_eq!(gathered(&entry, &span), expected, "{pattern:?} from {offset} to {at}");
        }
    }
}

#[test]
fn memory_is_gathered_across_pieces() {
    let bytes = (0..251).collect::<Vec<u8>>().repeat(70_000);
    let length = bytes.len() as u64;
    let handles =
        [FileHandle::from_memory(bytes.clone()), FileHandle::from_writable_memory(bytes.clone())];
    for handle in handles {
        let entry = Entry::from_handle("a", &handle, 2, length - 2).unwrap();
        let found = gathered(&entry, &span("a", 5, 1, length - 7));
        assert!(found == [&[0xEE], &bytes[7..], &[0xEE; 3]].concat());
    }
}

#[test]
fn many_files_are_gathered_even_to_another_device() {
    let (here, there, file) = (device(), device(), tempfile::NamedTempFile::new().unwrap());
    let bytes: Vec<u8> = (0..100).collect();
    std::fs::write(&file, &bytes).unwrap();
    for owner in [&here, &there] {
        let buffer = owner.allocator().allocate_with(BufferParams::default(), &[0; 100]).unwrap();
        let (queue, wait, done) = (here.queue(), Fence::new(), Semaphore::new(0).at(1));
        let mut transfers = Transfers::new(&queue, &wait);
        for at in 0..100 {
            let handle = FileHandle::open(&file, Mode::Async).unwrap();
            let entry = Entry::from_handle("a", &handle, at, 1).unwrap();
            transfers.read(&entry, &span("a", 0, at, 1), &buffer).unwrap();
        }
        transfers.finish(&done).unwrap();
        done.wait(Timeout::Never).unwrap();
        assert_eq!(buffer.to_vec().unwrap(), bytes);
    }
}

#[test]
fn a_scatter_follows_its_wait_and_its_failure() {
    let handle = FileHandle::from_writable_memory([0; 6]);
    let (device, entry) = (device(), Entry::from_handle("a", &handle, 1, 5).unwrap());
    let buffer = device.allocator().allocate_with(BufferParams::default(), &[9; 3]).unwrap();
    let queue = device.queue();
    let scatter = || {
        let (wait, done) = (Semaphore::new(0).at(1), Semaphore::new(0).at(1));
        let mut transfers = Transfers::new(&queue, &wait);
        transfers.write(&buffer, &entry, 1).unwrap();
        transfers.finish(&done).unwrap();
        (wait, done)
    };

    let (wait, done) = scatter();
    wait.fail(error!(Aborted, "upstream"));
    assert_eq!(done.wait(Timeout::Never).unwrap_err().code(), Code::Aborted);
    assert_eq!(entry.to_vec().unwrap(), [0; 5]);

    let (wait, done) = scatter();
    buffer.write(0, &[1, 2, 3]).unwrap();
    wait.signal().unwrap();
    done.wait(Timeout::Never).unwrap();
    assert_eq!(entry.to_vec().unwrap(), [0, 1, 2, 3, 0]);
}

#[test]
fn providers_are_asked_in_order() {
    struct Zeros;
    impl Provider for Zeros {
        fn find(&self, key: &str) -> Result<Option<Entry>> {
            halvik_base::ensure!(key != "broken", Unavailable, "the store is down");
            Entry::splat(key, &[0], 1).map(Some)
        }
    }
    let (mut scopes, mut index) = (Scopes::default(), Index::new());
    index.add(Entry::from_memory("a", [1])).unwrap();
    scopes.add(Some("model"), index);
    scopes.add(Some("model"), Zeros);
    let find = |scope, key| {
        scopes.find(
            scope,
            &[span(key, 0, 0, 1)],
            &super::fit::Fit::of(&[]),
            &mut Shortfall::default(),
        )
    };

    assert_eq!(find("model", "a").unwrap().unwrap()[0].to_vec().unwrap(), [1]);
    assert_eq!(find("model", "b").unwrap().unwrap()[0].to_vec().unwrap(), [0]);
    assert_eq!(find("model", "broken").unwrap_err().code(), Code::Unavailable);
    assert!(find("", "a").unwrap().is_none());
}

#[test]
fn the_keys_of_one_request_are_limited_to_256_mib() {
    let module =
        vm::NativeModule::<()>::builder("test", 0)
            .function("spans", "0rrr_v", |(), call| spans(call).map(drop));
    let mut context = vm::Context::new();
    context.add_native(&module.build().unwrap(), ());
    let function = context.function("test.spans").unwrap();
    // Each key starts where the text of 1 MiB does.
    let mut read = |count: usize, length: u32| {
        let keys = [0, length].map(u32::to_le_bytes).concat().repeat(count);
        let tables = [keys, vec![b'k'; 1 << 20], vec![0; 24 * count]];
        let arguments = tables.map(|bytes| vm::Value::from(vm::Buffer::from(bytes)));
        context.call(&function, &arguments).map(drop).map_err(|error| error.code())
    };
    assert_eq!(read(2, 1 << 20), Ok(()));
    assert_eq!(read(257, 1 << 20), Err(Code::ResourceExhausted));
    // The limit itself is allowed, so this key fails only for reaching past the text.
    assert_eq!(read(1, 256 << 20), Err(Code::OutOfRange));
    assert_eq!(read(1, (256 << 20) + 1), Err(Code::ResourceExhausted));
}
