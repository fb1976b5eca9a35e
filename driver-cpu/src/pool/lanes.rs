//! Hands out the tiles of a stage, each exactly once.
//!
//! The tiles are cut into equal runs, one for each lane. A thread takes from the front of its own
//! lane, so that from stage to stage it tends to get the same part of the data, and then steals
//! from the back of the others.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

/// The most tiles that a stage may have.
pub(super) const MAX_TILES: u32 = u16::MAX as u32;

/// How a stage's tiles are dealt to lanes.
#[derive(Clone, Copy)]
pub(super) struct Deal {
    /// More than 0, and more than that of any earlier stage.
    pub(super) number: u32,
    pub(super) tiles: u32,
    /// How many lanes it uses: at least 1, and no more than there are lanes or tiles.
    pub(super) width: u32,
}

/// For each lane: a stage's number (32 bits), and how many tiles have been taken from the front
/// and from the back (16 bits each). An older number counts as none taken, so starting a stage
/// writes to no lane.
pub(super) struct Lanes(Box<[CachePadded<AtomicU64>]>);

impl Lanes {
    pub(super) fn new(count: usize) -> Self {
        Self((0..count).map(|_| CachePadded::default()).collect())
    }

    pub(super) fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub(super) fn reset(&mut self) {
        self.0.iter_mut().for_each(|lane| *lane.get_mut() = 0);
    }

    /// Takes a tile from a lane. It always fails for a stage that has ended, as each lane then
    /// shows that stage with all taken, or a later one.
    pub(super) fn claim(&self, deal: Deal, lane: u32, steal: bool) -> Option<u32> {
        let start = deal.tiles * lane / deal.width;
        let end = deal.tiles * (lane + 1) / deal.width;
        let fresh = u64::from(deal.number) << 32;
        let counts = |word: u64| (u32::from((word >> 16) as u16), u32::from(word as u16));
        let taken = self.0[lane as usize].fetch_update(Relaxed, Relaxed, |word| {
            let word = word.max(fresh);
            let (front, back) = counts(word);
            let open = word >> 32 == u64::from(deal.number) && front + back < end - start;
            open.then(|| word + if steal { 1 } else { 1 << 16 })
        });
        let (front, back) = counts(taken.ok()?.max(fresh));
        Some(if steal { end - 1 - back } else { start + front })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owners_take_from_the_front_and_thieves_from_the_back() {
        let (lanes, deal) = (Lanes::new(2), Deal { number: 1, tiles: 7, width: 2 });
        let taken = [false, true, true, false, true].map(|steal| lanes.claim(deal, 1, steal));
        assert_eq!(taken, [Some(3), Some(6), Some(5), Some(4), None]);
    }

    #[test]
    fn a_thread_that_is_a_stage_behind_gets_nothing() {
        let lanes = Lanes::new(1);
        let old = Deal { number: 1, tiles: 2, width: 1 };
        let new = Deal { number: 5, tiles: MAX_TILES, width: 1 };
        assert_eq!(std::iter::from_fn(|| lanes.claim(old, 0, false)).count(), 2);
        assert_eq!(lanes.claim(new, 0, false), Some(0));
        assert_eq!(lanes.claim(old, 0, false), None);
        assert!(std::iter::from_fn(|| lanes.claim(new, 0, true)).eq((1..MAX_TILES).rev()));
    }
}
