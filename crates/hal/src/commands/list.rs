//! Records validated commands in the layout that drivers read. Command buffers and single queue
//! operations both go through here, so they follow the same rules.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use halvik_base::{Result, bail, ensure, error};
use halvik_driver_api::Features;
use halvik_driver_api::abi::{self, HalvikCommand};
use halvik_driver_api::raw::size_field;
use smallvec::SmallVec;

use super::operand::{Role, Target};
use super::{BufferRef, Direction, Workgroups};
use crate::device::Core;
use crate::memory::Allocation;
use crate::{Buffer, Executable, HostBytes, Kernel, WHOLE_BUFFER};

/// Programs bind the same few buffers again and again; looking this far back finds most repeats.
const RECENT: usize = 8;

/// Where a range's memory comes from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// An index into [`CommandList::allocations`]. The range is checked, and relative to that.
    Allocation(u32),
    /// A slot of the binding table. The range is checked when there is a table.
    Slot(u32),
}

/// One range of one command.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) source: Source,
    pub(super) offset: u64,
    pub(super) length: u64,
    pub(super) role: Role,
}

/// Finished commands, and all that they keep alive.
#[derive(Default)]
pub(crate) struct CommandList {
    // These three have room for one transfer, which then needs no allocation for them.
    pub(super) commands: SmallVec<[HalvikCommand; 1]>,
    pub(super) operands: SmallVec<[Operand; 2]>,
    pub(super) allocations: SmallVec<[Arc<Allocation>; 2]>,
    /// One past the greatest slot that is used.
    pub(super) slot_count: u32,
    executables: Vec<Executable>,
    /// Patterns, constants and updates, each starting on a word.
    data: Vec<u32>,
    host_bytes: Vec<HostBytes>,
    /// The commands that each debug group covers, inner groups before outer ones.
    groups: Vec<(Range<usize>, String)>,
}

// SAFETY: the commands point only at what the list itself holds, and nothing changes them.
unsafe impl Send for CommandList {}
// SAFETY: as above.
unsafe impl Sync for CommandList {}

impl CommandList {
    /// A transfer of all of `host`, for memory that is given as range 0 when it is submitted.
    pub(super) fn of_transfer(direction: Direction, host: HostBytes) -> Self {
        let (data, data_size) = (host.address().cast(), host.len() as u64);
        let transfer = HalvikCommand { data, data_size, ..command(direction.kind(), 0, 1) };
        let commands = (!host.is_empty()).then_some(transfer).into_iter().collect();
        Self { commands, host_bytes: vec![host], ..Self::default() }
    }

    /// Whether its commands read or write the user's host memory when they run.
    pub(super) fn touches_host_memory(&self) -> bool {
        !self.host_bytes.is_empty()
    }

    /// About how much host memory the commands and their data take.
    pub(super) fn size(&self) -> u64 {
        let host_bytes: usize = self.host_bytes.iter().map(HostBytes::len).sum();
        let own = size_of_val(&*self.commands) + size_of_val(&*self.operands) + 4 * self.data.len();
        (own + host_bytes) as u64
    }

    /// The name of the kernel that a command runs, if it is a dispatch.
    pub(crate) fn kernel_name(&self, command: usize) -> Option<&str> {
        let command = &self.commands[command];
        let executable = self.executables.iter().find(|it| it.0.raw.0 == command.executable)?;
        Some(&executable.kernels()[command.kernel as usize].name)
    }

    /// The innermost debug group that a command is in.
    pub(crate) fn group_name(&self, command: usize) -> Option<&str> {
        self.groups.iter().find(|(range, _)| range.contains(&command)).map(|(_, it)| it.as_str())
    }
}

/// Builds a [`CommandList`]. A command that is refused leaves it as it was.
pub(crate) struct Recorder {
    core: Arc<Core>,
    list: CommandList,
    binding_capacity: u32,
    /// Which commands have data in the list, and at which word; `finish` makes those pointers.
    data_at: Vec<(usize, usize)>,
    open_groups: Vec<(usize, String)>,
}

impl Recorder {
    pub(crate) fn new(core: Arc<Core>, binding_capacity: u32) -> Self {
        let (list, data_at, open_groups) = Default::default();
        Self { core, list, binding_capacity, data_at, open_groups }
    }

    pub(crate) fn barrier(&mut self) {
        if self.list.commands.last().is_some_and(|last| last.kind != abi::HALVIK_COMMAND_BARRIER) {
            self.push(abi::HALVIK_COMMAND_BARRIER, self.list.operands.len());
        }
    }

    pub(crate) fn fill(&mut self, target: BufferRef<'_>, pattern: &[u8]) -> Result<()> {
        self.record("fill", |this, first| {
            let size = pattern.len();
            ensure!(
                matches!(size, 1 | 2 | 4 | 8),
                InvalidArgument,
                "the pattern has {size} bytes, but must have 1, 2, 4 or 8"
            );
            if this.operand(target, Role::Fill(size as u8))? > 0 {
                this.push_with_data(abi::HALVIK_COMMAND_FILL, first, pattern)?;
            }
            Ok(())
        })
    }

