//! The symbols that simpleperf and hiperf store in a recording, so that it can be read away from the device.

use super::table::SymbolTable;
use crate::dsos::Dso;
use crate::finder::Finder;
use crate::names::{Name, Names};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_data::file::{Bytes, until_nul};
use perfev_elf::{Binding, Symbols};
use rustc_hash::FxHashMap;

const SIMPLEPERF_FILE: u32 = 128;
const SIMPLEPERF_FILE2: u32 = 132;
const HIPERF_FILES_SYMBOL: u32 = 192;
const WHAT: &str = "the recording's symbols";

/// What a file's symbols are placed by.
#[derive(Clone, Copy, Default)]
enum Base {
    /// The sampled address itself.
    Address,
    /// The start of the mapping.
    Mapping,
    /// The offset in the file.
    #[default]
    File,
}

/// One file, as the recording describes it.
#[derive(Default)]
struct Described<'a> {
    path: &'a [u8],
    base: Base,
    /// The linked address of its first code, and that code's offset. Old recordings lack the offset.
    address: u64,
    offset: Option<u64>,
    /// Name, address and size.
    symbols: Vec<(&'a [u8], u64, u64)>,
}

/// The same, ready for lookups.
struct Table {
    base: Base,
    address: u64,
    offset: Option<u64>,
    symbols: SymbolTable,
}

/// The tables by path; `None` until they are first wanted.
#[derive(Default)]
pub struct ForeignSymbols(Option<FxHashMap<Vec<u8>, Table>>);

impl ForeignSymbols {
    fn tables(&mut self, finder: &Finder) -> Result<&mut FxHashMap<Vec<u8>, Table>> {
        if self.0.is_none() {
            let section = |id: u32| {
                Bytes::new(finder.features.as_ref().and_then(|all| all.get(id)).unwrap_or_default())
            };
            let mut tables = FxHashMap::default();
            let mut hiperfs = section(HIPERF_FILES_SYMBOL);
            let _count = hiperfs.u32();
            add_all(section(SIMPLEPERF_FILE), parse_file, &mut tables)?;
            add_all(section(SIMPLEPERF_FILE2), parse_file2, &mut tables)?;
            add_all(hiperfs, parse_hiperfs, &mut tables)?;
            self.0 = Some(tables);
        }
        Ok(self.0.get_or_insert_default())
    }

    /// Whether the recording has symbols for a path.
    pub fn has(&mut self, finder: &Finder, path: &[u8]) -> Result<bool> {
        Ok(self.tables(finder)?.contains_key(path))
    }

    /// The symbol at a position, with the distance from its start.
    pub fn find(
        &mut self,
        finder: &Finder,
        dso: &Dso,
        position: u64,
        names: &mut Names,
    ) -> Result<Option<(Name, u64)>> {
        let Some(table) = self.tables(finder)?.get_mut(names.bytes(dso.path)) else { return Ok(None) };
        let into_mapping =
            position.wrapping_sub(if dso.has_offsets() { dso.offset } else { dso.mapping.start });
        let address = match (table.base, table.offset) {
            (Base::Address, _) => dso.mapping.start.wrapping_add(into_mapping),
            (Base::File, Some(offset)) => position.wrapping_sub(offset).wrapping_add(table.address),
            (_, offset) => into_mapping.wrapping_sub(offset.unwrap_or(0)).wrapping_add(table.address),
        };
        table.symbols.find(address, names)
    }
}

/// Parses files up to the first that is malformed.
fn add_all<'a>(
    mut from: Bytes<'a>,
    parse: fn(&mut Bytes<'a>) -> Option<Described<'a>>,
    tables: &mut FxHashMap<Vec<u8>, Table>,
) -> Result<()> {
    // A symbol takes at least 3 bytes there, and 32 in the parser's list, whose capacity doubles.
    memory::probe(from.rest().len().saturating_mul(2), WHAT)?;
    while let Some(Described { path, base, address, offset, symbols: listed }) = parse(&mut from) {
        let mut symbols = Symbols::default();
        for &(name, start, size) in &listed {
            symbols.add(name, start, size, Binding::Global)?;
        }
        // Only the symbols that were hit are listed, so one without a size must not reach to the next.
        for symbol in &mut symbols.list {
            symbol.limit = symbol.start.saturating_add(4096);
        }
        if !listed.is_empty() {
            tables.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
            tables
                .insert(path.to_vec(), Table { base, address, offset, symbols: SymbolTable::new(symbols)? });
        }
    }
    memory::check_shortage(WHAT)
}

