//! Joins the job that the process was started in, and ends its part as the process ends.
//!
//! MPI is initialised on a thread of its own, so that a wait for a rank that never comes can be
//! given up. That thread then makes progress, and finalises MPI if it initialised it.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use halvik_base::{Result, bail, ensure, error, fork};

use crate::abi::{Implementation, Mpi};
use crate::job::Job;
use crate::launch::{self, Launch};
use crate::mailbox::Mailbox;
use crate::processes::{self, Launcher};
use crate::{exit, library};

const TIMEOUT_VARIABLE: &str = "HALVIK_MPI_TIMEOUT";
const USUAL_TIMEOUT_S: u32 = 300;
/// A rank has ended if the launcher has had too few processes for this long, and started no other.
const LAUNCHING: Duration = Duration::from_secs(2);
/// How long a rank that exits with a failure leaves the others to report theirs and end.
const GRACE: Duration = Duration::from_secs(3);

/// The one attempt that a process has, since MPI can't be initialised twice.
struct Attempt {
    mpi: &'static dyn Mpi,
    /// Whether MPI was initialised here, and so must be finalised here.
    is_ours: bool,
    generation: u32,
}

static ATTEMPT: OnceLock<Attempt> = OnceLock::new();
static OUTCOME: OnceLock<Result<&'static Job>> = OnceLock::new();
static THREAD: LazyLock<fork::PerProcess<Option<JoinHandle<()>>>> = LazyLock::new(Default::default);
/// Whether `MPI_Finalize` has been called, by anyone.
static IS_FINALISING: AtomicBool = AtomicBool::new(false);
/// Whether the thread is to call it once it is stopped.
static MUST_FINALISE: AtomicBool = AtomicBool::new(false);

/// The job that this process is a rank of, or none if it is alone. The first call waits until every
/// rank has made it.
pub fn join() -> Result<Option<&'static Job>> {
    let mut thread = THREAD.lock();
    if let Some(outcome) = OUTCOME.get() {
        return outcome.clone().and_then(|job| job.check_not_forked().map(|()| Some(job)));
    }
    let launch = Launch::detect()?;
    if launch::is_off()? || launch.is_some_and(|it| it.count == Some(1)) {
        return Ok(None);
    }
    let launcher = launch.as_ref().and_then(Launcher::find);
    let Some(library) = choose_library(launch.as_ref(), launcher.as_ref())? else {
        return Ok(None);
    };
    let timeout = launch::number(TIMEOUT_VARIABLE)?.unwrap_or(USUAL_TIMEOUT_S);
    let _span = tracing::info_span!("join_mpi", library = library.name).entered();

    let (mpi, is_ours) = (library.mpi, !library.mpi.is_initialised()?);
    let (sender, connected) = mpsc::channel();
    let serve = fork::thread_body(move || {
        let job = connect(&library, is_ours, launch).map(|job| &*Box::leak(Box::new(job)));
        if let (Ok(()), Ok(job)) = (sender.send(job.clone()), job) {
            job.make_progress();
            if MUST_FINALISE.load(SeqCst) {
                mpi.finalise().unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
    });
    // MPI expects the stack of a main thread.
    let spawned = thread::Builder::new().name("halvik-mpi".into()).stack_size(8 << 20).spawn(serve);
    *thread = Some(
        spawned.map_err(|it| error!(ResourceExhausted, "can't start a thread for MPI: {it}"))?,
    );
    ATTEMPT.get_or_init(|| Attempt { mpi, is_ours, generation: fork::watch() });

    let neighbours = launcher.zip(launch.and_then(|it| it.local_count));
    let outcome = OUTCOME.get_or_init(|| await_ranks(&connected, timeout, neighbours));
    exit::on_exit(at_exit);
    outcome.clone().map(Some)
}

/// None if nothing says that there are other ranks.
fn choose_library(
    launch: Option<&Launch>,
    launcher: Option<&Launcher>,
) -> Result<Option<Implementation>> {
    let Some(launch) = launch else {
        // The program may have been started by a launcher that only its MPI knows.
        let Some(library) = library::loaded()? else { return Ok(None) };
        let is_running = library.mpi.is_initialised()? && !library.mpi.is_finalised()?;
        return Ok((is_running && library.mpi.rank_and_count()?.1 > 1).then_some(library));
    };
    if let Some(parent) = processes::parent_with_mpi(launch) {
        bail!(
            FailedPrecondition,
            "this process was started by {launch} (process {parent}), and only the rank itself can \
             use MPI; set HALVIK_MPI=off to run this one alone"
        )
    }
    let library = library::loaded()?.map_or_else(|| library::load(launch, launcher), Ok)?;
    ensure!(!library.mpi.is_finalised()?, FailedPrecondition, "MPI has been finalised");
    if let Some(family) = launch.family.filter(|&family| family != library.family) {
        ensure!(
            library.mpi.is_initialised()?,
            FailedPrecondition,
            "the launcher is {family}'s, but the library is {}; {SAME_MPI}",
            library.name
        );
    }
    Ok(Some(library))
}

const SAME_MPI: &str = "use the mpirun and the library of one installation";

fn connect(library: &Implementation, is_ours: bool, launch: Option<Launch>) -> Result<Job> {
    let Implementation { mpi, name, .. } = library;
    if is_ours {
        mpi.initialise()?;
    }
    let (rank, count) = mpi.rank_and_count()?;
    if let Some(launch) = launch {
        ensure!(
            launch.agrees_with(rank, count)?,
            FailedPrecondition,
            "the process was started as {launch}, but {name} makes it rank {rank} of {count}; {SAME_MPI}"
        );
    }
    if !mpi.allows_threads()? {
        let cause = match is_ours {
            true => format!("{name} was built without it"),
            false => "the program initialised MPI without it; ask MPI_Init_thread for it".into(),
        };
        bail!(
            FailedPrecondition,
            "collectives run on threads, so they need MPI_THREAD_MULTIPLE, but {cause}"
        )
    }
    mpi.before_finalising(before_finalising)?;
    Ok(Job::new(Mailbox::new(*mpi, rank, count)?, rank, count))
}

/// Launchers wait for ever for a rank that ended before it initialised MPI. So this watches the
/// `neighbours`, which are the launcher and how many ranks it has on this machine.
fn await_ranks(
    connected: &Receiver<Result<&'static Job>>,
    timeout_s: u32,
    neighbours: Option<(Launcher, u32)>,
) -> Result<&'static Job> {
    let began = Instant::now();
    let (mut most, mut since) = (0, began);
    loop {
        match connected.recv_timeout(Duration::from_millis(250)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => bail!(Internal, "MPI's thread has panicked"),
            Err(RecvTimeoutError::Timeout) => {}
        }
        ensure!(
            began.elapsed().as_secs() < timeout_s.into(),
            DeadlineExceeded,
            "not every rank has joined the job after {timeout_s} s; each must load a program with \
             collectives, and {TIMEOUT_VARIABLE} gives them longer"
        );
        let Some((launcher, expected)) = &neighbours else { continue };
        let running = launcher.running_children().unwrap_or(*expected);
        if running > most || running >= *expected {
            (most, since) = (running, Instant::now());
        }
        ensure!(
            since.elapsed() < LAUNCHING,
            Aborted,
            "a rank ended before it joined the job: {running} of the {expected} on this machine are running"
        );
    }
}

