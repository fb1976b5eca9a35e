//! The pool behind `allocate` and `alloca`.

use halvik_hal::{BufferUsage, MappingMode, MemoryAccess, MemoryType};

use super::*;

fn in_use(device: &Device) -> u64 {
    device.allocator().statistics().device.in_use()
}

pub(super) const CHECKS: &[Check] = &[
    ("memory: pipelines of transients share the pool, and never their bytes", || {
        let device = any_device();
        let (queue, results) = (device.queue(), bytes(&device, &[0; 2]));
        let pipeline = |index: u8| {
            let steps = Semaphore::new(0);
            let at = |value| steps.at(value);
            let transient = queue.alloca(&at(0), &at(1), BufferParams::default(), 1).unwrap();
            queue.fill(&at(1), &at(2), &transient, &[index + 1]).unwrap();
            queue.copy(&at(2), &at(3), &transient, results.range(index.into(), 1)).unwrap();
            queue.dealloca(&at(3), &at(4), &transient).unwrap();
            wait(&at(4)).unwrap();
        };
        race([&|| pipeline(0), &|| pipeline(1), &|| device.allocator().trim()]);
        assert_eq!((results.to_vec().unwrap(), in_use(&device)), (vec![1, 2], 2));
    }),
    ("memory: work that no semaphore orders with its alloca or dealloca harms no other", || {
        let (device, [gate, bound, filled, freed]) = (any_device(), [(); 4].map(|()| point()));
        let queue = device.queue();
        let transient = queue.alloca(&gate, &bound, BufferParams::default(), 1).unwrap();
        let reuse = || {
            queue.dealloca(&now(), &freed, &transient).and_then(|()| wait(&freed)).unwrap();
            let next = bytes(&device, &[2]);
            wait(&filled).unwrap_or_else(|it| assert_eq!(it.code(), Code::FailedPrecondition));
            assert_eq!(next.to_vec().unwrap(), [2]);
        };
        let fill = || queue.fill(&now(), &filled, &transient, &[1]).unwrap();
        race([&|| gate.signal().unwrap(), &fill, &reuse]);
        wait(&bound).unwrap();
        assert_eq!(in_use(&device), 0);
    }),
    ("memory: the trimmer races with reuse, and ends with its device", || {
        let device = open("local-sync", &[]);
        let cycle = || drop(device.allocator().allocate(BufferParams::default(), 8 << 20).unwrap());
        race([&cycle, &|| (0..2).for_each(|_| cycle())]);
        while pick(4) > 0 {
            thread::yield_now();
        }
        let allocator = device.allocator().clone();
        drop(device);
        assert_eq!(allocator.statistics().cached, 0);
    }),
    ("memory: a mapping shows the work that it races with, and undoes none", || {
        let (device, done) = (any_device(), point());
        let params = BufferParams::new(MemoryType::DEVICE_LOCAL, BufferUsage::all());
        let buffer = device.allocator().allocate_with(params, &[0; 3]).unwrap();
        let map = || {
            let mut mapping = buffer.map(MappingMode::Persistent, MemoryAccess::ALL).unwrap();
            let mut found = [0; 3];
            mapping.write(0, &[1]).and_then(|()| mapping.write(2, &[3])).unwrap();
            wait(&done).and_then(|()| mapping.read(0, &mut found)).unwrap();
            assert_eq!(found, [1, 2, 3]);
        };
        race([&map, &|| device.queue().fill(&now(), &done, buffer.range(1, 1), &[2]).unwrap()]);
        assert_eq!(buffer.to_vec().unwrap(), [1, 2, 3]);
    }),
    ("memory: work has given its buffers back by the time that it signals", || {
        let (device, [gate, done]) = (any_device(), [point(), point()]);
        device.queue().fill(&gate, &done, &bytes(&device, &[0]), &[1]).unwrap();
        let check = || assert_eq!(wait(&done).map(|()| in_use(&device)).unwrap(), 0);
        race([&|| gate.signal().unwrap(), &check]);
    }),
];
