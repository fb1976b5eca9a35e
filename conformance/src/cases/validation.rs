//! What the host refuses before a driver sees it. Errors give the allowed and the actual value.

use super::prelude::*;

/// The operation is refused, and its signal is left as it was.
#[track_caller]
fn turned_away(
    t: &Rig,
    code: Code,
    words: &[&str],
    operation: impl FnOnce(&Queue, &Fence, &Fence) -> Result<()>,
) -> Outcome {
    let signal = point();
    refused(operation(&t.queue, &now(), &signal), code, words)?;
    same(signal.is_reached()?, false)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    use Code::{InvalidArgument, OutOfRange, PermissionDenied};
    s.case("a fill's pattern must have 1, 2, 4 or 8 bytes", |t| {
        let buffer = t.zeros(48)?;
        [0, 3, 16].into_iter().try_for_each(|size| {
            let words = [&format!("{size} bytes"), "1, 2, 4 or 8"];
            turned_away(t, InvalidArgument, &words, |q, w, s| q.fill(w, s, &buffer, &vec![1; size]))
        })
    });
    s.case("a fill's offset must be aligned to its pattern", |t| {
        let buffer = t.zeros(16)?;
        turned_away(t, InvalidArgument, &["2 bytes", "4 bytes"], |q, w, s| {
            q.fill(w, s, buffer.range(2, 8), &[1; 4])
        })
    });
    s.case("a fill's length must be aligned to its pattern", |t| {
        let buffer = t.zeros(16)?;
        turned_away(t, InvalidArgument, &["6", "4"], |q, w, s| {
            q.fill(w, s, buffer.range(0, 6), &[1; 4])
        })
    });
    s.case("a fill must end inside its buffer", |t| {
        let buffer = t.zeros(16)?;
        turned_away(t, OutOfRange, &["9", "16"], |q, w, s| q.fill(w, s, buffer.range(8, 9), &[1]))?;
        holds(&buffer, &[0; 16])
    });
    s.case("an update must fit in its buffer", |t| {
        let buffer = t.zeros(16)?;
        turned_away(t, OutOfRange, &["17", "16"], |q, w, s| q.update(w, s, &[1; 17], &buffer))
    });
    s.case("a copy's source must lie inside its buffer", |t| {
        let (source, target) = (t.zeros(16)?, t.zeros(64)?);
        turned_away(t, OutOfRange, &["20", "16"], |q, w, s| {
            q.copy(w, s, source.range(0, 20), &target)
        })
    });
    s.case("a copy's target must be large enough", |t| {
        let (source, target) = (t.zeros(20)?, t.zeros(16)?);
        turned_away(t, OutOfRange, &["20", "16"], |q, w, s| q.copy(w, s, &source, &target))
    });
    s.case("the two sides of a transfer must be equally long", |t| {
        let (source, target) = (t.zeros(5)?, t.zeros(16)?);
        let words = ["5", "7"];
        turned_away(t, InvalidArgument, &words, |q, w, s| {
            q.copy(w, s, &source, target.range(0, 7))
        })?;
        turned_away(t, InvalidArgument, &words, |q, w, s| {
            q.update(w, s, &[1; 5], target.range(0, 7))
        })
    });
    s.case("a copy must not overlap itself, even through subspans", |t| {
        let buffer = t.zeros(32)?;
        let (low, high) = (buffer.subspan(0, 12)?, buffer.subspan(11, 12)?);
        turned_away(t, InvalidArgument, &["overlap", "11"], |q, w, s| q.copy(w, s, &low, &high))?;
        turned_away(t, InvalidArgument, &["overlap"], |q, w, s| q.copy(w, s, &buffer, &buffer))
    });
    s.case("a transfer's target needs that usage", |t| {
        let buffer = t.allocate(using(BufferUsage::TRANSFER_SOURCE), &[0; 4])?;
        let words = ["TRANSFER_SOURCE", "TRANSFER_TARGET"];
        turned_away(t, PermissionDenied, &words, |q, w, s| q.fill(w, s, &buffer, &[1]))
    });
    s.case("a transfer's source needs that usage", |t| {
        let source = t.allocate(using(BufferUsage::DISPATCH_STORAGE), &[0; 4])?;
        let (target, words) = (t.zeros(4)?, ["DISPATCH_STORAGE", "TRANSFER_SOURCE"]);
        turned_away(t, PermissionDenied, &words, |q, w, s| q.copy(w, s, &source, &target))
    });
    s.case("a read-only buffer is no target", |t| {
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::READ), &[0; 4])?;
        turned_away(t, PermissionDenied, &["READ", "WRITE"], |q, w, s| {
            q.update(w, s, &[1], &buffer)
        })
    });
    s.case("a buffer must belong to the queue's device", |t| {
        let buffer = t.other()?.zeros(4)?;
        turned_away(t, InvalidArgument, &["another device"], |q, w, s| q.fill(w, s, &buffer, &[1]))
    });
    s.case("a command buffer must belong to the queue's device", |t| {
        let commands = t.other()?.record(|_| Ok(()))?;
        turned_away(t, InvalidArgument, &["another device"], |q, w, s| {
            q.execute(w, s, &commands, &[])
        })
    });
    s.case("a single operation can't name a slot", |t| {
        turned_away(t, OutOfRange, &["slot 0"], |q, w, s| {
            q.fill(w, s, BufferRef::slot(0, 0, 4), &[1])
        })
    });
    s.case("a signal must be above its semaphore's value", |t| {
        let (buffer, passed) = (t.zeros(4)?, Semaphore::new(9).at(4));
        refused(t.queue.fill(&now(), &passed, &buffer, &[1]), InvalidArgument, &["4", "9"])?;
        holds(&buffer, &[0; 4])
    });
    s.case("work can't wait for its own signal", |t| {
        let semaphore = Semaphore::new(0);
        refused(t.queue.barrier(&semaphore.at(5), &semaphore.at(3)), InvalidArgument, &["5", "3"])
    });
}

