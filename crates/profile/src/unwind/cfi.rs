//! DWARF's call frame information: finding the row for an address, and applying it.

use super::frame::{Arch, REGISTERS, Registers, Stack};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, Evaluation,
    EvaluationResult, EvaluationStorage, LittleEndian, Piece, RegisterRule, UnwindContext, UnwindSection,
    Value, Vendor,
};
use perfev_core::abi::{PERFEV_STACK_NO_RULE, PERFEV_STACK_ROOT, PERFEV_STACK_SHORT};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_elf::{Elf, Machine};

const MAX_EXPRESSION_BYTES: usize = 256;
const MAX_EXPRESSION_STEPS: u32 = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// How a value of the caller's is found.
enum Recipe {
    Undefined,
    /// It is saved at this distance from the CFA.
    SavedAt(i64),
    /// It is the CFA plus this.
    CfaPlus(i64),
    RegisterPlus(u8, i64),
    SavedAtExpression(Box<[u8]>),
    Expression(Box<[u8]>),
}

/// One row of the table that the CFI describes.
pub struct Row {
    /// The canonical frame address: the stack pointer before the call.
    cfa: Recipe,
    /// A register that is not listed keeps its value.
    registers: Box<[(u8, Recipe)]>,
    return_address: u8,
    pub is_signal_frame: bool,
}

/// One function's entry.
struct Fde {
    start: u64,
    end: u64,
    offset: usize,
}

/// An `.eh_frame` or a `.debug_frame`, with an index of its functions.
pub struct Section {
    bytes: Vec<u8>,
    /// `None` for a `.debug_frame`.
    eh_frame_address: Option<u64>,
    address_bytes: u8,
    vendor: Vendor,
    /// By their starts.
    index: Vec<Fde>,
}

/// Calls a generic function with the section as gimli's type for its kind.
macro_rules! with_gimli_section {
    ($section:expr, |$parsed:ident, $bases:ident| $work:expr) => {{
        let $bases = &BaseAddresses::default().set_eh_frame($section.eh_frame_address.unwrap_or(0));
        if $section.eh_frame_address.is_some() {
            let mut $parsed = EhFrame::new(&$section.bytes, LittleEndian);
            $parsed.set_address_size($section.address_bytes);
            $parsed.set_vendor($section.vendor);
            $work
        } else {
            let mut $parsed = DebugFrame::new(&$section.bytes, LittleEndian);
            $parsed.set_address_size($section.address_bytes);
            $parsed.set_vendor($section.vendor);
            $work
        }
    }};
}

impl Section {
    /// Indexes the functions, up to the first entry that is malformed.
    pub fn new(file: &Elf, bytes: Vec<u8>, eh_frame_address: Option<u64>) -> Result<Self> {
        let mut section = Self {
            bytes,
            eh_frame_address,
            address_bytes: if file.is_64 { 8 } else { 4 },
            vendor: if file.machine == Machine::Aarch64 { Vendor::AArch64 } else { Vendor::Default },
            index: Vec::new(),
        };
        section.index = with_gimli_section!(section, |parsed, bases| index_of(&parsed, bases))?;
        Ok(section)
    }

    pub fn row_at(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Row> {
        let fde = &self.index[self.index.partition_point(|fde| fde.start <= address).checked_sub(1)?];
        let offset = Some(fde.offset).filter(|_| address < fde.end)?;
        with_gimli_section!(self, |parsed, bases| row_at(&parsed, bases, offset, address, context))
    }
}

fn index_of<'a, Kind: UnwindSection<Bytes<'a>>>(section: &Kind, bases: &BaseAddresses) -> Result<Vec<Fde>> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at the address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(Kind::cie_from_offset)
            && fde.initial_address() != 0
        {
            let fde = Fde { start: fde.initial_address(), end: fde.end_address(), offset: fde.offset() };
            memory::push(&mut index, fde, "a file's unwind tables")?;
        }
    }
    index.sort_unstable_by_key(|fde| (fde.start, fde.end));
    Ok(index)
}

