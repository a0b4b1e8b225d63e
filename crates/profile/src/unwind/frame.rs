//! The registers of one frame, by their DWARF numbers, and the copy of the stack that they point into.

use super::Family;
use perfev_elf::Machine;

/// aarch64 has the most: x0 to x30, sp and pc.
pub const REGISTERS: usize = 33;
/// In [`Arch::by_bit`]: a register that unwinding has no use for.
const UNUSED: u8 = u8::MAX;

/// One instruction set. Registers are DWARF's numbers.
pub struct Arch {
    pub machine: Machine,
    pub word_bytes: u64,
    pub sp: u8,
    pub fp: u8,
    pub pc: u8,
    /// The register that a call leaves its return address in.
    pub lr: Option<u8>,
    /// The register of each bit of `sample_regs_user`.
    by_bit: &'static [u8],
}

static X86_64: Arch = Arch {
    machine: Machine::X86_64,
    word_bytes: 8,
    sp: 7,
    fp: 6,
    pc: 16,
    lr: None,
    by_bit: &[
        0, 3, 2, 1, 4, 5, 6, 7, 16, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, 8, 9, 10, 11, 12,
        13, 14, 15,
    ],
};
static X86: Arch = Arch {
    machine: Machine::X86,
    word_bytes: 4,
    sp: 4,
    fp: 5,
    pc: 8,
    lr: None,
    by_bit: &[0, 3, 1, 2, 6, 7, 5, 4, 8],
};
static AARCH64: Arch = Arch {
    machine: Machine::Aarch64,
    word_bytes: 8,
    sp: 31,
    fp: 29,
    pc: 32,
    lr: Some(30),
    by_bit: &in_order(REGISTERS),
};
static ARM: Arch = Arch {
    machine: Machine::Arm,
    word_bytes: 4,
    sp: 13,
    fp: 11,
    pc: 15,
    lr: Some(14),
    by_bit: &{
        // A 64-bit kernel also gives a 32-bit thread's lr, sp and pc under its own numbers.
        let mut by_bit = in_order(16);
        (by_bit[30], by_bit[31], by_bit[32]) = (14, 13, 15);
        by_bit
    },
};

const fn in_order(count: usize) -> [u8; REGISTERS] {
    let mut by_bit = [UNUSED; REGISTERS];
    let mut bit = 0;
    while bit < count {
        by_bit[bit] = bit as u8;
        bit += 1;
    }
    by_bit
}

impl Arch {
    /// By a sample's `regs_abi`.
    pub fn of(family: Family, abi: u32) -> &'static Self {
        const ABI_32: u32 = 1;
        match (family, abi) {
            (Family::X86, ABI_32) => &X86,
            (Family::X86, _) => &X86_64,
            (Family::Arm, ABI_32) => &ARM,
            (Family::Arm, _) => &AARCH64,
        }
    }
}

/// The registers that are known.
#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; REGISTERS],
    /// One bit for each.
    known: u64,
}

impl Registers {
    /// `values` are in the order of the mask's bits.
    pub fn sampled(arch: &Arch, mask: u64, values: &[u64]) -> Self {
        let mut registers = Self { values: [0; REGISTERS], known: 0 };
        let wanted = arch.by_bit.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 != 0);
        for ((_, &register), &value) in wanted.zip(values) {
            registers.set(register, Some(if arch.word_bytes == 4 { value & 0xffff_ffff } else { value }));
        }
        registers
    }

    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 != 0)
    }

    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }
}

/// A sample's copy of the stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The stack pointer at the sample.
    pub start: u64,
    pub bytes: &'a [u8],
    pub word_bytes: u64,
}

impl Stack<'_> {
    /// `None` outside the copy.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?;
        if self.word_bytes == 8 {
            rest.first_chunk().map(|&word| u64::from_le_bytes(word))
        } else {
            rest.first_chunk().map(|&word| u32::from_le_bytes(word).into())
        }
    }
}
