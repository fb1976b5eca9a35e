//! Waits that reach across devices, and one device's use of another's buffers.

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    waits(s);
    peers(s);
}

fn waits(s: &mut Topic<'_>) {
    s.case("work on one waits for work on the other", |t| {
        let other = t.other()?;
        let (here, there, mut chain, done) = (t.zeros(4)?, other.zeros(4)?, t.chain(), point());
        chain.then(|q, w, s| q.fill(w, s, &here, &[1]))?;
        other.queue.fill(&chain.last, &done, &there, &[2])?;
        pending(&done)?;
        chain.trigger.signal()?;
        reached(&done)?;
        same(chain.last.is_reached()?, true)?;
        holds(&there, &[2; 4])
    });
    s.case("bytes pass back and forth through host memory", |t| {
        let (other, file) = (t.other()?, File::from_memory(HostBytes::zeroed(1)?));
        let sides = [(&t.queue, t.bytes(&[5, 0, 0, 0, 0])?), (&other.queue, other.zeros(5)?)];
        let mut chain = t.chain();
        for step in 0..4 {
            let ((from, source), (to, target)) = (&sides[step % 2], &sides[(step + 1) % 2]);
            let (source, target) =
                (source.subspan(step as u64, 1)?, target.subspan(step as u64 + 1, 1)?);
            chain.then(|_, w, s| from.write(w, s, &source, &file, 0))?;
            chain.then(|_, w, s| to.read(w, s, &file, 0, &target))?;
        }
        chain.run()?;
        holds(&sides[0].1, &[5, 0, 5, 0, 5])
    });
    s.case("one wait covers work on both", |t| {
        let other = t.other()?;
        let (here, there, done) = (t.zeros(4)?, other.zeros(4)?, [point(), point()]);
        t.queue.fill(&now(), &done[0], &here, &[1])?;
        other.queue.fill(&now(), &done[1], &there, &[2])?;
        reached(&Fence::join(&done))?;
        same((here.to_vec()?, there.to_vec()?), (vec![1; 4], vec![2; 4]))
    });
    s.case("a failure crosses from one to the other", |t| {
        let (mut chain, other) = (t.chain(), t.other()?);
        chain.then(Queue::barrier)?;
        chain.then(|_, w, s| other.queue.barrier(w, s))?;
        chain.trigger.fail(planted());
        poisoned(&chain.last)
    });
    s.case("a busy device holds up only the other's work that waits for it", |t| {
        let (busy, interceptor) = t.intercepted()?;
        let (there, here, made, done) = (busy.zeros(4)?, t.zeros(4)?, point(), point());
        interceptor.hold();
        busy.queue.fill(&now(), &made, &there, &[1])?;
        t.queue.fill(&made, &done, here.range(0, 2), &[2])?;
        let meanwhile = t.run(|q, w, s| q.fill(w, s, &here, &[3])).and_then(|()| pending(&done));
        interceptor.release();
        meanwhile?;
        reached(&done)?;
        holds(&here, &[2, 2, 3, 3])
    });
}

/// A device that accepts the shared device's buffers, which goes on refusing its own.
fn guest(t: &Rig) -> Result<Rig> {
    t.fresh().inspect(|guest| guest.device.accept_buffers_of(&t.device))
}

fn peers(s: &mut Topic<'_>) {
    s.case("a device that accepts another's buffers reads and writes them in order", |t| {
        let guest = guest(t)?;
        let (theirs, own, mut chain) = (t.zeros(8)?, guest.zeros(3)?, guest.chain());
        chain.then(|_, w, s| t.queue.update(w, s, &[1, 2, 3], &theirs))?;
        chain.then(|q, w, s| q.copy(w, s, theirs.range(0, 3), &own))?;
        chain.then(|q, w, s| q.copy(w, s, &own, theirs.range(4, 3)))?;
        chain.run()?;
        holds(&theirs, &[1, 2, 3, 0, 1, 2, 3, 0])?;
        refused(
            t.queue.fill(&now(), &now(), &own, &[1]),
            Code::InvalidArgument,
            &["another device"],
        )
    });
    s.case("another's buffer can be a transient in a binding table", |t| {
        let (guest, mut chain) = (guest(t)?, t.chain());
        let commands = guest.record(|c| c.fill(BufferRef::slot(0, 2, 2), &[7, 8]))?;
        let theirs = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 6))?;
        chain.then(|q, w, s| q.fill(w, s, &theirs, &[1]))?;
        chain.then(|_, w, s| guest.queue.execute(w, s, &commands, &table(&[&theirs])))?;
        chain.run()?;
        holds(&theirs, &[1, 1, 7, 8, 1, 1])
    });
    s.case("a guest's scattered changes all arrive, and nothing between them changes", |t| {
        let size = t.at_most(16 << 10);
        let (guest, (theirs, mut model)) = (guest(t)?, t.noisy(size, 1)?);
        let mut update = model.clone();
        (0..size).step_by(3).filter(|at| at % 1000 > 100).for_each(|at| update[at] ^= 1);
        guest.run(|q, wait, done| q.update(wait, done, &update[..size - 8], &theirs))?;
        model[..size - 8].copy_from_slice(&update[..size - 8]);
        holds(&theirs, &model)
    });
    s.case("the owner and a guest write different bytes of one buffer at once", |t| {
        let (guest, theirs) = (guest(t)?, t.zeros(3)?);
        on_threads(2, |side| {
            (1..=40).try_for_each(|n| {
                if side == 1 {
                    let middle = theirs.subspan(1, 1)?;
                    holds(&middle, &[n - 1])?;
                    return t.run(|q, wait, done| q.fill(wait, done, &middle, &[n]));
                }
                guest.commands(|c| {
                    c.fill(theirs.range(0, 1), &[n]).and(c.fill(theirs.range(2, 1), &[n]))
                })
            })
        })?;
        holds(&theirs, &[40; 3])
    });
}
