//! Commands on their way to a driver: first with their binding table, then with real memory.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use halvik_base::{Result, bail};
use halvik_driver_api::abi::{self, HalvikRange, HalvikSubmission};
use halvik_driver_api::raw::size_field;
use smallvec::SmallVec;

use super::list::{Operand, Source, check_disjoint};
use super::{CommandList, Role};
use crate::device::Core;
use crate::memory::{Allocation, Block};
use crate::{Buffer, HostBytes};

/// Which way a transfer between the host and a device goes.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Upload,
    Download,
}

impl Direction {
    pub(super) fn kind(self) -> u32 {
        match self {
            Self::Upload => abi::HALVIK_COMMAND_UPLOAD,
            Self::Download => abi::HALVIK_COMMAND_DOWNLOAD,
        }
    }

    /// The role of the device's side.
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Upload => Role::Target,
            Self::Download => Role::Source,
        }
    }
}

/// Commands that are fully validated, though some of their buffers may have no memory yet.
pub(crate) struct Batch {
    list: Arc<CommandList>,
    memory: Memory,
    /// This device's memory for each allocation that it can't use directly.
    pub(super) stand_ins: Vec<(Arc<Allocation>, Arc<Block>)>,
}

enum Memory {
    /// The binding table, in which the slots that no command uses are empty.
    Table(Vec<Option<Buffer>>),
    /// The only range: a block, an offset and a length.
    Block(Arc<Block>, u64, u64),
}

impl Batch {
    /// Checks the ranges that `list` has in slots against `table`.
    pub(crate) fn new(
        core: &Core,
        list: Arc<CommandList>,
        table: &[Option<Buffer>],
    ) -> Result<Self> {
        let mut used = vec![None; table.len().min(list.slot_count as usize)];
        for (index, command) in list.commands.iter().enumerate().filter(|_| list.slot_count > 0) {
            let operands =
                &list.operands[command.first_range as usize..][..command.range_count as _];
            let context = |error: crate::Error| match list.kernel_name(index) {
                Some(name) => error.context(format_args!("command {index}, dispatch of {name:?}")),
                None => error.context(format_args!("command {index}")),
            };
            for operand in operands {
                check_slot(core, operand, table, &mut used).map_err(context)?;
            }
            if let (abi::HALVIK_COMMAND_COPY, [source, target]) = (command.kind, operands) {
                let (from, to) = (locate(&list, table, source), locate(&list, table, target));
                if Arc::ptr_eq(from.0, to.0) {
                    check_disjoint(from.1, to.1, source.length).map_err(context)?;
                }
            }
        }
        Ok(Self { list, memory: Memory::Table(used), stand_ins: Vec::new() })
    }

