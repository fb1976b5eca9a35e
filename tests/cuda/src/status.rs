//! `CUresult`, and the ways in which a call goes wrong.

use std::ffi::CStr;

pub type Status = u32;

macro_rules! statuses {
    ($($name:ident = $number:literal),*) => {
        $(#[allow(dead_code)] pub const $name: Status = $number;)*

        pub fn name(status: Status) -> Option<&'static CStr> {
            let name = match status {
                $($number => concat!("CUDA_ERROR_", stringify!($name), "\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(name.as_bytes()).ok()
        }
    };
}

statuses!(
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801
);

pub fn is_sticky(status: Status) -> bool {
    matches!(status, ILLEGAL_ADDRESS | LAUNCH_FAILED)
}

pub enum Failure {
    /// What a correct program can meet.
    Status(Status),
    /// The caller broke a rule.
    Violation(Status, String),
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// Ends the call with a violation, unless the condition holds.
macro_rules! require {
    ($condition:expr, $status:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::status::violation!($status, $($message)+));
        }
    };
}

macro_rules! violation {
    ($status:ident, $($message:tt)+) => {
        $crate::status::Failure::Violation($crate::status::$status, format!($($message)+))
    };
}

pub(crate) use {require, violation};
