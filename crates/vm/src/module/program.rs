//! Reads a module's tables into a [`Program`], and has its functions verified.

use halvik_base::{Result, ensure, error};

use super::container::Container;
use super::{Attributes, Dependency, Export, Import};
use crate::isa::{self, Body, FrameSize};
use crate::object::Type;
use crate::text::printable;
use crate::{Buffer, Ref, SharedBytes, Signature, limits};
use halvik_base::flatbuffer::{Table, u32_in};

const BYTECODE_VERSION: (u16, u16) = (17, 0);
/// 32-bit floats, 64-bit floats, yields and unwinding.
const KNOWN_FEATURES: u32 = 0b1111;
const OPTIONAL_FLAG: u32 = 0b10;

/// The fields of the root table.
mod field {
    pub const NAME: usize = 0;
    pub const VERSION: usize = 1;
    pub const FEATURES: usize = 2;
    pub const ATTRIBUTES: usize = 3;
    pub const TYPES: usize = 4;
    pub const DEPENDENCIES: usize = 5;
    pub const IMPORTS: usize = 6;
    pub const EXPORTS: usize = 7;
    pub const SIGNATURES: usize = 8;
    pub const RODATA: usize = 9;
    pub const STATE: usize = 11;
    pub const FUNCTIONS: usize = 12;
    pub const BYTECODE_VERSION: usize = 13;
    pub const BYTECODE: usize = 14;
}

/// Everything about a module that does not change.
pub(crate) struct Program {
    pub container: Container,
    pub name: String,
    pub version: u32,
    pub bytecode_version: (u16, u16),
    pub attributes: Attributes,
    pub types: Vec<Type>,
    pub dependencies: Vec<Dependency>,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    pub rodata: Vec<SharedBytes>,
    /// A `vm.buffer` for each of `rodata`, so that loading one allocates nothing.
    pub constants: Vec<Ref>,
    pub global_bytes: usize,
    pub global_refs: usize,
    pub functions: Vec<Definition>,
    /// The verified form of each of `functions`.
    pub bodies: Vec<Body>,
}

/// A function as the file has it.
pub(crate) struct Definition {
    pub signature: Signature,
    pub code: SharedBytes,
    pub declared: FrameSize,
    /// The first export that names this function.
    pub export: Option<usize>,
}

impl Program {
    pub fn read(container: Container) -> Result<Self> {
        let flatbuffer = container.flatbuffer.clone();
        let root = Table::root(&flatbuffer)?;
        let bytecode_version = check_version(root.u32(field::BYTECODE_VERSION)?)?;
        check_features(root.u32(field::FEATURES)?)?;

        let mut reader =
            Reader { root, container: &container, budget: flatbuffer.len().saturating_mul(16) };
        limited(root.tables(field::IMPORTS)?.len(), limits::IMPORTS, "imports")?;
        limited(root.tables(field::DEPENDENCIES)?.len(), limits::IMPORTS, "dependencies")?;
        let mut functions = reader.functions()?;
        let rodata = reader.each(field::RODATA, Reader::constant)?;
        let state = root.table(field::STATE)?;
        let mut program = Self {
            name: reader.name(root, field::NAME)?,
            version: root.u32(field::VERSION)?,
            bytecode_version,
            attributes: reader.attributes(root, field::ATTRIBUTES)?,
            types: reader.each(field::TYPES, Reader::type_entry)?,
            dependencies: reader.each(field::DEPENDENCIES, Reader::dependency)?,
            imports: reader.each(field::IMPORTS, Reader::import)?,
            exports: reader.each(field::EXPORTS, Reader::export)?,
            constants: rodata.iter().map(|bytes| Buffer::from(bytes.clone()).into()).collect(),
            rodata,
            global_bytes: limited(
                state.u32(0)? as usize,
                limits::GLOBAL_BYTES,
                "bytes of globals",
            )?,
            global_refs: limited(state.u32(1)? as usize, limits::GLOBAL_REFS, "ref globals")?,
            functions: Vec::new(),
            bodies: Vec::new(),
            container,
        };
        for (index, export) in program.exports.iter().enumerate() {
            let function = functions.get_mut(export.function());
            let function =
                function.ok_or_else(|| damaged(format_args!("`{}` has no code", export.name())))?;
            function.export.get_or_insert(index);
        }
        program.functions = functions;

        let verify = |(index, function)| {
            isa::verify(&program, function).map_err(|error| {
                error.context(format_args!(
                    "invalid bytecode in {}.{}",
                    program.name,
                    program.function_name(index)
                ))
            })
        };
        program.bodies = program.functions.iter().enumerate().map(verify).collect::<Result<_>>()?;
        Ok(program)
    }
}

fn check_version(number: u32) -> Result<(u16, u16)> {
    let found @ (major, minor) = ((number >> 16) as u16, number as u16);
    let (our_major, our_minor) = BYTECODE_VERSION;
    ensure!(
        major == our_major && found <= BYTECODE_VERSION,
        Incompatible,
        "the module has bytecode version {major}.{minor}, from {} compiler, and this runtime runs \
         {our_major}.{our_minor}; compile it again with iree-compile 3.11 to 3.14",
        if found < BYTECODE_VERSION { "an earlier" } else { "a later" }
    );
    Ok(found)
}

fn check_features(features: u32) -> Result<()> {
    ensure!(
        features & !KNOWN_FEATURES == 0,
        Incompatible,
        "the module needs VM features that this runtime lacks (bits {:#X}); compile it again with \
         iree-compile 3.11 to 3.14",
        features & !KNOWN_FEATURES
    );
    Ok(())
}

