//! The state of every message of this rank. Nothing here blocks.
//!
//! MPI can't cancel a send. So every payload is received in the end: one that nobody will ask for
//! is read and thrown away, and its sender goes on.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use halvik_base::{Error, Result, bail, ensure, error};
use halvik_hal::HostBytes;

use crate::abi::{Communicator, LAST_TAG, Mpi, Request, SendMode};
use crate::envelope::{self, Envelope, Kind, Payload};

/// A payload travels in pieces of this size. MPI counts in an `int`, and each finished piece tells
/// a waiting thread that it is too early to sleep.
const PIECE: usize = 4 << 20;
/// How many ranks and transfers each poll looks at, so that neither a large job nor a long backlog
/// slows every wait.
const SWEPT: usize = 4;
const ENDING: &str = "MPI is being finalised";

/// A send or a receive that hasn't finished.
struct Pending {
    requests: VecDeque<Request>,
    /// The receiver and the tag that it holds, which no other payload may have meanwhile.
    tag: Option<(u32, u16)>,
}

#[derive(Default)]
struct Inbox {
    /// By route and sender.
    arrived: HashMap<(String, u32), VecDeque<Envelope>>,
    /// The ranks that have left, each with its error or an empty text.
    left: HashMap<u32, String>,
}

#[derive(Default)]
struct Peer {
    /// Whether it has left the job.
    has_ended: bool,
    /// The receive of its next envelope.
    listener: Option<Request>,
    listener_memory: Option<HostBytes>,
}

pub(crate) struct Mailbox {
    mpi: &'static dyn Mpi,
    communicator: Communicator,
    rank: u32,
    /// One for each rank, this one too.
    peers: Vec<Peer>,
    next_polled: u32,
    /// The groups that are open here, and those that only other ranks have opened yet.
    groups: HashMap<u64, Inbox>,
    opened_groups: u64,
    pending: BTreeMap<u64, Pending>,
    next_transfer: u64,
    next_swept: u64,
    held_tags: HashSet<(u32, u16)>,
    last_tag: u16,
    /// Why MPI can't be called any more.
    closed: Option<Error>,
    /// Counts what has arrived or finished.
    pub(crate) events: u64,
    /// To be dropped outside the lock, since the owner of their memory may run any code.
    pub(crate) finished: Vec<Request>,
}

impl Mailbox {
    pub(crate) fn new(mpi: &'static dyn Mpi, rank: u32, count: u32) -> Result<Self> {
        Ok(Self {
            mpi,
            communicator: mpi.duplicate_world()?,
            rank,
            peers: (0..count).map(|_| Peer::default()).collect(),
            next_polled: 0,
            groups: HashMap::new(),
            opened_groups: 0,
            pending: BTreeMap::new(),
            next_transfer: 0,
            next_swept: 0,
            held_tags: HashSet::new(),
            last_tag: 0,
            closed: None,
            events: 0,
            finished: Vec::new(),
        })
    }

    /// Runs calls of MPI. After one has failed its state is undefined, so there are no more.
    fn call<T>(&mut self, calls: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_open()?;
        calls(self).inspect_err(|it| self.close(it.clone()))
    }

    fn check_open(&self) -> Result<()> {
        self.closed.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn close(&mut self, why: Error) {
        self.closed.get_or_insert(why);
    }

    /// Takes in the envelopes of some ranks, and moves some transfers on.
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.check_open()?;
        for _ in 0..SWEPT.min(self.peers.len()) {
            self.next_polled = (self.next_polled + 1) % self.peers.len() as u32;
            self.call(|this| this.listen(this.next_polled))?;
        }
        let (before, after) =
            (self.pending.range(..self.next_swept), self.pending.range(self.next_swept..));
        let swept: Vec<_> = after.chain(before).take(SWEPT).map(|(&id, _)| id).collect();
        self.next_swept = swept.last().map_or(0, |id| id + 1);
        swept.into_iter().try_for_each(|id| self.is_finished(id).map(drop))
    }

