//! What a launcher such as `mpirun` tells each process in its environment.

use std::{env, fmt};

use halvik_base::{Result, bail, ensure, error};

/// The implementations of MPI whose launchers and libraries go together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    OpenMpi,
    /// MPICH, and those that are built on it.
    Mpich,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
        })
    }
}

/// The variables of one kind of launcher.
struct Variables {
    rank: &'static str,
    count: Option<&'static str>,
    /// The same two among the ranks on this machine.
    local_rank: &'static str,
    local_count: Option<&'static str>,
    /// None if it starts programs of either.
    family: Option<Family>,
}

/// `mpirun` may itself run under Slurm, so Slurm's come last.
const LAUNCHERS: [Variables; 5] = [
    Variables {
        rank: "OMPI_COMM_WORLD_RANK",
        count: Some("OMPI_COMM_WORLD_SIZE"),
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_count: Some("OMPI_COMM_WORLD_LOCAL_SIZE"),
        family: Some(Family::OpenMpi),
    },
    Variables {
        rank: "PMI_RANK",
        count: Some("PMI_SIZE"),
        local_rank: "MPI_LOCALRANKID",
        local_count: Some("MPI_LOCALNRANKS"),
        family: Some(Family::Mpich),
    },
    // MPICH's `mpiexec -pmi-port`.
    Variables {
        rank: "PMI_ID",
        count: None,
        local_rank: "MPI_LOCALRANKID",
        local_count: Some("MPI_LOCALNRANKS"),
        family: Some(Family::Mpich),
    },
    Variables {
        rank: "PMIX_RANK",
        count: None,
        local_rank: SLURM_LOCAL_RANK,
        local_count: None,
        family: None,
    },
    Variables {
        rank: SLURM_RANK,
        count: Some(SLURM_COUNT),
        local_rank: SLURM_LOCAL_RANK,
        local_count: None,
        family: None,
    },
];
/// A batch script has a rank too, but only the tasks that `srun` starts have a count.
const SLURM_RANK: &str = "SLURM_PROCID";
const SLURM_COUNT: &str = "SLURM_STEP_NUM_TASKS";
const SLURM_LOCAL_RANK: &str = "SLURM_LOCALID";

/// This process's place in a job, as its launcher gives it.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Its number.
    pub rank: u32,
    /// The number of ranks, which some launchers tell only the library.
    pub count: Option<u32>,
    /// Its number among the ranks on this machine, or else in the job.
    pub local_rank: u32,
    pub(crate) local_count: Option<u32>,
    pub(crate) family: Option<Family>,
    /// The variable that holds the rank.
    pub(crate) variable: &'static str,
}

impl Launch {
    /// None if no launcher started the process, or if `HALVIK_MPI` is `off`.
    pub fn detect() -> Result<Option<Self>> {
        if is_off()? {
            return Ok(None);
        }
        for Variables { rank: variable, count, local_rank, local_count, family } in LAUNCHERS {
            let Some(rank) = number(variable)? else { continue };
            let (count, local_count) =
                (count.map_or(Ok(None), number)?, local_count.map_or(Ok(None), number)?);
            if variable == SLURM_RANK && count.is_none() {
                continue;
            }
            if let Some(count) = count {
                ensure!(rank < count, InvalidArgument, "{variable} is {rank}, of {count} ranks");
            }
            let local_rank = number(local_rank)?.unwrap_or(rank);
            return Ok(Some(Self { rank, count, local_rank, local_count, family, variable }));
        }
        Ok(None)
    }

    /// Whether the library's rank and count agree with this. One that can't reach the launcher makes
    /// each process rank 0 of 1, which the real rank 0 must notice even if it was given no count.
    pub(crate) fn agrees_with(&self, rank: u32, count: u32) -> Result<bool> {
        let has_others = self.local_count.or(number(SLURM_COUNT)?).is_some_and(|it| it > 1);
        Ok(self.rank == rank && self.count.map_or(count > 1 || !has_others, |it| it == count))
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.rank)?;
        self.count.map_or(Ok(()), |count| write!(f, " of {count}"))
    }
}

/// Whether the user wants each process to be on its own.
pub(crate) fn is_off() -> Result<bool> {
    match text("HALVIK_MPI").as_deref() {
        None | Some("auto") => Ok(false),
        Some("off") => Ok(true),
        Some(other) => bail!(InvalidArgument, "HALVIK_MPI is {other:?}; expected auto or off"),
    }
}

/// A variable that holds a whole number, if it is set.
pub(crate) fn number(name: &str) -> Result<Option<u32>> {
    let parse = |text: String| {
        text.parse().map_err(|_| error!(InvalidArgument, "{name} is {text:?}; expected a number"))
    };
    text(name).map(parse).transpose()
}

fn text(name: &str) -> Option<String> {
    env::var_os(name).filter(|it| !it.is_empty()).map(|it| it.to_string_lossy().into_owned())
}