fn limited(count: usize, limit: usize, what: &str) -> Result<usize> {
    ensure!(
        count <= limit,
        ResourceExhausted,
        "the module has {count} {what}; the limit is {limit}"
    );
    Ok(count)
}

#[cold]
fn damaged(how: impl std::fmt::Display) -> halvik_base::Error {
    error!(InvalidArgument, "the module is damaged: {how}")
}

struct Reader<'a> {
    root: Table<'a>,
    container: &'a Container,
    /// How many more bytes may be copied or decoded. Tables can point at the same bytes again and
    /// again, so without this a small file could take any amount of memory.
    budget: usize,
}

impl<'a> Reader<'a> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        // Each entry costs something even if it is empty.
        let left = self.budget.checked_sub(bytes + 16);
        self.budget =
            left.ok_or_else(|| damaged("its tables describe far more than the file holds"))?;
        Ok(())
    }

    fn each<T>(
        &mut self,
        field: usize,
        read: fn(&mut Self, Table<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.root.tables(field)?.map(|table| read(self, table?)).collect()
    }

    fn bytes(&mut self, table: Table<'a>, field: usize) -> Result<&'a [u8]> {
        let bytes = table.bytes(field)?;
        self.spend(bytes.len())?;
        Ok(bytes)
    }

    fn name(&mut self, table: Table<'a>, field: usize) -> Result<String> {
        let name = self.bytes(table, field)?;
        // A name is written once for each use of it.
        limited(name.len(), limits::NAME_BYTES, "bytes in a name")?;
        let name = printable(name);
        if name.is_empty() { Err(damaged("a name is missing")) } else { Ok(name) }
    }

    fn text(&mut self, table: Table<'a>, field: usize) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(table, field)?).into_owned())
    }

    fn attributes(&mut self, table: Table<'a>, field: usize) -> Result<Attributes> {
        let pair = |entry: Result<Table<'a>>| {
            let entry = entry?;
            Ok((self.text(entry, 0)?, self.text(entry, 1)?))
        };
        table.tables(field)?.map(pair).collect::<Result<_>>().map(Attributes)
    }

    fn signature(&mut self, table: Table<'a>) -> Result<Signature> {
        Signature::parse(&self.text(table, 0)?).map_err(damaged)
    }

    fn type_entry(&mut self, table: Table<'a>) -> Result<Type> {
        let name = self.name(table, 0)?;
        Type::parse(&name).ok_or_else(|| {
            error!(Unimplemented, "the module uses `{name}`, which is no type of the VM")
        })
    }

    fn dependency(&mut self, table: Table<'a>) -> Result<Dependency> {
        let optional = table.u32(2)? & OPTIONAL_FLAG != 0;
        Ok(Dependency { name: self.name(table, 0)?, minimum_version: table.u32(1)?, optional })
    }

    fn import(&mut self, table: Table<'a>) -> Result<Import> {
        let optional = table.u32(2)? & OPTIONAL_FLAG != 0;
        Ok(Import {
            name: self.name(table, 0)?,
            signature: self.signature(table.table(1)?)?,
            optional,
        })
    }

    fn export(&mut self, table: Table<'a>) -> Result<Export> {
        let (name, function) = (self.name(table, 0)?, table.u32(1)? as usize);
        let signature = self.root.table_at(field::SIGNATURES, function)?;
        let signature =
            signature.ok_or_else(|| damaged(format_args!("`{name}` has no signature")))?;
        let mut export = Export::new(name, self.signature(signature)?, function);
        export.attributes = self.attributes(signature, 1)?;
        Ok(export)
    }

    fn constant(&mut self, table: Table<'a>) -> Result<SharedBytes> {
        let (compression, embedded, offset, length) = (0, 2, 3, 4);
        self.spend(0)?;
        // 0 is unspecified and 1 uncompressed.
        ensure!(table.u8(compression)? <= 1, Unimplemented, "the module has compressed constants");
        if !table.has(embedded) {
            return self.container.constant(table.u64(offset)?, table.u64(length)?);
        }
        let extent = table.extent(embedded, 1)?;
        let bytes = self.container.flatbuffer.slice(extent.start as u64, extent.len() as u64);
        bytes.ok_or_else(|| damaged("a constant lies outside it"))
    }

    fn functions(&mut self) -> Result<Vec<Definition>> {
        let descriptors = self.root.structs::<20>(field::FUNCTIONS)?;
        let signatures = self.root.tables(field::SIGNATURES)?;
        if descriptors.len() != signatures.len() {
            return Err(damaged(format_args!(
                "{} functions have {} signatures",
                descriptors.len(),
                signatures.len()
            )));
        }
        let bytecode = self.root.extent(field::BYTECODE, 1)?;
        let bytecode =
            self.container.flatbuffer.slice(bytecode.start as u64, bytecode.len() as u64);
        let function = |(descriptor, signature): (&[u8; 20], Result<Table<'a>>)| {
            let [offset, length, features, _blocks, registers] =
                [0, 4, 8, 12, 16].map(|at| u32_in(descriptor, at));
            check_features(features)?;
            let code =
                bytecode.as_ref().and_then(|bytecode| bytecode.slice(offset.into(), length.into()));
            let code = code.ok_or_else(|| damaged("a function lies outside its bytecode"))?;
            self.spend(code.len())?;
            let declared = FrameSize {
                words: (registers & 0xFFFF) as usize,
                refs: (registers >> 16) as usize,
            };
            Ok(Definition { signature: self.signature(signature?)?, code, declared, export: None })
        };
        descriptors.iter().zip(signatures).map(function).collect()
    }
}
