//! From a sample to its stack: the kernel's call chain, the LBR's, or one that is unwound from the stack's copy.

use crate::input::{Mode, Sample};
use crate::lbr;
use crate::places::{PlaceId, Places, Spaces};
use crate::unwind::{self, Family};
use perfev_core::abi::{
    PERFEV_CONTEXT_KERNEL, PERFEV_CONTEXT_MIN, PERFEV_CONTEXT_USER, PERFEV_STACK_RECORDED, PERFEV_STACK_ROOT,
};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::BRANCH_CALL_STACK;
use perfev_data::file::Source;

/// One entry of a stack.
#[derive(Clone, Copy)]
pub struct Link {
    pub address: u64,
    /// For a return address, that of the byte before. A call may be its function's last instruction.
    pub place: PlaceId,
    pub mode: Mode,
    pub is_return_address: bool,
}

/// What an event's attr says about its stacks.
#[derive(Clone, Copy, Default)]
struct EventStacks {
    regs_mask: u64,
    /// Whether its branch stacks hold the calls that are open, and not the last branches taken.
    has_lbr_calls: bool,
}

/// Makes the stack of one sample at a time. Once warm, it allocates nothing.
pub struct Stacks {
    /// Innermost first.
    pub links: Vec<Link>,
    source: Source,
    /// `None` until the first sample, since a pipe describes itself as it goes.
    family: Option<Option<Family>>,
    /// By event, as of this version of the list.
    events: Vec<EventStacks>,
    events_version: Option<u64>,
    joined_chain: Vec<u64>,
}

impl Stacks {
    pub fn new(source: Source) -> Self {
        Self {
            links: Vec::new(),
            source,
            family: None,
            events: Vec::new(),
            events_version: None,
            joined_chain: Vec::new(),
        }
    }

    fn event(&mut self, index: u32) -> Result<EventStacks> {
        let version = self.source.events.version();
        if self.events_version.replace(version) != Some(version) {
            self.events.clear();
        }
        if index as usize >= self.events.len() {
            let events = self.source.events.lock();
            for event in events.list.iter().take(index.saturating_add(1) as usize).skip(self.events.len()) {
                let mut attrs = event.parts.iter().filter(|part| !part.auxiliary).map(|part| &part.attr);
                let stacks = attrs.next().map_or(EventStacks::default(), |attr| EventStacks {
                    regs_mask: attr.regs_user,
                    has_lbr_calls: attr.branch_sample_type & BRANCH_CALL_STACK != 0,
                });
                memory::push(&mut self.events, stacks, "the report's events")?;
            }
        }
        Ok(self.events.get(index as usize).copied().unwrap_or_default())
    }

    /// Fills in the links, of which there is at least one, and returns why they end: `PERFEV_STACK_*`.
    pub fn walk(&mut self, sample: &Sample<'_>, places: &mut Places) -> Result<u32> {
        let record = sample.record;
        places.machine.time = record.time;
        let spaces = places.spaces_of(record.pid);
        let mode = Mode::of(record.misc);
        let event = self.event(record.event)?;
        let mut chain = sample.callchain;
        if event.has_lbr_calls && !sample.branches.is_empty() {
            lbr::join(record, chain, sample.branches, &mut self.joined_chain)?;
            chain = &self.joined_chain;
        }
        self.links.clear();
        memory::reserve(&mut self.links, chain.len() + unwind::MAX_FRAMES + 2, "a call chain")?;
        follow(chain, mode, spaces, places, &mut self.links)?;
        if self.links.is_empty() && (mode != Mode::User || sample.regs.is_empty()) {
            follow(&[record.ip], mode, spaces, places, &mut self.links)?;
        }

        let mut end = PERFEV_STACK_RECORDED;
        if mode != Mode::Guest
            && !sample.regs.is_empty()
            && !sample.stack.is_empty()
            && let Some(family) = *self.family.get_or_insert_with(|| Family::of(&self.source))
        {
            let recorded =
                self.links.iter().position(|link| link.mode == Mode::User).unwrap_or(self.links.len());
            let unwound = self.links.len();
            end = unwind::walk(family, event.regs_mask, sample, spaces, places, &mut self.links)?;
            // The kernel's chain by frame pointers is not bound by the length of the stack's copy.
            let (old, new) = self.links[recorded..].split_at(unwound - recorded);
            let is_extended =
                old.len() > new.len() && old.iter().zip(new).all(|(old, new)| old.address == new.address);
            if end != PERFEV_STACK_ROOT && is_extended {
                self.links.truncate(unwound);
                end = PERFEV_STACK_RECORDED;
            } else {
                self.links.drain(recorded..unwound);
            }
        }
        if self.links.is_empty() {
            follow(&[record.ip], mode, spaces, places, &mut self.links)?;
        }
        Ok(end)
    }
}

/// Appends the addresses of a call chain. The first of each context is where it was interrupted.
fn follow(
    chain: &[u64],
    mut mode: Mode,
    spaces: Spaces,
    places: &mut Places,
    links: &mut Vec<Link>,
) -> Result<()> {
    let is_guest = mode == Mode::Guest;
    let mut is_return_address = false;
    for &entry in chain {
        if entry < PERFEV_CONTEXT_MIN {
            let place = places.find(spaces, mode, entry.wrapping_sub(is_return_address.into()))?;
            links.push(Link { address: entry, place, mode, is_return_address });
        } else {
            mode = match entry {
                PERFEV_CONTEXT_KERNEL if !is_guest => Mode::Kernel,
                PERFEV_CONTEXT_USER if !is_guest => Mode::User,
                _ => Mode::Guest,
            };
        }
        is_return_address = entry < PERFEV_CONTEXT_MIN;
    }
    Ok(())
}
