//! Running kernels. `kernels/kernels.wgsl` says what each does.

use super::prelude::*;

/// What `ids` writes for a grid.
pub(super) fn ids([x, y, z]: [u32; 3]) -> Vec<u32> {
    (0..x * y * z).map(|at| (at / (x * y) * 1000 + at / x % y) * 1000 + at % x).collect()
}

#[track_caller]
fn covers(t: &Rig, grid: [u32; 3]) -> Outcome {
    let expected = [ids(grid), vec![!0]].concat();
    let buffer = t.words(&vec![!0; expected.len()])?;
    t.dispatch(&t.kernel("ids")?, grid, &[], &[&buffer])?;
    holds_words(&buffer, &expected)
}

/// A distance in bytes at which any of the kernel's bindings can start, and four words fit.
pub(super) fn stride(kernel: &Kernel) -> u64 {
    kernel.info().bindings.iter().map(|it| it.alignment.into()).fold(16, u64::max)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    grids(s);
    arguments(s);
    sequences(s);
}

fn grids(s: &mut Topic<'_>) {
    s.case("each workgroup knows its place in three dimensions", |t| {
        [[1, 1, 1], [5, 1, 1], [1, 4, 1], [1, 1, 3], [5, 3, 4]]
            .into_iter()
            .try_for_each(|it| covers(t, it))
    });
    s.case("each workgroup runs exactly once", |t| {
        let count = t.at_most(40_028) / 4;
        let buffer = t.words(&vec![1; count])?;
        t.dispatch(&t.kernel("increment")?, [count as u32, 1, 1], &[], &[&buffer])?;
        holds_words(&buffer, &vec![2; count])
    });
    s.case("there can be over 65,535 workgroups in x", |t| covers(t, [70_001, 1, 1]));
    s.case("there can be over 65,535 workgroups in y", |t| {
        let most = t.device.query("halvik.max_workgroups", "y").unwrap_or(i64::MAX);
        needs(most >= 65_537, &format!("the device runs at most {most} workgroups in y"))?;
        covers(t, [1, 65_537, 2])
    });
    s.case("a grid past the device's stated limit fails, and the next one runs", |t| {
        let most =
            t.device.query("halvik.max_workgroups", "y").and_then(|it| u16::try_from(it).ok());
        needs(most.is_some(), "the device states no low limit on workgroups")?;
        let (grid, done) = ([1, u32::from(most.unwrap_or(0)) + 1, 1], point());
        let (kernel, buffer) = (t.kernel("ids")?, t.zeros(grid[1] as usize * 4)?);
        let queued = t.queue.dispatch(&now(), &done, &kernel, grid, &[], &[(&buffer).into()]);
        fails(queued.and_then(|()| done.wait(Timeout::Never)), &["workgroups"])?;
        covers(t, [2, 2, 1])
    });
    s.case("a grid with no workgroups runs nothing, and still signals", |t| {
        let buffer = t.words(&[1])?;
        for grid in [[0, 1, 1], [1, 0, 1], [1, 1, 0]] {
            t.dispatch(&t.kernel("increment")?, grid, &[], &[&buffer])?;
        }
        holds_words(&buffer, &[1])
    });
    s.case("a long loop runs to its end", |t| {
        let (buffer, constants) = (t.words(&[1, 2, 3])?, [50_000, 22_695_477]);
        t.dispatch(&t.kernel("churn")?, [3, 1, 1], &constants, &[&buffer])?;
        holds_words(&buffer, &[1, 2, 3].map(|word| churned(word, constants)))
    });
    s.case("signed arithmetic keeps its sign", |t| {
        let (input, output) =
            (t.words(&[-7, 7, i32::MIN, -1].map(i32::cast_unsigned))?, t.zeros(16)?);
        t.dispatch(&t.kernel("halve")?, [4, 1, 1], &[], &[&input, &output])?;
        holds_words(&output, &[-3, 3, i32::MIN / 2, 0].map(i32::cast_unsigned))
    });
}

