//! 32-bit Arm's exception index, as "Exception Handling ABI for the Arm Architecture" describes it.

use super::frame::{Registers, Stack};
use perfev_core::abi::{PERFEV_STACK_NO_RULE, PERFEV_STACK_SHORT};
use perfev_core::error::Result;
use perfev_elf::Elf;

const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;
const CANNOT_UNWIND: u32 = 1;
/// A word with this bit holds opcodes, and one without it points to something.
const COMPACT: u32 = 1 << 31;

/// `.ARM.exidx`, with the `.ARM.extab` that holds its longer entries.
#[derive(Default)]
pub struct Index {
    entries: Vec<u8>,
    entries_address: u32,
    table: Vec<u8>,
    table_address: u32,
}

/// What a 31-bit offset at an address points to.
fn target_of(word: u32, address: u32) -> u32 {
    address.wrapping_add_signed((word << 1) as i32 >> 1)
}

impl Index {
    pub fn read(file: &Elf) -> Result<Self> {
        let Some(segment) = file.exidx else { return Ok(Self::default()) };
        Ok(Self {
            entries: file.image.read(segment.offset, segment.file_bytes)?.unwrap_or_default(),
            entries_address: segment.address as u32,
            table: file.content_of(".ARM.extab")?,
            table_address: file.section(".ARM.extab").map_or(0, |table| table.address as u32),
        })
    }

    /// The opcodes for an address, and the start of the code that they are for.
    pub fn opcodes_at(&self, address: u32) -> Option<(Box<[u8]>, u32)> {
        let (entries, _) = self.entries.as_chunks::<8>();
        let parse = |entry: &[u8; 8]| {
            let at = self
                .entries_address
                .wrapping_add((entry.as_ptr().addr() - self.entries.as_ptr().addr()) as u32);
            let words = u64::from_le_bytes(*entry);
            (target_of(words as u32, at) & !1, (words >> 32) as u32, at.wrapping_add(4))
        };
        let index = entries.partition_point(|entry| parse(entry).0 <= address).checked_sub(1)?;
        let (start, content, content_address) = parse(&entries[index]);
        let opcodes = match content {
            CANNOT_UNWIND => return None,
            _ if content & COMPACT != 0 => content.to_be_bytes()[1..].into(),
            _ => self.table_opcodes(target_of(content, content_address))?,
        };
        Some((opcodes, start))
    }

    fn table_opcodes(&self, address: u32) -> Option<Box<[u8]>> {
        let (words, _) =
            self.table.get(address.checked_sub(self.table_address)? as usize..)?.as_chunks::<4>();
        let mut words = words.iter().map(|&word| u32::from_le_bytes(word).to_be_bytes());
        let (first, skipped, more_words) = match words.next()? {
            word @ [0x80, ..] => (word, 1, 0),
            word @ [0x81 | 0x82, more_words, ..] => (word, 2, more_words),
            [0x83..=0xff, ..] => return None,
            // A personality routine's address. Those of GCC and LLVM are followed by opcodes in this form.
            _ => words.next().map(|word| (word, 1, word[0]))?,
        };
        Some(first.into_iter().skip(skipped).chain(words.take(more_words.into()).flatten()).collect())
    }
}

/// Replaces the registers by the caller's. It fails with a `PERFEV_STACK_*` reason. With `pops_only`, the function
/// is taken to have pushed its registers, but to have made no room for anything else.
pub fn apply(
    opcodes: &[u8],
    pops_only: bool,
    registers: &mut Registers,
    stack: &Stack<'_>,
) -> Result<(), u32> {
    const DOUBLE_BYTES: i64 = 8;
    let mut vsp = registers.get(SP);
    let mut has_set_pc = false;
    let mut opcodes = opcodes.iter().copied();
    while let Some(opcode) = opcodes.next() {
        let mut operand = || opcodes.next().ok_or(PERFEV_STACK_NO_RULE);
        let low_bits = |byte: u8, mask: u8| i64::from(byte & mask);
        // Which registers are popped, and by how much vsp moves besides.
        let (popped, distance): (u16, i64) = match opcode {
            0x00..=0x3f => (0, 4 * low_bits(opcode, 0x3f) + 4),
            0x40..=0x7f => (0, -4 * low_bits(opcode, 0x3f) - 4),
            0x80..=0x8f => match u16::from_be_bytes([opcode & 0xf, operand()?]) {
                0 => return Err(PERFEV_STACK_NO_RULE),
                mask => (mask << 4, 0),
            },
            0x90..=0x9f => {
                vsp = if pops_only { vsp } else { registers.get(opcode & 0xf) };
                continue;
            }
            0xa0..=0xaf => (((2 << (opcode & 7)) - 1) << 4 | u16::from(opcode & 8 != 0) << LR, 0),
            0xb0 => break,
            0xb1 => ((operand()? & 0xf).into(), 0),
            0xb2 => {
                let mut words = 0;
                for shift in [0, 7, 14, 21] {
                    let byte = operand()?;
                    words |= low_bits(byte, 0x7f) << shift;
                    if byte & 0x80 == 0 {
                        break;
                    }
                }
                (0, 0x204 + 4 * words)
            }
            // Floating-point and vector registers. The older instruction for them saves one more word.
            0xb3 => (0, DOUBLE_BYTES * (low_bits(operand()?, 0xf) + 1) + 4),
            0xb8..=0xbf => (0, DOUBLE_BYTES * (low_bits(opcode, 7) + 1) + 4),
            0xc6 | 0xc8 | 0xc9 => (0, DOUBLE_BYTES * (low_bits(operand()?, 0xf) + 1)),
            0xc7 => (0, 4 * i64::from((operand()? & 0xf).count_ones())),
            0xc0..=0xc5 | 0xd0..=0xd7 => (0, DOUBLE_BYTES * (low_bits(opcode, 7) + 1)),
            _ => return Err(PERFEV_STACK_NO_RULE),
        };
        let mut next =
            vsp.ok_or(PERFEV_STACK_NO_RULE)?.wrapping_add_signed(if pops_only { 0 } else { distance });
        for register in (0..16).filter(|register| popped >> register & 1 != 0) {
            registers.set(register, Some(stack.word(next).ok_or(PERFEV_STACK_SHORT)?));
            next += 4;
        }
        vsp = if popped >> SP & 1 != 0 { registers.get(SP) } else { Some(next) };
        has_set_pc |= popped >> PC & 1 != 0;
    }
    registers.set(SP, vsp);
    if !has_set_pc {
        registers.set(PC, Some(registers.get(LR).ok_or(PERFEV_STACK_NO_RULE)?));
    }
    Ok(())
}
