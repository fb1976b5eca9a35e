//! Tells, before anything runs, whether the runtime's own modules offer what a module imports.

use halvik_base::{Result, bail, ensure};
use halvik_vm::{Export, Import, Module, NativeModule};

use crate::{check_module, hal_module, marker_module, parameters};

const RELEASES: &str =
    "compile it with iree-compile 3.11 to 3.14 (pip install iree-base-compiler==3.14.0)";

/// The version and functions of the runtime's module of this name.
pub fn own_module(name: &str) -> Option<(u32, &'static [Export])> {
    fn offer<S>(module: Option<&NativeModule<S>>) -> Option<(u32, &[Export])> {
        module.map(|it| (it.version(), it.exports()))
    }
    match name {
        "hal" => offer(hal_module::MODULE.as_ref().ok()),
        "hal_inline" => offer(hal_module::inline::INLINE.as_ref().ok()),
        "hal_loader" => offer(hal_module::inline::LOADER.as_ref().ok()),
        "check" => offer(check_module::MODULE.as_ref().ok()),
        "io_parameters" => offer(parameters::MODULE.as_ref().ok()),
        halvik_vmvx::NAME => offer(halvik_vmvx::module().ok()),
        marker_module::NAME => offer(marker_module::MODULE.as_ref().ok()),
        _ => None,
    }
}

/// Each required import, with its module's name and its own.
fn required(module: &Module) -> impl Iterator<Item = (&Import, &str, &str)> {
    module.imports().iter().filter(|import| !import.is_optional()).map(|import| {
        let (provider, name) = import.name().split_once('.').unwrap_or((import.name(), ""));
        (import, provider, name)
    })
}

/// Succeeds if `module` needs no other module, and no other release of the runtime.
pub fn check_imports(module: &Module) -> Result<()> {
    check_release(module)?;
    match required(module).find(|(_, provider, _)| own_module(provider).is_none()) {
        Some((import, provider, _)) => {
            bail!(
                NotFound,
                "it calls `{}`, so it needs a module `{provider}` before it",
                import.name()
            )
        }
        None => Ok(()),
    }
}

/// Refuses a module that was compiled for a runtime other than this, and says how to recompile it.
pub(crate) fn check_release(module: &Module) -> Result<()> {
    for dependency in module.dependencies().iter().filter(|it| !it.is_optional()) {
        let (name, needed) = (dependency.name(), dependency.minimum_version());
        let version = own_module(name).map_or(u32::MAX, |(version, _)| version);
        ensure!(
            needed <= version,
            Incompatible,
            "the module needs version {needed} of `{name}`, but this runtime has {version}; {RELEASES}"
        );
    }
    for (import, provider, name) in required(module) {
        let Some((_, exports)) = own_module(provider) else { continue };
        let advice = if provider == marker_module::NAME { "update Halvik" } else { RELEASES };
        ensure!(
            exports.iter().any(|it| it.name() == name && it.signature() == import.signature()),
            Incompatible,
            "the module needs `{}` of type {}, which this runtime lacks; {advice}",
            import.name(),
            import.signature().as_str()
        );
    }
    Ok(())
}
