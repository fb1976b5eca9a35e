//! The modules of a context, and the resolution of one's imports among those before it.

use std::collections::HashMap;

use halvik_base::{Result, bail, ensure};

use crate::native::NativeInstance;
use crate::text::some_of;
use crate::{Export, Import, Module};

/// A function in a context.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Native { module: usize, function: usize },
    Bytecode { module: usize, function: usize },
}

/// A bytecode module with its imports resolved. An optional one that is absent is `None`.
pub(crate) struct Linked {
    pub module: Module,
    pub imports: Vec<Option<Target>>,
}

#[derive(Clone, Copy)]
enum Position {
    Native(usize),
    Bytecode(usize),
}

#[derive(Default)]
pub(crate) struct Modules {
    pub natives: Vec<Box<dyn NativeInstance>>,
    pub programs: Vec<Linked>,
    order: Vec<Position>,
}

/// What a module of either kind offers.
pub(crate) struct Provider<'a> {
    pub name: &'a str,
    pub exports: &'a [Export],
    version: u32,
    position: Position,
}

impl Provider<'_> {
    pub fn is_native(&self) -> bool {
        matches!(self.position, Position::Native(_))
    }

    pub fn target(&self, export: &Export) -> Target {
        let function = export.function();
        match self.position {
            Position::Native(module) => Target::Native { module, function },
            Position::Bytecode(module) => Target::Bytecode { module, function },
        }
    }
}

impl Modules {
    pub fn push_native(&mut self, native: Box<dyn NativeInstance>) {
        self.order.push(Position::Native(self.natives.len()));
        self.natives.push(native);
    }

    pub fn push_program(&mut self, module: &Module) -> Result<()> {
        self.check_dependencies(module)?;
        let imports = self.resolve(module)?;
        self.order.push(Position::Bytecode(self.programs.len()));
        self.programs.push(Linked { module: module.clone(), imports });
        Ok(())
    }

    /// Removes the module added last, if there is one.
    pub fn pop(&mut self) -> bool {
        match self.order.pop() {
            Some(Position::Native(_)) => self.natives.pop().is_some(),
            Some(Position::Bytecode(_)) => self.programs.pop().is_some(),
            None => false,
        }
    }

    /// The modules, the last added first: it hides earlier ones of its name.
    pub fn providers(&self) -> impl Iterator<Item = Provider<'_>> {
        self.order.iter().rev().map(|&position| match position {
            Position::Native(index) => {
                let native = &self.natives[index];
                Provider {
                    name: native.name(),
                    exports: native.exports(),
                    version: native.version(),
                    position,
                }
            }
            Position::Bytecode(index) => {
                let module = &self.programs[index].module;
                Provider {
                    name: module.name(),
                    exports: module.exports(),
                    version: module.version(),
                    position,
                }
            }
        })
    }

    fn check_dependencies(&self, module: &Module) -> Result<()> {
        for dependency in module.dependencies() {
            let (name, needed) = (dependency.name(), dependency.minimum_version());
            match self.providers().find(|provider| provider.name == name) {
                Some(Provider { version, .. }) => ensure!(
                    version >= needed,
                    Incompatible,
                    "module `{}` needs version {needed} or later of `{name}`, but version \
                     {version} is here",
                    module.name()
                ),
                None => ensure!(
                    dependency.is_optional(),
                    NotFound,
                    "module `{}` needs a module named `{name}` to be loaded before it; loaded \
                     so far: {}",
                    module.name(),
                    some_of(self.providers().map(|provider| provider.name))
                ),
            }
        }
        Ok(())
    }

    fn resolve(&self, module: &Module) -> Result<Vec<Option<Target>>> {
        let mut offers = HashMap::<String, Vec<(&Export, Target)>>::new();
        for provider in self.providers() {
            for export in provider.exports {
                let name = [provider.name, ".", export.name()].concat();
                offers.entry(name).or_default().push((export, provider.target(export)));
            }
        }
        let resolve = |import: &Import| {
            let (name, signature) = (import.name(), import.signature());
            let Some(offers) = offers.get(name) else {
                ensure!(
                    import.is_optional(),
                    NotFound,
                    "module `{}` imports {name} with the signature `{}`, but no module before it \
                     has a function of that name",
                    module.name(),
                    signature.as_str()
                );
                return Ok(None);
            };
            match offers.iter().find(|(export, _)| export.signature() == signature) {
                Some(&(_, target)) => Ok(Some(target)),
                None => bail!(
                    Incompatible,
                    "module `{}` imports {name} with the signature `{}`, but here it has {}; the \
                     two were built for different releases",
                    module.name(),
                    signature.as_str(),
                    some_of(
                        offers
                            .iter()
                            .map(|(export, _)| format!("`{}`", export.signature().as_str()))
                    )
                ),
            }
        };
        module.imports().iter().map(resolve).collect()
    }
}
