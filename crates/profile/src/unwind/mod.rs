//! Unwinding a sample's registers and stack, for x86 and Arm in both widths, on any machine.
//!
//! `tables` turns a file's unwind information into a [`Rule`] for one address. `walker` applies rule after rule.

#[cfg(feature = "unwind")]
mod cfi;
#[cfg(feature = "unwind")]
mod exidx;
#[cfg(feature = "unwind")]
mod frame;
#[cfg(feature = "unwind")]
mod signal;
#[cfg(feature = "unwind")]
mod tables;
#[cfg(feature = "unwind")]
mod walker;

#[cfg(not(feature = "unwind"))]
pub use absent::{UnwindTables, walk};
#[cfg(feature = "unwind")]
pub use {tables::UnwindTables, walker::walk};

use perfev_core::abi::PERFEV_FEATURE_ARCH;
use perfev_data::file::Source;

/// The most frames that are unwound.
pub const MAX_FRAMES: usize = 1024;

/// How to get from the code at one address to its caller.
#[cfg_attr(not(feature = "unwind"), expect(dead_code, reason = "nothing applies a rule in this build"))]
pub enum Rule {
    /// There is none, for this `PERFEV_STACK_*` reason. The frame pointer may still help.
    Missing(u32),
    /// The code has no caller.
    Root,
    /// The function has not touched the stack yet, as in a PLT stub.
    AtEntry,
    #[cfg(feature = "unwind")]
    Cfi(Box<cfi::Row>),
    #[cfg(feature = "unwind")]
    Exidx { opcodes: Box<[u8]>, is_at_entry: bool },
    /// The code returns from a signal handler.
    #[cfg(feature = "unwind")]
    Sigreturn(&'static signal::Trampoline),
}

/// The recording machine's instruction sets. Each sample says which width its thread has.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    X86,
    Arm,
}

impl Family {
    /// `None` for one that cannot be unwound.
    pub fn of(source: &Source) -> Option<Self> {
        let recorded = source.features.as_ref().and_then(|features| features.text(PERFEV_FEATURE_ARCH));
        match recorded.as_deref().unwrap_or(std::env::consts::ARCH) {
            _ if !cfg!(feature = "unwind") => None,
            "i386" | "i486" | "i586" | "i686" | "amd64" => Some(Self::X86),
            name if name.starts_with("x86") => Some(Self::X86),
            name if name.starts_with("arm") || name.starts_with("aarch64") => Some(Self::Arm),
            _ => None,
        }
    }
}

/// For a build without unwinding, in which [`Family::of`] keeps these from being called.
#[cfg(not(feature = "unwind"))]
mod absent {
    use super::{Family, Rule};
    use crate::input::Sample;
    use crate::places::{Places, Spaces};
    use crate::stacks::Link;
    use perfev_core::abi::PERFEV_STACK_NO_RULE;
    use perfev_core::error::{Error, Result};
    use perfev_elf::Elf;

    /// It holds nothing.
    #[derive(Default)]
    pub struct UnwindTables {}

    impl UnwindTables {
        pub fn read(_file: &Elf, _debug_file: Option<&Elf>) -> Result<Self> {
            Err(Error::left_out("unwind"))
        }

        pub fn rule_at(&mut self, _address: u64, _starts_function: bool) -> Rule {
            Rule::Missing(PERFEV_STACK_NO_RULE)
        }
    }

    pub fn walk(
        _: Family,
        _: u64,
        _: &Sample<'_>,
        _: Spaces,
        places: &mut Places,
        _: &mut Vec<Link>,
    ) -> Result<u32> {
        places.rule(None).and(Err(Error::left_out("unwind")))
    }
}
