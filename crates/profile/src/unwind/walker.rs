//! Walks from a sample's registers towards the root, one rule at a time.

use super::frame::{Arch, Registers, Stack};
use super::{Family, MAX_FRAMES, Rule, exidx};
use crate::input::{Mode, Sample};
use crate::places::{PlaceId, Places, Spaces};
use crate::stacks::Link;
use perfev_core::abi::{PERFEV_STACK_DEEP, PERFEV_STACK_NO_RULE, PERFEV_STACK_ROOT, PERFEV_STACK_SHORT};
use perfev_core::error::Result;
use perfev_elf::Machine;

/// The widths that arm64 kernels give to user addresses. Pointer authentication signs in the bits above.
const ADDRESS_BITS: [u32; 5] = [52, 48, 47, 42, 39];

/// How far the innermost function has come in setting up its frame. Arm's index describes only a whole one.
#[derive(Clone, Copy, PartialEq)]
enum Prologue {
    Whole,
    PushesOnly,
    NotBegun,
}

/// One attempt at a sample's stack.
struct Walker<'a> {
    arch: &'static Arch,
    stack: Stack<'a>,
    spaces: Spaces,
    places: &'a mut Places,
    registers: Registers,
}

/// What a step leaves behind.
#[derive(Clone, Copy)]
enum Step {
    /// The pc is a return address.
    Returned { by_frame_pointer: bool },
    /// The pc is where a signal came.
    Interrupted,
    /// With a `PERFEV_STACK_*` reason.
    Ended(u32),
}

/// Appends the user part of a sample's stack, and returns why it ends. `links` has room for [`MAX_FRAMES`] more.
pub fn walk(
    family: Family,
    regs_mask: u64,
    sample: &Sample<'_>,
    spaces: Spaces,
    places: &mut Places,
    links: &mut Vec<Link>,
) -> Result<u32> {
    let arch = Arch::of(family, sample.record.regs_abi);
    let sampled = Registers::sampled(arch, regs_mask, sample.regs);
    let (Some(sp), Some(pc)) = (sampled.get(arch.sp), sampled.get(arch.pc)) else {
        return Ok(PERFEV_STACK_NO_RULE);
    };
    let stack = Stack { start: sp, bytes: sample.stack, word_bytes: arch.word_bytes };
    let place = places.find(spaces, Mode::User, pc)?;
    let has_exact_rule =
        matches!(places.rule(place)?, Rule::Cfi(_) | Rule::Sigreturn(_) | Rule::AtEntry | Rule::Root);
    let mut walker = Walker { arch, stack, spaces, places, registers: sampled };
    let first = Link { address: pc, place, mode: Mode::User, is_return_address: false };
    let start = links.len();
    let end = walker.run(first, Prologue::Whole, links)?;
    if has_exact_rule || arch.machine != Machine::Arm || [PERFEV_STACK_ROOT, PERFEV_STACK_DEEP].contains(&end)
    {
        return Ok(end);
    }
    // A wrong guess at the prologue soon leads nowhere, so the one that leads furthest is taken.
    let mut best = (links.len(), Prologue::Whole);
    for prologue in [Prologue::PushesOnly, Prologue::NotBegun] {
        links.truncate(start);
        walker.registers = sampled;
        walker.run(first, prologue, links)?;
        // Any value in lr makes one frame, so that proves nothing.
        if links.len() > best.0.max(start + 2) {
            best = (links.len(), prologue);
        }
    }
    links.truncate(start);
    walker.registers = sampled;
    walker.run(first, best.1, links)
}

