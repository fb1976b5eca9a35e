//! Which bindings a compiled kernel writes. Its library doesn't say, so its code is read.
//!
//! The compiler has kernels write to a function's arguments and to constants. The host copies those
//! first, and this is how it knows to leave all the others alone.
//!
//! A kernel reaches a binding only through the table of addresses that it is given. So each register
//! and stack slot is followed with the set of bindings whose address may have gone into it, along
//! every path and into every call, and a store counts against the bindings in its address. The one
//! assumption is that an address is never saved in a binding or in local memory, as the compiler has
//! no way to express that. Code that can't be followed leaves the access unknown.

mod flow;
mod step;
mod x86_64;

use halvik_base::parallel;
use halvik_driver_api::{BindingAccess, Result};

use self::flow::Analysis;
use super::image::Image;
use super::tables::Kernel;

/// The access of each binding of each of `kernels`, which are x86-64 code in `image`.
pub(super) fn of_kernels(
    image: &Image,
    kernels: &[Kernel],
    threads: usize,
) -> Result<Vec<Vec<BindingAccess>>> {
    /// Fewer take about as long as starting a thread.
    const KERNELS_A_THREAD: usize = 8;
    let entries =
        kernels.iter().map(|it| (it.function as usize, it.attributes.binding_count.into()));
    let threads = threads.min(kernels.len().div_ceil(KERNELS_A_THREAD));
    parallel::map(entries, threads, None, |(entry, count)| {
        let written = Analysis::new(x86_64::Decoder::new(image)).written(entry, count);
        let access = |binding| match written {
            Some(set) if set >> binding & 1 == 1 => BindingAccess::Write,
            Some(_) => BindingAccess::Read,
            None => BindingAccess::Unknown,
        };
        Ok((0..count).map(access).collect())
    })
}
