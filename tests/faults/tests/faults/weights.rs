//! Awkward weight files, all the way to a call's results.

use std::fs;

use halvik::parameters::{Entry, Index, Mode};
use halvik_soak::{Files, Station};

use crate::child::{FILES, on_each_device};
use crate::{open, works};

fn bytes(values: &[i32; 16]) -> &[u8] {
    bytemuck::bytes_of(values)
}

fn works_with(uri: &str, weights: Index) {
    works(&Station::with_weights(&open(uri), &FILES, weights).unwrap());
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_le_bytes(), bytes].concat()
}

/// A safetensors file whose only tensor starts 2 bytes past a multiple of 64.
fn safetensors(name: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(r#"{{"{name}":{{"dtype":"I32","shape":[16],"data_offsets":[0,64]}}}}"#);
    [&counted(format!("{header:<122}").as_bytes()), data].concat()
}

#[test]
fn shards_with_escaped_names_and_misaligned_tensors_load() {
    on_each_device(|uri| {
        let folder = tempfile::tempdir().unwrap();
        let index = r#"{"weight_map": {"scale": "a.safetensors", "shift": "b.safetensors"}}"#;
        let path = |name| folder.path().join(name);
        fs::write(path("a.safetensors"), safetensors(r"sc\u0061le", bytes(&Files::SCALE))).unwrap();
        fs::write(path("b.safetensors"), safetensors("shift", bytes(&Files::SHIFT))).unwrap();
        fs::write(path("model.safetensors.index.json"), index).unwrap();
        works_with(uri, Index::open(path("model.safetensors.index.json"), Mode::Map).unwrap());
    });
}

#[test]
fn a_gguf_type_that_is_unknown_fails_only_its_own_tensor() {
    on_each_device(|uri| {
        // Name, elements, type and offset. The types are BF16, I64 and one that doesn't exist.
        let tensors = [("scale", 32, 30, 0), ("shift", 8, 27, 64), ("novel", 32, 999, 128)];
        let mut file = [&b"GGUF\x03\0\0\0"[..], &3_u64.to_le_bytes(), &[0; 8]].concat();
        for (name, elements, kind, offset) in tensors {
            file.extend(counted(name.as_bytes()).into_iter().chain(1_u32.to_le_bytes()));
            file.extend(u64::to_le_bytes(elements).into_iter().chain(u32::to_le_bytes(kind)));
            file.extend(u64::to_le_bytes(offset));
        }
        file.resize(file.len().next_multiple_of(32), 0);
        let (table, path) = (file.len(), tempfile::NamedTempFile::new().unwrap());
        file.extend([bytes(&Files::SCALE), bytes(&Files::SHIFT), &[0; 32]].concat());

        fs::write(&path, &file[..table]).unwrap();
        assert!(Index::open(&path, Mode::Map).is_err(), "a file without its data was taken");
        fs::write(&path, file).unwrap();
        let weights = Index::open(&path, Mode::Map).unwrap();
        assert!(weights.get("novel").unwrap().to_vec().unwrap_err().message().contains("999"));
        works_with(uri, weights);
    });
}

#[test]
fn the_first_of_two_files_wins_and_outlasts_a_save_over_it() {
    on_each_device(|uri| {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["first.irpa", "second.irpa"].map(|name| folder.path().join(name));
        let mut zeros = Index::new();
        zeros.add(Entry::from_memory("scale", [0; 64])).unwrap();
        zeros.add(Entry::from_memory("shift", bytes(&Files::SHIFT))).unwrap();
        zeros.save(&second).unwrap();
        fs::copy(FILES.weight("scale"), &first).unwrap();

        let mut weights = Index::open(&first, Mode::Map).unwrap();
        weights.load(&second, Mode::Map).unwrap();
        let [warning] = weights.warnings() else { panic!("{:?}", weights.warnings()) };
        assert!(warning.contains("first.irpa") && warning.contains("second.irpa"), "{warning}");
        let station = Station::with_weights(&open(uri), &FILES, weights).unwrap();
        zeros.save(&first).unwrap();
        works(&station);
    });
}
