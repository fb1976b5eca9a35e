//! Validates commands and records them. Command buffers and single queue operations both go through
//! here, so they follow the same rules.

use std::sync::Arc;

use halvik_base::{Result, bail, ensure, error};
use halvik_driver_api::Features;
use halvik_driver_api::abi::{self, HalvikCommand};

use super::list::{Operand, Source, command};
use super::operand::Target;
use super::{BufferRef, CommandList, Role, Workgroups};
use crate::device::{Core, Kernel};
use crate::host::{Direction, HostBytes, WHOLE_BUFFER};
use crate::memory::Buffer;

/// Programs bind the same few buffers again and again; looking this far back finds most repeats.
const RECENT: usize = 8;

/// Builds a [`CommandList`]. A command that is refused leaves it as it was.
pub(crate) struct Recorder<'a> {
    pub(crate) core: &'a Core,
    pub(crate) list: &'a mut CommandList,
    pub(crate) binding_capacity: u32,
}

impl Recorder<'_> {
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
                this.push_data(abi::HALVIK_COMMAND_FILL, first, pattern)?;
            }
            Ok(())
        })
    }

    pub(crate) fn update(&mut self, source: &[u8], target: BufferRef<'_>) -> Result<()> {
        self.record("update", |this, first| {
            if this.sized_operand(target, Role::Target, source.len() as u64)? > 0 {
                this.push_data(abi::HALVIK_COMMAND_UPLOAD, first, source)?;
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
                let command = this.push(direction as u32, first);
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
            let command = this.push_data(kind, first, bytemuck::cast_slice(constants))?;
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
        self.list.open_groups.push((self.list.commands.len(), label.to_owned()));
    }

    pub(crate) fn end_group(&mut self) -> Result<()> {
        let Some((start, label)) = self.list.open_groups.pop() else {
            bail!(FailedPrecondition, "can't end a debug group: none is open")
        };
        self.list.groups.push((start..self.list.commands.len(), label));
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<Arc<CommandList>> {
        if let Some((_, label)) = self.list.open_groups.last() {
            bail!(FailedPrecondition, "debug group {label:?} is still open; end it first");
        }
        let (mut list, mut word) = (std::mem::take(self.list), 0);
        // The data no longer moves. Only a transfer of host memory has its pointer already.
        for command in list.commands.iter_mut().filter(|it| it.data.is_null()) {
            if !matches!(command.kind, abi::HALVIK_COMMAND_BARRIER | abi::HALVIK_COMMAND_COPY) {
                command.data = list.data[word..].as_ptr().cast_mut().cast();
                word += (command.data_size as usize).div_ceil(4);
            }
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
                length = role.check(self.core, buffer, offset, length)?;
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

    fn push_data(&mut self, kind: u32, first: usize, data: &[u8]) -> Result<&mut HalvikCommand> {
        let (words, start) = (data.len().div_ceil(4), self.list.data.len());
        self.list.data.try_reserve(words).map_err(|_| {
            error!(ResourceExhausted, "can't allocate {} bytes of host memory", data.len())
        })?;
        self.list.data.resize(start + words, 0);
        bytemuck::cast_slice_mut(&mut self.list.data[start..])[..data.len()].copy_from_slice(data);
        let command = self.push(kind, first);
        command.data_size = data.len() as u64;
        Ok(command)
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
