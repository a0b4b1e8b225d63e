//! All the unwind information of one file, and the order in which it is asked.

use super::signal::{self, Trampoline};
use super::{Rule, cfi, exidx};
use gimli::{BaseAddresses, EhFrameHdr, LittleEndian, UnwindContext};
use perfev_core::abi::PERFEV_STACK_NO_RULE;
use perfev_core::error::Result;
use perfev_elf::Elf;
use std::ops::Range;

/// `_start` is never longer.
const ENTRY_CODE_BYTES: u64 = 64;

/// What a file says about its frames. It holds no descriptor. The default says nothing.
#[derive(Default)]
pub struct UnwindTables {
    trampolines: Vec<(u64, &'static Trampoline)>,
    sections: Vec<cfi::Section>,
    context: Option<Box<UnwindContext<usize>>>,
    exidx: exidx::Index,
    plts: Vec<Range<u64>>,
    entry_code: Range<u64>,
}

impl UnwindTables {
    pub fn read(file: &Elf, debug_file: Option<&Elf>) -> Result<Self> {
        let mut sections = Vec::new();
        if let Some((bytes, address)) = eh_frame_of(file)? {
            sections.push(cfi::Section::new(file, bytes, Some(address))?);
        }
        let mini = if debug_file.is_none() { file.mini_debug_info()? } else { None };
        for holder in [Some(file), debug_file, mini.as_ref()].into_iter().flatten() {
            let bytes = holder.debug_content_of(".debug_frame")?;
            if !bytes.is_empty() {
                sections.push(cfi::Section::new(file, bytes, None)?);
                break;
            }
        }
        let entry = file.entry & !1;
        Ok(Self {
            trampolines: signal::find_in(file)?,
            sections,
            context: None,
            exidx: exidx::Index::read(file)?,
            plts: file.plt_sections().map(|plt| plt.address..plt.address.saturating_add(plt.size)).collect(),
            entry_code: if entry == 0 { 0..0 } else { entry..entry.saturating_add(ENTRY_CODE_BYTES) },
        })
    }

    pub fn rule_at(&mut self, address: u64, starts_function: bool) -> Rule {
        // A handler returns to the trampoline's first byte, and a return address is looked up by the byte before.
        let covers = |(start, trampoline): &&(u64, &Trampoline)| {
            address.wrapping_add(1).wrapping_sub(*start) <= trampoline.code.len() as u64
        };
        if let Some((_, trampoline)) = self.trampolines.iter().find(covers) {
            return Rule::Sigreturn(trampoline);
        }
        // CFI is exact at every instruction, and Arm's index only at calls.
        let context = self.context.get_or_insert_default();
        if let Some(row) = self.sections.iter().find_map(|section| section.row_at(address, context)) {
            return Rule::Cfi(Box::new(row));
        }
        if self.plts.iter().any(|plt| plt.contains(&address)) {
            return Rule::AtEntry;
        }
        match self.exidx.opcodes_at(address as u32) {
            Some((opcodes, start)) => {
                Rule::Exidx { opcodes, is_at_entry: starts_function || address == u64::from(start) }
            }
            None if self.entry_code.contains(&address) => Rule::Root,
            None if starts_function => Rule::AtEntry,
            None => Rule::Missing(PERFEV_STACK_NO_RULE),
        }
    }
}

/// Its bytes and its address. Without section headers, the segment of its index leads to it.
fn eh_frame_of(file: &Elf) -> Result<Option<(Vec<u8>, u64)>> {
    if let Some(section) = file.section(".eh_frame") {
        return Ok(Some((file.content(&section)?, section.address)));
    }
    let Some(segment) = file.eh_frame_hdr else { return Ok(None) };
    let header = file.image.read(segment.offset, segment.file_bytes)?.unwrap_or_default();
    let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
    let parsed = EhFrameHdr::new(&header, LittleEndian).parse(&bases, if file.is_64 { 8 } else { 4 });
    let Ok(address) = parsed.map(|parsed| parsed.eh_frame_ptr().pointer()) else { return Ok(None) };
    let Some(rest) = file.rest_of_segment(address) else { return Ok(None) };
    Ok(rest.read(0, rest.size())?.map(|bytes| (bytes, address)))
}
