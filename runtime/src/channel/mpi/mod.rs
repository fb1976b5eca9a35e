//! Channels among the processes of an MPI job.

mod collectives;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use halvik_base::{Error, Result};
use halvik_hal::{Buffer, HostBytes};
use halvik_mpi::{Group, Job};

use super::members::Members;
use super::{Channel, ChannelProvider, Collective};
use crate::array::zeroed;

/// The label of a message that isn't part of an exchange among all ranks.
const MESSAGE: &str = "a send, a receive or a split";

/// This process's part in one context. It leaves when it and its channels are all gone.
pub(super) struct MpiRank {
    group: Arc<Group>,
    opened: AtomicU32,
}

impl MpiRank {
    pub(super) fn open(job: &'static Job) -> Result<Self> {
        Ok(Self { group: Arc::new(Group::open(job)?), opened: AtomicU32::new(0) })
    }
}

impl ChannelProvider for MpiRank {
    fn channel(&self, name: &str) -> Result<Arc<dyn Channel>> {
        let (group, job) = (self.group.clone(), self.group.job());
        let members = Members::all(&self.opened, name, job.rank(), job.count());
        Ok(Arc::new(MpiChannel { group, members }))
    }

    fn abandon(&self, cause: &Error) {
        self.group.fail(cause);
    }
}

struct MpiChannel {
    group: Arc<Group>,
    members: Members,
}

impl MpiChannel {
    /// After any error the ranks are out of step, so it ends this rank's part.
    fn or_abandon<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().inspect_err(|cause| self.abandon(cause))
    }

    /// Sends a copy, so that it doesn't wait for the receiver.
    fn post(&self, to: u32, message: Vec<u8>) -> Result<()> {
        let (to, message) = (self.members.number_of(to)?, HostBytes::read_only(message));
        self.group.detach(self.group.send(&self.members.name, MESSAGE, to, &message)?)
    }

    /// Receives a message in the memory that `place` gives for its length.
    fn fetch(&self, from: u32, place: impl FnOnce(usize) -> Result<HostBytes>) -> Result<()> {
        let from = self.members.number_of(from)?;
        self.group.finish(vec![self.group.receive(&self.members.name, MESSAGE, from, place)?])
    }
}

impl Channel for MpiChannel {
    fn rank(&self) -> u32 {
        self.members.rank()
    }

    fn count(&self) -> u32 {
        self.members.count()
    }

    fn send(&self, to: u32, message: &[u8]) -> Result<()> {
        self.or_abandon(|| self.post(to, message.to_vec()))
    }

    fn receive(&self, from: u32) -> Result<Vec<u8>> {
        self.or_abandon(|| {
            let mut message = nothing();
            self.fetch(from, |length| {
                HostBytes::zeroed(length).inspect(|it| message = it.clone())
            })?;
            to_vec(&message)
        })
    }

    fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<dyn Channel>>> {
        let part = self.or_abandon(|| self.members.split(self, color, key))?;
        Ok(part.map(|members| Arc::new(Self { group: self.group.clone(), members }) as _))
    }

    fn collective(&self, collective: &Collective, data: &[u8]) -> Result<Option<Vec<u8>>> {
        self.or_abandon(|| {
            collective.check(self.rank(), self.count(), data.len() as u64)?;
            let size = collective.bytes_received(self.rank(), self.count());
            let result = HostBytes::writable(zeroed::<u8>(size.unwrap_or(0))?);
            self.run(collective, &HostBytes::read_only(data.to_vec()), &result)?;
            size.map(|_| to_vec(&result)).transpose()
        })
    }

    /// MPI reads and writes the buffers themselves, where the host can reach them.
    fn collective_on_buffers(
        &self,
        collective: &Collective,
        send: Result<Buffer>,
        receive: Result<Buffer>,
    ) -> Result<()> {
        self.or_abandon(|| {
            let (rank, count) = (self.rank(), self.count());
            let target =
                collective.bytes_received(rank, count).map(|size| receive?.subspan(0, size));
            let target = target.transpose()?;
            // This comes first, since it may move a buffer that is copied on write.
            let direct = target.as_ref().map(Buffer::export).transpose()?.flatten();
            let data = match collective.bytes_sent(rank, count) {
                0 => nothing(),
                length => {
                    let source = send?.subspan(0, length)?;
                    let is_apart =
                        |it: &HostBytes| !direct.as_ref().is_some_and(|to| overlap(it, to));
                    match source.export_for_reading()?.filter(is_apart) {
                        Some(data) => data,
                        None => HostBytes::read_only(source.to_vec()?),
                    }
                }
            };
            collective.check(rank, count, data.len() as u64)?;
            match (direct, target) {
                (None, Some(target)) => {
                    let result = HostBytes::writable(zeroed::<u8>(target.len())?);
                    self.run(collective, &data, &result)?;
                    target.write(0, &to_vec(&result)?)
                }
                (direct, _) => self.run(collective, &data, &direct.unwrap_or_else(nothing)),
            }
        })
    }

    fn abandon(&self, cause: &Error) {
        self.group.fail(cause);
    }
}

fn nothing() -> HostBytes {
    HostBytes::writable([])
}

fn to_vec(memory: &HostBytes) -> Result<Vec<u8>> {
    let mut bytes = zeroed(memory.len() as u64)?;
    memory.read(0, &mut bytes).map(|()| bytes)
}

fn overlap(first: &HostBytes, second: &HostBytes) -> bool {
    let starts_before_end =
        |a: &HostBytes, b: &HostBytes| a.address().addr() < b.address().addr() + b.len();
    starts_before_end(first, second) && starts_before_end(second, first)
}