    pub(crate) fn update(&mut self, source: &[u8], target: BufferRef<'_>) -> Result<()> {
        self.record("update", |this, first| {
            if this.sized_operand(target, Role::Target, source.len() as u64)? > 0 {
                this.push_with_data(abi::HALVIK_COMMAND_UPLOAD, first, source)?;
            }
            Ok(())
        })
    }

    /// A transfer that uses `host` in place, when it runs. The source of an upload is frozen.
    pub(crate) fn transfer(
        &mut self,
        direction: Direction,
        host: HostBytes,
        range: BufferRef<'_>,
    ) -> Result<()> {
        self.record("transfer", |this, first| {
            if this.sized_operand(range, direction.role(), host.len() as u64)? > 0 {
                let command = this.push(direction.kind(), first);
                (command.data, command.data_size) = (host.address().cast(), host.len() as u64);
                this.list.host_bytes.push(host);
            }
            Ok(())
        })
    }

    pub(crate) fn copy(&mut self, source: BufferRef<'_>, target: BufferRef<'_>) -> Result<()> {
        self.record("copy", |this, first| {
            let length = this.operand(source, Role::Source)?;
            this.sized_operand(target, Role::Target, length)?;
            let (from, to) = (this.list.operands[first], this.list.operands[first + 1]);
            let same = match (source.target, target.target) {
                (Target::Buffer(a), Target::Buffer(b)) => a.shares_allocation(b),
                (Target::Slot(a), Target::Slot(b)) => a == b,
                _ => false,
            };
            if same {
                check_disjoint(from.offset, to.offset, length)?;
            }
            if length > 0 {
                this.push(abi::HALVIK_COMMAND_COPY, first);
            }
            Ok(())
        })
    }

