//! One rank's part in a group: messages that no other group sees, and that end together.

use std::sync::OnceLock;

use halvik_base::{Error, Result, bail, ensure};
use halvik_hal::HostBytes;

use crate::envelope::Envelope;
use crate::job::Job;
use crate::mailbox::Mailbox;

/// A send or a receive that has begun. It goes on if it is dropped.
#[must_use]
pub struct Transfer(u64);

/// This rank's part in a group of all the job's ranks. When it fails or is dropped, the others'
/// waits for its messages fail.
///
/// Messages between two ranks on one `route` arrive in order. Each has a `label` that says what it
/// is part of, which the receiver must expect.
pub struct Group {
    job: &'static Job,
    number: u64,
    failure: OnceLock<Error>,
}

impl Group {
    /// Opens the next group. Every rank must open its groups in the same order.
    pub fn open(job: &'static Job) -> Result<Self> {
        Ok(Self { job, number: job.with_mailbox(Mailbox::open_group)?, failure: OnceLock::new() })
    }

    /// The job that it is in.
    pub fn job(&self) -> &'static Job {
        self.job
    }

    /// Begins to send `data`, which must stay as it is until the transfer has finished.
    pub fn send(&self, route: &str, label: &str, to: u32, data: &HostBytes) -> Result<Transfer> {
        self.job.with_mailbox(|mailbox| {
            self.check()?;
            mailbox.send(self.number, route, label, to, data).map(Transfer)
        })
    }

    /// Waits until a rank sends its next message, and begins to receive that in the memory that
    /// `place` gives for its length.
    pub fn receive(
        &self,
        route: &str,
        label: &str,
        from: u32,
        place: impl FnOnce(usize) -> Result<HostBytes>,
    ) -> Result<Transfer> {
        let envelope = self.job.wait(|mailbox| {
            self.check()?;
            mailbox.take(self.number, route, from)
        })?;
        match self.accept(&envelope, label, place) {
            Ok(into) => self.job.with_mailbox(|it| it.receive(&envelope, &into).map(Transfer)),
            Err(error) => self.job.with_mailbox(|it| it.discard(envelope).and(Err(error))),
        }
    }

    fn accept(
        &self,
        envelope: &Envelope,
        label: &str,
        place: impl FnOnce(usize) -> Result<HostBytes>,
    ) -> Result<HostBytes> {
        const DIFFERENT: &str = "they are not running the same collective";
        let (own, from, length) = (self.job.rank(), envelope.sender, envelope.payload.len());
        ensure!(
            envelope.label == label,
            InvalidArgument,
            "rank {from} is at {} where rank {own} is at {label}: {DIFFERENT}",
            envelope.label
        );
        let into = place(length)?;
        ensure!(
            into.len() == length,
            InvalidArgument,
            "rank {from} sent {length} bytes where rank {own} expected {}: {DIFFERENT}",
            into.len()
        );
        ensure!(into.is_writable(), PermissionDenied, "can't receive into read-only memory");
        Ok(into)
    }

    /// Waits until the transfers have finished.
    pub fn finish(&self, mut transfers: Vec<Transfer>) -> Result<()> {
        self.job.wait(|mailbox| {
            self.check()?;
            while let Some(Transfer(last)) = transfers.last() {
                if !mailbox.is_finished(*last)? {
                    return Ok(None);
                }
                transfers.pop();
            }
            Ok(Some(()))
        })
    }

    /// Leaves a transfer to finish in the background.
    pub fn detach(&self, Transfer(transfer): Transfer) -> Result<()> {
        if !self.job.with_mailbox(|mailbox| mailbox.is_finished(transfer))? {
            self.job.wake();
        }
        Ok(())
    }

    /// Ends this rank's part, and gives the cause to the ranks that wait for it.
    pub fn fail(&self, cause: &Error) {
        if self.failure.set(cause.clone()).is_ok() {
            self.leave(cause.to_string());
        }
    }

    fn check(&self) -> Result<()> {
        let Some(cause) = self.failure.get() else { return Ok(()) };
        bail!(
            Aborted,
            "the ranks are out of step, and must load the program again, since this failed: {cause}"
        )
    }

    fn leave(&self, why: String) {
        // If MPI has failed or been finalised, there is no way to tell them.
        if self.job.with_mailbox(|mailbox| mailbox.leave_group(self.number, why)).is_ok() {
            self.job.wake();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.leave(String::new());
    }
}
