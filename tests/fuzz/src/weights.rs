//! What must hold for any weight file.

use halvik::parameters::{FileHandle, Index};

use crate::check_error;

/// The file is refused, or else each entry that has bytes can be read at both ends.
pub fn check_weights(data: &[u8]) {
    let mut index = Index::new();
    if let Err(error) = index.load_handle(&FileHandle::from_memory(data.to_vec())) {
        assert!(index.is_empty());
        return check_error(&error);
    }
    for entry in index.entries() {
        assert!(index.get(entry.key()).is_some());
        entry.tensor();
        if let Err(error) = entry.storage() {
            check_error(&error);
            continue;
        }
        let piece = &mut [0; 40][..entry.len().min(40) as usize];
        entry.read(0, piece).unwrap();
        entry.read(entry.len() - piece.len() as u64, piece).unwrap();
    }
    assert!(!index.warnings().concat().contains(char::is_control));
}
