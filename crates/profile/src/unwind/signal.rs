//! Signal frames without unwind information, as in musl and in arm64's vDSO.
//!
//! A handler returns to a few instructions that call `sigreturn`. They are known by their bytes, and the kernel's
//! `sigcontext` lies at a fixed distance from the stack pointer there.

use super::frame::{Arch, Registers, Stack};
use perfev_core::abi::{PERFEV_STACK_NO_RULE, PERFEV_STACK_SHORT};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_elf::{Elf, Machine};

/// Only a C library or a vDSO has a trampoline, and reading all of a large program's code would be slow.
const MAX_SEARCHED_BYTES: u64 = 8 << 20;
const MAX_TRAMPOLINES: usize = 16;

/// One spelling of the call.
pub struct Trampoline {
    machine: Machine,
    pub code: &'static [u8],
    /// Where the first saved register is, from the stack pointer.
    context_offset: u64,
    /// The DWARF number of each saved register.
    saved: &'static [u8],
}

const fn x86_64(code: &'static [u8]) -> Trampoline {
    let saved = &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
    Trampoline { machine: Machine::X86_64, code, context_offset: 40, saved }
}

/// `rt_sigreturn` has a `siginfo` before the context.
const fn arm(code: &'static [u8], is_rt: bool) -> Trampoline {
    let saved = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    Trampoline { machine: Machine::Arm, code, context_offset: if is_rt { 160 } else { 32 }, saved }
}

static TRAMPOLINES: [Trampoline; 9] = [
    // mov $15, %rax or %eax; syscall
    x86_64(&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05]),
    x86_64(&[0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05]),
    // mov x8, #139; svc 0
    Trampoline {
        machine: Machine::Aarch64,
        code: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
        context_offset: 312,
        saved: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
            27, 28, 29, 30, 31, 32,
        ],
    },
    // mov r7, #119 or #173; svc 0: in Arm, Thumb and Thumb-2
    arm(&[119, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], false),
    arm(&[173, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], true),
    arm(&[119, 0x27, 0, 0xdf], false),
    arm(&[173, 0x27, 0, 0xdf], true),
    arm(&[0x4f, 0xf0, 119, 0x07, 0, 0xdf], false),
    arm(&[0x4f, 0xf0, 173, 0x07, 0, 0xdf], true),
];

/// Each trampoline in a file's code, with its address.
pub fn find_in(file: &Elf) -> Result<Vec<(u64, &'static Trampoline)>> {
    let mut found = Vec::new();
    let mut allowed_bytes = MAX_SEARCHED_BYTES;
    for segment in file.segments.iter().filter(|segment| segment.is_code) {
        let Some(left) = allowed_bytes.checked_sub(segment.file_bytes) else { continue };
        allowed_bytes = left;
        let code = file.image.read(segment.offset, segment.file_bytes)?.unwrap_or_default();
        for trampoline in TRAMPOLINES.iter().filter(|trampoline| trampoline.machine == file.machine) {
            for offset in
                memchr::memmem::find_iter(&code, trampoline.code).take(MAX_TRAMPOLINES - found.len())
            {
                memory::push(
                    &mut found,
                    (segment.address.wrapping_add(offset as u64), trampoline),
                    "a file's unwind tables",
                )?;
            }
        }
    }
    Ok(found)
}

impl Trampoline {
    /// Replaces the registers by those of the interrupted code. It fails with a `PERFEV_STACK_*` reason.
    pub fn apply(&self, arch: &Arch, registers: &mut Registers, stack: &Stack<'_>) -> Result<(), u32> {
        let context = registers.get(arch.sp).ok_or(PERFEV_STACK_NO_RULE)?.wrapping_add(self.context_offset);
        for (index, &register) in (0..).zip(self.saved) {
            let value =
                stack.word(context.wrapping_add(index * arch.word_bytes)).ok_or(PERFEV_STACK_SHORT)?;
            registers.set(register, Some(value));
        }
        Ok(())
    }
}
