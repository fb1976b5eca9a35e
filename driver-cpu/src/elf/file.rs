//! Reads and checks an ELF file's header and segments.
#![forbid(unsafe_code)]

use std::ops::Range;

use halvik_driver_api::{Error, Result, bail, ensure, error};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian as LE, ReadRef};

use super::machine::{self, Machine};

/// How much larger than the file its loaded image may be, for zeroed data and padding.
const MAX_GROWTH: u64 = 256 << 20;
/// The most kernels, imports or initializers.
const MAX_ENTRIES: usize = 65_536;

/// The error for a file that contradicts itself.
pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    error!(InvalidArgument, "the ELF executable is cut off or damaged: {what}")
}

/// Refuses more of `what` than any compiler writes. Zeroed memory costs the file nothing, and its
/// tables can point at the same bytes again and again, so its size doesn't bound them.
pub(super) fn limited(count: usize, what: &str) -> Result<usize> {
    ensure!(
        count <= MAX_ENTRIES,
        ResourceExhausted,
        "the ELF executable has {count} {what}; the limit is {MAX_ENTRIES}"
    );
    Ok(count)
}

/// Part of the file, and where it goes in the image.
pub(super) struct Segment<'a> {
    /// Its place in the image. What `contents` doesn't cover is zero.
    pub(super) place: Range<usize>,
    pub(super) contents: &'a [u8],
    pub(super) writable: bool,
    pub(super) executable: bool,
}

pub(super) struct File<'a> {
    /// At least one, in ascending order, none overlapping.
    pub(super) segments: Vec<Segment<'a>>,
    /// The place of the dynamic table.
    pub(super) dynamic: Range<usize>,
    /// The place of the data that is only written by relocation.
    pub(super) relro: Range<usize>,
}

impl<'a> File<'a> {
    pub(super) fn parse(data: &'a [u8], machine: &Machine) -> Result<Self> {
        let limit = data.len() as u64 + MAX_GROWTH;
        let mut file = Self { segments: Vec::new(), dynamic: 0..0, relro: 0..0 };
        for header in program_headers(data, machine)? {
            let (start, size) = (header.p_vaddr.get(LE), header.p_memsz.get(LE));
            let place = || match start.checked_add(size) {
                Some(end) if end <= limit => Ok(start as usize..end as usize),
                _ => Err(damaged(format!("a segment of {size} bytes is at address {start:#x}"))),
            };
            match header.p_type.get(LE) {
                elf::PT_LOAD => file.add_segment(data, header, place()?)?,
                elf::PT_DYNAMIC => file.dynamic = place()?,
                elf::PT_GNU_RELRO => file.relro = place()?,
                elf::PT_TLS => bail!(
                    Unimplemented,
                    "the ELF executable needs thread-local storage, which embedded ones can't have"
                ),
                _ => {}
            }
        }
        if file.segments.is_empty() || file.dynamic.is_empty() {
            return Err(damaged("it has no loadable segment or no dynamic table"));
        }
        Ok(file)
    }

    fn add_segment(
        &mut self,
        data: &'a [u8],
        header: &ProgramHeader64<LE>,
        place: Range<usize>,
    ) -> Result<()> {
        let (offset, size) = (header.p_offset.get(LE), header.p_filesz.get(LE));
        let contents = data.read_bytes_at(offset, size).map_err(|()| {
            let length = data.len();
            damaged(format!("it has {length} bytes, but a segment takes {size} at {offset}"))
        })?;
        if contents.len() > place.len() {
            return Err(damaged("a segment is larger in the file than in memory"));
        }
        if self.segments.last().is_some_and(|last| last.place.end > place.start) {
            return Err(damaged("its segments overlap or are out of order"));
        }
        if !place.is_empty() {
            let has = |flag: elf::ProgramFlags| header.p_flags.get(LE).0 & flag.0 != 0;
            let (writable, executable) = (has(elf::PF_W), has(elf::PF_X));
            self.segments.push(Segment { place, contents, writable, executable });
        }
        Ok(())
    }
}

fn program_headers<'a>(data: &'a [u8], machine: &Machine) -> Result<&'a [ProgramHeader64<LE>]> {
    let start = &data[..data.len().min(4)];
    ensure!(
        elf::ELFMAG.starts_with(start),
        InvalidArgument,
        "expected an ELF executable, but the data begins with `{}`",
        start.escape_ascii()
    );
    let header: &FileHeader64<LE> = data
        .read_at(0)
        .map_err(|()| damaged(format!("{} bytes are too few for its header", data.len())))?;
    ensure!(
        header.e_ident.data == elf::ELFDATA2LSB,
        FailedPrecondition,
        "the ELF executable isn't little-endian, as this processor is"
    );
    let (number, is_64_bit) = (header.e_machine.get(LE), header.e_ident.class == elf::ELFCLASS64);
    ensure!(
        number == machine.number && is_64_bit,
        FailedPrecondition,
        "the ELF executable is for {}, but this processor is {}; compile it with \
         --iree-llvmcpu-target-cpu=host and no target triple",
        machine::name(number, is_64_bit),
        machine::name(machine.number, true)
    );
    if header.e_type.get(LE) != elf::ET_DYN {
        return Err(damaged("it isn't a shared object"));
    }
    if usize::from(header.e_phentsize.get(LE)) != size_of::<ProgramHeader64<LE>>() {
        return Err(damaged("its program headers have the wrong size"));
    }
    data.read_slice_at(header.e_phoff.get(LE), header.e_phnum.get(LE).into())
        .map_err(|()| damaged(format!("its program headers end past its {} bytes", data.len())))
}
