//! The ELF loader, for each processor, up to where it would run the file's code.
#![no_main]

/// The driver keeps these private, so they are compiled again here.
#[allow(dead_code)]
#[path = "../../../../driver-cpu/src/elf"]
mod elf {
    mod abi;
    mod dynamic;
    mod file;
    mod image;
    mod machine;
    #[cfg(target_os = "linux")]
    mod system;
    mod tables;

    use halvik_driver_api::Result;
    use halvik_fuzz::check_error;

    pub fn load(data: &[u8]) {
        for machine in [&machine::X86_64, &machine::ARM_64] {
            let (image, entries) = match image::Image::load(data, machine, abi::QUERY) {
                Ok(loaded) => loaded,
                Err(error) => {
                    check_error(&error);
                    continue;
                }
            };
            for &address in entries.initializers.iter().chain([&entries.export]) {
                image.function(address, "a function").inspect_err(check_error).ok();
            }
            // Only the file's code knows where its tables are, so each likely place is tried.
            let words = (0..2048).map_while(|word| {
                let at = (entries.export & !7).wrapping_add(8 * word);
                Some((at, image.read::<usize>(at, 0, "").ok()?))
            });
            let pointers = words.filter(|(_, word)| word.abs_diff(entries.export) < 1 << 20);
            for (at, _) in pointers.take(64) {
                read(&image, at).inspect_err(check_error).ok();
            }
        }
    }

    fn read(image: &image::Image, address: usize) -> Result<()> {
        let tables = tables::read_tables(image, address)?;
        tables::read_imports(image, &tables)?;
        tables::read_kernels(image, &tables).map(drop)
    }
}

#[global_allocator]
static ALLOCATOR: halvik_fuzz::Capped<{ 32 << 20 }> = halvik_fuzz::Capped;

libfuzzer_sys::fuzz_target!(|data: &[u8]| elf::load(data));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    halvik_fuzz::mutate_in_place(data, size, most, seed)
});
