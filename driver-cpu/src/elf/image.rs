//! An ELF file in memory: its segments copied, linked and protected, and checked reads from it.

use std::ffi::CStr;
use std::ops::Range;

use halvik_base::machine_code::{MachineCode, Protection, page_size};
use halvik_driver_api::{Result, ensure};

use super::dynamic::{self, Entries};
use super::file::{File, damaged};
use super::machine::Machine;

/// The most bytes in the name of a kernel or an import.
const MAX_NAME: usize = 4096;

/// None of its pages is ever writable and executable at once.
pub(super) struct Image {
    pages: Pages,
    /// The places that can be read.
    readable: Vec<Range<usize>>,
    /// The places of the executable segments.
    code: Vec<Range<usize>>,
}

enum Pages {
    Own(MachineCode),
    #[cfg(target_os = "linux")]
    System(super::system::SystemLibrary),
}

impl Image {
    /// Loads `data` and finds the function `export`. It runs none of the file's code.
    pub(super) fn load(data: &[u8], machine: &Machine, export: &str) -> Result<(Self, Entries)> {
        let file = File::parse(data, machine)?;
        let (pages, entries) = MachineCode::new(&page_protections(&file, page_size())?, |pages| {
            for segment in &file.segments {
                pages[segment.place.start..][..segment.contents.len()]
                    .copy_from_slice(segment.contents);
            }
            dynamic::link(pages, file.dynamic.clone(), machine, export)
        })?;
        Ok((Self::new(pages, code_of(&file)), entries))
    }

    fn new(pages: MachineCode, code: Vec<Range<usize>>) -> Self {
        let all = 0..pages.size();
        Self { pages: Pages::Own(pages), readable: vec![all], code }
    }

    /// Has the system's loader do the same, which also runs the file's initializers.
    #[cfg(target_os = "linux")]
    pub(super) fn open(data: &[u8], machine: &Machine, export: &str) -> Result<(Self, Entries)> {
        // That loader would crash on a file that is cut off.
        let file = File::parse(data, machine)?;
        let (library, export) = super::system::SystemLibrary::open(data, export)?;
        let readable = file.segments.iter().map(|segment| segment.place.clone()).collect();
        let image = Self { pages: Pages::System(library), readable, code: code_of(&file) };
        Ok((image, Entries { export, initializers: Vec::new() }))
    }

    fn base(&self) -> *const u8 {
        match &self.pages {
            Pages::Own(pages) => pages.as_ptr(),
            #[cfg(target_os = "linux")]
            Pages::System(library) => library.base,
        }
    }

    /// The address as a pointer, if it is in the image's code.
    pub(super) fn function(&self, address: usize, what: &str) -> Result<*const u8> {
        let offset = address.wrapping_sub(self.base().addr());
        match self.code.iter().any(|place| place.contains(&offset)) {
            true => Ok(self.base().wrapping_add(offset)),
            false => Err(damaged(format!("{what} lies outside its code"))),
        }
    }

    /// The code from `address` to the end of its segment; nothing if it isn't in one.
    pub(super) fn code_from(&self, address: usize) -> &[u8] {
        let offset = address.wrapping_sub(self.base().addr());
        let place = self.code.iter().find(|place| place.contains(&offset));
        place.and_then(|place| self.tail(address)?.get(..place.end - offset)).unwrap_or_default()
    }

    /// The image from `address` to the end of what can be read there.
    fn tail(&self, address: usize) -> Option<&[u8]> {
        let offset = address.wrapping_sub(self.base().addr());
        let place = self.readable.iter().find(|place| place.contains(&offset))?;
        // SAFETY: the place is readable, and this is only used while loading, when none of the
        // image's code is running.
        Some(unsafe { std::slice::from_raw_parts(self.base().add(offset), place.end - offset) })
    }

