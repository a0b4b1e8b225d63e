//! The little of an ELF file that recordings need without a symbol reader: its segments, its build id, and
//! the size of its symbols.

use super::{Host, files};
use std::os::unix::fs::FileExt;
use std::path::Path;

const PT_LOAD: u64 = 1;
const PT_NOTE: u64 = 4;
const SHT_SYMTAB: u64 = 2;
const SHT_DYNSYM: u64 = 11;
const NT_GNU_BUILD_ID: u64 = 3;
const MAX_SEGMENTS: u64 = 1024;
const MAX_NOTE_BYTES: u64 = 64 << 10;

/// A loadable segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub file_bytes: u64,
    pub memory_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Elf {
    pub segments: Vec<Segment>,
    pub build_id: Option<Vec<u8>>,
    /// The size of its symbol tables, as far as the file has room for them.
    pub symbol_bytes: u64,
    pub file_bytes: u64,
}

fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(bytes.get(at..at + len)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn build_id_in(mut notes: &[u8]) -> Option<Vec<u8>> {
    loop {
        let [name_len, len] =
            [0, 4].map(|at| number(notes, at, 4).filter(|&len| len < MAX_NOTE_BYTES).map(|len| len as usize));
        let start = 12 + name_len?.next_multiple_of(4);
        if number(notes, 8, 4)? == NT_GNU_BUILD_ID && notes.get(12..start)? == b"GNU\0" {
            return notes.get(start..start + len?).map(<[u8]>::to_vec);
        }
        notes = notes.get(start + len?.next_multiple_of(4)..)?;
    }
}

impl Elf {
    /// `None` for anything but a little-endian ELF file.
    pub fn read(path: &Path) -> Option<Self> {
        // A recording may name any path, and opening a device can have effects.
        let file = files::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let read = |offset: u64, len: u64| {
            let mut bytes = vec![0; len as usize];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let header = read(0, 64)?;
        // The width of an address, where the header keeps the table's place and count, an entry's size, and
        // where an entry keeps its offset.
        let (width, table_at, count_at, entry_bytes, offset_at) = match header[..6] {
            [0x7f, b'E', b'L', b'F', 1, 1] => (4, 28, 44, 32, 4),
            [0x7f, b'E', b'L', b'F', 2, 1] => (8, 32, 56, 56, 8),
            _ => return None,
        };
        let count = number(&header, count_at, 2)?.min(MAX_SEGMENTS);
        let mut elf = Self::default();
        for entry in
            read(number(&header, table_at, width)?, count * entry_bytes)?.chunks(entry_bytes as usize)
        {
            let field = |index: usize| number(entry, offset_at + index * width, width);
            let (offset, address, file_bytes, memory_bytes) = (field(0)?, field(1)?, field(3)?, field(4)?);
            match number(entry, 0, 4)? {
                PT_LOAD => elf.segments.push(Segment { offset, address, file_bytes, memory_bytes }),
                PT_NOTE if elf.build_id.is_none() => {
                    elf.build_id =
                        read(offset, file_bytes.min(MAX_NOTE_BYTES)).and_then(|notes| build_id_in(&notes));
                }
                _ => {}
            }
        }
        // The table of sections is described after that of the segments, and tables of symbols come last in it.
        let (count, entry_bytes) = (number(&header, count_at + 4, 2)?, 16 + 6 * width as u64);
        let skipped = count.saturating_sub(MAX_SEGMENTS);
        let sections = number(&header, table_at + width, width)?.saturating_add(skipped * entry_bytes);
        elf.file_bytes = file.metadata().map_or(0, |file| file.len());
        for entry in
            read(sections, (count - skipped) * entry_bytes).unwrap_or_default().chunks(entry_bytes as usize)
        {
            if matches!(number(entry, 4, 4)?, SHT_SYMTAB | SHT_DYNSYM) {
                elf.symbol_bytes =
                    elf.symbol_bytes.saturating_add(number(entry, 8 + 3 * width, width)?).min(elf.file_bytes);
            }
        }
        Some(elf)
    }
}

impl Host {
    pub fn kernel_build_id(&self) -> Option<Vec<u8>> {
        build_id_in(&self.bytes("/sys/kernel/notes")?)
    }
}
