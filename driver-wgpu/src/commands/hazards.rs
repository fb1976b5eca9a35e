//! Orders commands that meet in host memory, where wgpu can't see it.
//!
//! An upload reads the host when it is recorded, a download writes it when its batch has finished,
//! and an imported buffer is used in between. So a command has to wait for earlier batches if it
//! would read what they have yet to write, or reach their memory through another imported buffer.

use std::ops::Range;

use halvik_driver_api::{Command, Device, Workgroups};

use crate::memory::Buffer;

/// The host memory that one batch uses after it has been recorded.
#[derive(Default)]
pub(crate) struct HostUses(Vec<Use>);

struct Use {
    addresses: Range<usize>,
    writes: bool,
    /// The imported buffer that it goes through, with its id; `None` for a download.
    import: Option<(u64, wgpu::Buffer)>,
}

impl HostUses {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether `command` must wait until this batch has finished.
    pub(crate) fn conflicts_with(
        &self,
        command: &Command<'_, impl Device<Buffer = Buffer>>,
    ) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut clash = false;
        if let Command::Upload { source, .. } = command {
            let start = source.as_ptr().addr();
            clash = self.clash(&(start..start + source.len()), false, None);
        }
        for_each_buffer(command, |buffer| {
            if let Some(imported) = &buffer.imported {
                clash |= self.clash(&imported.addresses, imported.writable, Some(buffer.id));
            }
        });
        clash
    }

    fn clash(&self, addresses: &Range<usize>, writes: bool, import: Option<u64>) -> bool {
        self.0.iter().any(|earlier| {
            earlier.addresses.start < addresses.end
                && addresses.start < earlier.addresses.end
                && (earlier.writes || writes)
                && (import.is_none() || earlier.import_id() != import)
        })
    }

    pub(crate) fn add(&mut self, command: &Command<'_, impl Device<Buffer = Buffer>>) {
        if let Command::Download { source, target } = command {
            let start = target.address().addr();
            let addresses = start..start + source.length as usize;
            self.0.push(Use { addresses, writes: true, import: None });
        }
        for_each_buffer(command, |buffer| {
            if let Some(imported) = &buffer.imported
                && !self.0.iter().any(|known| known.import_id() == Some(buffer.id))
            {
                self.0.push(Use {
                    addresses: imported.addresses.clone(),
                    writes: imported.writable,
                    import: Some((buffer.id, buffer.raw.clone())),
                });
            }
        });
    }

    /// The imported buffers that the batch may write.
    pub(crate) fn written_imports(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        self.0.iter().filter(|it| it.writes).filter_map(|it| Some(&it.import.as_ref()?.1))
    }
}

impl Use {
    fn import_id(&self) -> Option<u64> {
        self.import.as_ref().map(|import| import.0)
    }
}

fn for_each_buffer(
    command: &Command<'_, impl Device<Buffer = Buffer>>,
    mut visit: impl FnMut(&Buffer),
) {
    match command {
        Command::Fill { target, .. } | Command::Upload { target, .. } => visit(target.buffer),
        Command::Download { source, .. } => visit(source.buffer),
        Command::Copy { source, target } => {
            visit(source.buffer);
            visit(target.buffer);
        }
        Command::Dispatch(dispatch) => {
            if let Workgroups::Indirect(counts) = dispatch.workgroups {
                visit(counts.buffer);
            }
            dispatch.bindings().flatten().for_each(|binding| visit(binding.buffer));
        }
        _ => {}
    }
}
