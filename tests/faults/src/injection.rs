//! Runs every workload on a new device that is to fail, and checks what is left afterwards.

use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use halvik::hal::Driver;
use halvik::{Code, Device, Result};
use halvik_conformance::Interceptor;
pub use halvik_conformance::{Call, Fault};

use crate::process::wait_until;
use crate::work::USES;
use crate::{Files, Station};

/// The calls that can be refused.
pub const REFUSABLE: [Call; 4] = [Call::Allocate, Call::Import, Call::Load, Call::Submit];
/// The calls in which a device can be lost.
pub const STAGES: [Call; 6] =
    [Call::Allocate, Call::Load, Call::Submit, Call::Submitted, Call::Wait, Call::Free];

/// How a run with a fault went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There were too few such calls for the fault to strike.
    Spared,
    /// It struck, and still every result was right.
    Absorbed,
    /// It struck, and came out as an error.
    Reported,
}

/// A driver with an interceptor on it.
pub struct Injector {
    driver: Driver,
    interceptor: &'static Interceptor,
}

impl Injector {
    /// For the driver with this name.
    pub fn new(name: &str) -> Result<Self> {
        let (driver, interceptor) = Interceptor::insert(&halvik::drivers().driver(name)?)?;
        Ok(Self { driver, interceptor })
    }

    /// Has `fault` strike at the `call` after `skipped` others. `peer` is a healthy station.
    ///
    /// # Panics
    /// If a value is wrong, the error lacks its cause, a device that only refused a call doesn't
    /// work afterwards, or anything leaks.
    pub fn run(
        &self,
        (call, skipped, fault): (Call, u32, Fault),
        files: &Files,
        peer: &Station,
        seed: u64,
    ) -> Outcome {
        let what = format!("{fault:?} at {call:?} {skipped} on {}", self.driver.name());
        let device = self.driver.open(0, &[]).expect("the device opens");
        self.interceptor.plant(call, skipped, fault);
        let result = tour(&device, files, peer, seed);
        let outcome = match (self.interceptor.withdraw(), result) {
            (true, result) => result.map(|()| Outcome::Spared).expect(&what),
            (false, Ok(())) => Outcome::Absorbed,
            (false, Err(error)) => {
                let is_loss = error.code() == Code::Unavailable;
                let says = error.message().contains("planted") && is_loss == (fault == Fault::Loss);
                assert!(says, "{what} gave {error:?}");
                Outcome::Reported
            }
        };
        if fault == Fault::Refusal {
            let statistics = || device.allocator().statistics();
            wait_until(|| statistics().device.in_use() + statistics().host.in_use() == 0);
            if outcome == Outcome::Reported {
                tour(&device, files, peer, seed).expect(&what);
            }
        }
        drop(device);
        wait_until(|| self.interceptor.is_closed());
        assert_eq!(
            self.interceptor.objects.load(SeqCst),
            0,
            "{what} leaked buffers or executables"
        );
        outcome
    }
}

fn tour(device: &Device, files: &Files, peer: &Station, seed: u64) -> Result<()> {
    let (station, mut random) = (Station::new(device, files)?, Rng::with_seed(seed));
    USES.iter().try_for_each(|(_, workload)| {
        // A buffer from the pool would spare the driver an allocation.
        device.allocator().trim();
        workload([&station, peer], &mut random)
    })
}
