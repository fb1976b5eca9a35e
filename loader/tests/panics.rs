//! A driver's panic stops at the C table, and becomes an error or a lost device.

use std::time::Duration;

use halvik_driver_api::{
    Device, DeviceInfo, DeviceKind, DeviceListing, Driver, Host, OpenRequest, Result, Submission,
    plugin,
};
use halvik_hal::{BufferParams, Code, Fence, Semaphore};
use halvik_loader::Registry;

/// Only bounds a hang.
const PATIENCE: Duration = Duration::from_secs(60);

/// Panics in the place that its option `in` names.
struct Panicky;

struct PanickyDevice {
    place: String,
    host: Host,
}

impl Driver for Panicky {
    type Device = PanickyDevice;

    fn name(&self) -> &str {
        "panicky"
    }

    fn description(&self) -> &str {
        "Panics"
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        panic!("planted in devices")
    }

    fn open(&self, request: &OpenRequest) -> Result<PanickyDevice> {
        let device = PanickyDevice {
            place: request.option("in").unwrap().to_owned(),
            host: request.host.clone(),
        };
        device.reach("open");
        Ok(device)
    }
}

impl PanickyDevice {
    fn reach(&self, place: &str) {
        assert!(self.place != place, "planted in {place}");
    }
}

impl Device for PanickyDevice {
    type Buffer = ();
    type Executable = ();

    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("Panicky", DeviceKind::Other, 1 << 20)
    }

    fn allocate(&self, _size: u64) -> Result<()> {
        self.reach("allocate");
        Ok(())
    }

    fn submit(&self, submission: Submission<Self>) {
        self.reach("submit");
        let (host, guarded) = (self.host.clone(), self.place == "worker");
        let work = move || {
            let _held = submission;
            panic!("planted in worker");
        };
        std::thread::spawn(move || if guarded { drop(host.guard(work)) } else { work() });
    }

    fn trim(&self) {
        self.reach("trim");
    }
}

impl Drop for PanickyDevice {
    fn drop(&mut self) {
        self.reach("drop");
    }
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register(plugin!(Panicky)).unwrap();
    registry
}

#[test]
fn a_panic_before_there_is_a_device_is_an_error() {
    let listing = registry().driver("panicky").unwrap().devices().unwrap_err();
    assert!(listing.message().contains("planted in devices"), "{listing}");
    let opening = registry().open("panicky?in=open").unwrap_err();
    assert!(opening.message().contains("planted in open"), "{opening}");
}

#[test]
fn a_panic_with_a_submission_loses_the_device_and_fails_all_its_work() {
    for (place, cause) in [
        ("submit", "planted in submit"),
        ("worker", "planted in worker"),
        ("unguarded", "a thread of the driver panicked"),
    ] {
        let device = registry().open(&format!("panicky?in={place}")).unwrap();
        let buffer = device.allocator().allocate(BufferParams::default(), 4).unwrap();
        let [never, blocked, running, later] = [(); 4].map(|()| Semaphore::new(0).at(1));
        device.queue().fill(&never, &blocked, &buffer, &[0]).unwrap();
        device.queue().fill(&Fence::new(), &running, &buffer, &[0]).unwrap();
        let mut errors = vec![running.wait(PATIENCE), blocked.wait(PATIENCE), device.check_alive()];
        device.queue().barrier(&Fence::new(), &later).unwrap();
        errors.push(later.wait(PATIENCE));
        for error in errors.into_iter().map(Result::unwrap_err) {
            assert_eq!(error.code(), Code::Unavailable, "{place}: {error}");
            assert!(error.message().contains(cause), "{place}: {error}");
        }
    }
}

#[test]
fn a_panic_in_any_other_call_loses_the_device() {
    let device = registry().open("panicky?in=allocate").unwrap();
    let error = device.allocator().allocate(BufferParams::default(), 4).unwrap_err();
    assert!(error.message().contains("planted in allocate"), "{error}");
    assert!(device.check_alive().is_err());

    let device = registry().open("panicky?in=trim").unwrap();
    device.allocator().trim();
    assert!(device.check_alive().unwrap_err().message().contains("planted in trim"));
}

#[test]
fn a_panic_while_closing_leaves_the_driver_usable() {
    let registry = registry();
    drop(registry.open("panicky?in=drop").unwrap());
    registry.open("panicky?in=nowhere").unwrap().check_alive().unwrap();
}
