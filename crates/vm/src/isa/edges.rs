//! Mends the order of the copies that branches make.
//!
//! A branch gives all of a block's arguments their values at once. The compiler writes that as
//! copies in order, and breaks each cycle with a scratch register above all the others. But it doesn't
//! see that a 32-bit register overlaps a 64-bit one, so a copy can overwrite what a later one is to
//! read, as when a loop has an `index` and a 32-bit sum. Such a register is saved first here.

use std::collections::{BTreeMap, BTreeSet};

use halvik_base::{Result, error};

use super::{Body, Slot, SlotKind};

type Copy = [Slot; 2];

/// `body`'s frame has only the words that something other than an edge uses, and gets the rest.
pub(super) fn mend(body: &mut Body) -> Result<()> {
    let (mut first_scratch, mut conflicts) = (body.frame.words, Vec::new());
    for (index, edge) in body.edges.iter().enumerate() {
        let copies: &[Copy] = body.slots[edge.copies.clone()].as_chunks().0;
        copies.as_flattened().iter().for_each(|&slot| body.frame.include(slot));
        let late = late_reads(copies);
        let passing = BTreeSet::from_iter(late.iter().map(|&(at, _)| copies[at][0].index));
        let words = copies.as_flattened().iter().filter(|it| it.kind != SlotKind::Ref);
        let kept =
            words.filter(|it| !passing.contains(&it.index)).map(|it| usize::from(it.index) + 1);
        first_scratch = kept.fold(first_scratch, usize::max);
        conflicts.extend(Some((index, late)).filter(|it| !it.1.is_empty()));
    }
    let first_spare = body.frame.words;
    for (index, late) in conflicts {
        let mut copies: Vec<Copy> = body.slots(&body.edges[index].copies).as_chunks().0.to_vec();
        let is_fault = |&(reader, writer): &(usize, usize)| {
            usize::from(copies[reader][0].index) < first_scratch
                && (is_half(&copies, reader) || is_half(&copies, writer))
        };
        let readers = Vec::from_iter(late.into_iter().filter(is_fault).map(|it| it.0));
        let start = body.slots.len();
        for (register, reader) in (first_spare..).zip(readers) {
            let index = u16::try_from(register).map_err(|_| {
                error!(ResourceExhausted, "a branch needs more registers than a frame has")
            })?;
            let spare = Slot { kind: SlotKind::I32, moves: false, index };
            body.frame.include(spare);
            body.slots.extend([std::mem::replace(&mut copies[reader][0], spare), spare]);
        }
        body.slots.extend(copies.as_flattened());
        body.edges[index].copies = start..body.slots.len();
    }
    Ok(())
}

/// Each copy that reads a word which an earlier one has written, with that one.
fn late_reads(copies: &[Copy]) -> Vec<(usize, usize)> {
    let (mut writers, mut late) = (BTreeMap::new(), Vec::new());
    for (at, [from, to]) in copies.iter().enumerate().filter(|it| it.1[0].kind != SlotKind::Ref) {
        late.extend(writers.get(&from.index).map(|&writer| (at, writer)));
        writers.insert(to.index, at);
    }
    late
}

/// Whether a copy and one beside it can be the halves of a 64-bit value's.
fn is_half(copies: &[Copy], at: usize) -> bool {
    let near = &copies[at.saturating_sub(1)..copies.len().min(at + 2)];
    near.array_windows().any(|[low, high]| halves(low, high))
}

pub(super) fn halves(low: &Copy, high: &Copy) -> bool {
    let follows = |low: &Slot, high: &Slot| {
        high.kind == low.kind && high.index.checked_sub(1) == Some(low.index)
    };
    follows(&low[0], &high[0]) && follows(&low[1], &high[1])
}
