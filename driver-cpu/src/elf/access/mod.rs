//! Which bindings a compiled kernel writes. Its library doesn't say, so its code is read.
//!
//! The compiler has kernels write to a function's arguments and to constants. The host copies those
//! first, and this is how it knows to leave all the others alone.
//!
//! A kernel reaches a binding only through the table of addresses that it is given. So each register
//! and stack slot is followed with the set of bindings whose address may have gone into it, along
//! every path and into every call, and a store counts against the bindings in its address. The one
//! assumption is that an address is never saved in a binding or in local memory, as the compiler has
//! no way to express that. Code that can't be followed may write anything, but one that calls an
//! import leaves its access unknown, so that the weights of Halvik's own kernels aren't copied.
//!
//! On the way, a kernel is refused if it needs a feature that an x86-64 processor lacks. A module of
//! the inline HAL has no other record of those.

#[cfg(any(all(test, target_os = "linux"), not(target_arch = "x86_64")))]
mod arm_64;
mod flow;
mod step;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
mod x86_features;

use halvik_base::parallel;
use halvik_driver_api::{BindingAccess, Result, bail};

use self::flow::{Analysis, Obstacle};
use self::step::Decoder;
use super::image::Image;
use super::tables::Kernel;

/// The access of each binding of each of `kernels`, which are this processor's code in `image`.
pub(super) fn of_kernels(
    image: &Image,
    kernels: &[Kernel],
    threads: usize,
    calls_only_libraries: bool,
) -> Result<Vec<Vec<BindingAccess>>> {
    /// Fewer take about as long as starting a thread.
    const KERNELS_A_THREAD: usize = 8;
    let entries =
        kernels.iter().map(|it| (it.function as usize, it.attributes.binding_count.into()));
    let threads = threads.min(kernels.len().div_ceil(KERNELS_A_THREAD));
    parallel::map(entries, threads, None, |(entry, count)| {
        let decoder = std::cfg_select! {
            target_arch = "x86_64" => x86_64::X86_64::new(image),
            _ => arm_64::Arm64(image),
        };
        // A call of the C library may be a copy to any binding.
        let settle = |it| {
            if it == BindingAccess::Unknown && calls_only_libraries {
                BindingAccess::Write
            } else {
                it
            }
        };
        Ok(of_kernel(decoder, entry, count)?.into_iter().map(settle).collect())
    })
}

fn of_kernel(decoder: impl Decoder, entry: usize, count: usize) -> Result<Vec<BindingAccess>> {
    let written = Analysis::new(decoder).written(entry, count);
    if let Err(Obstacle::Lacks(feature)) = written {
        bail!(
            Incompatible,
            "the kernels were compiled for another CPU and need {feature}, which this one lacks; \
             compile them here, or anywhere with --iree-llvmcpu-target-cpu=generic"
        );
    }
    let access = |binding| match written {
        Ok(set) if set >> binding & 1 == 0 => BindingAccess::Read,
        Err(Obstacle::IndirectCall) => BindingAccess::Unknown,
        _ => BindingAccess::Write,
    };
    Ok((0..count).map(access).collect())
}
