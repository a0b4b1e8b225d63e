//! How large the rings should be, and how small they may get.

use super::groups::{KernelGroup, Member};
use crate::options::{Flags, Options};
use perfev_core::abi::{PERFEV_REASON_RING_SIZE, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_STACK_USER};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::flag;
use perfev_data::record::{Layout, MAX_RECORD_BYTES};
use perfev_events::Event;
use perfev_events::host::PmuKind;
use perfev_sys::process;

/// Fits the 516 KiB for each CPU that an ordinary user may lock.
const DEFAULT_BYTES: usize = 512 << 10;
/// Threads outnumber CPUs, and their rings come out of the same allowance.
const DEFAULT_THREAD_BYTES: usize = 32 << 10;
const LARGEST_DEFAULT_BYTES: usize = 4 << 20;
/// How many of its largest samples a CPU's default ring holds: 6 ms' worth at 10 kHz.
const DEFAULT_SAMPLES: usize = 64;
const DEFAULT_THREAD_SAMPLES: usize = 8;
/// The kernel's default for `kernel.perf_event_max_stack`.
const DEFAULT_FRAMES: usize = 127;
/// The kernel's default for `kernel.perf_event_max_contexts_per_stack`.
const CONTEXT_MARKERS: usize = 8;
/// Room for the LOST record that the kernel must put ahead of a sample once it has dropped one.
const LOST_RECORD_BYTES: usize = 80;

/// The size of each ring and AUX area, in bytes. The smallest equals the wanted size if the caller chose that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RingSize {
    pub wanted: usize,
    pub smallest: usize,
    pub aux_wanted: usize,
    pub aux_smallest: usize,
}

/// The size of a ring that is asked to have this many bytes.
pub fn whole_pages(bytes: usize) -> usize {
    bytes.max(process::page_bytes()).next_power_of_two()
}

fn refusal(events: &[Event], event: usize, sample_bytes: usize, problem: &str, hint: String) -> Error {
    let message =
        format!("a sample of {} takes up to {sample_bytes} bytes, and {problem}", quote(&events[event].name));
    Error::new(PERFEV_REASON_RING_SIZE, libc::EINVAL, message).with_hint(hint).event(event)
}

/// The most that one of a member's samples takes.
fn sample_bytes(events: &[Event], member: &Member, group_size: usize) -> Result<usize> {
    // The kernel cuts the stack to fit a record's 16 bits of size, and only then adds these registers.
    const OVERFLOWING: u64 = PERFEV_SAMPLE_STACK_USER | PERFEV_SAMPLE_REGS_INTR;
    let attr = &member.attr;
    let frames = if attr.max_stack == 0 { DEFAULT_FRAMES } else { usize::from(attr.max_stack) };
    let bytes = Layout::sample_bytes(attr, frames + CONTEXT_MARKERS, group_size);
    if bytes > MAX_RECORD_BYTES && attr.sample_type & OVERFLOWING == OVERFLOWING {
        let fitting_stack = (attr.stack_user as usize).saturating_sub(bytes - MAX_RECORD_BYTES);
        let problem = format!("no record can have more than {MAX_RECORD_BYTES}");
        let hint = format!("beside PERFEV_SAMPLE_REGS_INTR, ask for at most {fitting_stack} bytes of stack");
        return Err(refusal(events, member.event, bytes, &problem, hint));
    }
    Ok(bytes.min(MAX_RECORD_BYTES))
}

impl RingSize {
    /// Refuses a ring or a queue that the largest sample could never fit.
    pub fn new(events: &[Event], groups: &[KernelGroup], options: &Options) -> Result<Self> {
        let mut largest = 0;
        let mut largest_event = 0;
        for group in groups {
            for member in group.members.iter().filter(|member| member.uses_ring) {
                let bytes = sample_bytes(events, member, group.members.len())?;
                if bytes >= largest {
                    largest = bytes;
                    largest_event = member.event;
                }
            }
        }
        let too_small = |what: &str, has: usize, needs: usize| {
            let hint = format!("give a {what} of {needs} bytes or more, or ask for less stack");
            refusal(events, largest_event, largest, &format!("would never fit a {what} of {has}"), hint)
        };
        let needed = whole_pages(largest + LOST_RECORD_BYTES);
        let mut size = Self {
            wanted: whole_pages(if options.has(Flags::RING_PER_THREAD) {
                (DEFAULT_THREAD_SAMPLES * largest).max(DEFAULT_THREAD_BYTES)
            } else {
                (DEFAULT_SAMPLES * largest).clamp(DEFAULT_BYTES, LARGEST_DEFAULT_BYTES)
            }),
            smallest: needed,
            aux_wanted: DEFAULT_BYTES,
            aux_smallest: 2 * process::page_bytes(), // SPE splits its area in two
        };
        if options.ring_bytes != 0 {
            size.wanted = whole_pages(options.ring_bytes as usize);
            size.smallest = size.wanted;
        }
        if options.aux_bytes != 0 {
            size.aux_wanted = whole_pages(options.aux_bytes as usize);
            size.aux_smallest = size.aux_wanted;
        }
        if size.wanted < needed {
            return Err(too_small("ring", size.wanted, needed));
        }
        if options.queue_bytes != 0 && options.queue_bytes < 2 * largest as u64 {
            return Err(too_small("queue", options.queue_bytes as usize, 2 * largest));
        }
        Ok(size)
    }

    /// Whether the rings wake their reader at least for each quarter. An AUX area does so only for each half.
    pub fn wakes_each_quarter(&self, events: &[Event], groups: &[KernelGroup]) -> bool {
        groups.iter().flat_map(|group| &group.members).filter(|member| member.uses_ring).all(|member| {
            let attr = &member.attr;
            let most = if attr.has(flag::WATERMARK) { self.wanted / 4 } else { 1 };
            (1..=most).contains(&(attr.wakeup as usize))
                && events[member.event].parts[member.part].kind != PmuKind::Trace
        })
    }

    /// Halves whatever is a default and can shrink; false if nothing can.
    pub fn shrink(&mut self, has_aux: bool) -> bool {
        let before = *self;
        self.wanted = (self.wanted / 2).max(self.smallest);
        if has_aux {
            self.aux_wanted = (self.aux_wanted / 2).max(self.aux_smallest);
        }
        *self != before
    }
}
