//! Runs a graph on the device, and compares the outcome with its model.

use super::super::prelude::*;
use super::graph::{BUFFERS, Graph, Operation, Span, Trigger};

struct Stage<'a> {
    rig: &'a Rig,
    buffers: Vec<Buffer>,
    file: HostBytes,
}

pub(super) fn play(t: &Rig, graph: &Graph) -> Outcome {
    let initial = Graph::initial_memory();
    let buffers = initial[..BUFFERS].iter().map(|it| t.bytes(it)).collect::<Outcome<_>>()?;
    let stage = Stage { rig: t, buffers, file: HostBytes::writable(initial[BUFFERS].clone()) };
    let signals: Vec<_> = graph.nodes.iter().map(|_| point()).collect();
    let mut gates = Vec::new();
    for position in graph.queue_order() {
        let node = &graph.nodes[position];
        let mut wait = Fence::join(graph.waits(position).map(|earlier| &signals[earlier]));
        if node.trigger != Trigger::None {
            wait.extend(&gates.push_mut((point(), node.trigger)).0);
        }
        stage.enqueue(&node.operation, &wait, &signals[position])?;
    }
    for (fence, trigger) in gates {
        match trigger {
            Trigger::Failed => fence.fail(planted()),
            _ => fence.signal()?,
        }
    }
    // Every node is waited for before any is judged, so that a failure leaves nothing running.
    let (memory, failed) = graph.model();
    let ends = signals
        .iter()
        .zip(failed)
        .map(|(it, fails)| if fails { poisoned(it) } else { reached(it) });
    Vec::from_iter(ends).into_iter().collect::<Outcome>()?;
    stage.buffers.iter().zip(&memory).try_for_each(|(buffer, model)| holds(buffer, model))?;
    host_holds(&stage.file, &memory[BUFFERS])
}

impl Stage<'_> {
    fn range(&self, span: Span) -> BufferRef<'_> {
        self.buffers[span.buffer].range(span.offset as u64, span.length as u64)
    }

    fn part(&self, span: Span) -> Result<Buffer> {
        self.buffers[span.buffer].subspan(span.offset as u64, span.length as u64)
    }

    fn enqueue(&self, operation: &Operation, wait: &Fence, signal: &Fence) -> Result<()> {
        let (queue, file) = (&self.rig.queue, File::from_memory(self.file.clone()));
        match *operation {
            Operation::Fill { target, ref pattern } => {
                queue.fill(wait, signal, self.range(target), pattern)
            }
            Operation::Update { target, seed } => {
                queue.update(wait, signal, &noise(target.length, seed), self.range(target))
            }
            Operation::Copy { source, target } => {
                queue.copy(wait, signal, self.range(source), self.range(target))
            }
            Operation::Dispatch { target, constants } => {
                let (kernel, grid) = (self.rig.kernel("churn")?, [target.length as u32 / 4, 1, 1]);
                queue.dispatch(wait, signal, &kernel, grid, &constants, &[self.range(target)])
            }
            Operation::Execute(ref list) => {
                let commands = self.rig.record(|commands| self.record(commands, list))?;
                queue.execute(wait, signal, &commands, &table(&Vec::from_iter(&self.buffers)))
            }
            Operation::Read { source, target } => {
                queue.read(wait, signal, &file, source.offset as u64, &self.part(target)?)
            }
            Operation::Write { source, target } => {
                queue.write(wait, signal, &self.part(source)?, &file, target.offset as u64)
            }
            Operation::HostCall { target } => {
                let part = self.part(target)?;
                queue.host_call(wait, signal, move || {
                    part.write(0, &Vec::from_iter(part.to_vec()?.into_iter().rev()))
                })
            }
            Operation::Transient { source, target } => {
                let steps = Semaphore::new(0);
                let transient = queue.alloca(wait, &steps.at(1), ANY_USE, source.length as u64)?;
                queue.copy(&steps.at(1), &steps.at(2), self.range(source), &transient)?;
                queue.copy(&steps.at(2), &steps.at(3), &transient, self.range(target))?;
                queue.dealloca(&steps.at(3), signal, &transient)
            }
        }
    }

    /// Targets are named by slot and sources directly, so that both ways are used.
    fn record(&self, commands: &mut CommandBuffer, list: &[Operation]) -> Result<()> {
        let slot = |it: Span| BufferRef::slot(it.buffer as u32, it.offset as u64, it.length as u64);
        let mut unordered_from = 0;
        for (position, command) in list.iter().enumerate() {
            if list[unordered_from..position].iter().any(|earlier| earlier.conflicts(command)) {
                commands.barrier()?;
                unordered_from = position;
            }
            match *command {
                Operation::Fill { target, ref pattern } => commands.fill(slot(target), pattern),
                Operation::Update { target, seed } => {
                    commands.update(&noise(target.length, seed), slot(target))
                }
                Operation::Copy { source, target } => {
                    commands.copy(self.range(source), slot(target))
                }
                Operation::Dispatch { target, constants } => {
                    let (kernel, grid) =
                        (self.rig.kernel("churn")?, [target.length as u32 / 4, 1, 1]);
                    commands.dispatch(&kernel, grid, &constants, &[slot(target)])
                }
                _ => unreachable!("a command buffer is made only of what it can record"),
            }?;
        }
        Ok(())
    }
}
