//! Loading executables, and what they say about their kernels.

use super::prelude::*;

/// Loads `source` of the kernel `spread`, and runs it.
#[track_caller]
fn spreads(t: &Rig, data: &[u8]) -> Outcome {
    let (buffer, constants) = (t.zeros(32)?, [1, 2, 3, 4, 5, 6, 7, 8]);
    t.dispatch(&t.load(data)?.kernel("spread")?, [1; 3], &constants, &[&buffer])?;
    holds_words(&buffer, &constants)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("its kernels are listed in order, with their counts", |t| {
        let executable = t.load(t.format().main)?;
        let found = executable.kernels().iter();
        let found: Vec<_> =
            found.map(|it| (&*it.name, it.constant_count, it.bindings.len())).collect();
        let expected = [
            ("affine", 2, 2),
            ("add", 0, 3),
            ("ids", 0, 1),
            ("increment", 0, 1),
            ("gather", 0, 6),
            ("halve", 0, 2),
            ("churn", 2, 1),
        ];
        same(found, expected)
    });
    s.case("a kernel describes its workgroup and bindings truly", |t| {
        let kernel = t.kernel("affine")?;
        let KernelInfo { workgroup_size, bindings, .. } = kernel.info();
        same(*workgroup_size, [1; 3])?;
        let sound = |it: &BindingInfo| it.alignment.is_power_of_two() && it.min_length <= 4;
        check(bindings.iter().all(sound), format!("bindings that one word suits: {bindings:?}"))?;
        check(bindings[1].access != BindingAccess::Read, "the output not to be called read-only")
    });
    s.case("a kernel is found by name or by position, and a wrong one is refused", |t| {
        let executable = t.load(t.format().constants)?;
        same(
            (executable.kernel("spread")?.index(), &*executable.kernel_at(0)?.info().name),
            (0, "spread"),
        )?;
        refused(executable.kernel("absent"), Code::NotFound, &["absent", "spread"])?;
        refused(executable.kernel_at(1), Code::OutOfRange, &["1"])
    });
    s.case("its data may be at any address, and is not needed after loading", |t| {
        let mut shifted = [&[0], t.format().constants].concat();
        let (kernel, buffer) = (t.load(&shifted[1..])?.kernel("spread")?, t.zeros(32)?);
        shifted.fill(0xff);
        t.dispatch(&kernel, [1; 3], &[9; 8], &[&buffer])?;
        holds_words(&buffer, &[9; 8])
    });
    s.case("empty data is an error", |t| fails(t.load(&[]), &[]).map(drop));
    s.case("noise is an error, and the next load works", |t| {
        fails(t.load(&noise(4096, 1)), &[])?;
        spreads(t, t.format().constants)
    });
    s.case("data that is cut off is an error", |t| {
        // Each of these ends inside a header, or for text inside a comment or a declaration.
        [3, 40, 100]
            .into_iter()
            .try_for_each(|length| fails(t.load(&t.format().main[..length]), &[]).map(drop))
    });
    s.case("threads load, run and free executables at once", |t| {
        on_threads(3, |_| (0..2).try_for_each(|_| spreads(t, t.format().constants)))
    });
    s.case("queued work keeps an executable that the host has dropped", |t| {
        let (buffer, mut chain) = (t.zeros(32)?, t.chain());
        let kernel = t.load(t.format().constants)?.kernel("spread")?;
        chain.then(|q, w, s| q.dispatch(w, s, &kernel, [1; 3], &[5; 8], &[(&buffer).into()]))?;
        drop(kernel);
        chain.run()?;
        holds_words(&buffer, &[5; 8])
    });
    s.case("it outlives its device, which closes when it has been freed", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        let executable = fresh.load(t.format().constants)?;
        drop(fresh);
        same((interceptor.objects.load(SeqCst), interceptor.is_closed()), (1, false))?;
        drop(executable);
        same((interceptor.objects.load(SeqCst), interceptor.is_closed()), (0, true))
    });
}
