//! What a module says about itself.

use crate::Signature;

/// Keys and values that describe a module or a function, such as `iree.abi.declaration`.
#[derive(Clone, Debug, Default)]
pub struct Attributes(pub(super) Vec<(String, String)>);

impl Attributes {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(other, value)| (other == key).then_some(value))
    }

    /// The keys with their values, in the file's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

/// A module that another needs.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub(super) name: String,
    pub(super) minimum_version: u32,
    pub(super) optional: bool,
}

impl Dependency {
    /// The name of the module that is needed.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The earliest version of it that will do.
    pub fn minimum_version(&self) -> u32 {
        self.minimum_version
    }

    /// Whether it may be absent.
    pub fn is_optional(&self) -> bool {
        self.optional
    }
}

/// A function that a module calls in another.
#[derive(Clone, Debug)]
pub struct Import {
    pub(super) name: String,
    pub(super) signature: Signature,
    pub(super) optional: bool,
}

impl Import {
    /// The name, with its module's: `hal.fence.create`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The signature that the function must have.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Whether it may be absent.
    pub fn is_optional(&self) -> bool {
        self.optional
    }
}

/// A function that a module offers.
#[derive(Clone, Debug)]
pub struct Export {
    name: String,
    signature: Signature,
    pub(super) attributes: Attributes,
    function: usize,
}

impl Export {
    pub(crate) fn new(name: String, signature: Signature, function: usize) -> Self {
        Self { name, signature, attributes: Attributes::default(), function }
    }

    /// The name, without the module's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the function takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// What the compiler recorded about the function.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The function's index in its module.
    pub(crate) fn function(&self) -> usize {
        self.function
    }
}
