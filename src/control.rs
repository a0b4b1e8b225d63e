//! The exports for descriptors, changing targets, and signal handlers.

use crate::arguments::{OutStruct, array, create, is_array, room};
use crate::boundary::{count, guarded, valid_ref};
use crate::events::EventsObject;
use crate::handles::in_signal_handler;
use crate::opening::{MonitorObject, on_monitor};
use crate::options;
use ::perfev_monitor::{Control, Monitor, Record, SoleReader};
use perfev_core::abi::{
    PERFEV_CONTROL_DISABLE, PERFEV_CONTROL_ENABLE, PERFEV_CONTROL_RATE, PERFEV_CONTROL_SHOTS,
    PERFEV_NO_EVENT, perfev_count, perfev_descriptor, perfev_events, perfev_monitor, perfev_opts,
    perfev_record,
};
use perfev_core::error::Error;
use perfev_sys::{Descriptors, SysResult};
use std::ffi::{c_int, c_void};

/// The kernel's default for `fs.nr_open`, which bounds a process's descriptors.
const MAX_ADOPTED: usize = 1 << 20;

/// Writes up to cap descriptors, in the order of rows, and returns how many there are. They stay the monitor's:
/// read, link, duplicate or pass them on, but do not close or reset them. Ask again once targets or CPUs change.
/// Those of an auxiliary part, such as a dummy that records names and mappings, are among them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_get_descriptors(
    monitor: *mut perfev_monitor,
    out: *mut perfev_descriptor,
    cap: usize,
) -> c_int {
    on_monitor(monitor, |monitor| {
        // SAFETY: the header's convention for pointers.
        let out = unsafe { room(out, cap, "out") }?;
        let all = monitor.descriptors()?;
        for (slot, descriptor) in out.iter_mut().zip(&all) {
            slot.write(*descriptor);
        }
        Ok(count(all.len()))
    })
}

/// Makes a monitor of duplicates of open descriptors, whose attrs the list gives exactly; id is not read. It maps
/// those with PERFEV_DESCRIPTOR_RING, at ring_bytes. Neither this nor its close starts or stops an event. Of all
/// who map a ring, only one may drain it at a time. Without pids, it ends when the descriptors' threads have
/// exited, unless the events are inherited.
/// Errors: PERFEV_REASON_ARGUMENT, also for a read_format that a read contradicts; _LOCK_LIMIT; _LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_adopt(
    events: *const perfev_events,
    descriptors: *const perfev_descriptor,
    n: usize,
    opts: *const perfev_opts,
    out: *mut *mut perfev_monitor,
) -> c_int {
    // SAFETY: the header's convention for pointers, and what it says above of draining.
    guarded(|| unsafe {
        create(out, || {
            let events = valid_ref::<EventsObject>(events)?.object().shared.lock().try_clone()?;
            let given = array(descriptors, n, "descriptors")?;
            if n > MAX_ADOPTED {
                return Err(Error::limit(format!(
                    "n is {n}, and a monitor adopts at most {MAX_ADOPTED} descriptors"
                )));
            }
            let options = options::read(opts)?.options;
            Monitor::adopt_list(Descriptors::real(), events, given, &options, &SoleReader::promise())
                .map(MonitorObject::new)
        })
    })
}

/// Opens the events on one more thread, with the filters, programs, rates and state that all the others were
/// given; 0 is the caller. Not with inheritance, which might count it twice. In a CPU-wide monitor, tid is the
/// number of a CPU instead. Each descriptor's id stays in the events' list for good.
/// Errors: -EEXIST, -ESRCH, and those of perfev_open_events; PERFEV_REASON_STATE if the monitor has ended, or
/// has adopted its descriptors.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_add_target(monitor: *mut perfev_monitor, tid: i32) -> c_int {
    on_monitor(monitor, |monitor| monitor.add_target(tid).map(|()| 0))
}

/// Closes the descriptors of a thread, even one that has exited, or in a CPU-wide monitor those of a CPU. Its
/// records are still delivered, and its counts stay in the totals; by thread, all that were removed share the row
/// of tid -1. A monitor whose last target is removed does not end.
/// Errors: -ESRCH if it is no target.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_remove_target(monitor: *mut perfev_monitor, tid: i32) -> c_int {
    on_monitor(monitor, |monitor| monitor.remove_target(tid).map(|()| 0))
}