fn arguments(s: &mut Topic<'_>) {
    s.case("a shader stays inside imported memory that ends inside a word", |t| {
        let (kernel, bytes) = (t.kernel("increment")?, pages(&[0xff; 16])?);
        needs(t.device.info().imports_host_memory, "the device doesn't import host memory")?;
        // Native code is trusted to keep to its bindings, so it only gets the whole word.
        let is_native = kernel.info().bindings[0].max_length == u64::MAX;
        let buffer = t.device.allocator().import(ANY_USE, bytes.slice(0, 7)?)?;
        t.dispatch(&kernel, [if is_native { 1 } else { 2 }, 1, 1], &[], &[&buffer])?;
        host_holds(&bytes.slice(0, 4)?, &[0; 4])?;
        host_holds(&bytes.slice(7, 9)?, &[0xff; 9])
    });
    s.case("a mapping shows what a kernel wrote, and the kernel what the mapping did", |t| {
        let buffer = t.words(&[0; 2])?;
        let (mut mapping, mut found) =
            (buffer.map(MappingMode::Scoped, MemoryAccess::ALL)?, [0; 8]);
        mapping.write(4, &[5])?;
        t.dispatch(&t.kernel("increment")?, [2, 1, 1], &[], &[&buffer])?;
        mapping.read(0, &mut found)?;
        same_items(&found, &[1, 0, 0, 0, 6, 0, 0, 0])
    });
    s.case("a kernel gets its constants and bindings", |t| {
        let (input, output) = (t.words(&[1, 2, 3])?, t.words(&[9; 4])?);
        t.dispatch(&t.kernel("affine")?, [3, 1, 1], &[10, 5], &[&input, &output])?;
        holds_words(&input, &[1, 2, 3])?;
        holds_words(&output, &[15, 25, 35, 9])
    });
    s.case("eight constants arrive in order, with every bit", |t| {
        let constants = [0, !0, 1 << 31, 0x7fc0_0001, 1, 0x0102_0304, 0xffff, 0xffff_0000];
        let (kernel, buffer) = (t.load(t.format().constants)?.kernel("spread")?, t.zeros(32)?);
        t.dispatch(&kernel, [1; 3], &constants, &[&buffer])?;
        holds_words(&buffer, &constants)
    });
    s.case("six bindings arrive in order", |t| {
        let buffers = (1..=6).map(|digit| t.words(&[digit])).collect::<Outcome<Vec<_>>>()?;
        t.dispatch(&t.kernel("gather")?, [1; 3], &[], &Vec::from_iter(&buffers))?;
        holds_words(&buffers[5], &[12345])
    });
    s.case("a binding starts at its offset", |t| {
        let kernel = t.kernel("increment")?;
        let step = stride(&kernel);
        let (buffer, mut model) = (t.zeros(step as usize * 3)?, vec![0; step as usize * 3 / 4]);
        let part = buffer.subspan(step, step * 2)?;
        t.run(|q, w, s| q.dispatch(w, s, &kernel, [2, 1, 1], &[], &[part.range(step, 8)]))?;
        model[step as usize / 2..][..2].fill(1);
        holds_words(&buffer, &model)
    });
    s.case("parts of one buffer are read and written by one dispatch", |t| {
        let kernel = t.kernel("add")?;
        let step = stride(&kernel);
        let buffer = t.words(&Vec::from_iter(0..step as u32 * 3 / 4))?;
        let parts = [0, 2, 1].map(|n| buffer.range(n * step, 8));
        t.run(|q, wait, done| q.dispatch(wait, done, &kernel, [2, 1, 1], &[], &parts))?;
        let (middle, last) = (step as u32 / 4, step as u32 / 2);
        holds_words(&buffer.subspan(step, 12)?, &[last, last + 2, middle + 2])
    });
    s.case("the very same range can be every binding", |t| {
        let buffer = t.words(&[1, 2, 3])?;
        t.dispatch(&t.kernel("add")?, [3, 1, 1], &[], &[&buffer, &buffer, &buffer])?;
        holds_words(&buffer, &[2, 4, 6])
    });
    s.case("a binding's length needn't be whole words", |t| {
        let buffer = t.bytes(&[0, 0, 0, 0, 7, 8, 9])?;
        t.dispatch(&t.kernel("increment")?, [1; 3], &[], &[&buffer])?;
        holds(&buffer, &[&1u32.to_ne_bytes()[..], &[7, 8, 9]].concat())
    });
    s.case("a read-only buffer can be an input", |t| {
        let params = using(BufferUsage::DISPATCH_STORAGE_READ).with_access(MemoryAccess::READ);
        let (input, output) = (t.allocate(params, &8u32.to_ne_bytes())?, t.zeros(4)?);
        t.dispatch(&t.kernel("halve")?, [1; 3], &[], &[&input, &output])?;
        holds_words(&output, &[4])
    });
    s.case("imported memory is read and written in place", |t| {
        needs(t.device.info().imports_host_memory, "the device doesn't import host memory")?;
        let bytes = pages(bytemuck::cast_slice(&[1u32, 2, 3]))?;
        let buffer = t.device.allocator().import(ANY_USE, bytes.clone())?;
        t.dispatch(&t.kernel("increment")?, [2, 1, 1], &[], &[&buffer])?;
        host_holds(&bytes, bytemuck::cast_slice(&[2u32, 3, 3]))
    });
    s.case("a new buffer is bound, not a freed one that it replaces", |t| {
        (0..8).try_for_each(|round| {
            t.device.allocator().trim();
            let buffer = t.words(&[round])?;
            t.dispatch(&t.kernel("increment")?, [1; 3], &[], &[&buffer])?;
            holds_words(&buffer, &[round + 1])
        })
    });
}

