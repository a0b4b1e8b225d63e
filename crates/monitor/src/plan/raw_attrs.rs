//! An attr of the caller's own means what it says: whatever the library changes in one is refused or flagged.

use crate::options::{Flags, Options};
use perfev_core::abi::{PERFEV_EVENT_ATTR_CHANGED, PERFEV_REASON_ARGUMENT};
use perfev_core::error::{Error, Result, quote};
use perfev_core::uapi::{Attr, flag};
use perfev_events::{Class, Event};

/// Whether the event's attr wins over the options.
pub fn is_kept(event: &Event, options: &Options) -> bool {
    event.class == Class::RawAttr && options.has(Flags::KEEP_ATTR)
}

/// An attr's clock; `None` is the kernel's own.
pub fn clock_of(attr: &Attr) -> Option<i32> {
    attr.has(flag::USE_CLOCKID).then_some(attr.clockid)
}

/// Refuses a kept attr that cannot share the monitor's rings as it is. `clock` is that of the rings.
pub fn check_kept(event: &Event, attr: &Attr, options: &Options, clock: Option<i32>) -> Result<()> {
    let (problem, hint) = if clock_of(attr) != clock {
        (
            "its clock",
            "events that share a ring share a clock: give every attr the same, and leave perfev_opts.clock 0",
        )
    } else if attr.has(flag::WRITE_BACKWARD) != options.has(Flags::OVERWRITE) {
        ("write_backward", "it goes together with PERFEV_OVERWRITE: give both, or neither")
    } else if attr.has(flag::INHERIT) && options.has(Flags::RING_PER_THREAD) {
        ("inherit", "PERFEV_RING_PER_THREAD excludes it: call perfev_add_target for each new thread")
    } else {
        return Ok(());
    };
    let message = format!("{} cannot keep {problem}", quote(&event.name));
    Err(Error::new(PERFEV_REASON_ARGUMENT, libc::EINVAL, message).with_hint(hint))
}

/// Flags what the caller asked for in `given` and does not get in `opened`.
pub fn flag_changes(event: &mut Event, given: &Attr, opened: &Attr) {
    let was_cleared = |bit: u64| given.has(bit) && !opened.has(bit);
    let wakeup_of = |attr: &Attr| (attr.has(flag::WATERMARK), attr.wakeup);
    let changes = [
        (was_cleared(flag::INHERIT), "its inherit was cleared: give PERFEV_INHERIT or PERFEV_KEEP_ATTR"),
        (
            was_cleared(flag::ENABLE_ON_EXEC),
            "its enable_on_exec was cleared: give PERFEV_ON_EXEC or PERFEV_KEEP_ATTR",
        ),
        (was_cleared(flag::WRITE_BACKWARD), "its write_backward was cleared: give PERFEV_OVERWRITE"),
        (
            given.has(flag::USE_CLOCKID) && clock_of(given) != clock_of(opened),
            "its clock was replaced: set perfev_opts.clock, or give PERFEV_KEEP_ATTR",
        ),
        (
            given.wakeup != 0
                && wakeup_of(given) != wakeup_of(opened)
                && (given.wakeup, opened.wakeup) != (1, 1),
            "its wake-up was replaced: give PERFEV_WAKE_EACH or PERFEV_KEEP_ATTR",
        ),
    ];
    for (has_changed, note) in changes {
        if has_changed {
            event.compromise(PERFEV_EVENT_ATTR_CHANGED, note);
        }
    }
}
