//! Fills, updates and copies on the queue. Each case also checks every byte around the range.

use super::prelude::*;

/// Fills each `(offset, length)` in turn in a buffer of `size` bytes.
#[track_caller]
fn fills_ranges(t: &Rig, size: usize, pattern: &[u8], ranges: &[(usize, usize)]) -> Outcome {
    for &(offset, length) in ranges {
        let (buffer, mut model) = t.noisy(size, length as u64)?;
        let range = buffer.range(offset as u64, length as u64);
        t.run(|q, wait, done| q.fill(wait, done, range, pattern))?;
        fill(&mut model, offset..offset + length, pattern);
        holds(&buffer, &model)?;
    }
    Ok(())
}

pub(super) fn fills(s: &mut Topic<'_>) {
    s.case("a byte covers a whole buffer", |t| fills_ranges(t, 64, &[0xa5], &[(0, 64)]));
    s.case("a byte goes to any offset, for any length", |t| {
        let ranges: Vec<_> = (0..5).flat_map(|at| [1, 2, 3, 5, 9, 34].map(|n| (at, n))).collect();
        fills_ranges(t, 48, &[0x3c], &ranges)
    });
    s.case("a 2-byte pattern keeps its order in either half of a word", |t| {
        fills_ranges(t, 32, &[1, 2], &[(0, 2), (2, 2), (2, 8), (4, 10), (6, 26)])
    });
    s.case("a 4-byte pattern keeps its byte order", |t| {
        fills_ranges(t, 64, &[1, 2, 3, 4], &[(0, 64), (4, 4), (12, 44)])
    });
    s.case("an 8-byte pattern keeps its two words apart", |t| {
        fills_ranges(t, 64, &[1, 2, 3, 4, 5, 6, 7, 8], &[(0, 64), (8, 8), (24, 32)])
    });
    s.case("zeros go only where they are sent", |t| {
        fills_ranges(t, 64, &[0], &[(0, 64), (4, 16), (3, 6), (1, 62)])?;
        fills_ranges(t, 64, &[0; 4], &[(8, 20)])
    });
    s.case("a pattern that only begins with zeros is not taken for zero", |t| {
        fills_ranges(t, 32, &[0, 0, 0, 0, 0, 0, 0, 1], &[(8, 16)])?;
        fills_ranges(t, 32, &[0, 0x80], &[(4, 8)])
    });
    s.case("the ragged end of an odd-sized buffer is reached", |t| {
        fills_ranges(t, 13, &[9], &[(0, 13), (12, 1), (8, 5)])
    });
    s.case("a long range keeps its phase from end to end", |t| {
        let size = t.at_most(20 << 20);
        fills_ranges(t, size, &[1, 2, 3, 4, 5, 6, 7, 8], &[(8, size - 16)])
    });
    s.case("an empty range changes nothing, and still signals", |t| {
        fills_ranges(t, 16, &[1, 2, 3, 4], &[(0, 0), (16, 0)])
    });
    s.case("a subspan's offset is added to the range's", |t| {
        let (buffer, mut model) = t.noisy(32, 1)?;
        let part = buffer.subspan(5, 20)?;
        t.run(|q, wait, done| q.fill(wait, done, part.range(3, WHOLE_BUFFER), &[7]))?;
        fill(&mut model, 8..25, &[7]);
        holds(&buffer, &model)
    });
    s.case("the pattern is captured when the fill is queued", |t| {
        let (buffer, mut chain, mut pattern) = (t.zeros(4)?, t.chain(), vec![1, 2]);
        chain.then(|q, w, s| q.fill(w, s, &buffer, &pattern))?;
        pattern.fill(0xff);
        chain.run()?;
        holds(&buffer, &[1, 2, 1, 2])
    });
}

/// Updates each `(offset, length)` in turn in a buffer of `size` bytes.
#[track_caller]
fn updates_ranges(t: &Rig, size: usize, ranges: &[(usize, usize)]) -> Outcome {
    for &(offset, length) in ranges {
        let ((buffer, mut model), bytes) = (t.noisy(size, 1)?, noise(length, 2));
        let range = buffer.range(offset as u64, length as u64);
        t.run(|q, wait, done| q.update(wait, done, &bytes, range))?;
        model[offset..][..length].copy_from_slice(&bytes);
        holds(&buffer, &model)?;
    }
    Ok(())
}

pub(super) fn updates(s: &mut Topic<'_>) {
    s.case("a whole buffer is replaced", |t| updates_ranges(t, 64, &[(0, 64)]));
    s.case("bytes go to any offset, in any number", |t| {
        let ranges: Vec<_> = (0..5).flat_map(|at| [1, 2, 3, 4, 9, 34].map(|n| (at, n))).collect();
        updates_ranges(t, 48, &ranges)
    });
    s.case("the ragged end of an odd-sized buffer is reached", |t| {
        updates_ranges(t, 7, &[(0, 7), (6, 1), (4, 3)])
    });
    s.case("far more bytes than a GPU command holds arrive whole", |t| {
        let size = t.at_most(9 << 20);
        updates_ranges(t, size, &[(1, size - 2)])
    });
    s.case("no bytes change nothing, and still signal", |t| updates_ranges(t, 8, &[(3, 0)]));
    s.case("an open-ended target takes only the source's length", |t| {
        let buffer = t.zeros(8)?;
        t.run(|q, wait, done| q.update(wait, done, &[1, 2, 3], buffer.range(2, WHOLE_BUFFER)))?;
        holds(&buffer, &[0, 0, 1, 2, 3, 0, 0, 0])
    });
    s.case("a subspan's offset is added to the range's", |t| {
        let buffer = t.zeros(8)?;
        let part = buffer.subspan(3, 4)?;
        t.run(|q, wait, done| q.update(wait, done, &[1, 2], part.range(1, 2)))?;
        holds(&buffer, &[0, 0, 0, 0, 1, 2, 0, 0])
    });
    s.case("the source is captured when the update is queued", |t| {
        let (buffer, mut chain, mut bytes) = (t.zeros(4)?, t.chain(), vec![1, 2, 3, 4]);
        chain.then(|q, w, s| q.update(w, s, &bytes, &buffer))?;
        bytes.fill(0xff);
        chain.run()?;
        holds(&buffer, &[1, 2, 3, 4])
    });
    s.case("many that are under way at once each keep their own bytes", |t| {
        let size = t.at_most(256 << 10);
        let buffers = (0..48).map(|_| t.zeros(size)).collect::<Outcome<Vec<_>>>()?;
        let (trigger, mut all) = (point(), now());
        for (seed, buffer) in (0..).zip(&buffers) {
            let done = point();
            t.queue.update(&trigger, &done, &noise(size, seed), buffer)?;
            all.extend(&done);
        }
        trigger.signal()?;
        reached(&all)?;
        (0..).zip(&buffers).try_for_each(|(seed, buffer)| holds(buffer, &noise(size, seed)))
    });
}

