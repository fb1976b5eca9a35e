//! The user's code where the host runs it (wakers, the drop of imported memory, host calls) using
//! the device in its turn.

use std::pin::Pin;
use std::task::{Context, Wake};

use parking_lot::Mutex;

use super::prelude::*;

type Action = Box<dyn FnOnce() + Send>;

/// Runs its action when it is woken, or else when it is dropped.
struct Hook(Mutex<Option<Action>>);

impl Hook {
    /// The fence is reached when `action` has succeeded.
    fn new(action: impl FnOnce() -> Result<()> + Send + 'static) -> (Arc<Self>, Fence) {
        let (done, result) = twice(point());
        let action = move || action().and_then(|()| done.signal()).unwrap_or_else(|e| done.fail(e));
        (Arc::new(Self(Mutex::new(Some(Box::new(action))))), result)
    }
}

impl Wake for Hook {
    fn wake(self: Arc<Self>) {
        let action = self.0.lock().take();
        action.into_iter().for_each(|action| action());
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.0.get_mut().take().into_iter().for_each(|action| action());
    }
}

/// Host memory whose last user drops `hook`.
fn hooked(hook: Arc<Hook>) -> Result<HostBytes> {
    let bytes = pages(&[7; 4])?;
    let address = std::ptr::NonNull::new(bytes.address()).expect("memory is never at null");
    // SAFETY: the owner holds `bytes`, which are initialised and writable.
    Ok(unsafe {
        HostBytes::from_memory(HostMemory::new(address, 4, true), Arc::new((bytes, hook)))
    })
}

fn twice<T: Clone>(value: T) -> (T, T) {
    (value.clone(), value)
}

fn poll(future: &mut FenceFuture, hook: Arc<Hook>) -> bool {
    Pin::new(future).poll(&mut Context::from_waker(&hook.into())).is_ready()
}

/// Has `action` run as the waker of `fence`, while the future lives.
fn when_woken(
    fence: &Fence,
    action: impl FnOnce() -> Result<()> + Send + 'static,
) -> Outcome<(FenceFuture, Fence)> {
    let ((hook, done), mut future) = (Hook::new(action), fence.into_future());
    check(!poll(&mut future, hook), "a wait").map(|()| (future, done))
}

fn fill_and_wait(queue: &Queue, buffer: &Buffer, byte: u8) -> Result<()> {
    let done = point();
    queue.fill(&now(), &done, buffer, &[byte])?;
    done.wait(Timeout::Never)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("a waker can queue work, wait for it and read its result", |t| {
        let ((buffer, target), mut chain) = (twice(t.zeros(t.at_most(1 << 20))?), t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let queue = t.queue.clone();
        let (_future, done) = when_woken(&chain.last, move || {
            let first = target.subspan(0, 1)?.to_vec()?[0];
            fill_and_wait(&queue, &target, first + 1)
        })?;
        chain.trigger.signal()?;
        reached(&done)?;
        holds(&buffer.subspan(buffer.len() - 4, 4)?, &[2; 4])
    });
    s.case("a waker can wait for what the signal that woke it has released", |t| {
        let (trigger, (later, awaited)) = (Fence::join(&[point(), point()]), twice(point()));
        let first = Fence::from_iter(trigger.iter().take(1).map(|(it, value)| (it.clone(), value)));
        let (_future, done) = when_woken(&first, move || awaited.wait(Timeout::Never))?;
        t.queue.barrier(&trigger, &later)?;
        trigger.signal()?;
        reached(&done)
    });
    s.case("a waker can wait for work that another thread releases later", |t| {
        let ((buffer, target), mut chain) = (twice(t.zeros(t.at_most(1 << 20))?), t.chain());
        chain.then(|q, w, s| q.fill(w, s, &buffer, &[1]))?;
        let mut later = t.chain();
        let (_future, done) = when_woken(&chain.last, move || {
            let pause = || {
                thread::sleep(Duration::from_millis(20));
                Ok(())
            };
            later.then(|q, w, s| q.host_call(w, s, pause))?;
            later.then(|q, w, s| q.fill(w, s, &target, &[2]))?;
            later.trigger.signal().and_then(|()| later.last.wait(Timeout::Never))
        })?;
        chain.trigger.signal()?;
        reached(&done)?;
        holds(&buffer.subspan(buffer.len() - 4, 4)?, &[2; 4])
    });
    s.case("a waker that is replaced can signal the future's fence as it is dropped", |_| {
        let (fence, signalled) = twice(point());
        let (mut future, done) = when_woken(&fence, move || signalled.signal())?;
        check(poll(&mut future, Hook::new(|| Ok(())).0), "the future to be ready")?;
        reached(&done)
    });
    s.case("the owner of host memory can use the device as work drops it", |t| {
        let ((buffer, target), queue) = (twice(t.zeros(4)?), t.queue.clone());
        let (hook, done) = Hook::new(move || fill_and_wait(&queue, &target, 8));
        let (file, mut chain) = (File::from_memory(hooked(hook)?), t.chain());
        chain.then(|q, w, s| q.read(w, s, &file, 0, &buffer))?;
        drop(file);
        chain.run()?;
        reached(&done)?;
        holds(&buffer, &[8; 4])
    });
    s.case("the owner of imported memory can panic as work drops it", |t| {
        needs(t.device.info().imports_host_memory, "the device doesn't import host memory")?;
        // Unlike `panic!`, this prints nothing.
        let (hook, _) = Hook::new(|| std::panic::resume_unwind(Box::new("on purpose")));
        let (buffer, mut chain) = (t.device.allocator().import(ANY_USE, hooked(hook)?)?, t.chain());
        chain.then(|q, w, s| q.dealloca(w, s, &buffer))?;
        drop(buffer);
        chain.run()
    });
    s.case("far more host calls than threads can wait for a later one", |t| {
        let (last, mut all) = (point(), now());
        for _ in 0..100 {
            let (last, done) = (last.clone(), point());
            t.queue.host_call(&now(), &done, move || last.wait(Timeout::Never))?;
            all.extend(&done);
        }
        t.queue.host_call(&now(), &last, || Ok(()))?;
        reached(&all)
    });
    s.case("dropping a device cancels the blocked work that its host call waits for", |t| {
        let (fresh, (blocked, awaited), done) = (t.fresh()?, twice(point()), point());
        fresh.queue.barrier(&point(), &blocked)?;
        fresh.queue.host_call(&now(), &done, move || awaited.wait(Timeout::Never))?;
        drop(fresh);
        refused(done.is_reached(), Code::Cancelled, &["dropped"])
    });
}