    pub(crate) fn dispatch(
        &mut self,
        kernel: &Kernel,
        workgroups: Workgroups<'_>,
        constants: &[u32],
        bindings: &[BufferRef<'_>],
    ) -> Result<()> {
        let info = kernel.info();
        self.record(format_args!("dispatch of {:?}", info.name), |this, first| {
            this.core.check_owns(&kernel.executable.0.core, "the executable")?;
            let counts = [
                ("constants", info.constant_count as usize, constants.len()),
                ("bindings", info.bindings.len(), bindings.len()),
            ];
            for (what, takes, given) in counts {
                ensure!(
                    takes == given,
                    InvalidArgument,
                    "it takes {takes} {what}, but got {given}"
                );
            }
            let (kind, counts) = match workgroups {
                Workgroups::Direct(counts) => (abi::HALVIK_COMMAND_DISPATCH, counts),
                Workgroups::Indirect(counts) => {
                    this.workgroup_counts(counts)?;
                    (abi::HALVIK_COMMAND_DISPATCH_INDIRECT, [1; 3])
                }
            };
            for (index, (&range, &binding)) in bindings.iter().zip(&info.bindings).enumerate() {
                this.operand(range, Role::Binding(binding))
                    .map_err(|error| error.context(format_args!("binding {index}")))?;
            }
            if counts.contains(&0) {
                return Ok(());
            }
            let command = this.push_with_data(kind, first, bytemuck::cast_slice(constants))?;
            (command.executable, command.kernel) = (kernel.executable.0.raw.0, kernel.index);
            command.workgroups = counts;
            let mut recent = this.list.executables.iter().rev().take(RECENT);
            if !recent.any(|it| Arc::ptr_eq(&it.0, &kernel.executable.0)) {
                this.list.executables.push(kernel.executable.clone());
            }
            Ok(())
        })
    }

    pub(crate) fn begin_group(&mut self, label: &str) {
        self.open_groups.push((self.list.commands.len(), label.to_owned()));
    }

    pub(crate) fn end_group(&mut self) -> Result<()> {
        let Some((start, label)) = self.open_groups.pop() else {
            bail!(FailedPrecondition, "can't end a debug group: none is open")
        };
        self.list.groups.push((start..self.list.commands.len(), label));
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<Arc<CommandList>> {
        if let Some((_, label)) = self.open_groups.last() {
            bail!(FailedPrecondition, "debug group {label:?} is still open; end it first");
        }
        let mut list = std::mem::take(&mut self.list);
        for (command, word) in self.data_at.drain(..) {
            list.commands[command].data = list.data[word..].as_ptr().cast_mut().cast();
        }
        // A submission's end is a barrier already.
        if list.commands.last().is_some_and(|last| last.kind == abi::HALVIK_COMMAND_BARRIER) {
            list.commands.pop();
        }
        Ok(Arc::new(list))
    }

    /// Runs `add`, which is given the index of its first operand, and keeps the operands only if it
    /// pushed a command: one that is refused, or has nothing to do, leaves no trace.
    fn record(
        &mut self,
        what: impl std::fmt::Display,
        add: impl FnOnce(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let list = &self.list;
        let (commands, slot_count) = (list.commands.len(), list.slot_count);
        let (operands, allocations) = (list.operands.len(), list.allocations.len());
        let outcome = add(self, operands);
        if self.list.commands.len() == commands {
            self.list.operands.truncate(operands);
            self.list.allocations.truncate(allocations);
            self.list.slot_count = slot_count;
        }
        outcome.map_err(|error| error.context(what))
    }

    /// Adds a range, and returns its length.
    fn operand(&mut self, range: BufferRef<'_>, role: Role) -> Result<u64> {
        let BufferRef { target, mut offset, mut length } = range;
        let source = match target {
            Target::Buffer(buffer) => {
                length = role.check(&self.core, buffer, offset, length)?;
                offset += buffer.offset;
                Source::Allocation(self.allocation_index(buffer))
            }
            Target::Slot(slot) => {
                let capacity = self.binding_capacity;
                ensure!(
                    slot < capacity,
                    OutOfRange,
                    "slot {slot} is used, but the binding capacity is {capacity}"
                );
                match (length, role) {
                    (WHOLE_BUFFER, Role::Binding(_)) => {}
                    (WHOLE_BUFFER, _) => bail!(InvalidArgument, "slot {slot} needs a length here"),
                    _ => role.check_length(length)?,
                }
                self.list.slot_count = self.list.slot_count.max(slot + 1);
                Source::Slot(slot)
            }
        };
        self.list.operands.push(Operand { source, offset, length, role });
        Ok(length)
    }

    /// Adds a range that must have `length` bytes; an open-ended one is cut to that.
    fn sized_operand(&mut self, range: BufferRef<'_>, role: Role, length: u64) -> Result<u64> {
        ensure!(
            range.length == length || range.length == WHOLE_BUFFER,
            InvalidArgument,
            "one side has {length} bytes, but the other has {}",
            range.length
        );
        self.operand(BufferRef { length, ..range }, role)
    }

    fn workgroup_counts(&mut self, counts: BufferRef<'_>) -> Result<()> {
        ensure!(
            self.core.has(Features::INDIRECT_DISPATCH),
            Unimplemented,
            "{} has no indirect dispatch",
            self.core.uri
        );
        let length = counts.length;
        ensure!(length >= 12, OutOfRange, "workgroup counts take 12 bytes, but got {length}");
        self.operand(BufferRef { length: 12, ..counts }, Role::WorkgroupCounts)
            .map(drop)
            .map_err(|error| error.context("workgroup counts"))
    }

    fn allocation_index(&mut self, buffer: &Buffer) -> u32 {
        let allocations = &mut self.list.allocations;
        let mut recent = (0..allocations.len()).rev().take(RECENT);
        let known = recent.find(|&index| Arc::ptr_eq(&allocations[index], &buffer.allocation));
        known.unwrap_or_else(|| {
            allocations.push(buffer.allocation.clone());
            allocations.len() - 1
        }) as u32
    }

    /// Adds a command whose operands are those from `first` on.
    fn push(&mut self, kind: u32, first: usize) -> &mut HalvikCommand {
        let (commands, count) = (&mut self.list.commands, self.list.operands.len() - first);
        commands.push(command(kind, first, count));
        commands.last_mut().expect("it was just pushed")
    }

    fn push_with_data(
        &mut self,
        kind: u32,
        first: usize,
        data: &[u8],
    ) -> Result<&mut HalvikCommand> {
        let (words, start) = (data.len().div_ceil(4), self.list.data.len());
        self.list.data.try_reserve(words).map_err(|_| {
            error!(ResourceExhausted, "can't allocate {} bytes of host memory", data.len())
        })?;
        self.list.data.resize(start + words, 0);
        bytemuck::cast_slice_mut(&mut self.list.data[start..])[..data.len()].copy_from_slice(data);
        self.data_at.push((self.list.commands.len(), start));
        let command = self.push(kind, first);
        command.data_size = data.len() as u64;
        Ok(command)
    }
}

/// A command with no data and no kernel.
fn command(kind: u32, first_range: usize, range_count: usize) -> HalvikCommand {
    HalvikCommand {
        size: size_field::<HalvikCommand>(),
        kind,
        first_range: first_range as u32,
        range_count: range_count as u32,
        data: ptr::null_mut(),
        data_size: 0,
        executable: ptr::null_mut(),
        kernel: 0,
        workgroups: [0; 3],
    }
}

/// Refuses a copy whose two ends, at these offsets of one allocation, share bytes.
pub(super) fn check_disjoint(source: u64, target: u64, length: u64) -> Result<()> {
    ensure!(
        source.abs_diff(target) >= length,
        InvalidArgument,
        "the source and target overlap: {length} bytes at offsets {source} and {target} of one buffer"
    );
    Ok(())
}
