//! Each distinct address of code, with what has been found out about it.
//!
//! A profile has millions of frames, but few distinct addresses. So the work on one is done once, and a frame costs
//! one lookup in a cache, which serves unwinding and naming alike.

use crate::dsos::DsoId;
use crate::input::Mode;
use crate::interner::Interner;
use crate::machine::{AddrLocation, Machine};
use crate::names::Name;
use crate::processes::KERNEL;
use crate::unwind::Rule;
use perfev_core::abi::PERFEV_STACK_NO_RULE;
use perfev_core::error::Result;
use perfev_core::memory;
use std::ops::Range;

const CACHE_BITS: u32 = 14;
const WHAT: &str = "the report's addresses";

/// An index into [`Places`]; `None` where nothing is mapped.
pub type PlaceId = Option<u32>;
/// An index into [`Places::locations`].
pub type LocationId = u32;

/// What stacks and totals tell apart: a function, or a line in one. Code without a name is told by its position.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub dso: Option<DsoId>,
    pub symbol: Name,
    /// 0 if there is a symbol.
    pub position: u64,
    pub source: Name,
    pub line: u32,
    pub is_inlined: bool,
}

impl Location {
    /// The same without its line.
    pub fn function(&self) -> Self {
        Self { source: Name::default(), line: 0, ..*self }
    }

    /// Its symbol, or without one its file's short name. Empty where nothing is mapped.
    pub fn label(&self, machine: &Machine) -> Name {
        self.dso
            .filter(|_| self.symbol.is_empty())
            .map_or(self.symbol, |dso| machine.dsos.get(dso).short_name)
    }
}

/// How much is asked of the debug information.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub inlined: bool,
    pub lines: bool,
}

/// One address in one DSO.
pub struct Place {
    pub at: AddrLocation,
    /// The distance from its symbol's start.
    pub symbol_offset: u64,
    /// Its part of `Places::location_lists`; empty until it has been named.
    locations: Range<u32>,
    rule: Option<Rule>,
}

/// An entry of the cache.
#[derive(Clone, Copy, Default)]
struct Cached {
    /// That of the address space. An empty one has 0, and so agrees with an entry that was never filled.
    version: u64,
    address: u64,
    place: PlaceId,
}

/// The address spaces that one sample's addresses are in.
#[derive(Clone, Copy)]
pub struct Spaces {
    pid: i32,
    user_version: u64,
    kernel_version: u64,
}

/// A machine, and the addresses that its samples have had.
pub struct Places {
    pub machine: Machine,
    pub locations: Interner<Location, Location>,
    detail: Detail,
    /// By DSO, position and JIT symbol.
    places: Interner<(DsoId, u64, Name), Place>,
    location_lists: Vec<LocationId>,
    /// Direct-mapped, and empty until the first lookup.
    cache: Vec<Cached>,
}

impl Places {
    pub fn new(machine: Machine, detail: Detail) -> Self {
        Self {
            machine,
            locations: Interner::default(),
            detail,
            places: Interner::default(),
            location_lists: Vec::new(),
            cache: Vec::new(),
        }
    }

    /// They hold until the next change.
    pub fn spaces_of(&self, pid: i32) -> Spaces {
        let processes = &self.machine.processes;
        Spaces { pid, user_version: processes.version(pid), kernel_version: processes.version(KERNEL) }
    }

    #[inline]
    pub fn get(&self, place: u32) -> &Place {
        &self.places[place as usize]
    }

    #[inline]
    pub fn find(&mut self, spaces: Spaces, mode: Mode, address: u64) -> Result<PlaceId> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let (pid, version) = match mode {
            Mode::User => (spaces.pid, spaces.user_version),
            Mode::Kernel => (KERNEL, spaces.kernel_version),
            Mode::Guest => return Ok(None),
        };
        let slot = ((address ^ version << 40).wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS)) as usize;
        match self.cache.get(slot) {
            Some(cached) if cached.address == address && cached.version == version => Ok(cached.place),
            _ => self.find_and_cache(pid, slot, Cached { version, address, place: None }),
        }
    }

    #[inline(never)]
    fn find_and_cache(&mut self, pid: i32, slot: usize, mut entry: Cached) -> Result<PlaceId> {
        if self.cache.is_empty() {
            self.cache = memory::collect(std::iter::repeat_n(Cached::default(), 1 << CACHE_BITS), WHAT)?;
        }
        let found = self.machine.locate(pid, entry.address)?;
        if let Some(at) = found {
            let key = (at.dso, at.position, at.jit_symbol.unwrap_or_default().0);
            let new = || Place { at, symbol_offset: 0, locations: 0..0, rule: None };
            entry.place = Some(self.places.find_or_add(key, new)?);
        }
        if !found.is_some_and(|at| at.may_change) {
            self.cache[slot] = entry;
        }
        Ok(entry.place)
    }

    /// The functions at a place that has been named, innermost first. All but the last are inlined.
    #[inline]
    pub fn locations_of(&self, place: u32) -> &[LocationId] {
        let Range { start, end } = self.get(place).locations;
        &self.location_lists[start as usize..end as usize]
    }

    /// Finds the functions at a place, unless that has been done.
    #[inline]
    pub fn name(&mut self, place: u32) -> Result<()> {
        if self.get(place).locations.is_empty() { self.name_anew(place) } else { Ok(()) }
    }

    pub fn intern(&mut self, location: Location) -> Result<LocationId> {
        self.locations.find_or_add(location, || location)
    }

    #[inline(never)]
    fn name_anew(&mut self, place: u32) -> Result<()> {
        let at = self.get(place).at;
        let Detail { inlined, lines } = self.detail;
        let (symbol, symbol_offset) = self.machine.symbol(&at)?.unwrap_or_default();
        let mut frames = Vec::new();
        if inlined || lines {
            frames = self.machine.dsos.source_frames(at.dso, at.position, &mut self.machine.names)?;
        }
        // Without the inlined functions, the line is still that of the innermost, as in perf.
        frames.resize(if inlined { frames.len().max(1) } else { 1 }, Default::default());
        let start = self.location_lists.len() as u32;
        for (index, frame) in frames.iter().enumerate() {
            let is_inlined = index + 1 < frames.len();
            let symbol = if is_inlined { frame.function } else { symbol };
            let location = self.intern(Location {
                dso: Some(at.dso),
                symbol,
                position: if symbol.is_empty() { at.position } else { 0 },
                source: if lines { frame.source } else { Name::default() },
                line: if lines { frame.line } else { 0 },
                is_inlined,
            })?;
            memory::push(&mut self.location_lists, location, WHAT)?;
        }
        let place = &mut self.places[place as usize];
        place.symbol_offset = symbol_offset;
        place.locations = start..self.location_lists.len() as u32;
        Ok(())
    }

    /// How to find the caller of the code at a place.
    #[inline]
    pub fn rule(&mut self, place: PlaceId) -> Result<&Rule> {
        const NO_RULE: &Rule = &Rule::Missing(PERFEV_STACK_NO_RULE);
        let Some(place) = place else { return Ok(NO_RULE) };
        let Place { at, rule, .. } = &mut self.places[place as usize];
        if rule.is_none() && self.machine.dsos.get(at.dso).has_offsets() {
            *rule = Some(self.machine.dsos.unwind_rule(at.dso, at.position, &mut self.machine.names)?);
        }
        Ok(rule.as_ref().unwrap_or(NO_RULE))
    }
}
