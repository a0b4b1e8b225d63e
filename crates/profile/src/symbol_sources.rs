//! Reads symbols from an ELF file, and from the kernel's kallsyms.

use crate::symbol_table::{Binding, Symbol, SymbolTable};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, ReadCache, SectionIndex};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use std::fs::File;
use std::io::{BufRead, BufReader};

const WHAT: &str = "a file's symbols";

/// The functions and variables of `.symtab` and `.dynsym`. A malformed table costs only its own names.
pub fn read_elf(file: &ReadCache<File>) -> Result<SymbolTable> {
    let mut symbols = Vec::new();
    let mut strings = Vec::new();
    match FileKind::parse(file) {
        Ok(FileKind::Elf32) => read_tables::<FileHeader32<Endianness>>(file, &mut symbols, &mut strings)?,
        Ok(FileKind::Elf64) => read_tables::<FileHeader64<Endianness>>(file, &mut symbols, &mut strings)?,
        _ => {}
    }
    SymbolTable::new(symbols, strings)
}

/// The `object` crate reports a failed allocation as a malformed file, which would lose the names in silence.
fn blame_memory(file: &ReadCache<File>, section_bytes: u64) -> Result<()> {
    let is_plausible = object::ReadRef::len(file).is_ok_and(|file_bytes| section_bytes <= file_bytes);
    if is_plausible { memory::probe(section_bytes as usize, WHAT) } else { Ok(()) }
}

fn read_tables<Header: FileHeader>(
    file: &ReadCache<File>,
    symbols: &mut Vec<Symbol>,
    strings: &mut Vec<u8>,
) -> Result<()> {
    let Ok((header, endian)) = Header::parse(file).and_then(|header| Ok((header, header.endian()?))) else {
        return Ok(());
    };
    let Ok(sections) = header.sections(endian, file) else { return memory::check_shortage(WHAT) };
    // On 32-bit Arm, the lowest bit of a function's address says that it is Thumb code.
    let thumb_bit = u64::from(header.e_machine(endian) == elf::EM_ARM);
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Some(table) = sections.iter().find(|section| section.sh_type(endian) == kind) else { continue };
        let Ok(string_table) = sections.section(table.link(endian)) else { continue };
        let (Ok(entries), Ok(names)) =
            (table.data_as_array::<Header::Sym, _>(endian, file), string_table.data(endian, file))
        else {
            blame_memory(file, table.sh_size(endian).into().max(string_table.sh_size(endian).into()))?;
            continue;
        };
        let first_name = strings.len();
        memory::reserve(strings, names.len() + 1, WHAT)?;
        strings.extend_from_slice(names);
        strings.push(0);
        for entry in entries {
            let is_function = [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&entry.st_type());
            let name = entry.st_name(endian) as usize;
            if !is_function && entry.st_type() != elf::STT_OBJECT || name == 0 || name >= names.len() {
                continue;
            }
            // An undefined or absolute symbol has no section.
            let Ok(section) = sections.section(SectionIndex(entry.st_shndx(endian).0.into())) else {
                continue;
            };
            let symbol = Symbol {
                start: entry.st_value(endian).into() & !(if is_function { thumb_bit } else { 0 }),
                size: entry.st_size(endian).into(),
                limit: section.sh_addr(endian).into().saturating_add(section.sh_size(endian).into()),
                name_offset: first_name + name,
                binding: match entry.st_bind() {
                    elf::STB_WEAK => Binding::Weak,
                    elf::STB_LOCAL => Binding::Local,
                    _ => Binding::Global,
                },
            };
            memory::push(symbols, symbol, WHAT)?;
        }
    }
    Ok(())
}

/// Each line is `ADDRESS TYPE NAME`, and then perhaps a tab and a module.
pub fn read_kallsyms(file: File) -> Result<SymbolTable> {
    let mut symbols = Vec::new();
    let mut strings = Vec::new();
    for line in BufReader::with_capacity(32 << 10, file).split(b'\n') {
        let line =
            line.map_err(|error| Error::system(error.raw_os_error().unwrap_or(libc::EIO), "read kallsyms"))?;
        let mut columns = str::from_utf8(&line).unwrap_or_default().split_ascii_whitespace();
        let (Some(address), Some(kind), Some(name)) = (columns.next(), columns.next(), columns.next()) else {
            continue;
        };
        let Ok(start @ 1..) = u64::from_str_radix(address, 16) else { continue };
        let binding = match kind {
            "W" | "w" | "V" | "v" => Binding::Weak,
            _ if kind.starts_with(|letter: char| letter.is_ascii_lowercase()) => Binding::Local,
            _ => Binding::Global,
        };
        let symbol = Symbol { start, size: 0, limit: u64::MAX, name_offset: strings.len(), binding };
        memory::push(&mut symbols, symbol, WHAT)?;
        memory::reserve(&mut strings, name.len() + 1, WHAT)?;
        strings.extend_from_slice(name.as_bytes());
        strings.push(0);
    }
    SymbolTable::new(symbols, strings)
}