    /// Element `index` of the array at `address`.
    pub(super) fn read<T: Plain>(&self, address: usize, index: usize, what: &str) -> Result<T> {
        let bytes =
            self.tail(address).and_then(|tail| tail.chunks_exact(size_of::<T>()).nth(index));
        let bytes = bytes.ok_or_else(|| damaged(format!("{what} lies outside it")))?;
        // SAFETY: there are enough bytes, and any are a valid `T`.
        Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    /// The text that element `index` of the array of pointers at `address` points to.
    pub(super) fn text(&self, address: usize, index: usize, what: &str) -> Result<String> {
        let tail = self.tail(self.read(address, index, what)?);
        let text = tail.and_then(|tail| CStr::from_bytes_until_nul(tail).ok());
        let text = text.ok_or_else(|| damaged(format!("{what} lies outside it")))?;
        ensure!(
            text.count_bytes() <= MAX_NAME,
            ResourceExhausted,
            "{what} in the ELF executable has {} bytes; the limit is {MAX_NAME}",
            text.count_bytes()
        );
        Ok(text.to_string_lossy().into_owned())
    }
}

fn code_of(file: &File<'_>) -> Vec<Range<usize>> {
    file.segments.iter().filter(|it| it.executable).map(|it| it.place.clone()).collect()
}

/// A type that can be read from an image.
///
/// # Safety
/// Any bytes are a valid value of it.
pub(super) unsafe trait Plain: Copy {}

// SAFETY: it is an integer.
unsafe impl Plain for usize {}

/// What each page may be used for once the image is linked. The host's pages can be larger than
/// the linker assumed, so one may serve several segments.
fn page_protections(file: &File<'_>, page: usize) -> Result<Vec<Protection>> {
    let end = file.segments.last().map_or(0, |segment| segment.place.end);
    let mut protections = vec![Protection::READ; end.div_ceil(page)];
    let mut allow = |place: Range<usize>, protection| {
        if !place.is_empty() {
            let pages = &mut protections[place.start / page..place.end.div_ceil(page)];
            pages.iter_mut().for_each(|page| *page |= protection);
        }
    };
    for segment in &file.segments {
        let Range { start, end } = segment.place;
        if segment.executable {
            allow(start..end, Protection::EXECUTE);
        }
        if segment.writable {
            allow(start..end.min(file.relro.start), Protection::WRITE);
            allow(start.max(file.relro.end)..end, Protection::WRITE);
        }
    }
    ensure!(
        !protections.contains(&Protection::READ_WRITE_EXECUTE),
        PermissionDenied,
        "the ELF executable needs a page that is both writable and executable, which is never \
         allowed (pages here have {page} bytes)"
    );
    Ok(protections)
}

#[cfg(test)]
#[path = "../../tests/support/compile.rs"]
mod compile;

/// These stop short of running the file's code, so they can damage any byte and use any machine.
#[cfg(test)]
mod tests {
    use object::read::elf::ElfFile64;
    use object::{LittleEndian, Object, ObjectSection};

    use super::compile::compile;
    use super::*;
    use crate::elf::abi::QUERY;
    use crate::elf::machine;
    use crate::elf::tables::{read_imports, read_kernels, read_tables};

    /// The library's header begins this section.
    fn header_offset(data: &[u8]) -> usize {
        let file = ElfFile64::<LittleEndian>::parse(data).unwrap();
        file.section_by_name(".data.rel.ro").unwrap().address() as usize
    }

    #[test]
    fn no_damaged_byte_causes_a_panic() {
        let mut data = compile("constant", None);
        let load = |data: &[u8]| Image::load(data, machine::HOST.unwrap(), QUERY);
        // Without asking the file's code: its tables are what begins with its header's address.
        let (image, _) = load(&data).unwrap();
        let header = image.base().addr() + header_offset(&data);
        let place = (0..).find(|&at| image.read::<usize>(header, at, "it").unwrap() == header);
        let tables = header_offset(&data) + 8 * place.unwrap();
        let read = |data: &[u8]| {
            let (image, _) = load(data)?;
            let tables = read_tables(&image, image.base().addr() + tables)?;
            read_imports(&image, &tables).and_then(|_| read_kernels(&image, &tables))
        };
        assert_eq!(read(&data).unwrap()[0].name, "store");

        let (rounds, mut refused) = (8 * data.len(), 0);
        for bit in 0..rounds {
            data[bit / 8] ^= 1 << (bit % 8);
            refused += usize::from(read(&data).is_err());
            data[bit / 8] ^= 1 << (bit % 8);
        }
        assert!(rounds >= 10_000 && refused > 1000, "{refused} of {rounds} were refused");
    }

    #[test]
    fn a_name_past_the_limit_is_refused() {
        let read = |length| {
            let (pages, start) = MachineCode::new(&[Protection::READ; 2], |pages| {
                let start = pages.as_ptr().addr();
                pages[..8].copy_from_slice(&(start + 8).to_ne_bytes());
                pages[8..][..length].fill(b'k');
                Ok(start)
            })?;
            Image::new(pages, Vec::new()).text(start, 0, "a kernel's name")
        };
        assert_eq!(read(4096).unwrap(), "k".repeat(4096));
        let error = read(4097).unwrap_err();
        assert!(error.message().contains("4097 bytes; the limit is 4096"), "{error}");
    }

    #[test]
    fn relocated_data_is_read_only_and_points_into_the_image_on_every_machine() {
        for (triple, machine) in [
            ("x86_64-unknown-unknown-eabi-elf", &machine::X86_64),
            ("aarch64-unknown-unknown-eabi-elf", &machine::ARM_64),
        ] {
            let data = compile("constant", Some(triple));
            let (image, entries) = Image::load(&data, machine, QUERY).unwrap();
            let protection = |at| region::query(at).unwrap().protection();
            let query = image.function(entries.export, "it").unwrap();
            assert_eq!(protection(query), Protection::READ_EXECUTE);

            // The header's second word points to the library's name.
            let header = image.base().wrapping_add(header_offset(&data));
            assert_eq!(image.text(header.addr(), 1, "it").unwrap(), "constant", "{triple}");
            assert_eq!(protection(header), Protection::READ);
        }
    }
}
