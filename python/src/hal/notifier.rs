//! Tells a Python thread which fences have ended, with no work for those that haven't.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};

use halvik::hal::FenceFuture;
use pyo3::prelude::*;

use super::HalFence;

#[derive(Default)]
struct Ended {
    tokens: Mutex<VecDeque<u64>>,
    news: Condvar,
}

struct Token(u64, Arc<Ended>);

impl Wake for Token {
    fn wake(self: Arc<Self>) {
        self.1.tokens.lock().unwrap_or_else(PoisonError::into_inner).push_back(self.0);
        self.1.news.notify_one();
    }
}

/// A queue of the tokens of fences that were reached or have failed.
#[pyclass(frozen, module = "halvik._native")]
pub struct Notifier(Arc<Ended>);

/// A fence is watched for as long as this lives.
#[pyclass(frozen, module = "halvik._native")]
pub struct Watch {
    _future: FenceFuture,
}

#[pymethods]
impl Notifier {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Queues `token`, at least once, when `fence` ends.
    fn watch(&self, fence: &Bound<'_, HalFence>, token: u64) -> Watch {
        let waker = Waker::from(Arc::new(Token(token, self.0.clone())));
        let mut future = HalFence::get(fence).into_future();
        fence.py().detach(|| {
            if Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_ready() {
                waker.wake_by_ref();
            }
        });
        Watch { _future: future }
    }

    /// Blocks until there is a token.
    fn next(&self, py: Python<'_>) -> u64 {
        py.detach(|| {
            let mut tokens = self.0.tokens.lock().unwrap_or_else(PoisonError::into_inner);
            loop {
                match tokens.pop_front() {
                    Some(token) => return token,
                    None => {
                        tokens = self.0.news.wait(tokens).unwrap_or_else(PoisonError::into_inner)
                    }
                }
            }
        })
    }
}