/// Does PERFEV_CONTROL_* to an event, or for PERFEV_NO_EVENT to all that it concerns, on a thread: 0 is the
/// caller, and -1 all, those added later included. A CPU-wide monitor takes only -1. It is safe in a signal
/// handler, so it leaves errno and the thread's perfev_error as they are.
/// Errors: -ESRCH if the thread is no target. -EINVAL for a member of a group, unless it is RATE; for RATE or
/// SHOTS on an event that is inherited or does not sample; and for a value that the event cannot have.
/// -EOPNOTSUPP for a period that the samples do not carry, if there is a writer, or the clock is the kernel's
/// own. Such a sample has the period 0 if 64 later changes were made on its thread before it was delivered.
/// -EOPNOTSUPP also for SHOTS on cpu-clock or task-clock under Linux 6.16 and 6.17, which that can hang: use ENABLE.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_control(
    monitor: *mut perfev_monitor,
    event: u32,
    tid: i32,
    what: u32,
    value: u64,
) -> c_int {
    let control = |object: &MonitorObject| -> SysResult<c_int> {
        let what = match what {
            PERFEV_CONTROL_ENABLE => Control::Enable,
            PERFEV_CONTROL_DISABLE => Control::Disable,
            PERFEV_CONTROL_RATE => Control::Rate(value),
            PERFEV_CONTROL_SHOTS => Control::Shots(value),
            _ => return Err(libc::EINVAL),
        };
        let event = (event != PERFEV_NO_EVENT).then_some(event as usize);
        let outcome = object.monitor.control(event, (tid != -1).then_some(tid), what);
        outcome.map(|()| 0).map_err(|error| error.raw_os_error().unwrap_or(libc::EINVAL))
    };
    in_signal_handler(monitor, control).unwrap_or_else(|errno| -errno)
}

/// Moves the oldest record of the caller's own ring into buffer, which is 8-byte aligned, and decodes it into out,
/// whose size the caller has set: 1, or 0 for none. All that out points to is in buffer, so beside the record that
/// needs room for its body and its counts. It is safe in a signal handler, so it leaves errno and the thread's
/// perfev_error as they are. What a drain has taken in is the drain's.
/// Errors: -ENOBUFS if it does not fit, or -EBUSY if the ring is being read; then it stays. -ESRCH if the caller is
/// no target; -EINVAL if it has no ring of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_take(
    monitor: *mut perfev_monitor,
    out: *mut perfev_record,
    buffer: *mut c_void,
    len: usize,
) -> c_int {
    let take = |object: &MonitorObject| -> SysResult<c_int> {
        // SAFETY: the header's convention for pointers.
        let out = unsafe { OutStruct::new(out) }?;
        let start = buffer.cast::<u64>();
        if !is_array(start, len.div_ceil(8)) {
            return Err(libc::EINVAL);
        }
        // SAFETY: the header's convention for pointers, and `is_array`. Each word is written before it is read.
        let words = unsafe { std::slice::from_raw_parts_mut(start, len / 8) };
        object
            .monitor
            .take_with_room(words, |record, room| out.write(&detached(record, room)))
            .map(c_int::from)
    };
    in_signal_handler(monitor, take).unwrap_or_else(|errno| -errno)
}

/// The record's C struct, with its body and its counts copied from the decoder into `room`.
fn detached(record: Record<'_>, room: &mut [u64]) -> perfev_record {
    let mut copy = *record.as_c();
    let body_bytes = record.c_body_bytes();
    let counts_bytes = copy.n_counts as usize * size_of::<perfev_count>();
    let (body, rest) = room.split_at_mut(body_bytes.div_ceil(8));
    let counts = &mut rest[..counts_bytes / 8];
    // SAFETY: the decoder's pointers are valid for these lengths, and the slices above have room for them.
    unsafe {
        if body_bytes != 0 {
            body.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(copy.body.cast(), body_bytes);
            copy.body = body.as_ptr().cast();
        }
        if counts_bytes != 0 {
            counts.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(copy.counts.cast(), counts_bytes);
            copy.counts = counts.as_ptr().cast();
        }
    }
    copy
}
