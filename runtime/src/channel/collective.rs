//! The collective operations, built on a channel's messages.

use halvik_base::{Result, ensure};
use halvik_hal::{ElementType, HostBytes};

use super::Channel;
use super::reduce::reduce;

/// How the ranks' elements are combined. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// The least.
    Minimum,
    /// The greatest.
    Maximum,
    /// Their sum, over the number of ranks.
    Average,
}

/// What a [`Collective`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Each rank gets every rank's data, in the order of rank.
    AllGather,
    /// Each rank gets the reduction of every rank's data.
    AllReduce(Reduction),
    /// Each rank cuts its data into a part for each rank, and gets its part of each.
    AllToAll,
    /// Each rank but this one gets this rank's data.
    Broadcast(u32),
    /// This rank gets the reduction of every rank's data.
    Reduce(Reduction, u32),
    /// Each rank gets its part of the reduction of every rank's data.
    ReduceScatter(Reduction),
    /// The data goes to this rank.
    Send(u32),
    /// Data comes from this rank.
    Receive(u32),
    /// Both at once. With no source, zeros come.
    SendReceive {
        /// Where the data goes.
        target: Option<u32>,
        /// Where data comes from.
        source: Option<u32>,
    },
}

/// One exchange among a channel's ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collective {
    /// What it does.
    pub operation: Operation,
    /// The type of the elements.
    pub element_type: ElementType,
    /// How many elements this rank receives, or with [`AllGather`](Operation::AllGather), sends.
    pub element_count: u64,
}

impl Collective {
    /// Describes a collective.
    pub fn new(operation: Operation, element_type: ElementType, element_count: u64) -> Self {
        Self { operation, element_type, element_count }
    }

    /// How many bytes of data `rank` of `count` brings to it.
    pub fn bytes_sent(&self, rank: u32, count: u32) -> u64 {
        match self.operation {
            Operation::Receive(_) | Operation::SendReceive { target: None, .. } => 0,
            Operation::Broadcast(root) if root != rank => 0,
            Operation::ReduceScatter(_) => self.size().saturating_mul(count.into()),
            _ => self.size(),
        }
    }

    /// How many bytes `rank` of `count` gets from it, if it gets a result.
    pub(super) fn bytes_received(&self, rank: u32, count: u32) -> Option<u64> {
        match self.operation {
            Operation::Send(_) => None,
            Operation::Broadcast(root) if root == rank => None,
            Operation::Reduce(_, root) if root != rank => None,
            Operation::AllGather => Some(self.size().saturating_mul(count.into())),
            _ => Some(self.size()),
        }
    }

    /// Refuses it unless `rank` of `count` can take part with `given` bytes.
    pub(super) fn check(&self, rank: u32, count: u32, given: u64) -> Result<()> {
        let (needed, elements) = (self.bytes_sent(rank, count), self.element_count);
        ensure!(needed == given, InvalidArgument, "{self:?} takes {needed} bytes, but got {given}");
        ensure!(
            self.operation != Operation::AllToAll || elements.is_multiple_of(count.into()),
            InvalidArgument,
            "{elements} elements can't be cut into equal parts for {count} ranks"
        );
        Ok(())
    }

    fn size(&self) -> u64 {
        self.element_type.dense_size(&[self.element_count]).unwrap_or(u64::MAX)
    }

    pub(super) fn run_with_messages(
        &self,
        channel: &(impl Channel + ?Sized),
        data: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let (rank, count) = (channel.rank(), channel.count());
        let given = data.len() as u64;
        self.check(rank, count, given)?;
        let receive = |from: u32, size: u64| {
            let message = channel.receive(from)?;
            ensure!(
                message.len() as u64 == size,
                InvalidArgument,
                "rank {from} sent {} bytes where rank {rank} expected {size}: they are not running \
                 the same collective",
                message.len()
            );
            Ok(message)
        };
        let from_all =
            |size| (0..count).map(|from| receive(from, size)).collect::<Result<Vec<_>>>();
        let share_whole = || {
            (0..count).try_for_each(|to| channel.send(to, data))?;
            from_all(given)
        };
        let share_parts = || {
            let part = data.len() / count as usize;
            (0..count).try_for_each(|to| channel.send(to, &data[to as usize * part..][..part]))?;
            from_all(part as u64)
        };
        Ok(match self.operation {
            Operation::AllGather => Some(share_whole()?.concat()),
            Operation::AllReduce(how) => Some(self.reduce(how, share_whole()?)?),
            Operation::ReduceScatter(how) => Some(self.reduce(how, share_parts()?)?),
            Operation::AllToAll => Some(share_parts()?.concat()),
            Operation::Broadcast(root) if root == rank => {
                (0..count).filter(|&to| to != root).try_for_each(|to| channel.send(to, data))?;
                None
            }
            Operation::Broadcast(from) | Operation::Receive(from) => {
                Some(receive(from, self.size())?)
            }
            Operation::Reduce(how, root) => {
                channel.send(root, data)?;
                (root == rank).then(|| self.reduce(how, from_all(given)?)).transpose()?
            }
            Operation::Send(to) => channel.send(to, data).map(|()| None)?,
            Operation::SendReceive { target, source } => {
                target.into_iter().try_for_each(|to| channel.send(to, data))?;
                let zeros = || crate::array::zeroed(self.size());
                Some(source.map_or_else(zeros, |from| receive(from, self.size()))?)
            }
        })
    }

    fn reduce(&self, how: Reduction, parts: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        let parts: Vec<_> = parts.into_iter().map(HostBytes::read_only).collect();
        let mut result = Vec::with_capacity(parts[0].len());
        reduce(how, self.element_type, &parts, &mut |_, block| {
            result.extend_from_slice(block);
            Ok(())
        })?;
        Ok(result)
    }
}
