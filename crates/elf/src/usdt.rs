//! The static probes that `sys/sdt.h` describes in a file's `.note.stapsdt`.

use crate::headers::Elf;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{Endian, Endianness};
use perfev_core::error::Result;
use perfev_core::memory;

/// One place of a probe. A probe in an inlined function has several.
pub struct Site {
    /// Who defines it, such as `python`.
    pub provider: String,
    /// Its name there.
    pub name: String,
    /// The offset in the file of its instruction.
    pub offset: u64,
    /// The offset in the file of the counter that tells the program that it is probed; 0 without one.
    pub semaphore_offset: u64,
}

/// Every site of every probe.
pub fn sites(file: &Elf) -> Result<Vec<Site>> {
    let bytes = file.content_of(".note.stapsdt")?;
    let Ok(notes) = NoteIterator::<FileHeader64<Endianness>>::new(file.endian, 4, &bytes) else {
        return Ok(Vec::new());
    };
    let probes = notes.map_while(|note| note.ok()).filter(|note| note.name() == b"stapsdt");
    let base = file.section(".stapsdt.base").map(|section| section.address);
    memory::collect(probes.filter_map(|note| parse(file, note.desc(), base)), "a file's probes")
}

/// Three addresses, and then the provider, the name and the arguments.
fn parse(file: &Elf, mut note: &[u8], actual_base: Option<u64>) -> Option<Site> {
    let mut address = || {
        Some(if file.is_64 {
            file.endian.read_u64(note.split_off(..8)?.try_into().ok()?)
        } else {
            file.endian.read_u32(note.split_off(..4)?.try_into().ok()?).into()
        })
    };
    let (pc, linked_base, semaphore) = (address()?, address()?, address()?);
    // Prelinking moves the code without rewriting the notes.
    let moved_by = actual_base.map_or(0, |base| base.wrapping_sub(linked_base));
    let mut texts = note.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
    Some(Site {
        provider: texts.next()?,
        name: texts.next()?,
        offset: file.offset_of(pc.wrapping_add(moved_by))?,
        semaphore_offset: if semaphore == 0 { 0 } else { file.offset_of(semaphore.wrapping_add(moved_by))? },
    })
}
