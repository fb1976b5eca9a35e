//! Files as other systems and editors leave them.

use std::fs;

use halvik_params::{Index, Mode};

use crate::samples::{safetensors, text};

#[test]
fn a_shard_index_in_any_encoding() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("é =.SafeTensors"), safetensors()).unwrap();
    let json = "\r\n".repeat(50) + "{\r\n  \"weight_map\": {\"x\": \"é =.SafeTensors\"}\r\n}\r\n";
    let marked = format!("\u{feff}{json}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    let utf8 = [&json, &marked].map(|it| it.as_bytes().to_vec());
    for bytes in [utf8, [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]].concat() {
        let path = folder.path().join("MODEL.INDEX.JSON");
        fs::write(&path, bytes).unwrap();
        assert_eq!(Index::open(path, Mode::Map).unwrap().get("x").unwrap().len(), 12);
    }
}

#[test]
fn a_shard_that_goes_by_two_names() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), safetensors()).unwrap();
    let path = folder.path().join("index.json");
    fs::write(&path, r#"{"weight_map":{"x":"a","y\n":"./a"}}"#).unwrap();
    let mut index = Index::open(&path, Mode::Map).unwrap();
    index.load(&path, Mode::Map).unwrap();
    assert_eq!(["x", "y\n"].map(|key| index.get(key).unwrap().len()), [12, 5]);
    assert!(index.warnings().is_empty());
}

#[test]
fn a_split_gguf_with_its_names_in_any_case() {
    for ending in ["of-00002.gguf", "of-00002.GGUF", "OF-00002.Gguf"] {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: u8| folder.path().join(format!("Model-0000{}-{ending}", number + 1));
        for number in 0..2 {
            let byte = |key, value| [text(key), vec![0, 0, 0, 0, value]].concat();
            let counts = [1_u64, 2].map(u64::to_le_bytes).concat();
            let metadata = [byte("split.no", number), byte("split.count", 2)].concat();
            // A float of rank 0, at the start of the data.
            let tensor = [text(&number.to_string()), vec![0; 16 + 64]].concat();
            fs::write(
                path(number),
                [b"GGUF\x03\0\0\0".to_vec(), counts, metadata, tensor].concat(),
            )
            .unwrap();
        }
        assert_eq!(Index::open(path(1), Mode::Map).unwrap().len(), 2, "{ending}");
    }
}