fn row_at<'a, Kind: UnwindSection<Bytes<'a>>>(
    section: &Kind,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Row> {
    let fde = section.fde_from_offset(bases, offset.into(), Kind::cie_from_offset).ok()?;
    let row = fde.unwind_info_for_address(section, bases, context, address).ok()?;
    let number =
        |register: gimli::Register| u8::try_from(register.0).ok().filter(|&n| usize::from(n) < REGISTERS);
    let code = |expression: &gimli::UnwindExpression<usize>| {
        Some(expression.get(section).ok()?.0.slice())
            .filter(|code| code.len() <= MAX_EXPRESSION_BYTES)
            .map(Box::from)
    };
    let recipe = |rule: &RegisterRule<usize>| match rule {
        RegisterRule::Undefined => Some(Recipe::Undefined),
        RegisterRule::Offset(offset) => Some(Recipe::SavedAt(*offset)),
        RegisterRule::ValOffset(offset) => Some(Recipe::CfaPlus(*offset)),
        RegisterRule::Register(other) => {
            Some(number(*other).map_or(Recipe::Undefined, |n| Recipe::RegisterPlus(n, 0)))
        }
        RegisterRule::Expression(expression) => {
            Some(code(expression).map_or(Recipe::Undefined, Recipe::SavedAtExpression))
        }
        RegisterRule::ValExpression(expression) => {
            Some(code(expression).map_or(Recipe::Undefined, Recipe::Expression))
        }
        _ => None,
    };
    Some(Row {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Recipe::RegisterPlus(number(*register)?, *offset)
            }
            CfaRule::Expression(expression) => Recipe::Expression(code(expression)?),
        },
        registers: row
            .registers()
            .filter_map(|(register, rule)| Some((number(*register)?, recipe(rule)?)))
            .collect(),
        return_address: number(fde.cie().return_address_register())?,
        is_signal_frame: fde.is_signal_trampoline(),
    })
}

impl Row {
    /// Replaces the registers by the caller's. It fails with a `PERFEV_STACK_*` reason.
    #[inline]
    pub fn apply(&self, arch: &Arch, registers: &mut Registers, stack: &Stack<'_>) -> Result<(), u32> {
        let cfa = self.cfa(arch, registers, stack).ok_or(PERFEV_STACK_NO_RULE)?;
        // Few rules read another register, so the old values are copied only for those.
        let reads_registers =
            |(_, recipe): &(u8, Recipe)| !matches!(recipe, Recipe::SavedAt(_) | Recipe::Undefined);
        let old = if self.registers.iter().any(reads_registers) { Some(*registers) } else { None };
        registers.set(arch.sp, Some(cfa));
        let mut failure = PERFEV_STACK_NO_RULE;
        for (register, recipe) in &self.registers {
            let saved_at = match (recipe, &old) {
                (Recipe::SavedAt(offset), _) => Some(cfa.wrapping_add_signed(*offset)),
                (Recipe::SavedAtExpression(code), Some(old)) => evaluate(code, Some(cfa), old, stack),
                _ => None,
            };
            let value = match (recipe, &old, saved_at) {
                // An epilogue has popped it, but its rule stays.
                (_, _, Some(address)) if address < stack.start && *register != arch.pc => continue,
                (_, _, Some(address)) => stack.word(address),
                (Recipe::CfaPlus(offset), ..) => Some(cfa.wrapping_add_signed(*offset)),
                (Recipe::RegisterPlus(other, _), Some(old), _) => old.get(*other),
                (Recipe::Expression(code), Some(old), _) => evaluate(code, Some(cfa), old, stack),
                _ => None,
            };
            if *register == self.return_address {
                failure =
                    if matches!(recipe, Recipe::Undefined) { PERFEV_STACK_ROOT } else { PERFEV_STACK_SHORT };
            }
            registers.set(*register, value);
        }
        let return_address = registers.get(self.return_address).ok_or(failure)?;
        registers.set(arch.pc, Some(return_address));
        Ok(())
    }

    #[inline]
    fn cfa(&self, arch: &Arch, registers: &Registers, stack: &Stack<'_>) -> Option<u64> {
        match &self.cfa {
            Recipe::RegisterPlus(register, offset) => match registers.get(*register) {
                Some(base) => Some(base.wrapping_add_signed(*offset)),
                None if *register == arch.sp => self.cfa_by_frame_record(arch, registers),
                None => None,
            },
            Recipe::Expression(code) => evaluate(code, None, registers, stack),
            _ => None,
        }
    }

    /// On aarch64 a step by the frame pointer leaves the stack pointer unknown. But the frame pointer points to
    /// where this function has saved its caller's.
    fn cfa_by_frame_record(&self, arch: &Arch, registers: &Registers) -> Option<u64> {
        match self.registers.iter().find(|(register, _)| *register == arch.fp)? {
            (_, Recipe::SavedAt(offset)) => Some(registers.get(arch.fp)?.wrapping_sub(*offset as u64)),
            _ => None,
        }
    }
}

/// Room for an expression, so that evaluating one allocates nothing.
struct OnStack;

impl<'a> EvaluationStorage<Bytes<'a>> for OnStack {
    type Stack = [Value; 32];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 1];
    type Result = [Piece<Bytes<'a>>; 1];
}

#[inline(never)]
fn evaluate(code: &[u8], cfa: Option<u64>, registers: &Registers, stack: &Stack<'_>) -> Option<u64> {
    let encoding =
        Encoding { address_size: stack.word_bytes as u8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = Evaluation::<_, OnStack>::new_in(Bytes::new(code, LittleEndian), encoding);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate().ok()?;
    loop {
        state = match state {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register.0.try_into().ok()?)?))
            }
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => evaluation
                .resume_with_memory(Value::Generic(stack.word(address)? & u64::MAX >> (64 - 8 * size))),
            _ => return None,
        }
        .ok()?;
    }
}
