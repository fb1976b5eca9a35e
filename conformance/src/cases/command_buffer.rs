//! Recording command buffers, their states, and the order of the commands in them.

use CommandBufferMode::{OneShot, Reusable};

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    states(s);
    commands(s);
    reuse(s);
}

fn states(s: &mut Topic<'_>) {
    s.case("an empty one waits and signals", |t| {
        let (commands, mut chain) = (t.record(|_| Ok(()))?, t.chain());
        chain.then(|q, w, s| q.execute(w, s, &commands, &[]))?;
        pending(&chain.last)?;
        chain.run()
    });
    s.case("one that holds only barriers runs", |t| t.commands(|c| c.barrier().and(c.barrier())));
    s.case("recording or ending before it is begun is refused", |t| {
        let mut commands = CommandBuffer::new(&t.device, OneShot, 0);
        refused(
            commands.fill(&t.zeros(4)?, &[1]),
            Code::FailedPrecondition,
            &["new", "recording"],
        )?;
        refused(commands.end(), Code::FailedPrecondition, &["new", "recording"])
    });
    s.case("it can be begun only once", |t| {
        let mut commands = t.begin(Reusable)?;
        refused(commands.begin(), Code::FailedPrecondition, &["recording"])?;
        commands.end()?;
        refused(commands.begin(), Code::FailedPrecondition, &["ended"])
    });
    s.case("recording or ending after its end is refused", |t| {
        let mut commands = t.record(|_| Ok(()))?;
        refused(commands.barrier(), Code::FailedPrecondition, &["ended"])?;
        refused(commands.end(), Code::FailedPrecondition, &["ended"])
    });
    s.case("executing it before its end is refused", |t| {
        let result = t.queue.execute(&now(), &now(), &t.begin(OneShot)?, &[]);
        refused(result, Code::FailedPrecondition, &["recording", "ended"])
    });
    s.case("recording runs nothing, and dropping it frees its buffers", |t| {
        let buffer = t.zeros(4)?;
        let commands = t.record(|c| c.fill(&buffer, &[1]))?;
        holds(&buffer, &[0; 4])?;
        drop(buffer);
        same(t.in_use(), 4)?;
        drop(commands);
        same(t.in_use(), 0)
    });
    s.case("a refused command leaves the others as they were", |t| {
        let (buffer, mut commands) = (t.zeros(4)?, t.begin(OneShot)?);
        commands.fill(buffer.range(0, 1), &[1])?;
        fails(commands.copy(buffer.range(0, 2), buffer.range(3, 2)), &[])?;
        commands.update(&[2, 3], buffer.range(2, 2))?;
        commands.end()?;
        t.execute(&commands, &[])?;
        holds(&buffer, &[1, 0, 2, 3])
    });
    s.case("debug groups nest, and change no result", |t| {
        let buffer = t.zeros(2)?;
        t.commands(|c| {
            c.begin_debug_group("outer")?;
            c.fill(buffer.range(0, 1), &[1])?;
            c.begin_debug_group("")?;
            c.fill(buffer.range(1, 1), &[2])?;
            c.end_debug_group()?;
            c.end_debug_group()
        })?;
        holds(&buffer, &[1, 2])
    });
    s.case("ending a debug group that isn't open is refused", |t| {
        refused(t.begin(OneShot)?.end_debug_group(), Code::FailedPrecondition, &["group"])
    });
    s.case("it can't end with a debug group open, and can once that is closed", |t| {
        let mut commands = t.begin(OneShot)?;
        commands.begin_debug_group("layer 3")?;
        refused(commands.end(), Code::FailedPrecondition, &["layer 3"])?;
        commands.end_debug_group()?;
        Ok(commands.end()?)
    });
}

