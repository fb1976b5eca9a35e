//! Spreads work that comes once, such as compiling or reading, over threads of its own.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::fork::{Lazy, thread_body};
use crate::{Error, Result, error};

/// The cores that the process may use. Finding that reads files, so it is done once.
pub fn cores() -> usize {
    static CORES: Lazy<usize> =
        Lazy::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// Does `work` for each item on up to `threads` threads. Gives the results in order, or the error of
/// the first item that fails.
///
/// The caller is one of the threads, unless the work needs a `stack` that its own may not have.
pub fn map<I: Send, T: Send>(
    items: impl ExactSizeIterator<Item = I> + Send,
    threads: usize,
    stack: Option<usize>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (count, items) = (items.len(), Mutex::new(Some(items.enumerate())));
    let items = || items.lock().unwrap_or_else(PoisonError::into_inner);
    let share = || {
        let mine = std::iter::from_fn(|| items().as_mut()?.next());
        let done = mine.map(|(index, item)| (index, work(item).inspect_err(|_| *items() = None)));
        done.collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        let start = |_| {
            let builder =
                stack.into_iter().fold(thread::Builder::new(), thread::Builder::stack_size);
            builder.name("halvik-load".into()).spawn_scoped(scope, thread_body(share)).ok()
        };
        // Those that start do the work of any that can't.
        let helpers = usize::from(stack.is_none())..threads.min(count);
        let helpers: Vec<_> = helpers.map_while(start).collect();
        let mut done = if stack.is_none() { share() } else { Vec::new() };
        for helper in helpers {
            let panicked = |it: Box<_>| vec![(0, Err(Error::from_panic("a loading thread", &*it)))];
            done.extend(helper.join().unwrap_or_else(panicked));
        }
        done
    });
    if done.is_empty() && count > 0 {
        return Err(error!(ResourceExhausted, "the host can't start a thread to compile kernels"));
    }
    done.sort_by_key(|it| it.0);
    done.into_iter().map(|it| it.1).collect()
}
