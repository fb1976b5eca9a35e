//! Halvik's errors as Python's exceptions, and the reverse for callbacks.

use std::cell::RefCell;

use halvik::{Code, Error};
use pyo3::exceptions::{
    PyException, PyIndexError, PyNotImplementedError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

/// `?` takes both Halvik's errors and Python's.
pub type Result<T> = std::result::Result<T, Raised>;

pub struct Raised(pub PyErr);

impl Raised {
    /// An exception of one of the package's own classes.
    pub fn of_class(py: Python<'_>, class: &str, message: &str) -> Self {
        let made = py.import("halvik._errors").and_then(|all| all.call_method1(class, (message,)));
        Self(made.map_or_else(|failure| failure, PyErr::from_value))
    }
}

/// An exception on its way through Rust, as the error with this message.
struct Parked {
    exception: PyErr,
    message: String,
    /// Whether it comes out as itself, and not as the cause of a `RuntimeError`.
    as_is: bool,
}

thread_local!(static PARKED: RefCell<Option<Parked>> = const { RefCell::new(None) });

/// Such as `KeyboardInterrupt`, which says nothing of the work that it ended.
pub fn is_interrupt(py: Python<'_>, error: &PyErr) -> bool {
    !error.is_instance_of::<PyException>(py)
}

/// The error that carries an exception of a callback to the caller of the program.
pub fn from_callback(py: Python<'_>, exception: PyErr) -> Error {
    let as_is = is_interrupt(py, &exception);
    park(
        Error::new(Code::Unknown, format!("a Python callback raised {exception}")),
        exception,
        as_is,
    )
}

/// The error that carries an exception of a signal handler, such as `KeyboardInterrupt`.
pub fn from_signal(exception: PyErr) -> Error {
    park(interrupted(), exception, true)
}

pub fn interrupted() -> Error {
    Error::new(Code::Cancelled, "interrupted by a signal")
}

fn park(error: Error, exception: PyErr, as_is: bool) -> Error {
    PARKED.replace(Some(Parked { exception, message: error.message().to_owned(), as_is }));
    error
}

impl From<Error> for Raised {
    #[cold]
    fn from(error: Error) -> Self {
        let text = format!("{}: {error}", error.code());
        let exception = match error.code() {
            Code::InvalidArgument | Code::NotFound => PyValueError::new_err(text),
            Code::OutOfRange => PyIndexError::new_err(text),
            Code::Unimplemented => PyNotImplementedError::new_err(text),
            _ => PyRuntimeError::new_err(text),
        };
        match PARKED.take().filter(|parked| error.message().contains(&parked.message)) {
            Some(parked) if parked.as_is => return Self(parked.exception),
            Some(parked) => Python::attach(|py| exception.set_cause(py, Some(parked.exception))),
            None => {}
        }
        Self(exception)
    }
}

impl From<PyErr> for Raised {
    fn from(exception: PyErr) -> Self {
        Self(exception)
    }
}

impl From<pyo3::CastError<'_, '_>> for Raised {
    fn from(error: pyo3::CastError<'_, '_>) -> Self {
        Self(error.into())
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

/// Returns an exception of this type, with a formatted message.
macro_rules! raise {
    ($exception:ident, $($message:tt)+) => {
        return Err(pyo3::exceptions::$exception::new_err(format!($($message)+)).into())
    };
}
pub(crate) use raise;

/// A value's `repr`, cut to fit in a message.
pub fn show(value: &Bound<'_, PyAny>) -> String {
    let text = value.repr().map_or_else(|_| "an object".to_owned(), |text| text.to_string());
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
