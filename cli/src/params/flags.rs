//! `--parameters` and `--parameter_mode`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf, is_separator};

use clap::Args;
use halvik::parameters::Mode;
use halvik::{ContextBuilder, Result};
use os_str_bytes::OsStrBytesExt;

#[derive(Args)]
pub struct ParameterFlags {
    /// Weights: an IRPA, GGUF or safetensors file, or a safetensors *.index.json [repeatable]
    #[arg(long, value_name = "[SCOPE=]FILE")]
    parameters: Vec<PathBuf>,
    /// How to open them: copy, mmap, preload, file, file_async, or writable for a program that stores
    #[arg(long = "parameter_mode", alias = "parameter-mode", value_name = "MODE", default_value_t)]
    parameter_mode: Mode,
}

impl ParameterFlags {
    pub fn add_to(&self, builder: ContextBuilder) -> Result<ContextBuilder> {
        let mut scopes = BTreeMap::<_, Vec<_>>::new();
        for (scope, path) in self.parameters.iter().map(|value| split(value)) {
            scopes.entry(scope).or_default().push(path.to_owned());
        }
        scopes.into_iter().try_fold(builder, |builder, (scope, paths)| {
            Ok(builder.parameters(scope, super::open(&paths, self.parameter_mode)?))
        })
    }
}

/// A path may have `=` in it, so the text before the first is a scope only if the whole is no file.
fn split(value: &Path) -> (&str, &Path) {
    match value.as_os_str().split_once('=').and_then(|(scope, path)| Some((scope.to_str()?, path)))
    {
        Some((scope, path))
            if !value.is_file() && (!scope.contains(is_separator) || Path::new(path).exists()) =>
        {
            (scope, Path::new(path))
        }
        _ => ("", value),
    }
}
