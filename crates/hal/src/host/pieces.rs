//! Cuts a transfer between the host and a device into pieces.

use std::ops::Range;

use halvik_base::Result;
use halvik_driver_api::abi;

use super::HostBytes;

/// Large enough that a round trip to the device is lost in the copy's own time.
const PIECE: u64 = 8 << 20;

/// Which way a transfer between the host and a device goes, as the kind of its command.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Direction {
    Upload = abi::HALVIK_COMMAND_UPLOAD,
    Download = abi::HALVIK_COMMAND_DOWNLOAD,
}

/// Calls `each` with the position of each piece of `length` bytes, and staging memory of its size.
pub(crate) fn in_pieces(
    length: u64,
    mut each: impl FnMut(u64, &HostBytes) -> Result<()>,
) -> Result<()> {
    let staging = HostBytes::zeroed(length.min(PIECE) as usize)?;
    for at in (0..length).step_by(PIECE as usize) {
        each(at, &staging.slice(0, PIECE.min(length - at))?)?;
    }
    Ok(())
}

/// Groups rising positions into ranges, which at least `gap` other positions lie between.
pub(crate) fn runs(
    positions: impl Iterator<Item = usize>,
    gap: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut positions = positions.peekable();
    std::iter::from_fn(move || {
        let start = positions.next()?;
        let mut end = start + 1;
        while let Some(next) = positions.next_if(|&next| next - end < gap) {
            end = next + 1;
        }
        Some(start..end)
    })
}
