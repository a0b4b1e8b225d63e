//! Reading a hardware counter without a system call, under the control page's sequence lock.

use crate::errno::SysResult;
use crate::fd::Fd;
use crate::mapping::{Access, ReadOnlyMapping};
use crate::pmc;
use crate::process::page_bytes;
use crate::thread::thread_token;
use crate::time_conversion::TimeConversion;
use perfev_core::Reading;
use perfev_core::uapi::page;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// The capabilities for reading the counter, and for bringing `time_enabled` and `time_running` up to date.
const NEEDED: u64 = page::CAP_USER_RDPMC | page::CAP_USER_TIME;

/// An event's control page, through which the measured thread reads the event's hardware counter.
#[derive(Clone)]
pub struct UserCounter {
    mapping: ReadOnlyMapping,
    /// The [`thread_token`] of the measured thread. The page describes a counter of the CPU that runs that
    /// thread. On another CPU, the same instruction would read something else, or trap.
    thread: usize,
}

impl UserCounter {
    /// Maps an event that measures the calling thread. `None` if this CPU or event never allows such reads.
    pub fn new(fd: &Fd) -> SysResult<Option<Self>> {
        let mapping = ReadOnlyMapping::new(fd.map_ring(page_bytes(), Access::ReadOnly)?);
        let capabilities = mapping.control().load_u64(page::CAPABILITIES);
        if !pmc::SUPPORTED || capabilities & NEEDED != NEEDED {
            return Ok(None);
        }
        Ok(Some(Self { mapping, thread: thread_token() }))
    }

    /// `None` on any thread but the one that called [`UserCounter::new`], or if the event is not on a counter now.
    #[inline(always)]
    pub fn read(&self) -> Option<Reading> {
        // SAFETY: `read_with` only calls this on the measured thread, with a counter that the page grants.
        self.read_with(|index| unsafe { pmc::counter(index) }, pmc::ticks)
    }

    /// The protocol of `struct perf_event_mmap_page`. The two instructions are arguments, for the tests.
    #[inline(always)]
    fn read_with(&self, counter: impl Fn(u32) -> Option<u64>, ticks: impl Fn() -> u64) -> Option<Reading> {
        if self.thread != thread_token() {
            return None;
        }
        let control = self.mapping.control();
        loop {
            // The kernel updates the page on this same CPU, so compiler fences are enough.
            let sequence = control.load_u32(page::LOCK);
            compiler_fence(SeqCst);
            let capabilities = control.load_u64(page::CAPABILITIES);
            // The counter's number plus one, or 0 if the event is not on a counter.
            let index = control.load_u32(page::INDEX);
            if capabilities & NEEDED != NEEDED || index == 0 {
                return None;
            }
            // Sign-extend from `pmc_width` bits. The shifts wrap, so they ignore the fields above it in the word.
            let unused_bits = u64::BITS.wrapping_sub(control.load_u64(page::PMC_WIDTH) as u32);
            let raw = (counter(index - 1)? as i64).wrapping_shl(unused_bits).wrapping_shr(unused_bits);

            // This is `TimeConversion::nanoseconds` in two steps, each of which loads only the fields that it
            // needs. Holding them all at once would take more registers than a leaf function has.
            let mut now = ticks();
            if capabilities & page::CAP_USER_TIME_SHORT != 0 {
                now = TimeConversion::load(control, page::TIME_OFFSET, true).widen(now);
            }
            let since_update = TimeConversion::load(control, page::TIME_OFFSET, false).scale(now);

            let reading = Reading {
                value: control.load_u64(page::OFFSET).wrapping_add(raw as u64),
                enabled: control.load_u64(page::TIME_ENABLED).wrapping_add(since_update),
                running: control.load_u64(page::TIME_RUNNING).wrapping_add(since_update),
                lost: 0,
            };
            compiler_fence(SeqCst);
            if control.load_u32(page::LOCK) == sequence {
                return Some(reading);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mapping::{Mapping, WritableMapping};
    use std::sync::Arc;
    use std::sync::atomic::Ordering::Relaxed;

    /// A 48-bit counter, with a clock of 1.5 ns to a tick.
    fn counter(index: u32, offset: u64) -> UserCounter {
        let mapping = Arc::new(Mapping::anonymous(page_bytes()).unwrap());
        let writable = WritableMapping::new(Arc::clone(&mapping));
        let control = writable.control();
        let width_shift_mult = 48 | 1 << 16 | 3 << 32;
        control.u32_at(page::INDEX).store(index, Relaxed);
        control.u64_at(page::CAPABILITIES).store(NEEDED, Relaxed);
        control.u64_at(page::PMC_WIDTH).store(width_shift_mult, Relaxed);
        control.u64_at(page::OFFSET).store(offset, Relaxed);
        UserCounter { mapping: ReadOnlyMapping::new(mapping), thread: thread_token() }
    }

    #[test]
    fn the_raw_value_is_sign_extended_and_the_times_advance() {
        let reading = counter(1, (1 << 47) - 1).read_with(|_| Some((1 << 47) + 5), || 100);
        assert_eq!(reading, Some(Reading { value: 4, enabled: 150, running: 150, lost: 0 }));
    }

    #[test]
    fn an_event_that_is_off_its_counter_is_not_read() {
        assert_eq!(counter(0, 7).read_with(|_| Some(1), || 0), None);
    }

    #[test]
    fn another_thread_reads_nothing() {
        let counter = counter(1, 7);
        let reader = std::thread::spawn(move || counter.read_with(|_| Some(1), || 0));
        assert_eq!(reader.join().unwrap(), None);
    }
}
