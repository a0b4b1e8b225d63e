//! From a `perfev_opts` to the engine's [`Options`].

use crate::arguments::{array, optional_text, read_struct};
use ::perfev_monitor::{Clock, Flags, OpenFn, OpenRequest, Options, SampleFields, Scope};
use perfev_core::abi::{self, perfev_host, perfev_opts};
use perfev_core::error::{Error, Result, unknown_bits};
use perfev_core::memory;
use std::ffi::c_void;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// The most that Linux can have.
const MAX_PIDS: usize = 1 << 22;

/// The `ctx` that a C caller gives with a callback.
#[derive(Clone, Copy)]
pub struct Context(*mut c_void);

// SAFETY: the library never follows the pointer, and the header says on which threads each callback gets it.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    pub fn pointer(self) -> *mut c_void {
        self.0
    }
}

/// The content of a `perfev_opts`.
pub struct Given {
    pub options: Options,
    /// Not yet checked, since only `perfev_open` uses it.
    pub host: *const perfev_host,
}

/// # Safety
/// `pointer` is NULL or a valid `perfev_opts`.
pub unsafe fn read(pointer: *const perfev_opts) -> Result<Given> {
    // SAFETY: the caller's promise.
    let given = unsafe { read_struct(pointer) }?;
    let n_pids = given.n_pids as usize;
    if n_pids > MAX_PIDS {
        return Err(Error::limit(format!("n_pids is {n_pids}, and there cannot be more than {MAX_PIDS}")));
    }
    if n_pids == 0 && !given.pids.is_null() {
        return Err(Error::argument("perfev_opts.pids is set, but n_pids is 0")
            .with_hint("set n_pids; to measure the caller, leave pids NULL"));
    }
    unknown_bits("perfev_opts.reserved", given.reserved.into())?;
    let mut options = Options::default();
    // SAFETY: the caller's promise covers what the struct points to.
    unsafe {
        options.pids =
            memory::collect(array(given.pids, n_pids, "pids")?.iter().copied(), "the list of targets")?;
        options.cpus = optional_text(given.cpus, "cpus")?.map(str::to_owned);
        options.cgroup = optional_text(given.cgroup, "cgroup")?.map(str::to_owned);
        options.open_fn = open_fn(&given);
    }
    options.scope = scope(given.scope)?;
    options.clock = clock(given.clock)?;
    options.flags = Flags::from_bits_retain(given.flags);
    options.sample = SampleFields::from_bits_retain(given.sample);
    options.period = given.period;
    options.freq = given.freq;
    options.branch = given.branch;
    options.regs_user = given.regs_user;
    options.regs_intr = given.regs_intr;
    options.queue_bytes = given.queue_bytes;
    options.ring_bytes = given.ring_bytes;
    options.aux_bytes = given.aux_bytes;
    options.stack_bytes = given.stack_bytes;
    options.max_frames = given.max_frames;
    options.latency_ms = given.latency_ms;
    options.hold_ms = given.hold_ms;
    options.signal = given.signal;
    Ok(Given { options, host: given.host })
}

/// # Safety
/// `given.open_fn` must be as the header describes it.
unsafe fn open_fn(given: &perfev_opts) -> Option<OpenFn> {
    let callback = given.open_fn?;
    let context = Context::new(given.open_ctx);
    let open = move |request: &OpenRequest<'_>| {
        let &OpenRequest { attr, pid, cpu, leader_fd, flags, .. } = request;
        // SAFETY: the attr outlives the call.
        match unsafe { callback(context.pointer(), attr.as_ptr().cast(), pid, cpu, leader_fd, flags) } {
            // SAFETY: the header says that the descriptor becomes the library's.
            fd @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
            failure => Err(io::Error::from_raw_os_error(failure.saturating_neg())),
        }
    };
    // SAFETY: the caller's promise.
    Some(unsafe { OpenFn::new(open) })
}

fn scope(scope: u32) -> Result<Scope> {
    match scope {
        abi::PERFEV_SCOPE_THREAD => Ok(Scope::Thread),
        abi::PERFEV_SCOPE_PROCESS => Ok(Scope::Process),
        abi::PERFEV_SCOPE_SYSTEM => Ok(Scope::System),
        abi::PERFEV_SCOPE_CGROUP => Ok(Scope::Cgroup),
        _ => Err(Error::argument(format!("scope {scope} is not a PERFEV_SCOPE_* value"))),
    }
}

fn clock(clock: u32) -> Result<Clock> {
    match clock {
        abi::PERFEV_CLOCK_DEFAULT => Ok(Clock::Default),
        abi::PERFEV_CLOCK_PERF => Ok(Clock::Perf),
        abi::PERFEV_CLOCK_MONOTONIC => Ok(Clock::Monotonic),
        abi::PERFEV_CLOCK_MONOTONIC_RAW => Ok(Clock::MonotonicRaw),
        abi::PERFEV_CLOCK_REALTIME => Ok(Clock::Realtime),
        abi::PERFEV_CLOCK_BOOTTIME => Ok(Clock::Boottime),
        abi::PERFEV_CLOCK_TAI => Ok(Clock::Tai),
        _ => Err(Error::argument("perfev_opts.clock takes a PERFEV_CLOCK_* value, and no clockid_t")),
    }
}
