//! Semaphores and fences, with no device.

use std::time::Duration;

use super::*;

pub(super) const CHECKS: &[Check] = &[
    ("semaphore: racing signals wake each waiter, and never lower the value", || {
        let steps = Semaphore::new(0);
        let reaches = |value| {
            steps.wait(value, Timeout::Never).unwrap();
            assert!(steps.query().unwrap() >= value);
        };
        race([
            &|| reaches(1),
            &|| reaches(2),
            &|| assert!(steps.signal(1).is_ok() || steps.query().unwrap() == 2),
            &|| steps.signal(2).unwrap(),
        ]);
        assert_eq!(steps.query().unwrap(), 2);
    }),
    ("semaphore: of racing failures, every waiter gets the first", || {
        let fence = point();
        let agrees = |outcome: Result<()>| {
            assert_eq!(outcome.unwrap_err().message(), fence.is_reached().unwrap_err().message());
        };
        race([
            &|| agrees(wait(&fence)),
            &|| agrees(awaited(&fence)),
            &|| fence.fail(cause("one")),
            &|| fence.fail(cause("two")),
        ]);
    }),
    ("semaphore: a wait for all needs both signals, and a wait for any needs one", || {
        let [a, b, never] = [point(), point(), point()];
        race([
            &|| wait(&Fence::join([&a, &b])).unwrap(),
            &|| awaited(&Fence::join([&a, &b])).unwrap(),
            &|| Fence::join([&a, &b, &never]).wait_any(Timeout::Never).unwrap(),
            &|| a.signal().unwrap(),
            &|| b.signal().unwrap(),
        ]);
    }),
    ("semaphore: a wait that times out takes no other waiter with it", || {
        let fence = point();
        let timed = || match fence.wait(Duration::from_millis(50)) {
            Ok(()) => assert!(fence.is_reached().unwrap()),
            Err(error) => assert_eq!(error.code(), Code::DeadlineExceeded),
        };
        race([&timed, &|| wait(&fence).unwrap(), &|| fence.signal().unwrap()]);
    }),
];
