//! Stand-ins for the parts of the CPU driver that load and run machine code.

pub(crate) mod executable;

pub(crate) mod float_state {
    pub(crate) fn reset() {}
}

pub(crate) mod processor {
    pub(crate) fn brand() -> &'static str {
        "the model"
    }

    pub(crate) fn has_feature(_: &str) -> Option<bool> {
        None
    }
}

pub(crate) mod scratch {
    pub(crate) struct Scratch;

    impl Scratch {
        pub(crate) fn enter<T>(work: impl FnOnce(&mut Self) -> T) -> T {
            work(&mut Self)
        }
    }
}
