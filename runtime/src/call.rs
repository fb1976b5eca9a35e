//! Calls on host data: what goes [in](Input), what comes [out](Output), and [where](Destination) a
//! result can be written.
//!
//! The traits are sealed, so that they can gain abilities. A type of your own goes through a slice,
//! an [`Array`](crate::Array) or a [`Tensor`](crate::Tensor).

pub use crate::context::Call;
pub use crate::host::{Destination, Destinations, Input, Output, Outputs};
