//! Who is on a channel, and how it is split.

use std::sync::atomic::{AtomicU32, Ordering};

use halvik_base::{Result, error};

use super::Channel;

/// A channel's ranks, as one of them sees it.
pub(super) struct Members {
    /// The same for all of them, and no other channel's.
    pub(super) name: String,
    /// The world's number for each rank.
    numbers: Vec<u32>,
    rank: u32,
    splits: AtomicU32,
}

impl Members {
    /// The whole world, for the next of a provider's channels. `opened` counts those.
    pub(super) fn all(opened: &AtomicU32, group: &str, rank: u32, count: u32) -> Self {
        let name = format!("{}:{group:?}", opened.fetch_add(1, Ordering::Relaxed));
        Self { name, numbers: (0..count).collect(), rank, splits: AtomicU32::new(0) }
    }

    pub(super) fn rank(&self) -> u32 {
        self.rank
    }

    pub(super) fn count(&self) -> u32 {
        self.numbers.len() as u32
    }

    pub(super) fn number_of(&self, rank: u32) -> Result<u32> {
        self.numbers.get(rank as usize).copied().ok_or_else(|| {
            error!(OutOfRange, "there is no rank {rank}: the channel has {}", self.count())
        })
    }

    /// Does [`Channel::split`] with the messages of `channel`, whose members these are.
    pub(super) fn split(
        &self,
        channel: &impl Channel,
        color: Option<u32>,
        key: i32,
    ) -> Result<Option<Self>> {
        let choice = [color.map_or(-1, i64::from), key.into()];
        (0..self.count()).try_for_each(|to| channel.send(to, bytemuck::bytes_of(&choice)))?;
        let mut same_color = Vec::new();
        for (rank, &number) in (0..).zip(&self.numbers) {
            let [color, key]: [i64; 2] = bytemuck::try_pod_read_unaligned(&channel.receive(rank)?)
                .map_err(|_| error!(InvalidArgument, "rank {rank} is not splitting the channel"))?;
            same_color.extend((color == choice[0]).then_some((key, rank, number)));
        }
        same_color.sort_unstable();
        let rank = same_color.iter().take_while(|it| it.1 != self.rank).count() as u32;
        let numbers = same_color.into_iter().map(|(.., number)| number).collect();
        let name =
            format!("{}/{}:{}", self.name, self.splits.fetch_add(1, Ordering::Relaxed), choice[0]);
        Ok(color.map(|_| Self { name, numbers, rank, splits: AtomicU32::new(0) }))
    }
}
