//! The order of queue operations, and how they end when something else does.

use super::*;

pub(super) const CHECKS: &[Check] = &[
    ("queue: a full backlog lets its thread go on, whenever its gate is opened", || {
        let (device, steps) = (open("local-task", &[]), Semaphore::new(0));
        // Each holds so much that five fill the backlog.
        let produce = || {
            for step in 1..=7 {
                let buffer =
                    device.allocator().allocate(BufferParams::default(), 16 << 20).unwrap();
                let (from, to) = (steps.at(step), steps.at(step + 1));
                device.queue().fill(&from, &to, buffer.range(0, 256 << 10), &[1]).unwrap();
            }
        };
        race([&produce, &|| steps.signal(1).unwrap()]);
        wait(&steps.at(8)).unwrap();
    }),
    ("queue: a chain that several threads submit runs in the order of its semaphore", || {
        let (device, steps) = (any_device(), Semaphore::new(0));
        let (queue, all) = (device.queue(), bytes(&device, &[1, 0, 0, 0]));
        let step = |n| {
            queue
                .copy(&steps.at(n), &steps.at(n + 1), all.range(n - 1, 1), all.range(n, 1))
                .unwrap();
        };
        race([&|| step(1), &|| step(2), &|| step(3), &|| steps.signal(1).unwrap()]);
        wait(&steps.at(4)).unwrap();
        assert_eq!(all.to_vec().unwrap(), [1; 4]);
    }),
    ("queue: work needs each of its waits, whether they are met or promised", || {
        let (device, [first, second, done]) = (any_device(), [point(), point(), point()]);
        let (queue, source, target) =
            (device.queue(), bytes(&device, &[0; 2]), bytes(&device, &[0; 2]));
        race([
            &|| queue.fill(&now(), &first, source.range(0, 1), &[1]).unwrap(),
            &|| source.write(1, &[2]).and_then(|()| second.signal()).unwrap(),
            &|| queue.copy(&Fence::join([&first, &second]), &done, &source, &target).unwrap(),
        ]);
        wait(&done).unwrap();
        assert_eq!(target.to_vec().unwrap(), [1, 2]);
    }),
    ("queue: order holds from a device, through a host call, to another device", || {
        let (here, there, steps) = (any_device(), any_device(), Semaphore::new(0));
        let [source, staged, target] = [&here, &there, &there].map(|it| bytes(it, &[0]));
        let call = || {
            let (source, staged) = (source.clone(), staged.clone());
            let carry = move || staged.write(0, &source.to_vec()?);
            here.queue().host_call(&steps.at(1), &steps.at(2), carry).unwrap();
        };
        race([&|| here.queue().fill(&now(), &steps.at(1), &source, &[7]).unwrap(), &call, &|| {
            there.queue().copy(&steps.at(2), &steps.at(3), &staged, &target).unwrap()
        }]);
        wait(&steps.at(3)).unwrap();
        assert_eq!(target.to_vec().unwrap(), [7]);
    }),
    ("queue: a failed wait stops work, and reaches its signal, whenever it comes", || {
        let (device, [met, failed, never, middle, done]) =
            (any_device(), [(); 5].map(|()| point()));
        let (queue, buffer) = (device.queue(), bytes(&device, &[0]));
        let waits = Fence::join([&met, &failed, &never].into_iter().take(2 + pick(2)));
        race([
            &|| queue.fill(&waits, &middle, &buffer, &[1]).unwrap(),
            &|| queue.host_call(&middle, &done, || panic!("it ran")).unwrap(),
            &|| met.signal().unwrap(),
            &|| failed.fail(cause("upstream")),
        ]);
        assert_eq!(wait(&done).unwrap_err().message(), "upstream");
        assert_eq!(buffer.to_vec().unwrap(), [0]);
    }),
    ("queue: work that started before its wait was met fails when that work does", || {
        let (device, [first, second, done]) = (open("in-order", &[]), [point(), point(), point()]);
        let (queue, buffer) = (device.queue(), bytes(&device, &[0]));
        device.query("model", "fail");
        race([
            &|| queue.fill(&now(), &first, &buffer, &[1]).unwrap(),
            &|| queue.barrier(&first, &second).unwrap(),
            &|| queue.fill(&second, &done, &buffer, &[2]).unwrap(),
        ]);
        assert!(wait(&done).unwrap_err().message().contains("the device gave up"));
    }),
    ("queue: a loss at any moment ends every wait", || {
        let (device, [first, second, blocked]) = (open("in-order", &[]), [(); 3].map(|()| point()));
        let (queue, buffer) = (device.queue(), bytes(&device, &[0]));
        let is_loss = |error: Error| assert!(error.message().contains("unplugged"), "{error}");
        let chain = || {
            queue.fill(&now(), &first, &buffer, &[1]).unwrap();
            queue.fill(&first, &second, &buffer, &[2]).unwrap();
            wait(&second).unwrap_or_else(is_loss);
        };
        let block = || queue.barrier(&point(), &blocked).unwrap();
        race([&chain, &block, &|| assert!(device.query("model", "lose").is_some())]);
        is_loss(wait(&blocked).unwrap_err());
    }),
    ("queue: dropping a device ends its work, which has run unless it was cancelled", || {
        let (device, [gate, first, done]) = (any_device(), [point(), point(), point()]);
        let buffer = bytes(&device, &[0]);
        device.queue().host_call(&gate, &first, || Ok(())).unwrap();
        device.queue().fill(&first, &done, &buffer, &[1]).unwrap();
        let opener = thread::spawn(move || gate.signal().unwrap());
        drop(device);
        match done.is_reached() {
            Ok(reached) => assert!(reached && buffer.to_vec().unwrap() == [1]),
            Err(error) => {
                assert!(error.code() == Code::Cancelled && buffer.to_vec().unwrap() == [0])
            }
        }
        opener.join().unwrap();
    }),
    ("queue: dropping a device finishes all that running work releases", || {
        let (device, steps) = (any_device(), Semaphore::new(0));
        let (queue, buffer) = (device.queue(), bytes(&device, &[0]));
        let (written, read) = twice(point());
        queue.fill(&steps.at(1), &written, &buffer, &[1]).unwrap();
        queue.host_call(&now(), &steps.at(1), || Ok(())).unwrap();
        queue.host_call(&now(), &steps.at(2), move || wait(&read)).unwrap();
        queue.barrier(&steps.at(2), &steps.at(3)).unwrap();
        drop((queue, device));
        assert_eq!(steps.query().unwrap(), 3);
    }),
    ("queue: the last handle to a device can go on any of its threads", || {
        let (device, [first, done]) = (any_device(), [point(), point()]);
        let (held, buffer) = (device.clone(), bytes(&device, &[0]));
        let call = move || held.check_alive();
        device.queue().host_call(&now(), &first, call).unwrap();
        device.queue().fill(&first, &done, &buffer, &[1]).unwrap();
        drop((device, buffer));
        wait(&done).unwrap();
    }),
    ("queue: host calls can wait for each other", || {
        let (queue, done) = (open("local-sync", &[]).queue(), [point(), point()]);
        let (a, b) = twice(Semaphore::new(0));
        let (a, b) =
            (move || wait(&a.at(1)).and(a.signal(2)), move || b.signal(1).and(wait(&b.at(2))));
        queue.host_call(&now(), &now(), || Ok(())).unwrap();
        queue.host_call(&now(), &done[0], a).unwrap();
        queue.host_call(&now(), &done[1], b).unwrap();
        wait(&Fence::join(&done)).unwrap();
    }),
];
