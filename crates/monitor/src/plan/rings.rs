//! How large the rings should be, and how small they may get.

use super::{KernelGroup, Options};
use perfev_core::abi::{PERFEV_REASON_RING_SIZE, PERFEV_SAMPLE_REGS_INTR, PERFEV_SAMPLE_STACK_USER};
use perfev_core::error::{Error, Result, quote};
use perfev_data::record::{Layout, MAX_RECORD_BYTES};
use perfev_events::Event;
use perfev_sys::process;

/// Fits the 516 KiB for each CPU that an ordinary user may lock.
const DEFAULT_BYTES: usize = 512 << 10;
const LARGEST_DEFAULT_BYTES: usize = 4 << 20;
/// How many of its largest samples a default ring holds: 6 ms' worth at 10 kHz.
const DEFAULT_SAMPLES: usize = 64;
/// The kernel's default depth, and its context markers.
const USUAL_FRAMES: usize = 127 + 8;
/// Room for the LOST record that the kernel must put ahead of a sample once it has dropped one.
const LOST_RECORD_BYTES: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RingSize {
    pub wanted: usize,
    /// Equal to `wanted` if the caller chose that.
    pub smallest: usize,
    pub aux_wanted: usize,
    pub aux_smallest: usize,
}

fn whole_pages(bytes: usize) -> usize {
    bytes.max(process::page_bytes()).next_power_of_two()
}

impl RingSize {
    pub fn new(events: &[Event], groups: &[KernelGroup], options: &Options) -> Result<Self> {
        let sizes = groups.iter().flat_map(|group| {
            group.members.iter().filter(|member| member.uses_ring).map(|member| {
                let frames = if member.attr.max_stack == 0 {
                    USUAL_FRAMES
                } else {
                    usize::from(member.attr.max_stack) + 8
                };
                (Layout::sample_bytes(&member.attr, frames, group.members.len()), member.event, member.attr)
            })
        });
        // The kernel cuts the stack to fit a record's 16 bits of size, and only then adds these registers.
        const OVERFLOWING: u64 = PERFEV_SAMPLE_STACK_USER | PERFEV_SAMPLE_REGS_INTR;
        let overflowing = sizes.clone().find(|(bytes, _, attr)| {
            *bytes > MAX_RECORD_BYTES && attr.sample_type & OVERFLOWING == OVERFLOWING
        });
        if let Some((bytes, index, attr)) = overflowing {
            let message = format!(
                "a sample of {} takes up to {bytes} bytes, and no record can have more than {MAX_RECORD_BYTES}",
                quote(&events[index].name)
            );
            let hint = format!(
                "beside PERFEV_SAMPLE_REGS_INTR, ask for at most {} bytes of stack",
                (attr.stack_user as usize).saturating_sub(bytes - MAX_RECORD_BYTES)
            );
            return Err(Error::new(PERFEV_REASON_RING_SIZE, libc::EINVAL, message)
                .with_hint(hint)
                .event(index));
        }
        let (sample_bytes, index) =
            sizes.map(|(bytes, index, _)| (bytes.min(MAX_RECORD_BYTES), index)).max().unwrap_or_default();
        let needed = whole_pages(sample_bytes + LOST_RECORD_BYTES);
        let too_small = |what: &str, has: usize, needs: usize| {
            let message = format!(
                "a sample of {} takes up to {sample_bytes} bytes, and would never fit a {what} of {has}",
                quote(&events[index].name)
            );
            let hint = format!("give a {what} of {needs} bytes or more, or ask for less stack");
            Err(Error::new(PERFEV_REASON_RING_SIZE, libc::EINVAL, message).with_hint(hint).event(index))
        };
        let given = whole_pages(options.ring_bytes as usize);
        if options.ring_bytes != 0 && given < needed {
            return too_small("ring", given, needed);
        }
        if options.queue_bytes != 0 && options.queue_bytes < 2 * sample_bytes as u64 {
            return too_small("queue", options.queue_bytes as usize, 2 * sample_bytes);
        }
        let default =
            whole_pages((DEFAULT_SAMPLES * sample_bytes).clamp(DEFAULT_BYTES, LARGEST_DEFAULT_BYTES));
        let (wanted, smallest) = if options.ring_bytes == 0 { (default, needed) } else { (given, given) };
        let given = whole_pages(options.aux_bytes as usize);
        // SPE splits its area in two.
        let (aux_wanted, aux_smallest) =
            if options.aux_bytes == 0 { (DEFAULT_BYTES, 2 * process::page_bytes()) } else { (given, given) };
        Ok(Self { wanted, smallest, aux_wanted, aux_smallest })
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