    /// Takes in the envelopes that have come from a rank.
    fn listen(&mut self, from: u32) -> Result<()> {
        while from != self.rank && !self.peers[from as usize].has_ended {
            let Peer { listener, listener_memory, .. } = &mut self.peers[from as usize];
            let memory = match listener_memory {
                Some(memory) => memory,
                none => none.insert(HostBytes::zeroed(envelope::CAPACITY)?),
            };
            let request = match listener {
                Some(request) => request,
                None => listener.insert(self.mpi.receive(
                    self.communicator,
                    from,
                    envelope::TAG,
                    memory.clone(),
                )?),
            };
            if !self.mpi.test(request)? {
                break;
            }
            (*listener, self.events) = (None, self.events + 1);
            let mut offset = 0;
            let envelope = Envelope::decode(|length| {
                let part = memory.slice(offset, length)?;
                offset += length;
                to_vec(&part)
            })?;
            self.deliver(envelope)?;
        }
        Ok(())
    }

    fn deliver(&mut self, envelope: Envelope) -> Result<()> {
        let Envelope { kind, sender, group, .. } = envelope;
        if kind == Kind::Ended {
            self.peers[sender as usize].has_ended = true;
            return Ok(());
        }
        if group >= self.opened_groups {
            self.groups.entry(group).or_default();
        }
        match self.groups.get_mut(&group) {
            None => self.discard(envelope)?,
            Some(inbox) if kind == Kind::Left => drop(inbox.left.insert(sender, envelope.label)),
            Some(inbox) => inbox
                .arrived
                .entry((envelope.route.clone(), sender))
                .or_default()
                .push_back(envelope),
        }
        Ok(())
    }

    fn others(&self) -> impl Iterator<Item = u32> + use<> {
        let own = self.rank;
        (0..self.peers.len() as u32).filter(move |&rank| rank != own)
    }

    fn begin(&mut self, requests: VecDeque<Request>, tag: Option<(u32, u16)>) -> u64 {
        self.next_transfer += 1;
        if !requests.is_empty() {
            self.pending.insert(self.next_transfer, Pending { requests, tag });
        }
        self.next_transfer
    }

