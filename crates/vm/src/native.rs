//! Modules written in Rust.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use halvik_base::{Error, Result, ensure, error};

use crate::signature::Tuple;
use crate::{Call, Export, Signature, Value};

type Body<S> = Box<dyn Fn(&mut S, &mut Call<'_>) -> Result<()> + Send + Sync>;

/// Rust functions for programs to import. It is cheap to clone and serves any number of contexts,
/// each of which has its own state, an `S`.
pub struct NativeModule<S>(Arc<Definition<S>>);

struct Definition<S> {
    name: String,
    version: u32,
    exports: Vec<Export>,
    bodies: Vec<Body<S>>,
}

/// Collects the functions of a [`NativeModule`].
#[must_use]
pub struct NativeModuleBuilder<S> {
    definition: Definition<S>,
    error: Option<Error>,
}

impl<S> NativeModule<S> {
    /// Starts a module. Programs that need `version` or an earlier one can use it.
    pub fn builder(name: impl Into<String>, version: u32) -> NativeModuleBuilder<S> {
        let definition =
            Definition { name: name.into(), version, exports: Vec::new(), bodies: Vec::new() };
        NativeModuleBuilder { definition, error: None }
    }

    /// The name that programs put before a function's.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The version that programs check.
    pub fn version(&self) -> u32 {
        self.0.version
    }

    /// The functions.
    pub fn exports(&self) -> &[Export] {
        &self.0.exports
    }
}

impl<S> NativeModuleBuilder<S> {
    /// Adds a function. `name` leaves out the module's, and `signature` is the text of a
    /// [`Signature`]. A name may be added with several signatures: each import gets the one that
    /// it declares.
    pub fn function(
        mut self,
        name: impl Into<String>,
        signature: &str,
        body: impl Fn(&mut S, &mut Call<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (name, definition) = (name.into(), &mut self.definition);
        match Signature::parse(signature) {
            Ok(signature) => {
                definition.exports.push(Export::new(name, signature, definition.bodies.len()));
                definition.bodies.push(Box::new(body));
            }
            Err(error) => {
                self.error.get_or_insert_with(|| {
                    error.context(format_args!("{}.{name}", definition.name))
                });
            }
        }
        self
    }

    /// The module, or an error if a signature is malformed or a function was added twice.
    pub fn build(self) -> Result<NativeModule<S>> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let Definition { name, exports, .. } = &self.definition;
        let mut seen = HashSet::new();
        for export in exports {
            let signature = export.signature();
            ensure!(
                seen.insert((export.name(), signature.parameters(), signature.results())),
                AlreadyExists,
                "{name}.{} was added twice with the signature `{}`",
                export.name(),
                export.signature().as_str()
            );
        }
        Ok(NativeModule(Arc::new(self.definition)))
    }
}

impl<S> Clone for NativeModule<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for NativeModule<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NativeModule({}, version {})", self.name(), self.version())
    }
}

/// A native module with one context's state.
pub(crate) trait NativeInstance: Send {
    fn name(&self) -> &str;
    fn version(&self) -> u32;
    fn exports(&self) -> &[Export];
    fn state(&mut self) -> &mut dyn Any;

    /// Runs a function. After success, the call holds results that fit its signature.
    fn call(&mut self, function: usize, call: &mut Call<'_>) -> Result<()>;
}

impl<S: Send + 'static> NativeInstance for (NativeModule<S>, S) {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn version(&self) -> u32 {
        self.0.version()
    }

    fn exports(&self) -> &[Export] {
        self.0.exports()
    }

    fn state(&mut self) -> &mut dyn Any {
        &mut self.1
    }

    fn call(&mut self, function: usize, call: &mut Call<'_>) -> Result<()> {
        let (NativeModule(definition), state) = self;
        let outcome = definition.bodies[function](state, call);
        let signature = definition.exports[function].signature();
        let types = call.results.iter().map(Value::value_type);
        if call.misread || outcome.is_ok() && !types.eq(signature.results().iter().copied()) {
            return Err(broke_signature(signature, call));
        }
        outcome
    }
}

#[cold]
fn broke_signature(signature: &Signature, call: &Call<'_>) -> Error {
    if call.misread {
        return error!(
            Internal,
            "a native function of type {signature} read other arguments than those"
        );
    }
    let types: Vec<_> = call.results.iter().map(Value::value_type).collect();
    error!(Internal, "a native function of type {signature} returned {}", Tuple(&types))
}
