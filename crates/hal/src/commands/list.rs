//! Validated commands, in the layout that drivers read.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use halvik_driver_api::abi::HalvikCommand;
use halvik_driver_api::raw::size_field;
use smallvec::SmallVec;

use super::Role;
use crate::device::Executable;
use crate::host::{Direction, HostBytes};
use crate::memory::Allocation;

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

/// Commands, and all that they keep alive.
#[derive(Default)]
pub(crate) struct CommandList {
    // These three have room for one transfer, which then needs no allocation for them.
    pub(super) commands: SmallVec<[HalvikCommand; 1]>,
    pub(super) operands: SmallVec<[Operand; 2]>,
    pub(super) allocations: SmallVec<[Arc<Allocation>; 2]>,
    /// One past the greatest slot that is used.
    pub(super) slot_count: u32,
    pub(super) executables: Vec<Executable>,
    /// Patterns, constants and updates, in the order of their commands, each starting on a word.
    pub(super) data: Vec<u32>,
    pub(super) host_bytes: Vec<HostBytes>,
    /// The commands that each debug group covers, inner groups before outer ones.
    pub(super) groups: Vec<(Range<usize>, String)>,
    /// While it is recorded: the first command and the label of each group that is open.
    pub(super) open_groups: Vec<(usize, String)>,
}

// SAFETY: the commands point only at what the list itself holds, and nothing changes them.
unsafe impl Send for CommandList {}
// SAFETY: as above.
unsafe impl Sync for CommandList {}

impl CommandList {
    /// A transfer of all of `host`, for memory that is given as range 0 when it is submitted.
    pub(super) fn of_transfer(direction: Direction, host: HostBytes) -> Self {
        let (data, data_size) = (host.address().cast(), host.len() as u64);
        let transfer = HalvikCommand { data, data_size, ..command(direction as u32, 0, 1) };
        let commands = (!host.is_empty()).then_some(transfer).into_iter().collect();
        Self { commands, host_bytes: vec![host], ..Self::default() }
    }

    /// About how much host memory the commands and their data take.
    pub(super) fn size(&self) -> u64 {
        let host_bytes: usize = self.host_bytes.iter().map(HostBytes::len).sum();
        let own = size_of_val(&*self.commands) + size_of_val(&*self.operands) + 4 * self.data.len();
        (own + host_bytes) as u64
    }

    /// The name of the kernel that a command runs, if it is a dispatch.
    pub(super) fn kernel_name(&self, command: usize) -> Option<&str> {
        let command = &self.commands[command];
        let executable = self.executables.iter().find(|it| it.0.raw.0 == command.executable)?;
        Some(&executable.kernels()[command.kernel as usize].name)
    }

    /// That name, and the innermost debug group that the dispatch is in.
    pub(crate) fn dispatch_names(&self, command: usize) -> Option<(&str, Option<&str>)> {
        let group = self.groups.iter().find(|(range, _)| range.contains(&command));
        Some((self.kernel_name(command)?, group.map(|(_, it)| it.as_str())))
    }
}

/// A command with no data and no kernel.
pub(super) fn command(kind: u32, first_range: usize, range_count: usize) -> HalvikCommand {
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
