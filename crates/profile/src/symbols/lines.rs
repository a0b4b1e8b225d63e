//! Inlined functions, and files and lines, from DWARF.

use crate::names::{Name, Names};
use perfev_core::error::Result;
use perfev_elf::Elf;

/// One of the functions at an address. What is unknown is empty or 0.
#[derive(Clone, Copy, Default)]
pub struct SourceFrame {
    pub function: Name,
    pub source: Name,
    pub line: u32,
}

/// A file's debug information. The default has none.
#[derive(Default)]
pub struct Lines {
    #[cfg(feature = "lines")]
    context: Option<addr2line::Context<gimli::EndianArcSlice<gimli::LittleEndian>>>,
}

#[cfg(not(feature = "lines"))]
impl Lines {
    pub fn read(_file: &Elf, _supplement: Option<&Elf>) -> Result<Self> {
        Ok(Self::default())
    }

    pub fn frames_at(&mut self, _address: u64, _names: &mut Names) -> Result<Vec<SourceFrame>> {
        Ok(Vec::new())
    }
}

#[cfg(feature = "lines")]
impl Lines {
    const WHAT: &str = "a file's debug information";
    /// The `addr2line` crate aborts without memory, so this much must be there before it parses a unit.
    const UNIT_BYTES: usize = 32 << 20;

    /// Malformed DWARF gives none.
    pub fn read(file: &Elf, supplement: Option<&Elf>) -> Result<Self> {
        use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};
        use perfev_core::{error::Error, memory};

        let section = |file: &Elf, id: SectionId| -> Result<_, Error> {
            let is_unused = matches!(
                id,
                SectionId::DebugLoc
                    | SectionId::DebugLocLists
                    | SectionId::DebugMacinfo
                    | SectionId::DebugMacro
                    | SectionId::DebugTypes
            );
            let bytes = if is_unused { Vec::new() } else { file.debug_content_of(id.name())? };
            memory::probe(bytes.len(), Self::WHAT)?;
            Ok(EndianArcSlice::new(bytes.into(), LittleEndian))
        };
        if file.section(".debug_info").or(file.section(".zdebug_info")).is_none() {
            return Ok(Self::default());
        }
        let mut dwarf = Dwarf::load(|id| section(file, id))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| section(supplement, id))?;
        }
        memory::probe(Self::UNIT_BYTES, Self::WHAT)?;
        Ok(Self { context: contained(|| addr2line::Context::from_dwarf(dwarf).ok()) })
    }

    /// Innermost first.
    pub fn frames_at(&mut self, address: u64, names: &mut Names) -> Result<Vec<SourceFrame>> {
        const MAX_INLINED: usize = 128;
        let Some(context) = &self.context else { return Ok(Vec::new()) };
        perfev_core::memory::probe(Self::UNIT_BYTES, Self::WHAT)?;
        let frames = contained(|| {
            let mut found = context.find_frames(address).skip_all_loads().ok()?;
            let frames = std::iter::from_fn(|| found.next().ok()?).take(MAX_INLINED).map(|frame| {
                let function = frame.function.as_ref().map_or(&[][..], |function| function.name.bytes());
                let location = frame.location.as_ref();
                Ok(SourceFrame {
                    function: names.intern(&super::demangle::demangle(function))?,
                    source: names.intern(location.and_then(|at| at.file).unwrap_or_default().as_bytes())?,
                    line: location.and_then(|at| at.line).unwrap_or(0),
                })
            });
            Some(frames.collect())
        });
        frames.unwrap_or(Ok(Vec::new()))
    }
}

/// A panic over malformed DWARF must cost only that file's lines.
#[cfg(feature = "lines")]
fn contained<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok()?
}
