//! A graph of queue operations: making one, the waits that it needs, and what it should compute.
//!
//! The nodes are listed in an order in which they could run. Each waits for just the earlier ones
//! whose bytes conflict with its own, so the rest are free to overlap on the device.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use crate::rig::{churned, fill, noise};

/// The buffers on the device. The one after them is a file in host memory.
pub(super) const BUFFERS: usize = 3;
pub(super) const SIZE: usize = 1024;
/// Where a dispatch's binding can start: the greatest alignment that a GPU asks for.
pub(super) const BINDING_ALIGNMENT: usize = 256;
const NODES: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Fill,
    Update,
    Copy,
    Dispatch,
    Execute,
    Read,
    Write,
    HostCall,
    Transient,
}

pub(super) const EVERY_KIND: &[Kind] = {
    use Kind::*;
    &[Fill, Update, Copy, Execute, Read, Write, HostCall, Transient]
};

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) buffer: usize,
    pub(super) offset: usize,
    pub(super) length: usize,
}

impl Span {
    fn random(random: &mut Rng, buffer: usize, length: usize, alignment: usize) -> Self {
        Self { buffer, offset: random.usize(..=(SIZE - length) / alignment) * alignment, length }
    }

    fn range(self) -> Range<usize> {
        self.offset..self.offset + self.length
    }

    fn overlaps(self, other: Self) -> bool {
        let (a, b) = (self.range(), other.range());
        self.buffer == other.buffer && a.start < b.end && b.start < a.end
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{:?}]", ["a", "b", "c", "file"][self.buffer], self.range())
    }
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Fill {
        target: Span,
        pattern: Vec<u8>,
    },
    Update {
        target: Span,
        seed: u64,
    },
    Copy {
        source: Span,
        target: Span,
    },
    /// The kernel `churn`, on each word.
    Dispatch {
        target: Span,
        constants: [u32; 2],
    },
    /// A command buffer, with a barrier only where its commands conflict.
    Execute(Vec<Operation>),
    Read {
        source: Span,
        target: Span,
    },
    Write {
        source: Span,
        target: Span,
    },
    /// Reverses the bytes.
    HostCall {
        target: Span,
    },
    /// A copy by way of an alloca, which may overlap itself.
    Transient {
        source: Span,
        target: Span,
    },
}

impl Operation {
    fn random(random: &mut Rng, kind: Kind, kinds: &[Kind]) -> Self {
        let most = [4, 40, SIZE / 3][random.usize(..3)];
        let (length, from, to) =
            (random.usize(1..=most), random.usize(..BUFFERS), random.usize(..BUFFERS));
        let mut span = |buffer| Span::random(random, buffer, length, 1);
        let (source, target, file) = (span(from), span(to), span(BUFFERS));
        match kind {
            Kind::Fill => {
                let size = 1 << random.usize(..4);
                let target = Span::random(random, to, length.next_multiple_of(size), size);
                Self::Fill { target, pattern: noise(size, random.u64(..)) }
            }
            Kind::Update => Self::Update { target, seed: random.u64(..1000) },
            Kind::Copy if source.overlaps(target) => Self::random(random, kind, kinds),
            Kind::Copy => Self::Copy { source, target },
            Kind::Dispatch => Self::Dispatch {
                target: Span::random(random, to, length.next_multiple_of(4), BINDING_ALIGNMENT),
                constants: [random.u32(1..50), random.u32(..) | 1],
            },
            Kind::Execute => {
                let recordable = [Kind::Fill, Kind::Update, Kind::Copy, Kind::Dispatch];
                let choices = 3 + usize::from(kinds.contains(&Kind::Dispatch));
                let command = |_| {
                    let kind = recordable[random.usize(..choices)];
                    Self::random(random, kind, kinds)
                };
                Self::Execute((0..=length % 7).map(command).collect())
            }
            Kind::Read => Self::Read { source: file, target },
            Kind::Write => Self::Write { source, target: file },
            Kind::HostCall => Self::HostCall { target },
            Kind::Transient => Self::Transient { source, target },
        }
    }

    /// The bytes that it uses, each with whether it writes them.
    fn accesses(&self) -> Vec<(Span, bool)> {
        match *self {
            Self::Execute(ref commands) => commands.iter().flat_map(Self::accesses).collect(),
            Self::Fill { target, .. }
            | Self::Update { target, .. }
            | Self::Dispatch { target, .. }
            | Self::HostCall { target } => vec![(target, true)],
            Self::Copy { source, target }
            | Self::Read { source, target }
            | Self::Write { source, target }
            | Self::Transient { source, target } => vec![(source, false), (target, true)],
        }
    }

    pub(super) fn conflicts(&self, other: &Self) -> bool {
        let theirs = other.accesses();
        let clashes = |(a, writes): (Span, bool)| {
            theirs.iter().any(|&(b, too)| (writes || too) && a.overlaps(b))
        };
        self.accesses().into_iter().any(clashes)
    }

