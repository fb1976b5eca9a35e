//! Damaged files give an error or an index whose entries can all be read, and never a panic.

use std::fs;

use halvik_params::{Index, Mode};

use crate::samples::{IRPA, gguf, load, safetensors};

/// How many damaged files are made of each sample.
const ROUNDS: u64 = 10_000;

/// Each sample, and how much of it isn't padding.
fn samples() -> [(Vec<u8>, usize); 3] {
    let whole = |bytes: Vec<u8>| (bytes.clone(), bytes.len());
    let archive = IRPA.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    [(IRPA.to_vec(), archive), whole(gguf(2)), whole(safetensors())]
}

fn check(outcome: halvik_base::Result<Index>) -> bool {
    match &outcome {
        Err(error) => assert!(!error.message().contains(char::is_control), "{error:?}"),
        Ok(index) => index.entries().iter().filter(|it| it.storage().is_ok()).for_each(|entry| {
            let mut tail = vec![0; entry.len().min(64) as usize];
            entry.read(entry.len() - tail.len() as u64, &mut tail).unwrap();
            entry.tensor();
        }),
    }
    outcome.is_ok()
}

fn flip_bits(bytes: &[u8], used: usize, seed: u64) -> Vec<u8> {
    let (mut bytes, mut state) = (bytes.to_vec(), seed);
    for _ in 0..=seed % 4 {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bit = (state >> 33) as usize % (used * 8);
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    bytes
}

#[test]
fn a_file_cut_off_anywhere_is_refused() {
    for (bytes, used) in samples() {
        assert!(check(load(&bytes[..used])));
        (0..used).for_each(|length| assert!(!check(load(&bytes[..length])), "{length} of {used}"));
    }
}

#[test]
fn flipped_bits_are_survived() {
    for (bytes, used) in samples() {
        let loaded =
            (0..ROUNDS).filter(|&seed| check(load(&flip_bits(&bytes, used, seed)))).count();
        assert!((1..ROUNDS as usize).contains(&loaded), "{loaded} loaded");
    }
}

#[test]
fn extreme_numbers_are_survived() {
    for (bytes, used) in samples() {
        for number in [0, 1, u32::MAX.into(), 1 << 40, 1 << 63, u64::MAX - 15, u64::MAX] {
            for at in 0..used - 8 {
                let mut bytes = bytes.clone();
                bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
                check(load(&bytes));
            }
        }
    }
}

#[test]
fn a_damaged_shard_index_is_survived() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.safetensors"), safetensors()).unwrap();
    let open = |bytes: &[u8]| {
        fs::write(folder.path().join("index.json"), bytes).unwrap();
        check(Index::open(folder.path().join("index.json"), Mode::File))
    };
    let index = br#"{"metadata":{},"weight_map":{"x":"a.safetensors","y\n":"a.safetensors"}}"#;
    assert!(open(index));
    (0..index.len()).for_each(|length| assert!(!open(&index[..length])));
    let loaded = (0..ROUNDS).filter(|&seed| open(&flip_bits(index, index.len(), seed))).count();
    assert!((1..ROUNDS as usize).contains(&loaded), "{loaded} loaded");
}

#[test]
fn entries_that_share_text_cannot_multiply_the_memory_used() {
    let (count, text) = (2000_u64, 100_000_u64);
    let numbers = |numbers: &[u64]| numbers.iter().flat_map(|it| it.to_le_bytes()).collect();
    let header = numbers(&[88, 0, 0, count, 96, count * 80, 0, text, 0, 0, 0]);
    let record =
        [numbers(&[76]), vec![2, 0, 0, 0], numbers(&[0, 0, 4, 0, text, 0, 0, 0]), vec![0; 4]];
    let file = [b"IRPA\0\0\0\0".to_vec(), header, record.concat().repeat(count as usize)].concat();
    assert!(load(&file).unwrap_err().message().contains("add up to more than the file"));
}

#[test]
fn a_file_that_shrinks_after_it_was_opened_gives_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), safetensors()).unwrap();
    let index = Index::open(file.path(), Mode::File).unwrap();
    file.as_file().set_len(8).unwrap();
    assert!(index.get("x").unwrap().to_vec().unwrap_err().message().contains("cut short"));
}
