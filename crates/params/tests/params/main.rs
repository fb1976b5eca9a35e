//! The library's own tests. `tests/e2e/test_parameters.py` at the project's root checks it against
//! files from the `gguf` and `safetensors` packages and IREE's tools.

mod archive;
mod damage;
mod forms;
mod limits;
mod samples;
