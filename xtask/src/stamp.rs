//! Does an installation once, and again only if its recipe changed or it never finished.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use xshell::Shell;

use crate::Result;

/// Calls `install` unless the file `stamp` says that this recipe was installed to its end.
/// Two processes that ask at once take turns.
pub fn once(sh: &Shell, stamp: &Path, recipe: &str, install: impl FnOnce() -> Result) -> Result {
    sh.create_dir(stamp.parent().unwrap_or(Path::new(".")))?;
    let path = stamp.with_extension("lock");
    let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
    let _lock = lock.with_context(|| path.display().to_string())?;

    // Installers write their own location into what they install, so moving it is a change too.
    let wanted = format!("{}\n{recipe}", stamp.display());
    if sh.read_file(stamp).is_ok_and(|found| found == wanted) {
        return Ok(());
    }
    sh.write_file(stamp, "")?;
    install()?;
    Ok(sh.write_file(stamp, wanted)?)
}

/// Like [`once`], for an installer that creates `folder`, which is removed first.
pub fn fresh_folder(
    sh: &Shell,
    folder: &Path,
    recipe: &str,
    make: impl FnOnce() -> Result,
) -> Result {
    let stamp = folder.with_extension("stamp");
    if !folder.exists() {
        sh.remove_path(&stamp)?;
    }
    once(sh, &stamp, recipe, || {
        sh.remove_path(folder)?;
        make()
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn installs_again_only_after_a_change_a_failure_or_a_removal() {
        let scratch = std::env::temp_dir().join(format!("halvik-stamp-{}", std::process::id()));
        let (sh, folder) = (Shell::new().unwrap(), scratch.join("tool"));
        let installs = |recipe: &str, outcome: std::result::Result<(), String>| {
            let mut ran = false;
            let result = fresh_folder(&sh, &folder, recipe, || {
                ran = true;
                fs::create_dir(&folder).expect("the last attempt's folder is gone");
                outcome.clone().map_err(anyhow::Error::msg)
            });
            assert_eq!(result.map_err(|error| error.to_string()), outcome);
            ran
        };
        assert!(installs("one", Ok(())));
        assert!(!installs("one", Ok(())));
        assert!(installs("two", Err("interrupted".into())));
        assert!(installs("one", Ok(())), "the failed attempt destroyed the first installation");
        fs::remove_dir(&folder).unwrap();
        assert!(installs("one", Ok(())));
        fs::remove_dir_all(&scratch).unwrap();
    }
}
