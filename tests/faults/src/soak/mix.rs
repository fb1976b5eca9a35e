//! What each thread of the soak does, and the devices that they share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use halvik::hal::{Fence, Timeout};
use halvik::{Code, Registry, Result};
use halvik_soak::injection::{Fault, Injector, Outcome, REFUSABLE, STAGES};
use halvik_soak::process::wait_until;
use halvik_soak::work::{FAILURES, USES, point};
use halvik_soak::{DEVICES, Files, Station};
use parking_lot::Mutex;

use crate::watchdog::Watchdog;

/// How often each kind of work has run.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Shared {
    files: Files,
    registry: Registry,
    /// One on each device, for the whole run, so that what a device or a context leaks adds up.
    lasting: Vec<Arc<Station>>,
    /// Stations that are replaced while other threads use them.
    passing: [Mutex<Option<Arc<Station>>>; 3],
}

impl Shared {
    pub fn new(files: Files) -> Result<Self> {
        let registry = halvik::drivers();
        let open = |uri| Station::new(&registry.open(uri)?, &files).map(Arc::new);
        let lasting = DEVICES.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Self { files, registry, lasting, passing: Default::default() })
    }

    /// Measures the process with only the lasting stations open, and their pools empty.
    pub fn at_rest<T>(&self, measure: impl FnOnce() -> T) -> Result<T> {
        self.passing.iter().for_each(|slot| drop(slot.lock().take()));
        for station in &self.lasting {
            // A call whose time ran out may have left work behind.
            let allocator = station.device.allocator();
            wait_until(|| allocator.statistics().device.in_use() < 4096);
            allocator.trim();
            station.device.check_alive()?;
        }
        Ok(measure())
    }

    fn any(&self, random: &mut Rng) -> Arc<Station> {
        let passing = self.passing.get(random.usize(..6)).and_then(|slot| slot.lock().clone());
        passing.unwrap_or_else(|| self.lasting[random.usize(..3)].clone())
    }
}

pub struct Worker<'a> {
    index: usize,
    random: Rng,
    shared: &'a Shared,
    watchdog: &'a Watchdog,
    injectors: Vec<Injector>,
    pub tally: Tally,
}

impl<'a> Worker<'a> {
    pub fn new(
        index: usize,
        seed: u64,
        shared: &'a Shared,
        watchdog: &'a Watchdog,
    ) -> Result<Self> {
        let random = Rng::with_seed(seed.wrapping_mul(1000).wrapping_add(index as u64));
        let injectors = DEVICES.into_iter().map(Injector::new).collect::<Result<_>>()?;
        Ok(Self { index, random, shared, watchdog, injectors, tally: Tally::new() })
    }

    pub fn run_until(&mut self, end: Duration) {
        while self.watchdog.now() < end {
            let stations = [(); 2].map(|()| self.shared.any(&mut self.random));
            let stations = [&*stations[0], &*stations[1]];
            // Opening a device and compiling for it costs as much as hundreds of the others.
            match self.random.u32(..400) {
                0 => self.attempt("a new device", Self::replace_device),
                1 => self.attempt("a new context", |this| this.replace_context(stations[0])),
                2 => self.attempt("a dropped device", |this| this.drop_device(stations[0])),
                3 => self.attempt("an injected fault", |this| this.inject(stations[0])),
                choice => {
                    let workloads = if choice < 80 { &FAILURES[..] } else { &USES };
                    let (name, workload) = workloads[self.random.usize(..workloads.len())];
                    self.attempt(name, |this| workload(stations, &mut this.random));
                }
            }
        }
    }

    fn attempt(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> Result<()>) {
        let outcome = self.watchdog.watch(self.index, name, || work(self));
        outcome.unwrap_or_else(|error| panic!("{name} failed: {error:?}"));
        *self.tally.entry(name).or_default() += 1;
    }

    fn replace_device(&mut self) -> Result<()> {
        let uris = [DEVICES[0], DEVICES[1], "local-task?workers=3", DEVICES[2]];
        let device = self.shared.registry.open(uris[self.random.usize(..uris.len())])?;
        self.publish(Station::new(&device, &self.shared.files)?);
        Ok(())
    }

    fn replace_context(&mut self, old: &Station) -> Result<()> {
        self.publish(Station::new(&old.device, &self.shared.files)?);
        Ok(())
    }

    fn publish(&mut self, station: Station) {
        let _old = self.shared.passing[self.random.usize(..3)].lock().replace(Arc::new(station));
    }

    /// Drops a device with work running and work blocked, for which `other` waits.
    fn drop_device(&mut self, other: &Station) -> Result<()> {
        let device = self.shared.registry.open(DEVICES[self.random.usize(..3)])?;
        let (buffer, byte) =
            (device.allocator().allocate(<_>::default(), 1 << 20)?, self.random.u8(..));
        let [filled, blocked, downstream] = [point(), point(), point()];
        device.queue().fill(&Fence::new(), &filled, &buffer, &[byte])?;
        device.queue().fill(&point(), &blocked, &buffer, &[!byte])?;
        other.device.queue().barrier(&blocked, &downstream)?;
        drop(device);
        assert!(
            filled.is_reached()? && buffer.to_vec()? == [byte; 1 << 20],
            "running work was lost"
        );
        assert_eq!(downstream.wait(Timeout::Never).map_err(|it| it.code()), Err(Code::Cancelled));
        Ok(())
    }

    fn inject(&mut self, peer: &Station) -> Result<()> {
        let random = &mut self.random;
        let (calls, fault) = match random.bool() {
            true => (&REFUSABLE[..], Fault::Refusal),
            false => (&STAGES[..], Fault::Loss),
        };
        let plan = (calls[random.usize(..calls.len())], random.u32(..16), fault);
        let injector = &self.injectors[random.usize(..3)];
        if injector.run(plan, &self.shared.files, peer, random.u64(..)) != Outcome::Spared {
            *self.tally.entry("an injected fault that struck").or_default() += 1;
        }
        Ok(())
    }
}
