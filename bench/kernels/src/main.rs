//! Runs each kernel on two devices, checks that they agree, and times them in turns.
//!
//! `halvik-bench-kernels DEVICE PEER ROUNDS [KERNEL...]` prints a line of JSON for each kernel.

mod cases;
mod plain;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use halvik::hal::{Device, Timeout};
use halvik::{Kernel, Result, Tensor};
use halvik_base::{bail, ensure, error};
use serde_json::json;

use crate::cases::{CASES, Case, Words};

/// How long each side runs in a round.
const TURN: Duration = Duration::from_millis(100);

/// A kernel and its buffers, on one device.
struct Loaded {
    kernel: Kernel,
    tensors: Vec<Tensor>,
    workgroups: [u32; 3],
}

impl Loaded {
    fn new(device: &Device, case: &Case, buffers: &[Vec<u32>]) -> Result<Self> {
        let opaque = "*32".parse()?;
        let bytes =
            |words: &[u32]| words.iter().flat_map(|it| it.to_ne_bytes()).collect::<Vec<_>>();
        let tensors = buffers
            .iter()
            .map(|it| Tensor::from_bytes(device, &[it.len() as u64], opaque, &bytes(it)));
        Ok(Self {
            kernel: Kernel::builder(case.source).label(case.name).build(device)?,
            tensors: tensors.collect::<Result<_>>()?,
            workgroups: case.workgroups,
        })
    }

    fn run(&self) -> Result<()> {
        let tensors: Vec<_> = self.tensors.iter().collect();
        self.kernel.dispatch(self.workgroups, &[], &tensors)?.wait(Timeout::Never)
    }

    fn first_result(&self) -> Result<Vec<u32>> {
        self.run()?;
        self.tensors[self.tensors.len() - 1].to_vec()
    }
}

fn check(case: &Case, found: &[u32], expected: &[u32]) -> Result<()> {
    let agree = |(found, expected): &(&u32, &u32)| match case.words {
        Words::Floats => {
            let (found, expected) = (f32::from_bits(**found), f32::from_bits(**expected));
            (found - expected).abs() <= 1e-4 * expected.abs().max(1.0)
        }
        Words::Integers | Words::Chaotic => found == expected,
    };
    let wrong = found.iter().zip(expected).filter(|pair| !agree(pair)).count();
    let allowed = if case.words == Words::Chaotic { found.len() / 200 } else { 0 };
    ensure!(wrong <= allowed, Internal, "{wrong} of {} results differ", found.len());
    Ok(())
}

/// Adds the nanoseconds of each run in one turn, after one run that warms the caches.
fn take_turn(samples: &mut Vec<u64>, mut run: impl FnMut() -> Result<()>) -> Result<()> {
    run()?;
    let began = Instant::now();
    while began.elapsed() < TURN {
        let start = Instant::now();
        run()?;
        samples.push(start.elapsed().as_nanos() as u64);
    }
    Ok(())
}

fn measure(case: &Case, device: &Device, peer: &Device, rounds: u32) -> Result<()> {
    let buffers = case.buffers();
    let (ours, theirs) = (Loaded::new(device, case, &buffers)?, Loaded::new(peer, case, &buffers)?);
    let expected = theirs.first_result()?;
    check(case, &ours.first_result()?, &expected)?;
    let [mut ours_ns, mut peer_ns, mut rust_ns] = [const { Vec::new() }; 3];
    for _ in 0..rounds {
        take_turn(&mut ours_ns, || ours.run())?;
        take_turn(&mut peer_ns, || theirs.run())?;
        if case.name == "stream" {
            check(case, &plain::stream(&buffers[0], &buffers[1], TURN, &mut rust_ns), &expected)?;
        }
    }
    let line = json!({
        "name": case.name, "peer": peer.info().name,
        "ours_ns": ours_ns, "peer_ns": peer_ns, "rust_ns": rust_ns,
    });
    println!("{line}");
    Ok(())
}

fn run(arguments: &[String]) -> Result<()> {
    let [device, peer, rounds, names @ ..] = arguments else {
        bail!(InvalidArgument, "expected DEVICE PEER ROUNDS [KERNEL...]");
    };
    let rounds = rounds.parse().map_err(|e| error!(InvalidArgument, "rounds `{rounds}`: {e}"))?;
    let known: Vec<_> = CASES.iter().map(|case| case.name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(NotFound, "there is no kernel `{name}`; there are {}", known.join(", "));
    }
    let drivers = halvik::drivers();
    let (device, peer) = (drivers.open(device)?, drivers.open(peer)?);
    let chosen =
        CASES.iter().filter(|case| names.is_empty() || names.iter().any(|it| it == case.name));
    for case in chosen {
        measure(case, &device, &peer, rounds).map_err(|error| error.context(case.name))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let result = run(&std::env::args().skip(1).collect::<Vec<_>>());
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