impl<'a> Described<'a> {
    /// By simpleperf's `DsoType`.
    fn set_simpleperf_type(&mut self, number: u64) {
        const KERNEL: u64 = 0;
        const KERNEL_MODULE: u64 = 1;
        const DEX_FILE: u64 = 3;
        const SYMBOL_MAP_FILE: u64 = 4;
        match number {
            KERNEL | SYMBOL_MAP_FILE => self.base = Base::Address,
            KERNEL_MODULE => self.base = Base::Mapping,
            DEX_FILE => (self.address, self.offset) = (0, Some(0)),
            _ => {}
        }
    }

    /// A count, and that many of an address, a size and a name.
    fn take_symbols(
        &mut self,
        from: &mut Bytes<'a>,
        take_name: fn(&mut Bytes<'a>) -> Option<&'a [u8]>,
    ) -> Option<()> {
        for _ in 0..from.u32()? {
            let (start, size) = (from.u64()?, from.u32()?);
            self.symbols.try_reserve(1).ok()?;
            self.symbols.push((take_name(from)?, start, size.into()));
        }
        Some(())
    }
}

fn take_c_string<'a>(from: &mut Bytes<'a>) -> Option<&'a [u8]> {
    from.take(until_nul(from.rest()).len() as u64 + 1).map(until_nul)
}

fn take_sized<'a>(from: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let len = from.u32()?;
    from.take(len.into())
}

fn parse_file<'a>(section: &mut Bytes<'a>) -> Option<Described<'a>> {
    let from = &mut Bytes::new(take_sized(section)?);
    let (path, kind, address) = (take_c_string(from)?, from.u32()?, from.u64()?);
    let mut file = Described { path, address, ..Described::default() };
    file.take_symbols(from, take_c_string)?;
    file.offset = from.u64();
    file.set_simpleperf_type(kind.into());
    Some(file)
}

fn parse_hiperfs<'a>(from: &mut Bytes<'a>) -> Option<Described<'a>> {
    const KERNEL: u32 = 0;
    const KERNEL_MODULE: u32 = 1;
    let take_string = |from: &mut Bytes<'a>| take_sized(from).map(until_nul);
    let (path, kind, address, offset) = (take_string(from)?, from.u32()?, from.u64()?, from.u64()?);
    let _build_id = take_sized(from)?;
    let mut file = match kind {
        KERNEL => Described { path, base: Base::Address, ..Described::default() },
        KERNEL_MODULE => Described { path, base: Base::Mapping, ..Described::default() },
        // A file without a segment of code has the highest address for that.
        _ if address == u64::MAX => Described { path, offset: Some(0), ..Described::default() },
        _ => Described { path, address, offset: Some(offset), ..Described::default() },
    };
    file.take_symbols(from, take_string)?;
    Some(file)
}

#[cfg(not(feature = "symbols"))]
fn parse_file2<'a>(_section: &mut Bytes<'a>) -> Option<Described<'a>> {
    None
}

/// A `FileFeature` message of simpleperf's `record_file.proto`.
#[cfg(feature = "symbols")]
fn parse_file2<'a>(section: &mut Bytes<'a>) -> Option<Described<'a>> {
    /// Each field's number, and its value as a number or as bytes.
    fn fields(message: &[u8]) -> impl Iterator<Item = (u32, u64, &[u8])> {
        let mut reader = quick_protobuf::BytesReader::from_bytes(message);
        std::iter::from_fn(move || {
            let tag = reader.next_tag(message).ok()?;
            match tag & 7 {
                0 => Some((tag >> 3, reader.read_varint64(message).ok()?, &[][..])),
                2 => Some((tag >> 3, 0, reader.read_bytes(message).ok()?)),
                _ => None,
            }
        })
    }
    let field =
        |message: &'a [u8], number: u32| fields(message).find(|field| field.0 == number).unwrap_or_default();

    let mut file = Described { offset: Some(0), ..Described::default() };
    let mut kind = 0;
    for (number, value, bytes) in fields(take_sized(section)?) {
        match number {
            1 => file.path = bytes,
            2 => kind = value,
            3 => file.address = value,
            4 => {
                file.symbols.try_reserve(1).ok()?;
                file.symbols.push((field(bytes, 3).2, field(bytes, 1).1, field(bytes, 2).1));
            }
            // `elf_file` and `kernel_module`, each with the offset.
            6 | 7 => file.offset = Some(field(bytes, 1).1),
            _ => {}
        }
    }
    file.set_simpleperf_type(kind);
    Some(file)
}
