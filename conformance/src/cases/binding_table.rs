//! Commands that name slots, whose buffers are given when they are executed.

use super::prelude::*;

fn slot(slot: u32, offset: u64, length: u64) -> BufferRef<'static> {
    BufferRef::slot(slot, offset, length)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("each execution uses its own table", |t| {
        let commands = t.record(|c| c.copy(slot(0, 0, 2), slot(1, 0, 2)))?;
        let (a, b, c) = (t.bytes(&[1; 2])?, t.bytes(&[2; 2])?, t.zeros(2)?);
        t.execute(&commands, &[&a, &c])?;
        t.execute(&commands, &[&b, &a])?;
        same([a.to_vec()?, b.to_vec()?, c.to_vec()?], [[2; 2], [2; 2], [1; 2]])
    });
    s.case("a subspan's offset is added to the slot's", |t| {
        let buffer = t.zeros(8)?;
        let commands = t.record(|c| c.update(&[1, 2], slot(0, 1, 2)))?;
        t.execute(&commands, &[&buffer.subspan(3, 4)?])?;
        holds(&buffer, &[0, 0, 0, 0, 1, 2, 0, 0])
    });
    s.case("slots and fixed buffers mix in one command", |t| {
        let (fixed, first, last) = (t.zeros(2)?, t.bytes(&[1, 2])?, t.zeros(2)?);
        let commands = t.record(|c| {
            c.copy(slot(0, 0, 2), &fixed)?;
            c.barrier()?;
            c.copy(&fixed, slot(1, 0, 2))
        })?;
        t.execute(&commands, &[&first, &last])?;
        holds(&last, &[1, 2])
    });
    s.case("one buffer can be in two slots", |t| {
        let buffer = t.bytes(&[1, 2, 0, 0])?;
        t.execute(&t.record(|c| c.copy(slot(0, 0, 2), slot(1, 2, 2)))?, &[&buffer, &buffer])?;
        holds(&buffer, &[1, 2, 1, 2])
    });
    s.case("slots that no command uses may be empty, or hold anything", |t| {
        let (buffer, foreign) = (t.zeros(2)?, t.other()?.zeros(1)?);
        let commands = t.record(|c| c.fill(slot(2, 0, 2), &[1]))?;
        let slots = [None, Some(foreign), Some(buffer.clone()), None];
        t.run(|q, wait, done| q.execute(wait, done, &commands, &slots))?;
        holds(&buffer, &[1; 2])
    });
    s.case("the table and its buffers are held until the work has run", |t| {
        let commands = t.record(|c| c.copy(slot(0, 0, 64), slot(1, 0, 64)))?;
        let (source, target, mut chain) = (t.bytes(&[4; 64])?, t.zeros(64)?, t.chain());
        chain.then(|q, w, s| q.execute(w, s, &commands, &table(&[&source, &target])))?;
        drop(source);
        let _next = t.zeros(64)?;
        chain.run()?;
        holds(&target, &[4; 64])
    });
    s.case("one command buffer runs on several threads at once", |t| {
        let commands = t.record(|c| {
            c.update(&[9, 9], slot(1, 0, 2))?;
            c.copy(slot(0, 0, 2), slot(1, 2, 2))
        })?;
        on_threads(4, |n| {
            (0..10).try_for_each(|round| {
                let (source, target) = (t.bytes(&[n, round])?, t.zeros(4)?);
                t.execute(&commands, &[&source, &target])?;
                holds(&target, &[9, 9, n, round])
            })
        })
    });
    s.case("a slot past the capacity is refused when it is recorded", |t| {
        refused(t.record(|c| c.fill(slot(11, 0, 4), &[1])), Code::OutOfRange, &["11", "8"])
    });
    s.case("a transfer's slot needs a length", |t| {
        let result = t.record(|c| c.fill(slot(0, 0, WHOLE_BUFFER), &[1]));
        refused(result, Code::InvalidArgument, &["length"])
    });
    s.case("a table that is too short is refused", |t| {
        let commands = t.record(|c| c.fill(slot(3, 0, 4), &[1]))?;
        let result = t.queue.execute(&now(), &now(), &commands, &[None, None]);
        refused(result, Code::OutOfRange, &["slot 3", "2 entries"])
    });
    s.case("an empty slot that is used is refused", |t| {
        let commands = t.record(|c| c.fill(slot(1, 0, 4), &[1]))?;
        let result = t.queue.execute(&now(), &now(), &commands, &[None, None]);
        refused(result, Code::InvalidArgument, &["slot 1", "empty"])
    });
    s.case("a buffer too short for its slot is refused, and nothing runs", |t| {
        let (commands, buffer) = (
            t.record(|c| c.fill(slot(0, 0, 2), &[1]).and(c.fill(slot(0, 4, 20), &[1])))?,
            t.zeros(16)?,
        );
        let result = t.queue.execute(&now(), &now(), &commands, &table(&[&buffer]));
        refused(result, Code::OutOfRange, &["command 1", "slot 0", "20", "16"])?;
        holds(&buffer, &[0; 16])
    });
    s.case("an overlap that the table brings about is refused", |t| {
        let (commands, buffer) =
            (t.record(|c| c.copy(slot(0, 0, 8), slot(1, 0, 8)))?, t.zeros(16)?);
        let slots = table(&[&buffer, &buffer.subspan(7, 8)?]);
        refused(
            t.queue.execute(&now(), &now(), &commands, &slots),
            Code::InvalidArgument,
            &["overlap"],
        )
    });
    s.case("a subspan that misaligns a fill is refused", |t| {
        let commands = t.record(|c| c.fill(slot(0, 0, 4), &[1, 2, 3, 4]))?;
        let slots = table(&[&t.zeros(16)?.subspan(2, 8)?]);
        refused(
            t.queue.execute(&now(), &now(), &commands, &slots),
            Code::InvalidArgument,
            &["aligned"],
        )
    });
}
