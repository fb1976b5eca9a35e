//! Past a limit a file is refused at once, and up to it, read.

use std::fs::File;
use std::io::Write;

use halvik_base::{Code, Result};
use halvik_params::{Entry, Index, Mode};

use crate::samples::{IRPA, gguf, load, text};

#[track_caller]
fn assert_over(outcome: Result<impl std::fmt::Debug>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.code() == Code::ResourceExhausted && error.message().contains(words),
        "{error:?}"
    );
}

fn with_number(file: &[u8], at: usize, number: u64) -> Vec<u8> {
    [&file[..at], &number.to_le_bytes(), &file[at + 8..]].concat()
}

#[test]
fn too_many_entries() {
    // Zeros are valid GGUF tensors and keys, so a large file of them would be read to its end.
    assert_over(load(&with_number(&gguf(1), 8, 1 << 40)), "1099511627776 tensors; the limit is");
    assert_over(load(&with_number(&gguf(1), 16, 1 << 40)), "keys of metadata");
    assert_over(load(&with_number(IRPA, 32, 1 << 40)), "entries; the limit is 2097152");
}

#[test]
fn arrays_nested_too_deep() {
    let index = load(&gguf(128)).unwrap();
    assert_eq!(index.get("plain").unwrap().tensor().unwrap().shape(), [2, 3]);
    assert_eq!(index.get("blocks").unwrap().to_vec().unwrap(), (24..58).collect::<Vec<u8>>());
    assert_over(load(&gguf(129)), "129 levels of arrays");
}

#[test]
fn too_many_dimensions() {
    let file = |rank| {
        let shape = vec![0; rank];
        text(&format!(r#"{{"x":{{"dtype":"U8","shape":{shape:?},"data_offsets":[0,0]}}}}"#))
    };
    assert_eq!(load(&file(128)).unwrap().len(), 1);
    assert_over(load(&file(129)), "129 dimensions");
}

#[test]
fn too_long_a_name_in_a_shard_index() {
    let index = format!(r#"{{"weight_map":{{"{}":"a"}}}}"#, "k".repeat((1 << 20) + 1));
    assert_over(load(index.as_bytes()), "1048577 bytes in a name");
}

#[test]
fn metadata_past_the_limits_gives_no_type() {
    let has_type = |rank: usize, blanks: usize| {
        let (shape, blanks) = (vec![1; rank], " ".repeat(blanks));
        let text = format!(r#"TENSORv0:{{"type":"Tensor","dtype":"int8","shape":{shape:?}}}"#);
        Entry::from_memory("a", [0]).with_metadata((text + &blanks).as_bytes()).tensor().is_some()
    };
    assert_eq!([has_type(128, 0), has_type(129, 0), has_type(1, 64 << 10)], [true, false, false]);
}

#[test]
fn a_damaged_length_in_a_large_archive_is_not_allocated() {
    let numbers = |numbers: &[u64]| numbers.iter().flat_map(|it| it.to_le_bytes()).collect();
    let header = numbers(&[88, 0, 0, 1, 96, 80, 0, 600 << 20, 0, 0, 0]);
    let record = numbers(&[0, 0, 4, 0, 600 << 20, 0, 0, 0]);
    let head = [b"IRPA\0\0\0\0".to_vec(), header, numbers(&[76]), vec![2, 0, 0, 0], record];
    let folder = tempfile::tempdir().unwrap();
    let mut file = File::create(folder.path().join("sparse")).unwrap();
    file.write_all(&head.concat()).and_then(|()| file.set_len(600 << 20)).unwrap();
    assert_over(Index::open(folder.path().join("sparse"), Mode::File), "its tables go past");
}

#[test]
fn an_archive_that_could_not_be_read_is_not_written() {
    let (mut index, folder) = (Index::new(), tempfile::tempdir().unwrap());
    index.add(Entry::from_memory(&"k".repeat((1 << 20) + 1), [0])).unwrap();
    assert_over(index.save(folder.path().join("out.irpa")), "bytes in a name");
}
