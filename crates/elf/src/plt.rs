//! Names for the stubs of the procedure linkage table.
//!
//! Linkers differ in the order and the size of stubs. So each stub's code is read for the GOT slot that it jumps
//! through, and the relocation of that slot names the function.

use crate::headers::{Elf, Machine, Section, string_at};
use crate::symbols::{Binding, Symbols, entry_at};
use object::Endian;
use object::elf::{SHT_DYNSYM, SHT_REL, SHT_RELA};
use perfev_core::error::Result;
use perfev_core::memory;

const WHAT: &str = "a file's PLT";
/// Many stubs may share one name, so its length is bounded.
const MAX_NAME_BYTES: usize = 4096;

/// A stub's code, and the GOT slot that it jumps through.
struct Stub {
    start: u64,
    size: u64,
    slot: u64,
}

/// A dynamic relocation.
struct Relocation {
    slot: u64,
    /// The index in `.dynsym`; 0 for an indirect function of this file.
    symbol: usize,
    /// For such a function, its address.
    addend: u64,
}

impl Elf {
    /// The sections that hold stubs.
    pub fn plt_sections(&self) -> impl Iterator<Item = Section> {
        [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| self.section(name))
    }
}

/// See [`Symbols::add_plt_of`].
pub fn add_stubs(symbols: &mut Symbols, file: &Elf) -> Result<()> {
    let mut stubs = Vec::new();
    for section in file.plt_sections() {
        find_stubs(file, &section, &mut stubs)?;
    }
    let Some(table) = file.sections.iter().find(|section| section.kind == SHT_DYNSYM) else { return Ok(()) };
    let Some(string_table) = file.sections.get(table.link).filter(|_| !stubs.is_empty()) else {
        return Ok(());
    };
    let entries = file.content(table)?;
    let names = file.content(string_table)?;
    let mut indirect = memory::collect(symbols.list.iter().filter(|one| one.is_indirect).copied(), WHAT)?;
    indirect.sort_unstable_by_key(|symbol| (symbol.start, symbols.name(symbol).len()));
    stubs.sort_unstable_by_key(|stub| stub.slot);

    for name in [".rela.plt", ".rel.plt", ".rela.dyn", ".rel.dyn"] {
        let Some(section) = file.section(name) else { continue };
        let bytes = file.content(&section)?;
        for relocation in relocations(file, &section, &bytes) {
            let Ok(index) = stubs.binary_search_by_key(&relocation.slot, |stub| stub.slot) else { continue };
            let target = if relocation.symbol == 0 {
                let first = indirect.partition_point(|symbol| symbol.start < relocation.addend);
                indirect.get(first).filter(|one| one.start == relocation.addend).map(|one| symbols.name(one))
            } else {
                entry_at(file, &entries, relocation.symbol).map(|entry| string_at(&names, entry.name_offset))
            };
            // Each stub is named once, however many relocations a file has for its slot.
            let size = std::mem::take(&mut stubs[index].size);
            if let Some(target) = target.filter(|name| size != 0 && (1..MAX_NAME_BYTES).contains(&name.len()))
            {
                let unversioned = target.split(|&byte| byte == b'@').next().unwrap_or(target);
                symbols.add(&[unversioned, b"@plt"].concat(), stubs[index].start, size, Binding::Global)?;
            }
        }
    }
    Ok(())
}

fn relocations(file: &Elf, section: &Section, bytes: &[u8]) -> impl Iterator<Item = Relocation> {
    let word_bytes = if file.is_64 { 8 } else { 4 };
    let words = if section.kind == SHT_REL { 2 } else { 3 };
    let bytes = if [SHT_REL, SHT_RELA].contains(&section.kind) { bytes } else { &[] };
    bytes.chunks_exact(words * word_bytes).map(move |entry| {
        let word = |index: usize| match entry.get(index * word_bytes..).unwrap_or_default() {
            rest if file.is_64 => rest.first_chunk().map_or(0, |&word| file.endian.read_u64(word)),
            rest => rest.first_chunk().map_or(0, |&word| file.endian.read_u32(word).into()),
        };
        let symbol_shift = if file.is_64 { 32 } else { 8 };
        Relocation { slot: word(0), symbol: (word(1) >> symbol_shift) as usize, addend: word(2) }
    })
}

fn find_stubs(file: &Elf, section: &Section, stubs: &mut Vec<Stub>) -> Result<()> {
    let code = file.content(section)?;
    let is_x86 = matches!(file.machine, Machine::X86 | Machine::X86_64);
    let step = match section.entry_bytes {
        _ if !is_x86 => 4,
        8 => 8,
        _ => 16,
    };
    let got = file.section(".got.plt").or(file.section(".got")).map_or(0, |got| got.address);
    let first = stubs.len();
    for at in (0..code.len()).step_by(step) {
        let start = section.address.wrapping_add(at as u64);
        let slot = match file.machine {
            Machine::X86 | Machine::X86_64 => x86_slot(&code[at..], start, file.is_64, got),
            Machine::Aarch64 => aarch64_slot(&code[at..], start),
            Machine::Arm => arm_slot(&code[at..], start),
            Machine::Other => None,
        };
        let Some(slot) = slot else { continue };
        // On Arm, a stub lasts until the next one.
        if let Some(previous) = stubs[first..].last_mut().filter(|_| !is_x86) {
            previous.size = start.wrapping_sub(previous.start);
        }
        let size = if is_x86 { step } else { code.len() - at } as u64;
        memory::push(stubs, Stub { start, size, slot }, WHAT)?;
    }
    Ok(())
}

/// `[endbr] [bnd] jmp *SLOT`, where the slot is relative to the pc, to `%ebx`, or to nothing.
fn x86_slot(code: &[u8], start: u64, is_64: bool, got: u64) -> Option<u64> {
    let jump = if code.starts_with(&[0xf3, 0x0f, 0x1e]) { code.get(4..)? } else { code };
    let jump = jump.strip_prefix(&[0xf2]).unwrap_or(jump);
    let (&[0xff, mode, a, b, c, d], after) = jump.split_first_chunk()? else { return None };
    let base = match mode {
        0x25 if is_64 => start.wrapping_add((code.len() - after.len()) as u64),
        0x25 => 0,
        0xa3 => got,
        _ => return None,
    };
    Some(base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

fn instruction(code: &[u8], index: usize) -> Option<u32> {
    code.get(4 * index..)?.first_chunk().map(|&bytes| u32::from_le_bytes(bytes))
}

/// `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`.
fn aarch64_slot(code: &[u8], start: u64) -> Option<u64> {
    let adrp = instruction(code, 0).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
    let load = instruction(code, 1).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
    let pages = ((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3) as i32;
    let page = (start & !0xfff).wrapping_add_signed(i64::from(pages << 11 >> 11) << 12);
    Some(page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}

/// `add ip, pc, A`, up to two `add ip, ip, B`, and `ldr pc, [ip, C]!`.
fn arm_slot(code: &[u8], start: u64) -> Option<u64> {
    let immediate = |word: u32| (word & 0xff).rotate_right(2 * (word >> 8 & 0xf));
    let first = instruction(code, 0).filter(|word| word & 0xffff_f000 == 0xe28f_c000)?;
    let mut slot = (start as u32).wrapping_add(8).wrapping_add(immediate(first));
    for word in (1..4).map_while(|index| instruction(code, index)) {
        match word & 0xffff_f000 {
            0xe28c_c000 => slot = slot.wrapping_add(immediate(word)),
            0xe5bc_f000 => return Some(slot.wrapping_add(word & 0xfff).into()),
            _ => break,
        }
    }
    None
}
