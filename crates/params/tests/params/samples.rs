//! Small files of each format.

use halvik_base::Result;
use halvik_params::{FileHandle, Index};

/// Written by Halvik 0.1.0. Every later release must open it, so it is never written again.
pub const IRPA: &[u8] = include_bytes!("written-by-0.1.0.irpa");

pub fn load(bytes: &[u8]) -> Result<Index> {
    let mut index = Index::new();
    index.load_handle(&FileHandle::from_memory(bytes.to_vec())).map(|()| index)
}

/// Text with its length before it.
pub fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// Two tensors, after a string that is inside `depth` arrays.
pub fn gguf(depth: usize) -> Vec<u8> {
    let (short, long) = (|it: u32| it.to_le_bytes().to_vec(), |it: u64| it.to_le_bytes().to_vec());
    let mut file = [
        vec![b"GGUF".to_vec(), short(3), long(2), long(2)],
        vec![text("general.alignment"), short(4), short(8)],
        vec![text("nested"), short(9), [short(9), long(1)].concat().repeat(depth - 1)],
        vec![short(8), long(1), text("core")],
        vec![text("plain"), short(2), long(3), long(2), short(0), long(0)],
        vec![text("blocks"), short(1), long(32), short(8), long(24)],
    ]
    .concat()
    .concat();
    file.resize(file.len().next_multiple_of(8), 0);
    file.extend(0..24 + 34);
    file
}

pub fn safetensors() -> Vec<u8> {
    let header = r#"{"__metadata__":{"a":"b"},"x":{"dtype":"F16","shape":[2,3],"data_offsets":[0,12]},"y\n":{"dtype":"U8","shape":[5],"data_offsets":[12,17]}}"#;
    [text(header), (0..17).collect()].concat()
}
