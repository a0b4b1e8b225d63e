//! The symbols of one file or of the kernel, as ranges of addresses that do not overlap.

use super::demangle::demangle;
use crate::names::{Name, Names};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_elf::{Symbol, Symbols};
use std::cmp::Reverse;
use std::ffi::CStr;

const WHAT: &str = "a symbol table";

/// Addresses that all belong to one symbol.
struct Range {
    start: u64,
    end: u64,
    /// It differs from `start` after a nested symbol.
    symbol_start: u64,
    name_offset: usize,
    /// The demangled name, once it has been asked for.
    name: Option<Name>,
}

/// Finds the innermost symbol at an address. It holds no descriptor and no mapping of its file.
#[derive(Default)]
pub struct SymbolTable {
    /// Sorted.
    ranges: Vec<Range>,
    /// The names, each ending with a NUL.
    strings: Vec<u8>,
}

fn name_at(strings: &[u8], offset: usize) -> &[u8] {
    /// Symbols may share their text, so without a limit a small file could make sorting them slow.
    const MAX_NAME_BYTES: usize = 16 << 10;
    let rest = strings.get(offset..).unwrap_or_default();
    let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
    CStr::from_bytes_until_nul(rest).map_or(rest, CStr::to_bytes)
}

/// As in perf: the most visible name, then the one with the fewest leading underscores, then the longest.
fn preference<'a>(symbol: &Symbol, strings: &'a [u8]) -> impl Ord + 'a {
    let name = name_at(strings, symbol.name_offset);
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
    (Reverse(symbol.binding), underscores, Reverse(name.len()), name)
}

impl SymbolTable {
    pub fn new(Symbols { list: mut symbols, strings }: Symbols) -> Result<Self> {
        // An outer symbol comes before those inside it, and the preferred alias before the others.
        symbols.sort_unstable_by(|a, b| {
            let by_extent = (a.start, Reverse(a.size)).cmp(&(b.start, Reverse(b.size)));
            by_extent.then_with(|| preference(a, &strings).cmp(&preference(b, &strings)))
        });
        symbols.dedup_by(|alias, kept| {
            alias.start == kept.start && (alias.size == kept.size || alias.size == 0)
        });

        let mut table = Self { ranges: Vec::new(), strings };
        // The symbols that contain `position`, innermost last, each with its end.
        let mut enclosing: Vec<(Symbol, u64)> = Vec::new();
        let mut position = 0;
        for (index, symbol) in symbols.iter().enumerate() {
            table.add_ranges(&mut enclosing, position, symbol.start)?;
            position = symbol.start;
            if symbol.size != 0 {
                memory::push(&mut enclosing, (*symbol, symbol.start.saturating_add(symbol.size)), WHAT)?;
            } else if enclosing.last().is_none_or(|&(_, end)| end <= position) {
                // An unsized symbol inside a function is only a label.
                let next_start = symbols.get(index + 1).map_or(u64::MAX, |next| next.start);
                memory::push(&mut enclosing, (*symbol, next_start.min(symbol.limit)), WHAT)?;
            }
        }
        table.add_ranges(&mut enclosing, position, u64::MAX)?;
        Ok(table)
    }

    /// Gives the addresses from `position` up to `until` to the innermost symbols that contain them.
    fn add_ranges(
        &mut self,
        enclosing: &mut Vec<(Symbol, u64)>,
        mut position: u64,
        until: u64,
    ) -> Result<()> {
        while let Some(&(symbol, symbol_end)) = enclosing.last() {
            let end = symbol_end.min(until);
            if position < end {
                let name_offset = symbol.name_offset;
                let range =
                    Range { start: position, end, symbol_start: symbol.start, name_offset, name: None };
                memory::push(&mut self.ranges, range, WHAT)?;
                position = end;
            }
            if symbol_end > until {
                break;
            }
            enclosing.pop();
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.ranges.partition_point(|range| range.start <= address).checked_sub(1)?;
        (address < self.ranges[index].end).then_some(index)
    }

    /// Whether a symbol starts at the address.
    pub fn starts_at(&self, address: u64) -> bool {
        self.index_of(address).is_some_and(|index| self.ranges[index].symbol_start == address)
    }

    /// The symbol's name, and the address's distance from its start.
    pub fn find(&mut self, address: u64, names: &mut Names) -> Result<Option<(Name, u64)>> {
        let Some(index) = self.index_of(address) else { return Ok(None) };
        let range = &mut self.ranges[index];
        if range.name.is_none() {
            range.name = Some(names.intern(&demangle(name_at(&self.strings, range.name_offset)))?);
        }
        Ok(range.name.filter(|name| !name.is_empty()).map(|name| (name, address - range.symbol_start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use perfev_elf::Binding;

    /// The name at each address from 0 on, as its last letter, or '.' for none.
    fn layout(listed: &[(&str, u64, u64, Binding)]) -> String {
        let mut symbols = Symbols::default();
        for &(name, start, size, binding) in listed {
            symbols.add(name.as_bytes(), start, size, binding).unwrap();
            symbols.list.last_mut().unwrap().limit = 11;
        }
        let mut table = SymbolTable::new(symbols).unwrap();
        let mut names = Names::default();
        let letter = |address| match table.find(address, &mut names).unwrap() {
            Some((name, _)) => char::from(*names.get(name).to_bytes().last().unwrap()),
            None => '.',
        };
        (0..12).map(letter).collect()
    }

    #[test]
    fn the_innermost_symbol_has_an_address() {
        let nested = [("c", 4, 1, Binding::Local), ("a", 1, 8, Binding::Global), ("b", 3, 3, Binding::Local)];
        assert_eq!(layout(&nested), ".aabcbaaa...");
        assert_eq!(layout(&[("a", 1, 4, Binding::Global), ("b", 3, 4, Binding::Global)]), ".aabbbb.....");
    }

    #[test]
    fn an_unsized_symbol_reaches_to_the_next_but_splits_no_function() {
        let listed = [
            ("a", 0, 0, Binding::Global),
            ("b", 2, 4, Binding::Global),
            ("l", 3, 0, Binding::Global),
            ("c", 8, 0, Binding::Local),
        ];
        assert_eq!(layout(&listed), "aabbbb..ccc.");
    }

    #[test]
    fn of_several_aliases_the_public_one_is_shown() {
        let aliases =
            [("w", 0, 2, Binding::Weak), ("__u", 0, 2, Binding::Global), ("g", 0, 2, Binding::Global)];
        assert_eq!(layout(&aliases), "gg..........");
    }
}
