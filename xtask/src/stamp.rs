//! Does an installation once, and again only if its recipe changed or it never finished.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use crate::Result;
use crate::process::at;

/// Calls `install` unless the file `stamp` says that this recipe was installed to its end.
/// Two processes that ask at once take turns.
pub fn once(stamp: &Path, recipe: &str, install: impl FnOnce() -> Result) -> Result {
    let folder = stamp.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(at(folder))?;
    let lock_path = stamp.with_extension("lock");
    let lock = File::create(&lock_path).map_err(at(&lock_path))?;
    lock.lock().map_err(at(&lock_path))?;

    // Installers write their own location into what they install, so moving it is a change too.
    let wanted = format!("{}\n{recipe}", stamp.display());
    if fs::read_to_string(stamp).is_ok_and(|found| found == wanted) {
        return Ok(());
    }
    fs::write(stamp, "").map_err(at(stamp))?;
    install()?;
    fs::write(stamp, wanted).map_err(at(stamp))
}

/// Like [`once`], for an installer that creates `folder`, which is removed first.
pub fn fresh_folder(folder: &Path, recipe: &str, install: impl FnOnce() -> Result) -> Result {
    let stamp = folder.with_extension("stamp");
    if !folder.exists() && stamp.exists() {
        fs::remove_file(&stamp).map_err(at(&stamp))?;
    }
    once(&stamp, recipe, || match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(at(folder)(error)),
        _ => install(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installs_again_only_after_a_change_a_failure_or_a_removal() {
        let scratch = std::env::temp_dir().join(format!("halvik-stamp-{}", std::process::id()));
        let folder = scratch.join("tool");
        let installs = |recipe: &str, outcome: Result| {
            let mut ran = false;
            let result = fresh_folder(&folder, recipe, || {
                ran = true;
                fs::create_dir(&folder).expect("the last attempt's folder is gone");
                outcome.clone()
            });
            assert_eq!(result, outcome);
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