impl Walker<'_> {
    fn run(&mut self, mut link: Link, mut prologue: Prologue, links: &mut Vec<Link>) -> Result<u32> {
        let mut came_by_frame_pointer = false;
        for _ in 0..MAX_FRAMES {
            let old_sp = self.registers.get(self.arch.sp);
            let step = self.step(&link, prologue, came_by_frame_pointer)?;
            prologue = Prologue::Whole;
            if matches!(step, Step::Interrupted) && link.is_return_address {
                // No call led here, so the byte before belongs to another function.
                link.is_return_address = false;
                link.place = self.places.find(self.spaces, Mode::User, link.address)?;
            }
            links.push(link);
            let is_return_address = match step {
                Step::Ended(reason) => return Ok(reason),
                Step::Interrupted => false,
                Step::Returned { by_frame_pointer } => {
                    came_by_frame_pointer = by_frame_pointer;
                    // Only a function that has called nothing can have left the stack as it was.
                    let least_growth = u64::from(link.is_return_address);
                    let new_sp = self.registers.get(self.arch.sp);
                    if old_sp.zip(new_sp).is_some_and(|(old, new)| new < old.saturating_add(least_growth)) {
                        return Ok(PERFEV_STACK_NO_RULE);
                    }
                    true
                }
            };
            let Some(pc @ 1..) = self.registers.get(self.arch.pc) else { return Ok(PERFEV_STACK_ROOT) };
            let Some((address, place)) = self.code_at(pc, is_return_address)? else {
                return Ok(PERFEV_STACK_NO_RULE);
            };
            link = Link { address, place, mode: Mode::User, is_return_address };
        }
        Ok(PERFEV_STACK_DEEP)
    }

    /// The address without its Thumb bit or its signature, and its place. `None` unless code is mapped there.
    #[inline]
    fn code_at(&mut self, pc: u64, is_return_address: bool) -> Result<Option<(u64, PlaceId)>> {
        let widths = if self.arch.machine == Machine::Aarch64 { &ADDRESS_BITS[..] } else { &[64] };
        let thumb_bit = u64::from(self.arch.machine == Machine::Arm);
        for bits in widths {
            let address = pc & u64::MAX >> (64 - bits) & !thumb_bit;
            let place =
                self.places.find(self.spaces, Mode::User, address.wrapping_sub(is_return_address.into()))?;
            if place.is_some_and(|place| self.places.get(place).at.is_code) {
                return Ok(Some((address, place)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn step(&mut self, link: &Link, prologue: Prologue, came_by_frame_pointer: bool) -> Result<Step> {
        let Self { arch, stack, registers, .. } = self;
        let returned = Step::Returned { by_frame_pointer: false };
        let (outcome, step) = match self.places.rule(link.place)? {
            Rule::Cfi(row) => (
                row.apply(arch, registers, stack),
                if row.is_signal_frame { Step::Interrupted } else { returned },
            ),
            Rule::Sigreturn(trampoline) => (trampoline.apply(arch, registers, stack), Step::Interrupted),
            Rule::Root => return Ok(Step::Ended(PERFEV_STACK_ROOT)),
            Rule::AtEntry | Rule::Exidx { is_at_entry: true, .. } if !link.is_return_address => {
                (return_from_entry(arch, registers, stack), returned)
            }
            _ if prologue == Prologue::NotBegun => (return_from_entry(arch, registers, stack), returned),
            Rule::Exidx { opcodes, .. } => {
                (exidx::apply(opcodes, prologue == Prologue::PushesOnly, registers, stack), returned)
            }
            Rule::AtEntry => return self.follow_frame_pointer(PERFEV_STACK_NO_RULE, came_by_frame_pointer),
            &Rule::Missing(reason) => return self.follow_frame_pointer(reason, came_by_frame_pointer),
        };
        Ok(outcome.map_or_else(Step::Ended, |()| step))
    }

    /// A frame pointer points to a record of the caller's frame pointer and the return address.
    #[inline(never)]
    fn follow_frame_pointer(&mut self, mut reason: u32, came_by_frame_pointer: bool) -> Result<Step> {
        const THUMB_FP: u8 = 7;
        let Arch { machine, word_bytes, sp, fp, pc, .. } = *self.arch;
        // Each register that may be the frame pointer, with how far it points into the record. GCC's Arm code
        // points at the return address.
        let conventions = [(fp, 0), (fp, word_bytes), (THUMB_FP, 0)];
        for &(register, inset) in &conventions[..if machine == Machine::Arm { 3 } else { 1 }] {
            let Some(pointer) = self.registers.get(register) else { continue };
            if pointer == 0 && came_by_frame_pointer {
                reason = PERFEV_STACK_ROOT;
            }
            let record = pointer.wrapping_sub(inset);
            let lowest = self.registers.get(sp).unwrap_or(self.stack.start);
            if record < lowest || !record.is_multiple_of(word_bytes) {
                continue;
            }
            let (Some(callers), Some(return_address)) =
                (self.stack.word(record), self.stack.word(record.wrapping_add(word_bytes)))
            else {
                reason = if came_by_frame_pointer && reason != PERFEV_STACK_ROOT {
                    PERFEV_STACK_SHORT
                } else {
                    reason
                };
                continue;
            };
            if callers == pointer || self.code_at(return_address, true)?.is_none() {
                continue;
            }
            self.registers.set(register, Some(callers));
            self.registers.set(pc, Some(return_address));
            // On aarch64 the record may lie anywhere in the frame.
            self.registers.set(sp, (machine != Machine::Aarch64).then_some(record + 2 * word_bytes));
            return Ok(Step::Returned { by_frame_pointer: true });
        }
        Ok(Step::Ended(reason))
    }
}

/// The return address is where the call has left it.
fn return_from_entry(arch: &Arch, registers: &mut Registers, stack: &Stack<'_>) -> Result<(), u32> {
    let return_address = match arch.lr {
        Some(lr) => registers.get(lr).ok_or(PERFEV_STACK_NO_RULE)?,
        None => {
            let sp = registers.get(arch.sp).ok_or(PERFEV_STACK_NO_RULE)?;
            registers.set(arch.sp, Some(sp.wrapping_add(arch.word_bytes)));
            stack.word(sp).ok_or(PERFEV_STACK_SHORT)?
        }
    };
    registers.set(arch.pc, Some(return_address));
    Ok(())
}