pub(super) fn dispatches(s: &mut Topic<'_>) {
    use Code::{InvalidArgument, OutOfRange, PermissionDenied};
    s.case("a dispatch must pass as many constants as its kernel takes", |t| {
        let (kernel, buffer) = (t.kernel("churn")?, t.zeros(4)?);
        turned_away(t, InvalidArgument, &["churn", "2 constants", "3"], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[1, 2, 3], &[(&buffer).into()])
        })
    });
    s.case("a dispatch must pass as many bindings as its kernel takes", |t| {
        let (kernel, buffer) = (t.kernel("add")?, t.zeros(4)?);
        turned_away(t, InvalidArgument, &["add", "3 bindings", "1"], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[], &[(&buffer).into()])
        })
    });
    s.case("a binding must lie inside its buffer", |t| {
        let (kernel, buffer) = (t.kernel("increment")?, t.zeros(16)?);
        turned_away(t, OutOfRange, &["binding 0", "20", "16"], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[], &[buffer.range(0, 20)])
        })
    });
    s.case("a binding must be aligned as its kernel says", |t| {
        let (kernel, buffer) = (t.kernel("increment")?, t.zeros(16)?);
        let alignment = kernel.info().bindings[0].alignment;
        needs(alignment > 1, "the device binds at any offset")?;
        turned_away(t, InvalidArgument, &[&format!("aligned to {alignment}")], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[], &[buffer.range(1, 4)])
        })
    });
    s.case("a binding needs a storage usage", |t| {
        let buffer = t.allocate(using(BufferUsage::TRANSFER), &[0; 4])?;
        let kernel = t.kernel("increment")?;
        turned_away(t, PermissionDenied, &["TRANSFER", "DISPATCH_STORAGE"], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[], &[(&buffer).into()])
        })
    });
    s.case("a kernel must belong to the queue's device", |t| {
        let source = ExecutableSource::new(t.format().format, t.format().constants);
        let kernel = t.other()?.device.load_executable(&source)?.kernel("spread")?;
        let buffer = t.zeros(32)?;
        turned_away(t, InvalidArgument, &["another device"], |q, w, s| {
            q.dispatch(w, s, &kernel, [1; 3], &[0; 8], &[(&buffer).into()])
        })
    });
}