    pub(crate) fn is_finished(&mut self, transfer: u64) -> Result<bool> {
        self.call(|this| {
            let Some(pending) = this.pending.get_mut(&transfer) else { return Ok(true) };
            while let Some(request) = pending.requests.front_mut() {
                if !this.mpi.test(request)? {
                    return Ok(false);
                }
                this.finished.extend(pending.requests.pop_front());
                this.events += 1;
            }
            if let Some(tag) = this.pending.remove(&transfer).and_then(|it| it.tag) {
                this.held_tags.remove(&tag);
            }
            Ok(true)
        })
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Begins to send `data`, and returns the transfer's number.
    pub(crate) fn send(
        &mut self,
        group: u64,
        route: &str,
        label: &str,
        to: u32,
        data: &HostBytes,
    ) -> Result<u64> {
        self.inbox(group)?;
        envelope::check_route(route)?;
        let payload = match to == self.rank || data.len() <= envelope::LARGEST_ENCLOSED {
            true => Payload::Enclosed(to_vec(data)?),
            false => Payload::Apart { tag: self.hold_tag(to)?, length: data.len() },
        };
        let (route, label) = (route.to_owned(), label.to_owned());
        let envelope =
            Envelope { kind: Kind::Message, sender: self.rank, group, route, label, payload };
        if to == self.rank {
            self.deliver(envelope)?;
            return Ok(self.begin(VecDeque::new(), None));
        }
        self.call(|this| {
            let mut requests = VecDeque::from([this.post(&envelope, to)?]);
            let Payload::Apart { tag, .. } = envelope.payload else {
                return Ok(this.begin(requests, None));
            };
            // Synchronous, so that the tag is held until the receiver has asked for these pieces.
            for piece in pieces(data) {
                requests.push_back(this.mpi.send(
                    this.communicator,
                    to,
                    tag,
                    piece?,
                    SendMode::Synchronous,
                )?);
            }
            Ok(this.begin(requests, Some((to, tag))))
        })
    }

    fn post(&self, envelope: &Envelope, to: u32) -> Result<Request> {
        let bytes = HostBytes::read_only(envelope.encode());
        self.mpi.send(self.communicator, to, envelope::TAG, bytes, SendMode::Standard)
    }

    fn hold_tag(&mut self, to: u32) -> Result<u16> {
        for _ in 0..LAST_TAG {
            self.last_tag = self.last_tag % LAST_TAG + 1;
            if self.held_tags.insert((to, self.last_tag)) {
                return Ok(self.last_tag);
            }
        }
        bail!(ResourceExhausted, "rank {to} has yet to receive {LAST_TAG} messages of this one")
    }

    /// The next message from a rank, if it has come. It is an error if none can come.
    pub(crate) fn take(&mut self, group: u64, route: &str, from: u32) -> Result<Option<Envelope>> {
        self.call(|this| this.listen(from))?;
        let (own, has_ended) = (self.rank, self.peers[from as usize].has_ended);
        let (inbox, key) = (self.inbox(group)?, (route.to_owned(), from));
        if let Some(queue) = inbox.arrived.get_mut(&key) {
            let envelope = queue.pop_front();
            if queue.is_empty() {
                inbox.arrived.remove(&key);
            }
            return Ok(envelope);
        }
        ensure!(from != own, FailedPrecondition, "rank {from} waits for itself, but sent nothing");
        match inbox.left.get(&from) {
            Some(why) if !why.is_empty() => bail!(Aborted, "rank {from} failed: {why}"),
            None if !has_ended => Ok(None),
            _ => bail!(Aborted, "rank {from} ended without sending what this one waits for"),
        }
    }

    /// Begins to put a message's payload in memory of its length, and returns the transfer's number.
    pub(crate) fn receive(&mut self, envelope: &Envelope, into: &HostBytes) -> Result<u64> {
        let requests = match envelope.payload {
            Payload::Enclosed(ref bytes) => into.write(0, bytes).map(|()| VecDeque::new()),
            Payload::Apart { tag, .. } => self.call(|this| {
                let from = envelope.sender;
                pieces(into)
                    .map(|piece| this.mpi.receive(this.communicator, from, tag, piece?))
                    .collect()
            }),
        }?;
        Ok(self.begin(requests, None))
    }

    pub(crate) fn discard(&mut self, envelope: Envelope) -> Result<()> {
        let Payload::Apart { length, .. } = envelope.payload else { return Ok(()) };
        self.call(|this| this.receive(&envelope, &HostBytes::zeroed(length)?).map(drop))
    }

    /// Gives the next group's number, which is the same on each rank that opens them in one order.
    pub(crate) fn open_group(&mut self) -> Result<u64> {
        self.check_open()?;
        ensure!(!self.peers[self.rank as usize].has_ended, FailedPrecondition, "{ENDING}");
        self.groups.entry(self.opened_groups).or_default();
        self.opened_groups += 1;
        Ok(self.opened_groups - 1)
    }

    fn inbox(&mut self, group: u64) -> Result<&mut Inbox> {
        let closed = &self.closed;
        let gone = || closed.clone().unwrap_or_else(|| error!(FailedPrecondition, "{ENDING}"));
        self.groups.get_mut(&group).ok_or_else(gone)
    }

    /// Tells the other ranks that nothing more comes from this one in a group, and why if it failed.
    pub(crate) fn leave_group(&mut self, group: u64, why: String) -> Result<()> {
        let Some(inbox) = self.groups.remove(&group) else { return Ok(()) };
        self.discard_all(inbox)?;
        self.tell_others(&Envelope::notice(Kind::Left, self.rank, group, why))
    }

    /// The same for every group, even those that this rank never opened.
    pub(crate) fn leave_job(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.peers[self.rank as usize].has_ended, true) {
            return Ok(());
        }
        self.opened_groups = u64::MAX;
        std::mem::take(&mut self.groups).into_values().try_for_each(|it| self.discard_all(it))?;
        self.tell_others(&Envelope::notice(Kind::Ended, self.rank, 0, String::new()))
    }

    /// Whether every rank has left the job, and MPI has no request of ours.
    pub(crate) fn is_drained(&self) -> bool {
        self.peers.iter().all(|it| it.has_ended) && !self.has_pending()
    }

    fn discard_all(&mut self, inbox: Inbox) -> Result<()> {
        inbox.arrived.into_values().flatten().try_for_each(|it| self.discard(it))
    }

    fn tell_others(&mut self, notice: &Envelope) -> Result<()> {
        self.call(|this| {
            let requests =
                this.others().map(|rank| this.post(notice, rank)).collect::<Result<_>>()?;
            this.begin(requests, None);
            Ok(())
        })
    }
}

fn pieces(memory: &HostBytes) -> impl Iterator<Item = Result<HostBytes>> {
    let piece = |at: usize| memory.slice(at as u64, PIECE.min(memory.len() - at) as u64);
    (0..memory.len()).step_by(PIECE).map(piece)
}

fn to_vec(memory: &HostBytes) -> Result<Vec<u8>> {
    let mut bytes = vec![0; memory.len()];
    memory.read(0, &mut bytes).map(|()| bytes)
}
