//! The crates perf-event2 and perf-event-open as contenders, each used in its fastest way. The structs are
//! those of bench.h.

mod event2;
mod event_open;

use std::ffi::c_char;

const CPUS: [usize; 2] = [0, 1];
const RING_BYTES: usize = 512 << 10;
const STACK_BYTES: u32 = 8192;
const REGS_MASK: u64 = 0xff0fff;
const CALL_CHAIN: i32 = 1;
const STACK: i32 = 2;
const PAYLOAD: i32 = 3;
const RECORD_SAMPLE: u8 = 9;

#[repr(C)]
struct Sink {
    samples: u64,
    lost: u64,
    sum: u64,
}

#[repr(C)]
struct Sample {
    ip: u64,
    time: u64,
    pid: u32,
    tid: u32,
    cpu: u32,
    n_callchain: u32,
    n_stack: u32,
    callchain: *const u64,
    regs: *const u64,
    stack: *const u8,
}

#[repr(C)]
struct Sampling {
    tid: i32,
    format: i32,
    is_ordered: i32,
    tracepoint: u64,
}

type RawFn = extern "C" fn(&mut Sink, *const u8);
type SampleFn = extern "C" fn(&mut Sink, &Sample);

#[repr(C)]
struct Contender<Group, Rings> {
    name: *const c_char,
    open: extern "C" fn(i32, *const i32, i32) -> Box<Group>,
    read: extern "C" fn(&mut Group) -> u64,
    enable: extern "C" fn(&mut Group, i32),
    close: extern "C" fn(Box<Group>),
    resolve: Option<extern "C" fn(*const c_char, i32) -> i64>,
    open_rings: extern "C" fn(&Sampling) -> Box<Rings>,
    drain_raw: extern "C" fn(&mut Rings, RawFn, &mut Sink),
    drain_decoded: extern "C" fn(&mut Rings, SampleFn, &mut Sink),
    consume: extern "C" fn(&mut Rings, SampleFn, &mut Sink),
    close_rings: extern "C" fn(Box<Rings>),
}

// SAFETY: the one pointer is to a string literal.
unsafe impl<Group, Rings> Sync for Contender<Group, Rings> {}

extern "C" fn close<T>(_: Box<T>) {}

fn threads<'a>(tids: *const i32, count: i32) -> &'a [i32] {
    // SAFETY: the benchmark passes an array and its length, which outlive the call.
    unsafe { std::slice::from_raw_parts(tids, count as usize) }
}

/// Sleeps and drains until the target is gone.
fn until_hangup(fds: [i32; 2], mut drain: impl FnMut()) {
    let mut entries = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    while entries[0].revents & libc::POLLHUP == 0 {
        // SAFETY: `entries` has two elements.
        unsafe { libc::poll(entries.as_mut_ptr(), 2, -1) };
        drain();
    }
}
