//! The collectives, as rounds in which each rank sends to every other.
//!
//! MPI's own aren't used. They have no 16-bit floats, the order of their sums depends on the
//! library and the ranks' places, and they hang if the ranks disagree or one has left.

use std::ops::Range;

use halvik_base::Result;
use halvik_hal::HostBytes;

use super::{MpiChannel, nothing, to_vec};
use crate::channel::reduce::reduce;
use crate::channel::{Channel, Collective, Operation, Reduction};

/// A reduction takes this much from each rank at a time, which is then still in the cache.
const STEP: usize = 512 << 10;
/// If an all-reduce can send each rank all of its data within this many bytes, it saves a round.
const SMALL: usize = 32 << 10;

impl MpiChannel {
    /// Takes part in a collective whose sizes have been checked. `data` and `result` lie apart.
    pub(super) fn run(
        &self,
        collective: &Collective,
        data: &HostBytes,
        result: &HostBytes,
    ) -> Result<()> {
        let Collective { operation, element_type, element_count } = *collective;
        let label = format!("{operation:?} of {element_count} {element_type}");
        let rounds = Rounds { channel: self, collective, label };
        let (own, count, size) = (self.rank(), self.count() as usize, data.len());
        let equal_part = |all: &HostBytes, rank: u32| {
            let length = all.len() / count;
            rank as usize * length..(rank as usize + 1) * length
        };
        let part_of = |all, rank| slice(all, equal_part(all, rank));
        match operation {
            Operation::AllGather => {
                copy(data, &part_of(result, own)?)?;
                rounds.exchange(|_| Ok(data.clone()), |from| part_of(result, from))
            }
            Operation::AllToAll => {
                copy(&part_of(data, own)?, &part_of(result, own)?)?;
                rounds.exchange(|to| part_of(data, to), |from| part_of(result, from))
            }
            Operation::Broadcast(root) => {
                self.members.number_of(root)?;
                let from = |rank| Ok(if rank == root { result.clone() } else { nothing() });
                rounds.exchange(|_| Ok(data.clone()), from)
            }
            Operation::Reduce(how, root) => {
                self.members.number_of(root)?;
                rounds.reduce(
                    how,
                    data,
                    |rank| 0..if rank == root { size } else { 0 },
                    result,
                    |_| Ok(()),
                )
            }
            Operation::ReduceScatter(how) => {
                rounds.reduce(how, data, |rank| equal_part(data, rank), result, |_| Ok(()))
            }
            Operation::AllReduce(how) if size.saturating_mul(count - 1) <= SMALL => {
                rounds.reduce(how, data, |_| 0..size, result, |_| Ok(()))
            }
            // Each rank reduces a share, and sends each step of that to the others.
            Operation::AllReduce(how) => {
                // No element is cut, and no cache line is written by two.
                let length = size.div_ceil(count).next_multiple_of(64);
                let share = |rank: u32| within(0..size, rank as usize * length, length);
                let gather = |offset| {
                    let step = |rank| slice(result, within(share(rank), offset, STEP));
                    rounds.exchange(|_| step(own), step)
                };
                rounds.reduce(how, data, share, &slice(result, share(own))?, gather)
            }
            Operation::Send(to) => self.post(to, to_vec(data)?),
            Operation::Receive(from) => self.fetch(from, |_| Ok(result.clone())),
            Operation::SendReceive { target, source } => {
                target.into_iter().try_for_each(|to| self.post(to, to_vec(data)?))?;
                match source {
                    Some(from) => self.fetch(from, |_| Ok(result.clone())),
                    None => in_blocks(result.len(), |offset, zeros| result.write(offset, zeros)),
                }
            }
        }
    }
}

struct Rounds<'a> {
    channel: &'a MpiChannel,
    collective: &'a Collective,
    /// Every message has it, so that ranks that disagree get an error.
    label: String,
}

impl Rounds<'_> {
    /// Sends `to(rank)` to each other rank, and receives `from(rank)`. Either may be empty.
    fn exchange(
        &self,
        to: impl Fn(u32) -> Result<HostBytes>,
        from: impl Fn(u32) -> Result<HostBytes>,
    ) -> Result<()> {
        let MpiChannel { group, members } = self.channel;
        let (own, count) = (members.rank(), members.count());
        let mut transfers = Vec::with_capacity(2 * count as usize);
        // Each begins with its neighbour, so that no rank is sent to by all at once.
        for rank in (1..count).map(|distance| (own + distance) % count) {
            transfers.push(group.send(
                &members.name,
                &self.label,
                members.number_of(rank)?,
                &to(rank)?,
            )?);
        }
        for rank in (1..count).map(|distance| (own + count - distance) % count) {
            let number = members.number_of(rank)?;
            transfers.push(group.receive(&members.name, &self.label, number, |_| from(rank))?);
        }
        group.finish(transfers)
    }

    /// Gives each rank the reduction of its `share` of everyone's `data`. `after_step` gets each
    /// step's offset in a share.
    fn reduce(
        &self,
        how: Reduction,
        data: &HostBytes,
        share: impl Fn(u32) -> Range<usize>,
        result: &HostBytes,
        after_step: impl Fn(usize) -> Result<()>,
    ) -> Result<()> {
        let (own, count) = (self.channel.rank(), self.channel.count());
        let longest = (0..count).map(|rank| share(rank).len()).max().unwrap_or(0);
        let room = share(own).len().min(STEP);
        let scratch = HostBytes::zeroed(room * (count as usize - 1))?;
        for offset in (0..longest.max(1)).step_by(STEP) {
            let step = |rank| slice(data, within(share(rank), offset, STEP));
            let own_step = step(own)?;
            let part = |rank: u32| {
                let start = (rank - u32::from(rank > own)) as usize * room;
                if rank == own {
                    Ok(own_step.clone())
                } else {
                    slice(&scratch, start..start + own_step.len())
                }
            };
            self.exchange(step, part)?;
            let parts = (0..count).map(part).collect::<Result<Vec<_>>>()?;
            let mut write = |at, block: &[u8]| result.write(offset as u64 + at, block);
            reduce(how, self.collective.element_type, &parts, &mut write)?;
            after_step(offset)?;
        }
        Ok(())
    }
}

/// As much as `range` has of the `length` bytes at `offset` in it.
fn within(range: Range<usize>, offset: usize, length: usize) -> Range<usize> {
    let start = range.end.min(range.start + offset);
    start..range.end.min(start + length)
}

fn slice(memory: &HostBytes, range: Range<usize>) -> Result<HostBytes> {
    memory.slice(range.start as u64, range.len() as u64)
}

fn copy(source: &HostBytes, target: &HostBytes) -> Result<()> {
    in_blocks(source.len(), |offset, block| {
        source.read(offset, block)?;
        target.write(offset, block)
    })
}

/// Covers `length` bytes, handing `each` an offset and a block that is zeros until it writes there.
fn in_blocks(length: usize, mut each: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
    const BLOCK: usize = 16 << 10;
    let mut block = [0; BLOCK];
    (0..length)
        .step_by(BLOCK)
        .try_for_each(|at| each(at as u64, &mut block[..BLOCK.min(length - at)]))
}
