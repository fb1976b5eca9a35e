//! Times dispatches with the GPU's own clock, for profiles.

use halvik_driver_api::Result;
use wgpu::BufferUsages;

use super::CommandId;
use crate::gpu::Gpu;

/// How many dispatches one batch can time.
const CAPACITY: usize = 256;

/// The queries of one batch: a pair for each timed dispatch.
pub(crate) struct Queries {
    set: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    /// The command that each pair belongs to.
    pub(crate) ids: Vec<CommandId>,
}

impl Queries {
    pub(crate) fn new(gpu: &Gpu) -> Result<Self> {
        let count = 2 * CAPACITY as u32;
        let ty = wgpu::QueryType::Timestamp;
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty, count };
        let set = gpu.checked(|| gpu.device.create_query_set(&descriptor))?;
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let resolved = gpu.create_buffer(8 * u64::from(count), usage)?;
        Ok(Self { set, resolved, ids: Vec::new() })
    }

    pub(crate) fn is_full(&self) -> bool {
        self.ids.len() == CAPACITY
    }

    /// What makes a pass time the command at `id`.
    pub(crate) fn next(&mut self, id: CommandId) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = 2 * self.ids.len() as u32;
        self.ids.push(id);
        wgpu::ComputePassTimestampWrites {
            query_set: &self.set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    /// Records the reading of the clock values, and gives the buffer and size that they fill.
    pub(crate) fn resolve(&self, encoder: &mut wgpu::CommandEncoder) -> (&wgpu::Buffer, u64) {
        let count = 2 * self.ids.len() as u32;
        encoder.resolve_query_set(&self.set, 0..count, &self.resolved, 0);
        (&self.resolved, 8 * u64::from(count))
    }
}

/// Turns the clock values of one submission into nanoseconds since its first.
#[derive(Default)]
pub(crate) struct Clock {
    origin: Option<u64>,
    /// The last command, and when it began: a dispatch that was split is timed in several pieces.
    current: Option<(usize, u64)>,
}

impl Clock {
    /// When `command` began and ended, given the ticks of its latest piece.
    pub(crate) fn span(&mut self, command: usize, ticks: [u64; 2], period: f32) -> [u64; 2] {
        let origin = *self.origin.get_or_insert(ticks[0]);
        // Counted from 1, so that no time looks like one that was never set.
        let [begin, end] =
            ticks.map(|at| 1 + (at.saturating_sub(origin) as f64 * f64::from(period)) as u64);
        let begin = self.current.filter(|it| it.0 == command).map_or(begin, |it| it.1);
        self.current = Some((command, begin));
        [begin, end.max(begin)]
    }
}
