//! The collective operations, built on a channel's messages.

use half::{bf16, f16};
use halvik_base::{Result, bail, ensure};
use halvik_hal::ElementType;

use super::Channel;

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

    fn size(&self) -> u64 {
        self.element_type.dense_size(&[self.element_count]).unwrap_or(u64::MAX)
    }

    pub(super) fn run_with_messages(
        &self,
        channel: &(impl Channel + ?Sized),
        data: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let (rank, count) = (channel.rank(), channel.count());
        let (needed, given) = (self.bytes_sent(rank, count), data.len() as u64);
        ensure!(needed == given, InvalidArgument, "{self:?} takes {needed} bytes, but got {given}");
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
            Operation::AllToAll => {
                let elements = self.element_count;
                ensure!(
                    elements.is_multiple_of(count.into()),
                    InvalidArgument,
                    "{elements} elements can't be cut into equal parts for {count} ranks"
                );
                Some(share_parts()?.concat())
            }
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

    /// Combines in the order of rank, so that every rank gets the same bits.
    fn reduce(&self, how: Reduction, parts: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        macro_rules! reduce {
            ($type:ty, $wide:ty, $widen:expr, $narrow:expr, $add:expr, $multiply:expr) => {{
                let at = |part: &Vec<u8>, index: usize| -> $wide {
                    $widen(<$type>::from_le_bytes(part.as_chunks().0[index]))
                };
                let combine = |a: $wide, b: $wide| match how {
                    Reduction::Sum | Reduction::Average => $add(a, b),
                    Reduction::Product => $multiply(a, b),
                    Reduction::Minimum => a.min(b),
                    Reduction::Maximum => a.max(b),
                };
                let divisor = if how == Reduction::Average { parts.len() } else { 1 } as $wide;
                let element = |index| {
                    let rest = parts[1..].iter().map(|part| at(part, index));
                    let result: $type = $narrow(rest.fold(at(&parts[0], index), combine) / divisor);
                    result.to_le_bytes()
                };
                (0..parts[0].len() / size_of::<$type>()).flat_map(element).collect()
            }};
            (integer $type:ty) => {
                reduce!(
                    $type,
                    i128,
                    i128::from,
                    |it| it as $type,
                    i128::wrapping_add,
                    i128::wrapping_mul
                )
            };
            (float $type:ty, $narrow:expr) => {
                reduce!($type, f64, f64::from, $narrow, |a, b| a + b, |a, b| a * b)
            };
        }
        Ok(match self.element_type {
            ElementType::SI8 => reduce!(integer i8),
            ElementType::UI8 => reduce!(integer u8),
            ElementType::SI16 => reduce!(integer i16),
            ElementType::UI16 => reduce!(integer u16),
            ElementType::SI32 => reduce!(integer i32),
            ElementType::UI32 => reduce!(integer u32),
            ElementType::SI64 => reduce!(integer i64),
            ElementType::UI64 => reduce!(integer u64),
            ElementType::F16 => reduce!(float f16, f16::from_f64),
            ElementType::BF16 => reduce!(float bf16, bf16::from_f64),
            ElementType::F32 => reduce!(float f32, |it| it as f32),
            ElementType::F64 => reduce!(float f64, |it| it),
            other => bail!(
                Unimplemented,
                "can't reduce {other}; expected floats, or integers with a sign"
            ),
        })
    }
}
