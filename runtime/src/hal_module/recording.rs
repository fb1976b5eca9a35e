//! A program's command buffer. Collectives run on the host, so each cuts it into parts.

use halvik_base::Result;
use halvik_hal::{Buffer, CommandBuffer, CommandBufferMode, Device, Fence, Queue, Semaphore};

use super::exchange::Exchange;
use super::uses::Uses;

/// A copy from the start of what may be a borrowed argument. Each side is a buffer or else a slot.
pub(super) struct LeadingCopy {
    pub(super) source: Result<Buffer, u32>,
    pub(super) target: Result<Buffer, u32>,
    pub(super) target_offset: u64,
    pub(super) length: u64,
}

pub(super) struct Recording {
    /// The parts that a collective ended.
    earlier: Vec<(CommandBuffer, Exchange)>,
    pub(super) current: CommandBuffer,
    pub(super) leading_copies: Vec<LeadingCopy>,
    device: Device,
    binding_capacity: u32,
    open_groups: Vec<String>,
}

impl Recording {
    pub(super) fn begin(
        device: &Device,
        mode: CommandBufferMode,
        binding_capacity: u32,
    ) -> Result<Self> {
        let mut current = CommandBuffer::new(device, mode, binding_capacity);
        current.begin()?;
        let ((earlier, leading_copies, open_groups), device) = (Default::default(), device.clone());
        Ok(Self { earlier, current, leading_copies, device, binding_capacity, open_groups })
    }

    pub(super) fn begin_group(&mut self, label: &str) -> Result<()> {
        self.current.begin_debug_group(label)?;
        self.open_groups.push(label.to_owned());
        Ok(())
    }

    pub(super) fn end_group(&mut self) -> Result<()> {
        self.current.end_debug_group()?;
        self.open_groups.pop();
        Ok(())
    }

    pub(super) fn push_exchange(&mut self, exchange: Exchange) -> Result<()> {
        let mut next =
            Self::begin(&self.device, self.current.mode(), self.binding_capacity)?.current;
        for label in &self.open_groups {
            self.current.end_debug_group()?;
            next.begin_debug_group(label)?;
        }
        self.current.end()?;
        self.earlier.push((std::mem::replace(&mut self.current, next), exchange));
        Ok(())
    }

    pub(super) fn execute(
        &self,
        queue: &Queue,
        wait: &Fence,
        signal: &Fence,
        table: &[Option<Buffer>],
        uses: &mut Uses,
    ) -> Result<()> {
        let mut exchanged = None;
        for (commands, exchange) in &self.earlier {
            let ran = Semaphore::new(0).at(1);
            queue.execute(exchanged.as_ref().unwrap_or(wait), &ran, commands, table)?;
            exchanged = Some(exchange.enqueue(queue, &ran, table)?);
        }
        queue.execute(exchanged.as_ref().unwrap_or(wait), signal, &self.current, table)?;
        for copy in &self.leading_copies {
            let [source, target] = [&copy.source, &copy.target].map(|side| match side {
                Ok(buffer) => Some(buffer),
                Err(slot) => table.get(*slot as usize)?.as_ref(),
            });
            if let Some((source, target)) = source.zip(target) {
                uses.note_copy(source, target, copy.target_offset, copy.length);
            }
        }
        Ok(())
    }
}