    /// A transfer between `host` and the block, which has that many bytes at `offset`.
    pub(crate) fn of_block(
        direction: Direction,
        block: Arc<Block>,
        offset: u64,
        host: HostBytes,
    ) -> Self {
        let memory = Memory::Block(block, offset, host.len() as u64);
        let list = Arc::new(CommandList::of_transfer(direction, host));
        Self { list, memory, stand_ins: Vec::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.commands.is_empty()
    }

    /// Whether its commands read or write the user's host memory when they run.
    pub(crate) fn touches_host_memory(&self) -> bool {
        self.list.touches_host_memory()
    }

    /// About how many bytes queueing it keeps from being freed, beyond what earlier work does.
    pub(crate) fn bytes_held(&self) -> u64 {
        let table = match &self.memory {
            Memory::Table(table) => table.as_slice(),
            Memory::Block(..) => &[],
        };
        let all = table.iter().flatten().map(|it| &it.allocation).chain(&self.list.allocations);
        all.map(|it| it.newly_queued_bytes()).fold(self.list.size(), u64::saturating_add)
    }

    /// Each range with its role, unless the batch has been given its stand-ins.
    pub(super) fn ranges(&self) -> impl Iterator<Item = (&Arc<Allocation>, Range<u64>, Role)> {
        let table = match &self.memory {
            Memory::Table(table) if self.stand_ins.is_empty() => Some(table),
            _ => None,
        };
        table.into_iter().flat_map(move |table| {
            self.list.operands.iter().map(move |operand| {
                let (allocation, offset) = locate(&self.list, table, operand);
                (allocation, offset..offset + length_of(table, operand), operand.role)
            })
        })
    }

    /// Notes its writes to copy-on-write buffers, and gives those that must be copied first.
    pub(crate) fn expect_writes(&self) -> Vec<Arc<Allocation>> {
        let shared =
            self.ranges().filter(|(it, span, role)| !span.is_empty() && it.expect_use(*role));
        shared.map(|(allocation, ..)| allocation.clone()).collect()
    }

    /// Finds each range's memory, which fails for a buffer that has none now.
    pub(crate) fn bind(self, with_timestamps: bool) -> Result<Bound> {
        let Self { list, memory, stand_ins } = self;
        let mut blocks = SmallVec::new();
        let ranges = match memory {
            Memory::Block(block, offset, length) => {
                let ranges = vec![range(&block, offset, length)];
                blocks.push(Some(block));
                ranges
            }
            Memory::Table(table) => {
                blocks.resize(list.allocations.len() + table.len(), None);
                let mut ranges = Vec::with_capacity(list.operands.len());
                for operand in &list.operands {
                    let (allocation, offset) = locate(&list, &table, operand);
                    let index = match operand.source {
                        Source::Allocation(index) => index as usize,
                        Source::Slot(slot) => list.allocations.len() + slot as usize,
                    };
                    let block = match &mut blocks[index] {
                        Some(block) => block,
                        unknown => unknown.insert(
                            match stand_ins.iter().find(|(it, _)| Arc::ptr_eq(it, allocation)) {
                                Some((_, stand_in)) => stand_in.clone(),
                                None => allocation.block()?,
                            },
                        ),
                    };
                    ranges.push(range(block, offset, length_of(&table, operand)));
                }
                ranges
            }
        };
        let timestamps = vec![[0; 2]; if with_timestamps { list.commands.len() } else { 0 }];
        Ok(Bound { list, ranges, timestamps, mirror_users: Vec::new(), _blocks: blocks })
    }
}

/// Checks an operand that is in a slot, and copies that slot to `used`.
fn check_slot(
    core: &Core,
    operand: &Operand,
    table: &[Option<Buffer>],
    used: &mut [Option<Buffer>],
) -> Result<()> {
    let Source::Slot(slot) = operand.source else { return Ok(()) };
    let buffer = match table.get(slot as usize) {
        Some(Some(buffer)) => buffer,
        Some(None) => bail!(InvalidArgument, "slot {slot} is used, but its entry is empty"),
        None => bail!(
            OutOfRange,
            "slot {slot} is used, but the binding table has {} entries",
            table.len()
        ),
    };
    let checked = operand.role.check(core, buffer, operand.offset, operand.length);
    checked.map_err(|error| error.context(format_args!("slot {slot}")))?;
    used[slot as usize].get_or_insert_with(|| buffer.clone());
    Ok(())
}

fn slot_buffer(table: &[Option<Buffer>], slot: u32) -> &Buffer {
    table[slot as usize].as_ref().expect("`check_slot` saw a buffer here")
}

/// The allocation that a checked operand is in, and its offset there.
fn locate<'a>(
    list: &'a CommandList,
    table: &'a [Option<Buffer>],
    operand: &Operand,
) -> (&'a Arc<Allocation>, u64) {
    match operand.source {
        Source::Allocation(index) => (&list.allocations[index as usize], operand.offset),
        Source::Slot(slot) => {
            let buffer = slot_buffer(table, slot);
            (&buffer.allocation, buffer.offset + operand.offset)
        }
    }
}

/// The length of a checked operand, which in a slot may be open-ended.
fn length_of(table: &[Option<Buffer>], operand: &Operand) -> u64 {
    match operand.source {
        Source::Allocation(_) => operand.length,
        Source::Slot(slot) => operand.length.min(slot_buffer(table, slot).len() - operand.offset),
    }
}

fn range(block: &Block, offset: u64, length: u64) -> HalvikRange {
    let (buffer, start) = block.location();
    match length {
        0 => HalvikRange { buffer: ptr::null_mut(), offset: 0, length },
        _ => HalvikRange { buffer, offset: start + offset, length },
    }
}

/// Everything that a submission points to. Moving it moves none of that.
pub(crate) struct Bound {
    pub(crate) list: Arc<CommandList>,
    pub(crate) timestamps: Vec<[u64; 2]>,
    /// Tells the mirrors of its buffers that work is running on those.
    pub(crate) mirror_users: Vec<Arc<()>>,
    ranges: Vec<HalvikRange>,
    _blocks: SmallVec<[Option<Arc<Block>>; 4]>,
}

// SAFETY: the ranges point at the blocks that it holds, which any thread may use.
unsafe impl Send for Bound {}

impl Bound {
    /// For each range of a recorded command: the address of the driver's buffer, the bytes of that,
    /// and whether they may be written.
    pub(crate) fn uses(&self) -> impl Iterator<Item = (usize, Range<u64>, bool)> {
        std::iter::zip(&self.list.operands, &self.ranges).map(|(operand, range)| {
            let bytes = range.offset..range.offset + range.length;
            (range.buffer.addr(), bytes, operand.role.may_write())
        })
    }

    /// The submission, which is valid while `self` lives.
    pub(crate) fn submission(&mut self, ticket: u64) -> HalvikSubmission {
        HalvikSubmission {
            size: size_field::<HalvikSubmission>(),
            command_count: self.list.commands.len() as u32,
            ticket,
            commands: self.list.commands.as_ptr(),
            ranges: self.ranges.as_ptr(),
            timestamps: match self.timestamps.is_empty() {
                true => ptr::null_mut(),
                false => self.timestamps.as_mut_ptr().cast(),
            },
        }
    }
}
