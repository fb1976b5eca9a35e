//! Channels among ranks in one process.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use halvik_base::{Result, ensure};
use parking_lot::{Condvar, Mutex};

use super::members::Members;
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
        let members = Members::all(&self.opened, group, self.member.number, self.count);
        Ok(Arc::new(LocalChannel { member: self.member.clone(), members }))
    }
}

impl fmt::Debug for LocalRank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LocalRank({} of {})", self.member.number, self.count)
    }
}

struct LocalChannel {
    member: Arc<Member>,
    members: Members,
}

impl Channel for LocalChannel {
    fn rank(&self) -> u32 {
        self.members.rank()
    }

    fn count(&self) -> u32 {
        self.members.count()
    }

    fn send(&self, to: u32, message: &[u8]) -> Result<()> {
        let (route, world) = (
            (self.members.name.clone(), self.member.number, self.members.number_of(to)?),
            &self.member.world,
        );
        world.state.lock().messages.entry(route).or_default().push_back(message.to_vec());
        world.changed.notify_all();
        Ok(())
    }

    fn receive(&self, from: u32) -> Result<Vec<u8>> {
        let (sender, own) = (self.members.number_of(from)?, self.member.number);
        let (route, world) = ((self.members.name.clone(), sender, own), &self.member.world);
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
        let part = self.members.split(self, color, key)?;
        Ok(part.map(|members| Arc::new(Self { member: self.member.clone(), members }) as _))
    }
}
