//! Finds the live copies of a module or a weight, without keeping any alive.

use std::collections::BTreeMap;

/// Weak references, by the name and length of what they hold.
pub struct WeakTable<W> {
    by_source: BTreeMap<(String, u64), Vec<W>>,
    /// The size at which dead references are next cleared out.
    sweep_at: usize,
}

impl<W> Default for WeakTable<W> {
    fn default() -> Self {
        Self { by_source: BTreeMap::new(), sweep_at: 0 }
    }
}

impl<W> WeakTable<W> {
    /// Those of this name and length that are still alive, to search or add to.
    pub fn of(&mut self, name: &str, length: u64, is_alive: fn(&W) -> bool) -> &mut Vec<W> {
        if self.by_source.len() >= self.sweep_at {
            self.by_source.retain(|_, all| all.iter().any(is_alive));
            self.sweep_at = 2 * self.by_source.len() + 64;
        }
        let known = self.by_source.entry((name.to_owned(), length)).or_default();
        known.retain(is_alive);
        known
    }
}