    fn apply(&self, memory: &mut [Vec<u8>]) {
        match *self {
            Self::Fill { target, ref pattern } => {
                fill(&mut memory[target.buffer], target.range(), pattern)
            }
            Self::Update { target, seed } => {
                memory[target.buffer][target.range()].copy_from_slice(&noise(target.length, seed));
            }
            Self::Dispatch { target, constants } => {
                for word in memory[target.buffer][target.range()].as_chunks_mut().0 {
                    *word = churned(u32::from_ne_bytes(*word), constants).to_ne_bytes();
                }
            }
            Self::Execute(ref commands) => {
                commands.iter().for_each(|command| command.apply(memory))
            }
            Self::HostCall { target } => memory[target.buffer][target.range()].reverse(),
            Self::Copy { source, target }
            | Self::Read { source, target }
            | Self::Write { source, target }
            | Self::Transient { source, target } => {
                let bytes = memory[source.buffer][source.range()].to_vec();
                memory[target.buffer][target.range()].copy_from_slice(&bytes);
            }
        }
    }
}

/// A further wait of a node, which the host ends when everything is queued.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trigger {
    None,
    Signalled,
    Failed,
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) operation: Operation,
    pub(super) trigger: Trigger,
    /// Nodes are queued in the order of these numbers.
    pub(super) turn: u32,
}

#[derive(Clone)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
}

impl Graph {
    pub(super) fn random(random: &mut Rng, kinds: &[Kind], failures: bool) -> Self {
        // Some graphs are queued nearly in order, and some in no order at all.
        let disorder = [1, 8, 1000][random.usize(..3)];
        let node = |position: usize| {
            let trigger = match random.u32(..20) {
                0 if failures => Trigger::Failed,
                1..4 => Trigger::Signalled,
                _ => Trigger::None,
            };
            let (kind, turn) = (kinds[random.usize(..kinds.len())], random.u32(..disorder));
            Node {
                operation: Operation::random(random, kind, kinds),
                trigger,
                turn: turn + position as u32,
            }
        };
        Self { nodes: (0..NODES).map(node).collect() }
    }

    /// What the buffers and the file hold at first.
    pub(super) fn initial_memory() -> Vec<Vec<u8>> {
        (0..=BUFFERS).map(|buffer| noise(SIZE, buffer as u64)).collect()
    }

    /// The nodes that a node waits for.
    pub(super) fn waits(&self, node: usize) -> impl Iterator<Item = usize> {
        (0..node).filter(move |&it| self.nodes[it].operation.conflicts(&self.nodes[node].operation))
    }

    /// The positions of the nodes, in the order in which they are queued.
    pub(super) fn queue_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.nodes.len());
        order.sort_by_key(|&node| self.nodes[node].turn);
        order
    }

    /// What memory holds in the end, and which nodes fail.
    pub(super) fn model(&self) -> (Vec<Vec<u8>>, Vec<bool>) {
        let (mut memory, mut failed) = (Self::initial_memory(), Vec::new());
        for (position, node) in self.nodes.iter().enumerate() {
            failed
                .push(node.trigger == Trigger::Failed || self.waits(position).any(|it| failed[it]));
            if !failed[position] {
                node.operation.apply(&mut memory);
            }
        }
        (memory, failed)
    }

    /// Graphs with less in them, the boldest cuts first.
    pub(super) fn simpler(&self) -> Vec<Self> {
        let mut graphs = Vec::new();
        let mut add = |change: &dyn Fn(&mut Vec<Node>)| {
            graphs.push(self.clone());
            change(&mut graphs.last_mut().expect("just pushed").nodes);
        };
        let count = self.nodes.len();
        for cut in [count / 2, count / 4, 1].into_iter().filter(|&cut| cut > 0) {
            (0..count / cut).for_each(|n| add(&|nodes| drop(nodes.drain(n * cut..(n + 1) * cut))));
        }
        for (position, node) in self.nodes.iter().enumerate() {
            if node.trigger != Trigger::None {
                add(&|nodes| nodes[position].trigger = Trigger::None);
            }
            let Operation::Execute(commands) = &node.operation else { continue };
            for at in (0..commands.len()).filter(|_| commands.len() > 1) {
                let fewer = [&commands[..at], &commands[at + 1..]].concat();
                add(&|nodes| nodes[position].operation = Operation::Execute(fewer.clone()));
            }
        }
        graphs
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, node) in self.nodes.iter().enumerate() {
            let waits = Vec::from_iter(self.waits(position));
            write!(f, "  {position}: {:?}, waiting for {waits:?}", node.operation)?;
            match node.trigger {
                Trigger::None => writeln!(f),
                Trigger::Signalled => writeln!(f, " and the host's signal"),
                Trigger::Failed => writeln!(f, " and a semaphore that fails"),
            }?;
        }
        write!(f, "  queued in the order {:?}", self.queue_order())
    }
}
