//! Mutators for formats that are full of offsets, where most insertions ruin the whole file.
//!
//! Each takes what `fuzz_mutator!` gives, and returns the new size.

use std::hash::{DefaultHasher, Hash, Hasher};

use libfuzzer_sys::fuzzer_mutate;

/// The `number`th of the choices that `seed` stands for, below `bound`.
fn choice(seed: u32, number: u8, bound: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    (seed, number).hash(&mut hasher);
    hasher.finish() as usize % bound
}

/// Seven times in eight, mutates a part and leaves the rest where it is.
pub fn mutate_in_place(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    if size == 0 || size > most || choice(seed, 0, 8) == 0 {
        return fuzzer_mutate(data, size, most);
    }
    let start = choice(seed, 1, size);
    let length = (4 << choice(seed, 2, 6)).min(size - start);
    fuzzer_mutate(&mut data[start..][..length], length, length);
    size
}

/// For SPIR-V: mostly swaps one id or opcode for another, which keeps a module readable.
pub fn mutate_words(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let words = data[..size].as_chunks_mut::<4>().0;
    if words.is_empty() || size > most {
        return fuzzer_mutate(data, size, most);
    }
    let at = choice(seed, 3, words.len());
    let word = u32::from_le_bytes(words[at]);
    let other = match choice(seed, 4, 4) {
        0 => word.wrapping_add(choice(seed, 5, 17) as u32).wrapping_sub(8),
        1 => word & !0xffff | choice(seed, 5, 400) as u32,
        2 => u32::from_le_bytes(words[choice(seed, 5, words.len())]),
        _ => return mutate_in_place(data, size, most, seed),
    };
    words[at] = other.to_le_bytes();
    size
}
