//! Symbols as their source lists them, and reading them from `.symtab` and `.dynsym`.

use crate::headers::{Elf, Machine, Section, string_at};
use crate::plt;
use object::Endianness;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use perfev_core::error::Result;
use perfev_core::memory;

const WHAT: &str = "a file's symbols";

/// How visible a symbol is. Of two names for one address, the later variant is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "these are ELF's own words")]
pub enum Binding {
    Weak,
    Local,
    Global,
}

/// A function, a variable, or a label in code.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Its address as linked.
    pub start: u64,
    /// 0 if unknown, as in assembly code and in kallsyms.
    pub size: u64,
    /// An unsized symbol reaches up to the next symbol, but not past this: the end of its section.
    pub limit: u64,
    /// Where its name starts in [`Symbols::strings`].
    pub name_offset: usize,
    /// How visible it is.
    pub binding: Binding,
    /// Whether it names code.
    pub is_code: bool,
    /// `STT_GNU_IFUNC`: the code only chooses the real function.
    pub is_indirect: bool,
}

/// Symbols in no order, with their names.
#[derive(Default)]
pub struct Symbols {
    /// The symbols.
    pub list: Vec<Symbol>,
    /// The names, each ending with a NUL.
    pub strings: Vec<u8>,
}

/// An entry of a symbol table, in either class.
pub(crate) struct Entry {
    pub name_offset: usize,
    value: u64,
    size: u64,
    section: usize,
    kind: elf::SymbolType,
    binding: elf::SymbolBind,
}

/// The entry at an index of a symbol table's bytes.
pub(crate) fn entry_at(file: &Elf, table: &[u8], index: usize) -> Option<Entry> {
    fn parse<Raw: Sym>(table: &[u8], index: usize, endian: Raw::Endian) -> Option<Entry> {
        let (raw, _) = object::from_bytes::<Raw>(table.get(index.checked_mul(size_of::<Raw>())?..)?).ok()?;
        Some(Entry {
            name_offset: raw.st_name(endian) as usize,
            value: raw.st_value(endian).into(),
            size: raw.st_size(endian).into(),
            section: raw.st_shndx(endian).0.into(),
            kind: raw.st_type(),
            binding: raw.st_bind(),
        })
    }
    if file.is_64 {
        parse::<Sym64<Endianness>>(table, index, file.endian)
    } else {
        parse::<Sym32<Endianness>>(table, index, file.endian)
    }
}

impl Symbols {
    /// A symbol's name.
    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        string_at(&self.strings, symbol.name_offset)
    }

    /// Adds a function that belongs to no section.
    pub fn add(&mut self, name: &[u8], start: u64, size: u64, binding: Binding) -> Result<()> {
        let name_offset = self.strings.len();
        memory::reserve(&mut self.strings, name.len() + 1, WHAT)?;
        self.strings.extend_from_slice(name);
        self.strings.push(0);
        let symbol =
            Symbol { start, size, limit: u64::MAX, name_offset, binding, is_code: true, is_indirect: false };
        memory::push(&mut self.list, symbol, WHAT)
    }

    /// Adds those of `.symtab` and `.dynsym`. A malformed table costs only its own names.
    pub fn add_tables_of(&mut self, file: &Elf) -> Result<()> {
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            if let Some(table) = file.sections.iter().find(|section| section.kind == kind) {
                self.add_table(file, table)?;
            }
        }
        Ok(())
    }

    /// Adds `NAME@plt` for each stub. Call it last, since an indirect function's stub takes that one's name.
    pub fn add_plt_of(&mut self, file: &Elf) -> Result<()> {
        plt::add_stubs(self, file)
    }

    fn add_table(&mut self, file: &Elf, table: &Section) -> Result<()> {
        let Some(string_table) = file.sections.get(table.link) else { return Ok(()) };
        let entries = file.content(table)?;
        let names = file.content(string_table)?;
        let first_name = self.strings.len();
        memory::reserve(&mut self.strings, names.len() + 1, WHAT)?;
        self.strings.extend_from_slice(&names);
        self.strings.push(0);
        for entry in (0..).map_while(|index| entry_at(file, &entries, index)) {
            // An undefined or absolute symbol has no section.
            let Some(section) = file.sections.get(entry.section).filter(|section| section.is_loaded) else {
                continue;
            };
            let is_code = match (entry.kind, names.get(entry.name_offset)) {
                (_, None | Some(0)) => continue,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) => true,
                (elf::STT_OBJECT, _) => false,
                // Assembly code may leave its functions untyped. Arm's `$x` and the assembler's `.L1` are none.
                (elf::STT_NOTYPE, Some(first)) if section.is_code && !b"$.".contains(first) => true,
                _ => continue,
            };
            // On 32-bit Arm, the lowest bit of a function's address says that it is Thumb code.
            let thumb_bit = u64::from(is_code && file.machine == Machine::Arm);
            let symbol = Symbol {
                start: entry.value & !thumb_bit,
                size: entry.size,
                limit: section.address.saturating_add(section.size),
                name_offset: first_name + entry.name_offset,
                binding: match entry.binding {
                    _ if entry.kind == elf::STT_NOTYPE => Binding::Weak,
                    elf::STB_WEAK => Binding::Weak,
                    elf::STB_LOCAL => Binding::Local,
                    _ => Binding::Global,
                },
                is_code,
                is_indirect: entry.kind == elf::STT_GNU_IFUNC,
            };
            memory::push(&mut self.list, symbol, WHAT)?;
        }
        Ok(())
    }
}
