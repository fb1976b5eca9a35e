//! Indexes IRPA, GGUF and safetensors weight files, and writes IRPA. It knows nothing of devices.
//!
//! An [`Index`] maps keys to [`Entry`]s. An entry is a range of a [`FileHandle`], which is a file or
//! memory, or else a repeated pattern. Loading a file reads its table and none of its data.
//!
//! ```
//! use halvik_params::{Entry, Index, Mode, TensorType};
//!
//! let mut index = Index::new();
//! index.add(Entry::from_memory("bias", [1, 2, 3]).with_tensor(TensorType::new("uint8", [3])))?;
//! index.add(Entry::splat("weight", &2.0_f32.to_le_bytes(), 4096)?)?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.irpa");
//! index.save(&path)?;
//!
//! let index = Index::open(&path, Mode::default())?;
//! assert_eq!(index.get("bias").unwrap().to_vec()?, [1, 2, 3]);
//! # Ok::<(), halvik_base::Error>(())
//! ```
//!
//! Files are not trusted: every offset, length and count is checked when a file is loaded.

#![deny(unsafe_code)]

mod descriptor;
mod entry;
mod formats;
mod handle;
mod index;
mod limits;
mod save;
mod tensor;

pub use entry::{Entry, Storage};
pub use handle::{FileHandle, Mode};
pub use index::Index;
pub use tensor::TensorType;
