//! Reads a module's debug tables: function names, and source locations when an error needs one.
//!
//! They are only ever a help, so a table that is absent or damaged gives no answer, not an error.

use super::program::Program;
use crate::limits;
use crate::text::printable;
use halvik_base::flatbuffer::{Table, u32_in};

const MODULE_DEBUG: usize = 15;
const DEBUG_LOCATION_KINDS: usize = 0;
const DEBUG_LOCATIONS: usize = 1;
const DEBUG_FUNCTIONS: usize = 2;
const MAP_NAME: usize = 0;
const MAP_ENTRIES: usize = 1;

const CALL_SITE: u8 = 1;
const FILE_LINE_COLUMN: u8 = 2;
const FUSED: u8 = 3;
const NAMED: u8 = 4;

/// How many nested locations are tried. They can form a cycle.
const SEARCH_STEPS: usize = 64;

fn name_in(table: Table<'_>, field: usize) -> Option<String> {
    table.bytes(field).ok().filter(|name| name.len() <= limits::NAME_BYTES).map(printable)
}

impl Program {
    /// The function's exported name, its name in the debug tables, or `None`.
    pub fn known_name(&self, function: usize) -> Option<String> {
        match self.functions.get(function)?.export {
            Some(export) => Some(self.exports[export].name().to_owned()),
            None => name_in(self.source_map(function)?, MAP_NAME).filter(|name| !name.is_empty()),
        }
    }

    pub fn function_name(&self, function: usize) -> String {
        self.known_name(function).unwrap_or_else(|| format!("fn{function}"))
    }

    /// `file:line:column` for the operation at `offset` in a function.
    pub fn location(&self, function: usize, offset: u32) -> Option<String> {
        let entries = self.source_map(function)?.structs::<8>(MAP_ENTRIES).ok()?;
        let entry = entries.iter().take_while(|entry| u32_in(entry, 0) <= offset).last()?;
        let debug = self.debug()?;
        let kinds = debug.bytes(DEBUG_LOCATION_KINDS).ok()?;
        let mut pending = vec![u32_in(entry, 4)];
        for _ in 0..SEARCH_STEPS {
            let index = pending.pop()? as usize;
            let kind = *kinds.get(index)?;
            let location = || debug.table_at(DEBUG_LOCATIONS, index).ok().flatten();
            match kind {
                FILE_LINE_COLUMN => {
                    let location = location()?;
                    let file = name_in(location, 0)?;
                    return Some(format!(
                        "{file}:{}:{}",
                        location.u32(1).ok()?,
                        location.u32(2).ok()?
                    ));
                }
                CALL_SITE => pending.extend([location()?.u32(1).ok()?, location()?.u32(0).ok()?]),
                FUSED => {
                    let parts = location()?.structs::<4>(1).ok()?.iter().take(SEARCH_STEPS);
                    pending.extend(parts.rev().map(|&part| u32::from_le_bytes(part)));
                }
                NAMED => pending.push(location()?.u32(1).ok()?),
                _ => {}
            }
        }
        None
    }

    fn debug(&self) -> Option<Table<'_>> {
        Table::root(&self.container.flatbuffer).ok()?.table(MODULE_DEBUG).ok()
    }

    fn source_map(&self, function: usize) -> Option<Table<'_>> {
        let debug = self.debug()?;
        let maps = debug.tables(DEBUG_FUNCTIONS).ok()?;
        if maps.len() == self.functions.len() {
            return debug.table_at(DEBUG_FUNCTIONS, function).ok()?;
        }
        // The format has a map for each function, but the compiler may write fewer, and then only
        // its name says whose one is.
        let name = self.exports[self.functions[function].export?].name();
        maps.flatten().find(|map| map.bytes(MAP_NAME).is_ok_and(|other| other == name.as_bytes()))
    }
}