fn before_finalising() {
    IS_FINALISING.store(true, SeqCst);
    match OUTCOME.get() {
        _ if MUST_FINALISE.load(SeqCst) => {}
        Some(Ok(job)) => {
            job.stop();
            job.leave(Duration::MAX).unwrap_or_else(|error| abort(1, &error));
        }
        // Our thread is still inside MPI, waiting for the other ranks.
        _ => abort(1, &"MPI is being finalised, but not every rank has joined the job"),
    }
}

fn at_exit(status: i32) {
    let Some(attempt) = ATTEMPT.get().filter(|it| it.generation == fork::generation()) else {
        return;
    };
    // With no job, MPI stays unfinalised, which launchers take as a failure.
    let Some(Ok(job)) = OUTCOME.get() else { return };
    if attempt.is_ours && !IS_FINALISING.load(SeqCst) {
        exit::flush_streams();
        // The others may be waiting for this rank in calls of their own, which only an abort ends.
        match job.leave(if status == 0 { Duration::MAX } else { GRACE }) {
            Ok(()) => MUST_FINALISE.store(true, SeqCst),
            Err(error) => abort(if status == 0 { 1 } else { status }, &error),
        }
    }
    job.stop();
    _ = THREAD.lock().take().map(JoinHandle::join);
}

fn abort(status: i32, why: &dyn std::fmt::Display) {
    IS_FINALISING.store(true, SeqCst);
    _ = std::io::stderr().write_all(format!("halvik: aborting the MPI job: {why}\n").as_bytes());
    exit::flush_streams();
    ATTEMPT.get().inspect(|attempt| attempt.mpi.abort(status));
}

/// For a program that is about to exit with a failure. If it never joined its job, this tells
/// MPICH's launcher, which would leave the other ranks waiting for it. Open MPI's needs no telling.
pub fn report_failure(status: u8) {
    let Ok(Some(launch)) = Launch::detect() else { return };
    let is_unseen = ATTEMPT.get().is_none()
        && launch.count != Some(1)
        && Launcher::find(&launch).is_some_and(|it| it.is_hydra_and_parent());
    if let (true, Ok(Some(socket))) = (is_unseen, launch::number("PMI_FD")) {
        // The launcher drops output that it hasn't passed on yet, such as the error.
        thread::sleep(Duration::from_millis(200));
        exit::abort_through_pmi(socket, status);
    }
}
