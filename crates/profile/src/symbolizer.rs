//! From samples to frames with names.

use crate::input::{Change, Mode, Sample};
use crate::machine::Machine;
use crate::names::Name;
use crate::places::{Detail, Location, Places};
use crate::stacks::Stacks;
use perfev_core::abi::{PERFEV_REPORT_INLINE, PERFEV_REPORT_LINES};
use perfev_core::error::Result;
use perfev_data::file::Source;
use perfev_events::host::Host;
use std::ffi::CStr;

/// One frame of a stack, or what an address belongs to. Text that is unknown is empty.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// In the process. For a caller, it is the return address.
    pub addr: u64,
    /// The distance of `addr` from the symbol's start.
    pub offset: u64,
    /// The offset of `addr` in the file.
    pub file_offset: u64,
    /// The mapping's path.
    pub file: &'a CStr,
    /// The function, demangled.
    pub symbol: &'a CStr,
    /// The source file, if lines were asked for.
    pub source: &'a CStr,
    /// The line in it; 0 if unknown.
    pub line: u32,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
    /// Whether the function was inlined into the next frame's, which has the same address.
    pub is_inlined: bool,
}

/// Follows a stream of records, and names the stacks of its samples.
pub struct Symbolizer {
    pub(crate) places: Places,
    pub(crate) stacks: Stacks,
}

impl Symbolizer {
    /// `flags` are `PERFEV_REPORT_*`.
    pub fn new(source: Source, host: Host, flags: u32) -> Self {
        let detail =
            Detail { inlined: flags & PERFEV_REPORT_INLINE != 0, lines: flags & PERFEV_REPORT_LINES != 0 };
        Self { places: Places::new(Machine::new(&source, host), detail), stacks: Stacks::new(source) }
    }

    /// Follows a record that is not a sample.
    pub fn apply(&mut self, change: &Change<'_>) -> Result<()> {
        self.places.machine.apply(change)
    }

    /// Makes a sample's stack the current one, and returns why it ends: `PERFEV_STACK_*`.
    pub fn walk(&mut self, sample: &Sample<'_>) -> Result<u32> {
        let end = self.stacks.walk(sample, &mut self.places)?;
        for place in self.stacks.links.iter().filter_map(|link| link.place) {
            self.places.name(place)?;
        }
        Ok(end)
    }

    /// The current stack, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.stacks.links.iter().flat_map(move |link| {
            let bare = Frame { addr: link.address, is_kernel: link.mode == Mode::Kernel, ..Frame::default() };
            let named = link.place.into_iter().flat_map(move |place| {
                let found = self.places.get(place);
                // The place is that of the byte before a return address.
                let after = u64::from(link.is_return_address);
                let file_offset =
                    self.places.machine.file_offset(found.at.dso, found.at.position).wrapping_add(after);
                self.places.locations_of(place).iter().map(move |&location| {
                    let location = &self.places.locations[location as usize];
                    let offset = if location.symbol.is_empty() { 0 } else { found.symbol_offset + after };
                    Frame {
                        addr: bare.addr,
                        is_kernel: bare.is_kernel,
                        offset,
                        file_offset,
                        ..self.frame_of(location)
                    }
                })
            });
            named.chain(link.place.is_none().then_some(bare))
        })
    }

    /// The label of each frame of the current stack, outermost first.
    pub(crate) fn labels_from_the_root(&self) -> impl Iterator<Item = Name> {
        self.stacks.links.iter().rev().flat_map(|link| {
            let locations = link.place.map_or(&[][..], |place| self.places.locations_of(place)).iter().rev();
            let labels = locations
                .map(|&location| self.places.locations[location as usize].label(&self.places.machine));
            labels.chain(link.place.is_none().then(Name::default))
        })
    }

    /// A frame that has no address of its own.
    pub(crate) fn frame_of(&self, location: &Location) -> Frame<'_> {
        let Machine { names, dsos, .. } = &self.places.machine;
        Frame {
            file_offset: location.position,
            file: names.get(location.dso.map_or(Name::default(), |dso| dsos.get(dso).path)),
            symbol: names.get(location.symbol),
            source: names.get(location.source),
            line: location.line,
            is_kernel: location.dso.is_some_and(|dso| dsos.get(dso).is_kernel()),
            is_inlined: location.is_inlined,
            ..Frame::default()
        }
    }

    /// What a code or data address of a process belongs to, as of the records so far.
    pub fn resolve(&mut self, pid: i32, addr: u64) -> Result<Frame<'_>> {
        let machine = &mut self.places.machine;
        let Some(at) = machine.locate_anywhere(pid, addr)? else {
            return Ok(Frame { addr, ..Frame::default() });
        };
        let (symbol, offset) = machine.symbol(&at)?.unwrap_or_default();
        let file_offset = machine.file_offset(at.dso, at.position);
        let location = Location { dso: Some(at.dso), symbol, ..Location::default() };
        Ok(Frame { addr, offset, file_offset, ..self.frame_of(&location) })
    }

    /// Empty if it is unknown.
    pub fn name_of_thread(&self, tid: i32) -> &CStr {
        let Machine { names, processes, .. } = &self.places.machine;
        names.get(processes.thread_name(tid).unwrap_or_default())
    }

    /// One of the reasons why names are missing; `None` past the last.
    pub fn warning(&self, index: usize) -> Option<&CStr> {
        self.places.machine.dsos.finder.warnings.get(index)
    }
}
