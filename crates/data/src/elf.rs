//! What recordings and reports need of an ELF file: its loadable segments and its build id.

use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, FileKind, ReadCache};
use perfev_events::host::Host;
use std::fs::File;
use std::io;
use std::path::Path;

/// A `PT_LOAD` segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// `p_offset`.
    pub offset: u64,
    /// `p_vaddr`.
    pub address: u64,
    /// `p_filesz`.
    pub file_bytes: u64,
    /// `p_memsz`.
    pub memory_bytes: u64,
}

/// What an ELF file's program headers say.
#[derive(Debug, Default)]
pub struct Elf {
    /// In the order of the file.
    pub segments: Vec<Segment>,
    /// The `NT_GNU_BUILD_ID` note.
    pub build_id: Option<Vec<u8>>,
}

/// Opens a file for the `object` crate. It is read and never mapped, so no change to it can raise SIGBUS.
pub fn open(path: &Path) -> io::Result<ReadCache<File>> {
    // A recording may name any path, and opening a device can have effects.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    perfev_events::host::open_file(path).map(ReadCache::new)
}

impl Elf {
    /// `None` if the file cannot be read, or is not ELF.
    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(&open(path).ok()?)
    }

    /// As [`Elf::read`], for a file that is open.
    pub fn parse(file: &ReadCache<File>) -> Option<Self> {
        match FileKind::parse(file).ok()? {
            FileKind::Elf32 => Self::parse_class::<object::elf::FileHeader32<Endianness>>(file),
            FileKind::Elf64 => Self::parse_class::<FileHeader64<Endianness>>(file),
            _ => None,
        }
    }

    fn parse_class<Header: FileHeader>(file: &ReadCache<File>) -> Option<Self> {
        /// Notes are a few dozen bytes. The limit keeps a damaged header from having the whole file read.
        const MAX_NOTE_BYTES: u64 = 64 << 10;
        let header = Header::parse(file).ok()?;
        let endian = header.endian().ok()?;
        let mut elf = Self::default();
        for segment in header.program_headers(endian, file).ok()? {
            let (offset, file_bytes) = segment.file_range(endian);
            if segment.p_type(endian) == object::elf::PT_LOAD {
                let address = segment.p_vaddr(endian).into();
                let memory_bytes = segment.p_memsz(endian).into();
                elf.segments.push(Segment { offset, address, file_bytes, memory_bytes });
            } else if elf.build_id.is_none()
                && file_bytes <= MAX_NOTE_BYTES
                && let Ok(Some(notes)) = segment.notes(endian, file)
            {
                elf.build_id = build_id_in(notes, endian);
            }
        }
        Some(elf)
    }
}

fn build_id_in<Header: FileHeader>(
    mut notes: NoteIterator<'_, Header>,
    endian: Header::Endian,
) -> Option<Vec<u8>> {
    while let Some(note) = notes.next().ok()? {
        if note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID {
            return Some(note.desc().to_vec());
        }
    }
    None
}

/// The running kernel's build id.
pub fn kernel_build_id(host: &Host) -> Option<Vec<u8>> {
    const NOTE_ALIGNMENT: u64 = 4;
    let bytes = host.bytes("/sys/kernel/notes")?;
    let endian = Endianness::default();
    let notes = NoteIterator::<FileHeader64<Endianness>>::new(endian, NOTE_ALIGNMENT, &bytes).ok()?;
    build_id_in(notes, endian)
}
