//! The canonical status codes, numbered as in gRPC and IREE.

use std::fmt;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $name:literal;)*) => {
        /// The kind of a failure. The numbers are part of the plugin ABI; 0 means success there.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum Code {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Code {
            /// The code with this number, or [`Unknown`](Self::Unknown) if there is none.
            pub fn from_number(number: u32) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// The canonical name, such as `INVALID_ARGUMENT`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    /// The work was called off before it ran.
    Cancelled = 1, "CANCELLED";
    /// No other code fits.
    Unknown = 2, "UNKNOWN";
    /// An argument is wrong, whatever the state of the system.
    InvalidArgument = 3, "INVALID_ARGUMENT";
    /// A time-out or deadline passed.
    DeadlineExceeded = 4, "DEADLINE_EXCEEDED";
    /// A named thing does not exist.
    NotFound = 5, "NOT_FOUND";
    /// A thing to be made exists already.
    AlreadyExists = 6, "ALREADY_EXISTS";
    /// The usage or access of an object does not allow this.
    PermissionDenied = 7, "PERMISSION_DENIED";
    /// Memory or another resource ran out.
    ResourceExhausted = 8, "RESOURCE_EXHAUSTED";
    /// An object is not in the state that this call needs.
    FailedPrecondition = 9, "FAILED_PRECONDITION";
    /// The work was given up part of the way.
    Aborted = 10, "ABORTED";
    /// An offset, length or index is past the end.
    OutOfRange = 11, "OUT_OF_RANGE";
    /// The request is valid, but this device or build lacks the ability.
    Unimplemented = 12, "UNIMPLEMENTED";
    /// An invariant broke: a fault in Halvik or in a driver.
    Internal = 13, "INTERNAL";
    /// A device or service is absent or lost.
    Unavailable = 14, "UNAVAILABLE";
    /// Data is damaged or cut off.
    DataLoss = 15, "DATA_LOSS";
    /// Credentials are missing.
    Unauthenticated = 16, "UNAUTHENTICATED";
    /// The work has not finished yet.
    Deferred = 17, "DEFERRED";
    /// A file or plugin was built for another device, processor or release.
    Incompatible = 18, "INCOMPATIBLE";
}

impl Code {
    /// The canonical number, which is never 0.
    pub fn number(self) -> u32 {
        self as u32
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