fn sequences(s: &mut Topic<'_>) {
    s.case("each dispatch of a command buffer has its own constants", |t| {
        let (kernel, input) = (t.kernel("affine")?, t.words(&[1])?);
        let outputs = (0..6).map(|_| t.zeros(4)).collect::<Outcome<Vec<_>>>()?;
        t.commands(|c| {
            (0..).zip(&outputs).try_for_each(|(n, output)| {
                c.dispatch(&kernel, [1; 3], &[n, 100], &[(&input).into(), output.into()])
            })
        })?;
        (100..).zip(&outputs).try_for_each(|(n, output)| holds_words(output, &[n]))
    });
    s.case("a barrier shows a slow kernel's writes to the next", |t| {
        let (churn, increment, constants) =
            (t.kernel("churn")?, t.kernel("increment")?, [20_000, 69_069]);
        let buffer = t.words(&[1, 2, 3, 4])?;
        t.commands(|c| {
            c.dispatch(&churn, [4, 1, 1], &constants, &[(&buffer).into()])?;
            c.barrier()?;
            c.dispatch(&increment, [4, 1, 1], &[], &[(&buffer).into()])
        })?;
        holds_words(&buffer, &[1, 2, 3, 4].map(|word| churned(word, constants).wrapping_add(1)))
    });
    s.case("hundreds of dependent dispatches run one after another", |t| {
        let (kernel, buffer) = (t.kernel("increment")?, t.zeros(64)?);
        t.commands(|c| {
            (0..300).try_for_each(|_| {
                c.dispatch(&kernel, [16, 1, 1], &[], &[(&buffer).into()]).and(c.barrier())
            })
        })?;
        holds_words(&buffer, &[300; 16])
    });
    s.case("transfers and kernels feed each other in one command buffer", |t| {
        let (kernel, a, b, result) = (t.kernel("add")?, t.zeros(8)?, t.zeros(8)?, t.zeros(8)?);
        t.commands(|c| {
            c.update(bytemuck::cast_slice(&[1u32, 2]), &a)?;
            c.fill(&b, &10u32.to_ne_bytes())?;
            c.barrier()?;
            c.dispatch(&kernel, [2, 1, 1], &[], &[(&a).into(), (&b).into(), (&result).into()])?;
            c.barrier()?;
            c.copy(result.range(0, 4), result.range(4, 4))?;
            c.update(bytemuck::cast_slice(&[5u32, 6]), &b)?;
            c.barrier()?;
            c.dispatch(&kernel, [2, 1, 1], &[], &[(&result).into(), (&b).into(), (&a).into()])
        })?;
        holds_words(&a, &[16, 17])
    });
    s.case("kernels of two executables alternate in one command buffer", |t| {
        let (spread, increment) =
            (t.load(t.format().constants)?.kernel("spread")?, t.kernel("increment")?);
        let (a, b) = (t.zeros(32)?, t.zeros(32)?);
        t.commands(|c| {
            [(&a, 1), (&b, 5)].into_iter().try_for_each(|(buffer, value)| {
                c.dispatch(&spread, [1; 3], &[value; 8], &[buffer.into()])?;
                c.barrier()?;
                c.dispatch(&increment, [8, 1, 1], &[], &[buffer.into()])
            })
        })?;
        holds_words(&a, &[2; 8])?;
        holds_words(&b, &[6; 8])
    });
    s.case("a semaphore shows a slow kernel's writes to the next submission", |t| {
        let (kernel, buffer, mut chain) = (t.kernel("churn")?, t.words(&[5])?, t.chain());
        let steps = [[20_000, 3], [1, 5], [20_000, 7]];
        for constants in steps {
            chain.then(|q, w, s| {
                q.dispatch(w, s, &kernel, [1; 3], &constants, &[(&buffer).into()])
            })?;
        }
        pending(&chain.last)?;
        holds_words(&buffer, &[5])?;
        chain.run()?;
        holds_words(&buffer, &[steps.into_iter().fold(5, churned)])
    });
    s.case("a recorded dispatch runs again with other bindings", |t| {
        let (kernel, fixed) = (t.kernel("add")?, t.words(&[100, 200])?);
        let [input, output] = [0, 1].map(|slot| BufferRef::slot(slot, 0, WHOLE_BUFFER));
        let commands =
            t.record(|c| c.dispatch(&kernel, [2, 1, 1], &[], &[input, (&fixed).into(), output]))?;
        let (a, b) = (t.words(&[1, 2])?, t.zeros(12)?);
        t.execute(&commands, &[&a, &b])?;
        t.execute(&commands, &[&b, &a])?;
        holds_words(&b, &[101, 202, 0])?;
        holds_words(&a, &[201, 402])
    });
    s.case("calls that each have a transient buffer run as a pipeline", |t| {
        let (kernel, state, mut chain) = (t.kernel("affine")?, t.words(&[1])?, t.chain());
        let [outer, inner] = [0, 1].map(|slot| BufferRef::slot(slot, 0, 4));
        let commands = t.record(|c| {
            c.dispatch(&kernel, [1; 3], &[2, 0], &[outer, inner])?;
            c.barrier()?;
            c.dispatch(&kernel, [1; 3], &[1, 1], &[inner, outer])
        })?;
        for _ in 0..10 {
            let transient = chain.then(|q, w, s| q.alloca(w, s, ANY_USE, 4))?;
            chain.then(|q, w, s| q.execute(w, s, &commands, &table(&[&state, &transient])))?;
            chain.then(|q, w, s| q.dealloca(w, s, &transient))?;
        }
        chain.run()?;
        holds_words(&state, &[2047])
    });
    s.case("threads dispatch one kernel at once", |t| {
        let kernel = t.kernel("affine")?;
        on_threads(4, |n| {
            let (input, output) = (t.words(&[n.into(); 32])?, t.zeros(128)?);
            (0..10).try_for_each(|round| {
                t.dispatch(&kernel, [32, 1, 1], &[100, round], &[&input, &output])?;
                holds_words(&output, &[u32::from(n) * 100 + round; 32])
            })
        })
    });
}
