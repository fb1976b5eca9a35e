//! What the kernels of `conformance/kernels/` compute, on the host. Their results show that a
//! driver passes the right grid and arguments in the right order, and nothing about their PTX.

use crate::kernels::{Argument, Launch};
use crate::memory::Memory;
use crate::status::Outcome;

const NAMES: [&str; 8] =
    ["affine", "add", "ids", "increment", "gather", "halve", "churn", "spread"];

/// Does nothing for any other kernel. Each twin's output is its last binding.
pub fn run(memory: &mut Memory, gpu: usize, launch: &Launch) -> Outcome {
    if !NAMES.contains(&&*launch.name) {
        return Ok(());
    }
    let constants = Vec::from_iter(launch.arguments.iter().filter_map(|it| match it {
        Argument::Word(word) => Some(*word),
        Argument::Pointer(_) => None,
    }));
    let [x, y, z] = launch.grid;
    let count = if launch.name == "spread" { 8 } else { x * y * z };
    let bindings = launch.pointers().map(|it| memory.reach(gpu, it, u64::from(count) * 4));
    let bindings = bindings.collect::<Outcome<Vec<_>>>()?;
    for at in 0..count {
        let word = |binding: &*mut u8| binding.cast::<u32>().wrapping_add(at as usize);
        // SAFETY: each binding has `count` words.
        let values = Vec::from_iter(bindings.iter().map(|it| unsafe { word(it).read_unaligned() }));
        let result = match (&*launch.name, &values[..], &constants[..]) {
            ("affine", &[a, _], &[scale, shift]) => a.wrapping_mul(scale).wrapping_add(shift),
            ("add", &[a, b, _], []) => a.wrapping_add(b),
            ("ids", [_], []) => (at / (x * y) * 1000 + at / x % y) * 1000 + at % x,
            ("increment", &[a], []) => a.wrapping_add(1),
            ("gather", [digits @ .., _], []) => digits.iter().fold(0, |all, it| all * 10 + it),
            ("halve", &[a, _], []) => (a as i32 / 2) as u32,
            ("churn", &[a], &[rounds, factor]) => {
                (0..rounds).fold(a, |it, _| (it ^ it >> 13).wrapping_mul(factor))
            }
            ("spread", [_], words) => words[at as usize],
            (name, ..) => panic!("`{name}` is not the conformance suite's kernel of that name"),
        };
        // SAFETY: as above.
        unsafe { word(&bindings[bindings.len() - 1]).write_unaligned(result) };
    }
    Ok(())
}
