//! The error type that every Halvik crate shares.
//!
//! An [`Error`] is a canonical [`Code`] for programs and a message for people. The message says
//! what was expected, what was found and, where that is known, what to do next.

mod code;
mod suggestion;

use std::any::Any;
use std::sync::Arc;
use std::{fmt, io};

pub use code::Code;
pub use suggestion::did_you_mean;

use crate::escape_as_json;

/// A result whose error is Halvik's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure and its cause. It is one pointer wide and cheap to clone, because one failure is
/// handed to everything that waited for the failed work.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    code: Code,
    message: String,
    source: Option<Arc<io::Error>>,
}

impl Error {
    /// Makes an error. [`error!`](crate::error!) does the same with a format string.
    ///
    /// A message quotes names from files, so whatever a terminal would obey is escaped here.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self::with_source(code, &message.into(), None)
    }

    fn with_source(code: Code, message: &str, source: Option<Arc<io::Error>>) -> Self {
        Self(Arc::new(Details { code, message: escape_as_json(message, &['\n', '\t']), source }))
    }

    /// Turns the payload of a caught panic into an [`Internal`](Code::Internal) error that says
    /// `who` panicked.
    #[cold]
    #[doc(hidden)]
    pub fn from_panic(who: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        crate::error!(Internal, "{who} panicked: {}", text.unwrap_or("no message"))
    }

    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause in words, without the code.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The same error, with what was being done in front of its message.
    #[cold]
    #[must_use]
    pub fn context(&self, what: impl fmt::Display) -> Self {
        Self::with_source(self.code(), &format!("{what}: {self}"), self.0.source.clone())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.message())
    }
}

impl std::error::Error for Error {
    /// The system's own error, if one was the cause. The message says what that does too.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

// Nothing changes an error once it is made, whatever an `io::Error` might hold.
impl std::panic::UnwindSafe for Error {}
impl std::panic::RefUnwindSafe for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Kind;
        let code = match error.kind() {
            Kind::NotFound => Code::NotFound,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
            Kind::AlreadyExists => Code::AlreadyExists,
            Kind::InvalidInput | Kind::InvalidData | Kind::IsADirectory | Kind::NotADirectory => {
                Code::InvalidArgument
            }
            Kind::UnexpectedEof => Code::OutOfRange,
            Kind::OutOfMemory | Kind::StorageFull | Kind::QuotaExceeded | Kind::FileTooLarge => {
                Code::ResourceExhausted
            }
            Kind::TimedOut => Code::DeadlineExceeded,
            Kind::Unsupported => Code::Unimplemented,
            _ => Code::Unknown,
        };
        Self::with_source(code, &error.to_string(), Some(Arc::new(error)))
    }
}

/// Makes an [`Error`] from the name of a [`Code`] and a format string.
///
/// ```
/// let error = halvik_base::error!(OutOfRange, "index {} is past the last, {}", 7, 3);
/// assert_eq!(error.code(), halvik_base::Code::OutOfRange);
/// assert_eq!(error.context("reading a list").to_string(), "reading a list: index 7 is past the last, 3");
/// ```
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Code::$code, ::std::format!($($message)+))
    };
}

/// Returns early with an [`error!`](crate::error!).
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::std::result::Result::Err($crate::error!($($error)+))
    };
}

/// Returns early with an [`error!`](crate::error!) unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::bail!($($error)+);
        }
    };
}
