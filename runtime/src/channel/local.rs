//! Channels among ranks in one process.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use halvik_base::{Result, ensure, error};
use parking_lot::{Condvar, Mutex};

use super::{Channel, ChannelProvider};

/// A channel's name, a sender and a receiver.
type Route = (String, u32, u32);

struct World {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    messages: HashMap<Route, VecDeque<Vec<u8>>>,
    has_left: Vec<bool>,
}

/// A rank's place in the world, which it leaves when its provider and channels are all gone.
struct Member {
    world: Arc<World>,
    number: u32,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.world.state.lock().has_left[self.number as usize] = true;
        self.world.changed.notify_all();
    }
}

/// One of several ranks in this process, each for a context that is called on a thread of its own.
///
/// When a rank's context is dropped, the others' waits for its messages fail.
pub struct LocalRank {
    member: Arc<Member>,
    count: u32,
    opened: AtomicU32,
}

impl LocalRank {
    /// `count` ranks that reach each other, in order.
    pub fn group(count: u32) -> Vec<Self> {
        let state = State { messages: HashMap::new(), has_left: vec![false; count as usize] };
        let world = Arc::new(World { state: Mutex::new(state), changed: Condvar::new() });
        let member = |number| Arc::new(Member { world: world.clone(), number });
        (0..count).map(|it| Self { member: member(it), count, opened: AtomicU32::new(0) }).collect()
    }
}

impl ChannelProvider for LocalRank {
    fn channel(&self, group: &str) -> Result<Arc<dyn Channel>> {
        let name = format!("{}:{group:?}", self.opened.fetch_add(1, Ordering::Relaxed));
        Ok(LocalChannel::open(self.member.clone(), name, (0..self.count).collect()))
    }
}

impl fmt::Debug for LocalRank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LocalRank({} of {})", self.member.number, self.count)
    }
}

struct LocalChannel {
    member: Arc<Member>,
    name: String,
    /// The world's number for each of the channel's ranks.
    members: Vec<u32>,
    splits: AtomicU32,
}

impl LocalChannel {
    fn open(member: Arc<Member>, name: String, members: Vec<u32>) -> Arc<dyn Channel> {
        Arc::new(Self { member, name, members, splits: AtomicU32::new(0) })
    }

    fn number_of(&self, rank: u32) -> Result<u32> {
        self.members.get(rank as usize).copied().ok_or_else(|| {
            error!(OutOfRange, "there is no rank {rank}: the channel has {}", self.members.len())
        })
    }
}

impl Channel for LocalChannel {
    fn rank(&self) -> u32 {
        self.members.iter().take_while(|&&number| number != self.member.number).count() as u32
    }

    fn count(&self) -> u32 {
        self.members.len() as u32
    }

    fn send(&self, to: u32, message: &[u8]) -> Result<()> {
        let (route, world) =
            ((self.name.clone(), self.member.number, self.number_of(to)?), &self.member.world);
        world.state.lock().messages.entry(route).or_default().push_back(message.to_vec());
        world.changed.notify_all();
        Ok(())
    }

    fn receive(&self, from: u32) -> Result<Vec<u8>> {
        let (sender, own) = (self.number_of(from)?, self.member.number);
        let (route, world) = ((self.name.clone(), sender, own), &self.member.world);
        let mut state = world.state.lock();
        loop {
            if let Some(message) = state.messages.get_mut(&route).and_then(VecDeque::pop_front) {
                return Ok(message);
            }
            ensure!(
                sender != own,
                FailedPrecondition,
                "rank {from} waits for itself, but sent nothing"
            );
            let has_left = state.has_left[sender as usize];
            ensure!(
                !has_left,
                Aborted,
                "rank {from} ended without sending what this one waits for"
            );
            world.changed.wait(&mut state);
        }
    }

    fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<dyn Channel>>> {
        let choice = [color.map_or(-1, i64::from), key.into()];
        (0..self.count()).try_for_each(|to| self.send(to, bytemuck::bytes_of(&choice)))?;
        let mut same_color = Vec::new();
        for (rank, &number) in (0..).zip(&self.members) {
            let [color, key]: [i64; 2] = bytemuck::try_pod_read_unaligned(&self.receive(rank)?)
                .map_err(|_| error!(InvalidArgument, "rank {rank} is not splitting the channel"))?;
            same_color.extend((color == choice[0]).then_some((key, rank, number)));
        }
        same_color.sort_unstable();
        let members = same_color.into_iter().map(|(.., number)| number).collect();
        let name =
            format!("{}/{}:{}", self.name, self.splits.fetch_add(1, Ordering::Relaxed), choice[0]);
        Ok(color.map(|_| Self::open(self.member.clone(), name, members)))
    }
}