/// Makes each `(from, to, length)` copy in turn, between two buffers of `size` bytes.
#[track_caller]
fn copies_between(t: &Rig, size: usize, copies: &[(usize, usize, usize)]) -> Outcome {
    let (source, bytes) = t.noisy(size, 1)?;
    for &(from, to, length) in copies {
        let ((target, mut model), n) = (t.noisy(size, 2)?, length as u64);
        t.run(|q, w, s| q.copy(w, s, source.range(from as u64, n), target.range(to as u64, n)))?;
        model[to..][..length].copy_from_slice(&bytes[from..][..length]);
        holds(&target, &model)?;
    }
    holds(&source, &bytes)
}

/// The same, inside one buffer.
#[track_caller]
fn copies_within(t: &Rig, size: usize, copies: &[(usize, usize, usize)]) -> Outcome {
    for &(from, to, length) in copies {
        let ((buffer, mut model), n) = (t.noisy(size, 1)?, length as u64);
        t.run(|q, w, s| q.copy(w, s, buffer.range(from as u64, n), buffer.range(to as u64, n)))?;
        model.copy_within(from..from + length, to);
        holds(&buffer, &model)?;
    }
    Ok(())
}

pub(super) fn copies(s: &mut Topic<'_>) {
    s.case("a whole buffer arrives, and its source is unchanged", |t| {
        copies_between(t, 64, &[(0, 0, 64)])
    });
    s.case("the source and the target each have their own offset", |t| {
        copies_between(t, 128, &[(16, 0, 32), (0, 64, 32), (96, 4, 32)])
    });
    s.case("the two ends may sit differently in their words", |t| {
        let ends = (0..4).flat_map(|from| (0..4).map(move |to| (from, to)));
        let copies: Vec<_> = ends.flat_map(|(from, to)| [(from, to, 2), (from, to, 21)]).collect();
        copies_between(t, 32, &copies)
    });
    s.case("the ragged end of an odd-sized buffer is read and written", |t| {
        copies_between(t, 11, &[(0, 0, 11), (10, 0, 1), (0, 8, 3)])
    });
    s.case("a long range arrives whole when its ends are out of step", |t| {
        let size = t.at_most(18 << 20);
        copies_between(t, size, &[(1, 2, size - 5)])
    });
    s.case("an empty range changes nothing, and still signals", |t| {
        copies_between(t, 8, &[(0, 0, 0), (8, 8, 0)])
    });
    s.case("bytes move up and down inside one buffer", |t| {
        copies_within(t, 128, &[(0, 64, 32), (80, 8, 48), (3, 70, 41)])
    });
    s.case("ranges that touch inside one word don't count as overlapping", |t| {
        copies_within(t, 16, &[(0, 1, 1), (1, 6, 5), (7, 2, 5)])
    });
    s.case("an open-ended target takes only the source's length", |t| {
        let (source, target) = (t.bytes(&[1, 2, 3])?, t.zeros(6)?);
        t.run(|q, wait, done| q.copy(wait, done, &source, target.range(1, WHOLE_BUFFER)))?;
        holds(&target, &[0, 1, 2, 3, 0, 0])
    });
    s.case("subspans are copied from and to their own places", |t| {
        let (source, target) = (t.bytes(&[1, 2, 3, 4, 5])?, t.zeros(6)?);
        let (from, to) = (source.subspan(2, 2)?, target.subspan(3, 2)?);
        t.run(|q, wait, done| q.copy(wait, done, &from, &to))?;
        holds(&target, &[0, 0, 0, 3, 4, 0])
    });
    s.case("the source is read when the copy runs, not when it is queued", |t| {
        let (source, target, mut chain) = (t.zeros(8)?, t.zeros(8)?, t.chain());
        chain.then(|q, w, s| q.copy(w, s, &source, &target))?;
        source.write(0, &[6; 8])?;
        chain.run()?;
        holds(&target, &[6; 8])
    });
    s.case("bytes pass through host-local memory and back", |t| {
        let host = BufferParams::new(MemoryType::HOST_LOCAL, BufferUsage::TRANSFER);
        let ((source, model), target) = (t.noisy(50, 1)?, t.zeros(50)?);
        let (staging, mut chain) = (t.allocate(host, &[0; 50])?, t.chain());
        chain.then(|q, w, s| q.copy(w, s, &source, &staging))?;
        chain.then(|q, w, s| q.copy(w, s, &staging, &target))?;
        chain.run()?;
        holds(&target, &model)
    });
}
