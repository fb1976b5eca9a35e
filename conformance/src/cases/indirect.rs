//! Dispatches that read their workgroup counts from a buffer.

use Workgroups::Indirect;

use super::dispatch::ids;
use super::prelude::*;

fn kernel(t: &Rig, name: &str) -> Outcome<Kernel> {
    needs(t.has(Features::INDIRECT_DISPATCH), "the device has no indirect dispatch")?;
    Ok(t.kernel(name)?)
}

/// Runs `ids` with the counts in `counts`, which should be `grid`.
#[track_caller]
fn covers(t: &Rig, counts: BufferRef<'_>, grid: [u32; 3]) -> Outcome {
    let (kernel, expected) = (kernel(t, "ids")?, [ids(grid), vec![!0]].concat());
    let buffer = t.words(&vec![!0; expected.len()])?;
    t.run(|q, w, s| q.dispatch(w, s, &kernel, Indirect(counts), &[], &[(&buffer).into()]))?;
    holds_words(&buffer, &expected)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a device takes it exactly when it says that it does", |t| {
        let (kernel, counts, buffer) = (t.kernel("increment")?, t.words(&[1; 3])?, t.zeros(4)?);
        let commands =
            t.record(|c| c.dispatch(&kernel, Indirect((&counts).into()), &[], &[(&buffer).into()]));
        if !t.has(Features::INDIRECT_DISPATCH) {
            return refused(commands, Code::Unimplemented, &["indirect"]);
        }
        t.execute(&commands?, &[])?;
        holds_words(&buffer, &[1])
    });
    s.case("all three counts are read, at their offset", |t| {
        covers(t, t.words(&[9, 4, 3, 2, 9])?.range(4, 12), [4, 3, 2])
    });
    s.case("a count of zero runs nothing", |t| {
        [[0, 2, 2], [2, 0, 2], [2, 2, 0]]
            .into_iter()
            .try_for_each(|grid| covers(t, (&t.words(&grid)?).into(), grid))
    });
    s.case("a count can be over 65,535", |t| {
        covers(t, (&t.words(&[70_001, 1, 1])?).into(), [70_001, 1, 1])
    });
    s.case("the counts can come from an earlier submission", |t| {
        let (kernel, counts, buffer) = (kernel(t, "increment")?, t.zeros(12)?, t.zeros(12)?);
        let mut chain = t.chain();
        chain.then(|q, w, s| q.update(w, s, bytemuck::cast_slice(&[2u32, 1, 1]), &counts))?;
        chain.then(|q, w, s| {
            q.dispatch(w, s, &kernel, Indirect((&counts).into()), &[], &[(&buffer).into()])
        })?;
        chain.run()?;
        holds_words(&buffer, &[1, 1, 0])
    });
    s.case("the counts can change between dispatches of one command buffer", |t| {
        let (kernel, counts, buffer) = (kernel(t, "increment")?, t.zeros(12)?, t.zeros(16)?);
        t.commands(|c| {
            c.fill(&counts, &1u32.to_ne_bytes())?;
            [1u32, 3].into_iter().try_for_each(|x| {
                c.barrier()?;
                c.update(&x.to_ne_bytes(), &counts)?;
                c.barrier()?;
                c.dispatch(&kernel, Indirect((&counts).into()), &[], &[(&buffer).into()])
            })
        })?;
        holds_words(&buffer, &[2, 1, 1, 0])
    });
    s.case("the counts can come from a kernel", |t| {
        let (kernel, counts, buffer) =
            (kernel(t, "increment")?, t.words(&[2, 0, 0])?, t.zeros(16)?);
        t.commands(|c| {
            c.dispatch(&kernel, [3, 1, 1], &[], &[(&counts).into()])?;
            c.barrier()?;
            c.dispatch(&kernel, Indirect((&counts).into()), &[], &[(&buffer).into()])
        })?;
        holds_words(&buffer, &[1, 1, 1, 0])
    });
    s.case("the counts can be in the buffer that the kernel writes, beside its binding", |t| {
        let (kernel, buffer) = (kernel(t, "churn")?, t.words(&[1, 2, 3, 2, 1, 1])?);
        let (counts, binding) = (Indirect(buffer.range(12, 12)), buffer.range(0, 12));
        t.run(|q, wait, done| q.dispatch(wait, done, &kernel, counts, &[1, 10], &[binding]))?;
        holds_words(&buffer, &[10, 20, 3, 2, 1, 1])
    });
    s.case("the counts in a slot are read anew at each execution", |t| {
        let (kernel, counts, buffer) = (kernel(t, "increment")?, t.words(&[1; 3])?, t.zeros(12)?);
        let slot = Indirect(BufferRef::slot(0, 0, 12));
        let commands = t.record(|c| c.dispatch(&kernel, slot, &[], &[(&buffer).into()]))?;
        t.execute(&commands, &[&counts])?;
        counts.write(0, &2u32.to_ne_bytes())?;
        t.execute(&commands, &[&counts])?;
        holds_words(&buffer, &[2, 1, 0])
    });
    s.case("counts that are short, misaligned or lack the usage are refused", |t| {
        let (kernel, counts, buffer) = (kernel(t, "increment")?, t.zeros(16)?, t.zeros(4)?);
        let plain = t.allocate(BufferParams::default(), &[0; 12])?;
        let with =
            |counts| t.record(|c| c.dispatch(&kernel, Indirect(counts), &[], &[(&buffer).into()]));
        refused(with(counts.range(0, 8)), Code::OutOfRange, &["12", "8"])?;
        refused(with(counts.range(2, 12)), Code::InvalidArgument, &["aligned to 4"])?;
        refused(with((&plain).into()), Code::PermissionDenied, &["DISPATCH_INDIRECT_PARAMETERS"])
    });
}
