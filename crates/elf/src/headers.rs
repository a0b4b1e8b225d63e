//! An ELF file's headers: its segments, its sections and its build id.

use crate::compression;
use crate::image::Image;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache};
use perfev_core::error::Result;
use perfev_core::memory;
use std::ffi::CStr;
use std::path::Path;

const WHAT: &str = "a file's headers";
/// Notes with a build id are a few dozen bytes, and a file has a handful.
const MAX_NOTE_BYTES: u64 = 64 << 10;
const MAX_NOTE_AREAS: usize = 32;

/// The instruction sets that get more than names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Machine {
    X86,
    X86_64,
    Arm,
    Aarch64,
    Other,
}

/// A program header.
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
    /// `PF_X`.
    pub is_code: bool,
}

/// A section header.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    /// `sh_addr`.
    pub address: u64,
    /// `sh_size`.
    pub size: u64,
    pub(crate) offset: u64,
    pub(crate) kind: elf::SectionType,
    pub(crate) link: usize,
    pub(crate) entry_bytes: u64,
    pub(crate) is_code: bool,
    pub(crate) is_loaded: bool,
    is_compressed: bool,
    name_offset: usize,
}

/// An open ELF file.
pub struct Elf {
    /// Its bytes.
    pub image: Image,
    /// `e_machine`.
    pub machine: Machine,
    /// Whether its class is `ELFCLASS64`.
    pub is_64: bool,
    /// `e_entry`.
    pub entry: u64,
    /// The `PT_LOAD` segments, in the order of the file.
    pub segments: Vec<Segment>,
    /// `PT_GNU_EH_FRAME`.
    pub eh_frame_hdr: Option<Segment>,
    /// `PT_ARM_EXIDX`.
    pub exidx: Option<Segment>,
    /// The `NT_GNU_BUILD_ID` note.
    pub build_id: Option<Vec<u8>>,
    pub(crate) endian: Endianness,
    pub(crate) sections: Vec<Section>,
    section_names: Vec<u8>,
}

/// A segment or a section of notes.
struct NoteArea {
    offset: u64,
    len: u64,
    alignment: u64,
}

/// The string that starts at an offset; empty if there is none.
pub(crate) fn string_at(strings: &[u8], offset: usize) -> &[u8] {
    CStr::from_bytes_until_nul(strings.get(offset..).unwrap_or_default()).unwrap_or_default().to_bytes()
}

/// The build id among notes in this machine's byte order, such as those of `/sys/kernel/notes`.
pub fn build_id_in_notes(notes: &[u8]) -> Option<Vec<u8>> {
    find_build_id(notes, Endianness::default(), 4)
}

/// A note has the same layout in both classes.
fn find_build_id(notes: &[u8], endian: Endianness, alignment: u64) -> Option<Vec<u8>> {
    let mut notes = NoteIterator::<FileHeader64<Endianness>>::new(endian, alignment, notes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
            return Some(note.desc().to_vec()).filter(|id| id.iter().any(|&byte| byte != 0));
        }
    }
    None
}

