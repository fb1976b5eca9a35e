//! A disk that fills, and a kill, in the middle of each kind of save.
//!
//! A limit on the size of files brings both about: a write past it fails if `SIGXFSZ` is ignored,
//! and otherwise ends the process on the spot.

use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use halvik::hal::{Fence, File, MemoryAccess, ProfileMode, Timeout};
use halvik::parameters::{Entry, Index};
use halvik::{Code, Error, Result};
use halvik_soak::DEVICES;
use halvik_soak::work::failures::refused;
use halvik_soak::work::point;

use crate::child::{FILES, in_a_fork, limit, on_devices, on_each_device};
use crate::open;

const ROOM: u64 = 4096;

fn limit_files(kills: bool) {
    limit(libc::RLIMIT_CORE, 0);
    limit(libc::RLIMIT_FSIZE, ROOM);
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(libc::SIGXFSZ, if kills { libc::SIG_DFL } else { libc::SIG_IGN }) };
}

/// `save` writes more than there is room for to the file `name`, which must stay as it was.
fn leaves_the_old_file(name: &str, save: impl Fn(&Path) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, "the old file").unwrap();
    let mut unnamed = fs::File::options();
    let has_unnamed = unnamed.write(true).custom_flags(libc::O_TMPFILE).open(&folder).is_ok();
    for kills in [false, true] {
        let status = in_a_fork(|| {
            limit_files(kills);
            let error = refused(save(&path), "too large");
            assert!(error.message().contains(name), "{error}");
        });
        assert_eq!((status.signal(), status.success()), (kills.then_some(libc::SIGXFSZ), !kills));
        assert_eq!(fs::read_to_string(&path).unwrap(), "the old file");
        let litter = usize::from(kills && !has_unnamed);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1 + litter, "files in the folder");
    }
    save(&path).unwrap();
    assert!(fs::metadata(&path).unwrap().len() > ROOM);
}

/// Runs the `halvik` program, and ends as it does if a signal ends it.
fn program(arguments: &[&str]) -> Result<()> {
    let program = env::var_os("HALVIK_BIN").expect("HALVIK_BIN is unset: run `cargo xtask test`");
    let output = Command::new(program).args(arguments).current_dir(&FILES.0).output()?;
    if let Some(signal) = output.status.signal() {
        // SAFETY: it ends this forked child.
        unsafe { libc::raise(signal) };
    }
    let error = Error::new(Code::Unknown, String::from_utf8_lossy(&output.stderr));
    output.status.success().then_some(()).ok_or(error)
}

fn weights() -> Index {
    let mut index = Index::new();
    index.add(Entry::from_memory("large", vec![7; 1 << 20])).map(|()| index).unwrap()
}

#[test]
fn an_archive() {
    on_devices(&DEVICES[..1], |_| leaves_the_old_file("weights.irpa", |path| weights().save(path)));
}

#[test]
fn a_profile() {
    on_devices(&DEVICES[..1], |uri| {
        leaves_the_old_file("trace.json", |path| {
            let device = open(uri);
            device.begin_profiling(ProfileMode::Queue, Some(path))?;
            (0..100).try_for_each(|_| device.queue().barrier(&Fence::new(), &point()))?;
            device.end_profiling().map(drop)
        });
    });
}

#[test]
fn the_output_of_a_run() {
    on_devices(&DEVICES[..1], |uri| {
        let weights = ["--parameters=model=scale.irpa", "--parameters=model=shift.irpa"];
        let call = ["run", "--module=local.vmfb", "--function=mix", "--input=999x16xi32=1"];
        for name in ["y.npy", "y.npz", "y.bin"] {
            leaves_the_old_file(name, |path| {
                let (device, output) =
                    (format!("--device={uri}"), format!("--output=@{}", path.display()));
                program(&[&call[..], &weights, &[&device, &output]].concat())
            });
        }
    });
}

#[test]
fn a_write_by_the_queue_fails_its_signal() {
    on_each_device(|uri| {
        let (device, done) = (open(uri), point());
        let buffer = device.allocator().allocate(<_>::default(), 2 * ROOM).unwrap();
        let file = File::from_std(tempfile::tempfile().unwrap(), MemoryAccess::WRITE);
        // A software GPU sets itself up in files.
        buffer.to_vec().unwrap();
        limit_files(false);
        device.queue().write(&Fence::new(), &done, &buffer, &file, 0).unwrap();
        assert_eq!(refused(done.wait(Timeout::Never), "too large").code(), Code::ResourceExhausted);
    });
}
