//! The launcher's process on this machine and its other ranks, as Linux's `/proc` shows them.
//! Where there is no such folder, nothing is found.

use std::fs;
use std::path::PathBuf;

use crate::launch::Launch;

/// MPICH's program that starts the ranks of one machine.
const HYDRA: &str = "hydra_pmi_proxy";
/// That, and Open MPI's from version 5 and before it.
const LAUNCHERS: [&str; 6] = [HYDRA, "prte", "prted", "prterun", "orted", "orterun"];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Process(u32);

impl Process {
    fn read(self, file: &str) -> Option<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.0)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Its state and its parent, which come after a name that may hold anything.
    fn status(self) -> Option<(char, Self)> {
        let stat = self.read("stat")?;
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some((fields.next()?.chars().next()?, Self(fields.next()?.parse().ok()?)))
    }

    fn parent(self) -> Option<Self> {
        self.status().map(|(_, parent)| parent)
    }

    /// Whether it was started with this `NAME=VALUE`.
    fn has_variable(self, entry: &str) -> bool {
        self.read("environ").is_some_and(|all| all.split('\0').any(|it| it == entry))
    }
}

/// The processes above this one that were started as the same rank, such as a script, nearest first.
fn wrappers(launch: &Launch) -> Vec<Process> {
    let own = format!("{}={}", launch.variable, launch.rank);
    let ancestors = std::iter::successors(Process(std::process::id()).parent(), |it| it.parent());
    ancestors.take_while(|it| it.has_variable(&own)).collect()
}

/// A process above this one that is the same rank, and has loaded MPI itself.
pub(crate) fn parent_with_mpi(launch: &Launch) -> Option<u32> {
    let has_mpi = |maps: String| {
        ["/libmpi.so", "/libmpich.so", "/libmpi_abi.so"].iter().any(|name| maps.contains(name))
    };
    wrappers(launch).into_iter().find(|it| it.read("maps").is_some_and(has_mpi)).map(|it| it.0)
}

/// The process that started the ranks of this machine.
pub(crate) struct Launcher {
    process: Process,
    program: PathBuf,
    /// Whether no script stands between it and this process.
    is_parent: bool,
}

impl Launcher {
    pub(crate) fn find(launch: &Launch) -> Option<Self> {
        let outermost = wrappers(launch).pop();
        let process = outermost.unwrap_or(Process(std::process::id())).parent()?;
        let program = fs::read_link(format!("/proc/{}/exe", process.0)).ok()?;
        let is_known = LAUNCHERS.iter().any(|name| program.ends_with(name));
        is_known.then_some(Self { process, program, is_parent: outermost.is_none() })
    }

    pub(crate) fn program(&self) -> PathBuf {
        self.program.clone()
    }

    /// Whether it is MPICH's, and gets this process's own exit status.
    pub(crate) fn is_hydra_and_parent(&self) -> bool {
        self.is_parent && self.program.ends_with(HYDRA)
    }

    /// How many processes it has running. Each rank is one, and so is a remote shell.
    pub(crate) fn running_children(&self) -> Option<u32> {
        let all = fs::read_dir("/proc").ok()?.flatten();
        let all =
            all.filter_map(|entry| Process(entry.file_name().to_str()?.parse().ok()?).status());
        Some(all.filter(|&(state, parent)| parent == self.process && state != 'Z').count() as u32)
    }
}