fn commands(s: &mut Topic<'_>) {
    s.case("commands of every kind run with no barrier between them", |t| {
        let (source, target) = (t.bytes(&[5, 6, 7])?, t.zeros(9)?);
        t.commands(|c| {
            c.fill(target.range(0, 2), &[1, 2])?;
            c.update(&[3, 4, 9], target.range(2, 3))?;
            c.copy(&source, target.range(5, 3))
        })?;
        holds(&target, &[1, 2, 3, 4, 9, 5, 6, 7, 0])
    });
    s.case("each command keeps its own pattern or bytes", |t| {
        let (buffer, mut model) = t.noisy(256, 1)?;
        t.commands(|c| {
            (0..16).try_for_each(|n| {
                let (at, bytes) = (n * 16, noise(8, n as u64));
                fill(&mut model, at..at + 8, &bytes[..1 << (n % 4)]);
                model[at + 8..][..n % 8].copy_from_slice(&bytes[..n % 8]);
                c.fill(buffer.range(at as u64, 8), &bytes[..1 << (n % 4)])?;
                c.update(&bytes[..n % 8], buffer.range(at as u64 + 8, WHOLE_BUFFER))
            })
        })?;
        holds(&buffer, &model)
    });
    s.case("a barrier shows a write to the read after it", |t| {
        let (big, small) = (t.zeros(t.at_most(2 << 20))?, t.zeros(4)?);
        t.commands(|c| {
            c.fill(&big, &[1])?;
            c.barrier()?;
            c.copy(big.range(big.len() - 4, 4), &small)
        })?;
        holds(&small, &[1; 4])
    });
    s.case("a barrier keeps an update behind the read before it", |t| {
        let (source, target) = (t.bytes(&[1; 8])?, t.zeros(8)?);
        t.commands(|c| {
            c.copy(&source, &target)?;
            c.barrier()?;
            c.update(&[2; 8], &source)
        })?;
        same((source.to_vec()?, target.to_vec()?), (vec![2; 8], vec![1; 8]))
    });
    s.case("barriers order writes of different kinds to the same bytes", |t| {
        let (source, target) = (t.bytes(&[3; 8])?, t.zeros(16)?);
        t.commands(|c| {
            c.update(&[1; 16], &target)?;
            c.barrier()?;
            c.fill(target.range(1, 14), &[2])?;
            c.barrier()?;
            c.copy(&source, target.range(4, 8))?;
            c.barrier()?;
            c.fill(target.range(8, 4), &[0])?;
            c.barrier()?;
            c.update(&[5], target.range(9, 1))
        })?;
        holds(&target, &[1, 2, 2, 2, 3, 3, 3, 3, 0, 5, 0, 0, 2, 2, 2, 1])
    });
    s.case("a barrier covers every earlier command, not only the last", |t| {
        let (big, other, small) = (t.zeros(t.at_most(2 << 20))?, t.zeros(4)?, t.zeros(4)?);
        t.commands(|c| {
            c.fill(&big, &[1])?;
            c.fill(&other, &[2])?;
            c.barrier()?;
            c.fill(&other, &[3])?;
            c.copy(big.range(big.len() - 4, 4), &small)
        })?;
        same((small.to_vec()?, other.to_vec()?), (vec![1; 4], vec![3; 4]))
    });
    s.case("barriers at the start, at the end and in a row are harmless", |t| {
        let buffer = t.zeros(2)?;
        t.commands(|c| {
            c.barrier()?;
            c.fill(&buffer, &[1])?;
            c.barrier().and(c.barrier())?;
            c.fill(buffer.range(1, 1), &[2])?;
            c.barrier()
        })?;
        holds(&buffer, &[1, 2])
    });
    s.case("a byte is handed down a long line of copies", |t| {
        let buffer = t.bytes(&[&[7][..], &[0; 255]].concat())?;
        t.commands(|c| {
            (0..255).try_for_each(|at| {
                c.copy(buffer.range(at, 1), buffer.range(at + 1, 1))?;
                c.barrier()
            })
        })?;
        holds(&buffer, &[7; 256])
    });
    s.case("thousands of commands all run", |t| {
        let words = Vec::from_iter(1..=t.at_most(12_000) as u32 / 4);
        let buffer = t.zeros(words.len() * 4)?;
        let at = |word: u32| buffer.range(u64::from(word - 1) * 4, 4);
        t.commands(|c| words.iter().try_for_each(|&it| c.fill(at(it), &it.to_ne_bytes())))?;
        holds_words(&buffer, &words)
    });
    s.case("commands reach many different buffers", |t| {
        let buffers = (0..40).map(|_| t.zeros(3)).collect::<Outcome<Vec<_>>>()?;
        t.commands(|c| {
            let mut commands = (0..3).flat_map(|at| (1..).zip(&buffers).map(move |it| (at, it)));
            commands.try_for_each(|(at, (n, buffer))| c.fill(buffer.range(at, 1), &[n]))
        })?;
        (1..).zip(&buffers).try_for_each(|(n, buffer)| holds(buffer, &[n; 3]))
    });
    s.case("an update's bytes are captured when it is recorded", |t| {
        let (buffer, mut bytes) = (t.zeros(3)?, vec![1, 2, 3]);
        let commands = t.record(|c| c.update(&bytes, &buffer))?;
        bytes.fill(0xff);
        t.execute(&commands, &[])?;
        holds(&buffer, &[1, 2, 3])
    });
}

fn reuse(s: &mut Topic<'_>) {
    s.case("a one-shot one runs once, and is refused the second time", |t| {
        let (buffer, mut commands) = (t.zeros(4)?, t.begin(OneShot)?);
        commands.fill(&buffer, &[1])?;
        commands.end()?;
        t.execute(&commands, &[])?;
        let again = t.queue.execute(&now(), &point(), &commands, &[]);
        refused(again, Code::FailedPrecondition, &["one-shot"])?;
        holds(&buffer, &[1; 4])
    });
    s.case("an execution that is refused doesn't use a one-shot one up", |t| {
        let (buffer, mut commands) = (t.zeros(4)?, t.begin(OneShot)?);
        commands.fill(BufferRef::slot(0, 0, 4), &[1])?;
        commands.end()?;
        fails(t.queue.execute(&now(), &point(), &commands, &[]), &[])?;
        let passed = Semaphore::new(1).at(1);
        fails(t.queue.execute(&now(), &passed, &commands, &table(&[&buffer])), &[])?;
        t.execute(&commands, &[&buffer])?;
        holds(&buffer, &[1; 4])
    });
    s.case("a reusable one does all of its work again each time", |t| {
        let (source, target) = (t.zeros(2)?, t.zeros(5)?);
        let commands = t.record(|c| {
            c.copy(&source, target.range(0, 2))?;
            c.update(&[8, 9], target.range(2, 2))?;
            c.fill(target.range(4, 1), &[7])
        })?;
        (1..4).try_for_each(|round| {
            source.write(0, &[round; 2])?;
            target.write(0, &[0; 5])?;
            t.execute(&commands, &[])?;
            holds(&target, &[round, round, 8, 9, 7])
        })
    });
    s.case("it can be dropped while its execution is still blocked", |t| {
        let (buffer, mut chain) = (t.zeros(64)?, t.chain());
        let commands = t.record(|c| c.update(&noise(64, 1), &buffer))?;
        chain.then(|q, w, s| q.execute(w, s, &commands, &[]))?;
        drop(commands);
        let _reuses_its_memory = t.record(|c| c.update(&[0; 64], &buffer))?;
        chain.run()?;
        holds(&buffer, &noise(64, 1))
    });
}
