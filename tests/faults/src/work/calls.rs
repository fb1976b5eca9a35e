//! Calls of the program, and dispatches of the kernel.

use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use halvik::{Array, Result, Tensor};

use super::{check, size};
use crate::{Files, Station};

/// Rows for `mix`, and what it makes of them.
pub fn mix_sample(random: &mut Rng, rows: usize) -> (Vec<i32>, Vec<i32>) {
    let x: Vec<_> = (0..rows * 16).map(|_| random.i32(-1000..1000)).collect();
    let sums: [i32; 16] = std::array::from_fn(|column| x.iter().skip(column).step_by(16).sum());
    let mixed = |(at, value): (usize, &i32)| {
        value * Files::SCALE[at % 16] + Files::SHIFT[at % 16] + sums[at % 16]
    };
    let y = x.iter().enumerate().map(mixed).collect();
    (x, y)
}

/// Several dispatches over a dynamic shape, with parameters and a transient; blocking or awaited.
pub fn mix([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let (function, rows) = (station.context.function("mix")?, size(random, 11));
    let (x, expected) = mix_sample(random, rows);
    let call = function.input(([rows as u64, 16], &x));
    let y: Vec<i32> =
        if random.bool() { call.run() } else { pollster::block_on(call.run_async()) }?;
    check(&y, &expected)
}

/// Adds 1 to a global. The total must count every call that had ended, and none that hasn't begun.
pub fn count([station, _]: [&Station; 2], _: &mut Rng) -> Result<()> {
    let [begun, ended] = &station.counts;
    begun.fetch_add(1, SeqCst);
    let least = ended.load(SeqCst) + 1;
    let total: Vec<i32> = station.context.function("count")?.input(&[1]).run()?;
    let allowed = least..=begun.load(SeqCst);
    assert!(allowed.contains(&total[0]), "the total is {total:?}, and not in {allowed:?}");
    ended.fetch_add(1, SeqCst);
    Ok(())
}

/// Tensors that don't end on a word.
pub fn narrow([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let bytes = [(); 7].map(|()| random.i8(..));
    let shorts = [(); 3].map(|()| random.i16(..));
    let words = [(); 13].map(|()| random.i32(..));
    let function = station.context.function("narrow")?;
    let (a, b, c): (Vec<i8>, Vec<i16>, Array) =
        function.input(&bytes).input(&shorts).input(&words).run()?;
    check(&a, &bytes.map(|it| it.wrapping_mul(2)))?;
    check(&b, &shorts.map(|it| it.wrapping_mul(2)))?;
    check(c.bytes(), &words.map(|it| u8::from(it < 0)))
}

/// Dispatches that only their tensor orders.
pub fn kernels([station, _]: [&Station; 2], random: &mut Rng) -> Result<()> {
    let mut expected: Vec<_> = (0..size(random, 16)).map(|_| random.u32(..)).collect();
    let x = Tensor::from_slice(&station.device, &[expected.len() as u64], &expected)?;
    for _ in 0..random.u32(2..5) {
        let (workgroups, addend) = (expected.len().div_ceil(64) as u32, random.u32(..));
        station.kernel.dispatch([workgroups, 1, 1], &[addend], &[&x])?;
        expected.iter_mut().for_each(|it| *it = it.wrapping_mul(3).wrapping_add(addend));
    }
    check(&x.to_vec::<u32>()?, &expected)
}