impl Elf {
    /// `None` if the file cannot be read, or is not ELF.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Image::open(path)?.map_or(Ok(None), Self::parse)
    }

    /// `None` if the image is not ELF.
    pub fn parse(image: Image) -> Result<Option<Self>> {
        let kind = FileKind::parse(&ReadCache::new(image.cursor()));
        let parsed = match kind {
            Ok(FileKind::Elf32) => Self::parse_class::<FileHeader32<Endianness>>(&image),
            Ok(FileKind::Elf64) => Self::parse_class::<FileHeader64<Endianness>>(&image),
            _ => Ok(None),
        };
        // The `object` crate reports a failed allocation as a malformed file.
        memory::check_shortage(WHAT).and(parsed)
    }

    fn parse_class<Header: FileHeader<Endian = Endianness>>(image: &Image) -> Result<Option<Self>> {
        let file = &ReadCache::new(image.cursor());
        let Ok((header, endian)) = Header::parse(file).and_then(|header| Ok((header, header.endian()?)))
        else {
            return Ok(None);
        };
        let mut elf = Self {
            image: image.clone(),
            machine: match header.e_machine(endian) {
                elf::EM_386 => Machine::X86,
                elf::EM_X86_64 => Machine::X86_64,
                elf::EM_ARM => Machine::Arm,
                elf::EM_AARCH64 => Machine::Aarch64,
                _ => Machine::Other,
            },
            is_64: header.is_type_64(),
            entry: header.e_entry(endian).into(),
            segments: Vec::new(),
            eh_frame_hdr: None,
            exidx: None,
            build_id: None,
            endian,
            sections: Vec::new(),
            section_names: Vec::new(),
        };
        let mut notes = Vec::new();
        for program_header in header.program_headers(endian, file).unwrap_or_default() {
            elf.add_segment(program_header, &mut notes)?;
        }
        // Go's linker leaves the build id out of the note segment, so the sections are searched too.
        for section_header in header.section_headers(endian, file).unwrap_or_default() {
            elf.add_section(section_header, &mut notes)?;
        }
        if let Some(names) = header.shstrndx(endian, file).ok().and_then(|at| elf.sections.get(at as usize)) {
            elf.section_names = image.read(names.offset, names.size)?.unwrap_or_default();
        }
        for area in notes.iter().filter(|area| area.len <= MAX_NOTE_BYTES).take(MAX_NOTE_AREAS) {
            if elf.build_id.is_none() {
                let bytes = image.read(area.offset, area.len)?.unwrap_or_default();
                elf.build_id = find_build_id(&bytes, endian, area.alignment);
            }
        }
        Ok(Some(elf))
    }

    fn add_segment(
        &mut self,
        header: &impl ProgramHeader<Endian = Endianness>,
        notes: &mut Vec<NoteArea>,
    ) -> Result<()> {
        let endian = self.endian;
        let (offset, file_bytes) = header.file_range(endian);
        let segment = Segment {
            offset,
            address: header.p_vaddr(endian).into(),
            file_bytes,
            memory_bytes: header.p_memsz(endian).into(),
            is_code: header.p_flags(endian).contains(elf::PF_X),
        };
        match header.p_type(endian) {
            elf::PT_LOAD => memory::push(&mut self.segments, segment, WHAT)?,
            elf::PT_GNU_EH_FRAME => self.eh_frame_hdr = Some(segment),
            elf::PT_ARM_EXIDX if self.machine == Machine::Arm => self.exidx = Some(segment),
            elf::PT_NOTE => {
                let area = NoteArea { offset, len: file_bytes, alignment: header.p_align(endian).into() };
                memory::push(notes, area, WHAT)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_section(
        &mut self,
        header: &impl SectionHeader<Endian = Endianness>,
        notes: &mut Vec<NoteArea>,
    ) -> Result<()> {
        let endian = self.endian;
        let flags = header.sh_flags(endian);
        let section = Section {
            address: header.sh_addr(endian).into(),
            size: header.sh_size(endian).into(),
            offset: header.sh_offset(endian).into(),
            kind: header.sh_type(endian),
            link: header.sh_link(endian) as usize,
            entry_bytes: header.sh_entsize(endian).into(),
            is_code: flags.contains(elf::SHF_EXECINSTR),
            is_loaded: flags.contains(elf::SHF_ALLOC),
            is_compressed: flags.contains(elf::SHF_COMPRESSED),
            name_offset: header.sh_name(endian) as usize,
        };
        if section.kind == elf::SHT_NOTE {
            let alignment = header.sh_addralign(endian).into();
            memory::push(notes, NoteArea { offset: section.offset, len: section.size, alignment }, WHAT)?;
        }
        memory::push(&mut self.sections, section, WHAT)
    }

    /// The section of this name, if the file holds its bytes.
    pub fn section(&self, name: &str) -> Option<Section> {
        let has_name = |section: &&Section| {
            let rest = self.section_names.get(section.name_offset..).unwrap_or_default();
            rest.strip_prefix(name.as_bytes()).is_some_and(|after| after.first() == Some(&0))
        };
        self.sections.iter().filter(|section| section.kind != elf::SHT_NOBITS).find(has_name).copied()
    }

    /// A section's bytes as they are in the file. Linkers compress only debug information.
    pub fn content(&self, section: &Section) -> Result<Vec<u8>> {
        Ok(if section.is_compressed { None } else { self.image.read(section.offset, section.size)? }
            .unwrap_or_default())
    }

    /// The bytes of the section of this name; empty if there is none.
    pub fn content_of(&self, name: &str) -> Result<Vec<u8>> {
        self.section(name).map_or(Ok(Vec::new()), |section| self.content(&section))
    }

    /// The same for debug information, decompressed; empty if it is malformed.
    pub fn debug_content_of(&self, name: &str) -> Result<Vec<u8>> {
        if let Some(section) = self.section(name) {
            let bytes = self.image.read(section.offset, section.size)?.unwrap_or_default();
            return if section.is_compressed {
                compression::inflate_section(self, &bytes)
            } else {
                Ok(bytes)
            };
        }
        // Before Go 1.19, its linker renamed the sections that it compressed.
        match name.strip_prefix(".debug_").and_then(|rest| self.section(&format!(".zdebug_{rest}"))) {
            Some(section) => compression::inflate_zdebug(&self.content(&section)?),
            None => Ok(Vec::new()),
        }
    }

    /// The small ELF file of MiniDebugInfo, with the symbols that stripping removed.
    pub fn mini_debug_info(&self) -> Result<Option<Self>> {
        Self::parse(Image::of(compression::inflate_xz(&self.content_of(".gnu_debugdata")?)?))
    }

    /// The bytes from an address to the end of its segment in the file.
    pub fn rest_of_segment(&self, address: u64) -> Option<Image> {
        let segment = self.segment_at(address)?;
        let skipped = address - segment.address;
        self.image.part(segment.offset.checked_add(skipped)?, segment.file_bytes - skipped)
    }

    /// The offset in the file of what is linked at an address.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segment_at(address).and_then(|segment| segment.offset.checked_add(address - segment.address))
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        let contains = |segment: &&Segment| {
            address.checked_sub(segment.address).is_some_and(|into| into < segment.file_bytes)
        };
        self.segments.iter().find(contains)
    }
}
