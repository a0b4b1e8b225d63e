//! Facts about this process, and the system that it runs on.

use super::{check, errno};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn id() -> i32 {
    std::process::id() as i32
}

pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// Whether a process or thread has this id; a zombie does.
pub fn exists(pid: i32) -> bool {
    // SAFETY: signal 0 is not sent, only checked.
    pid > 0 && (unsafe { libc::kill(pid, 0) } == 0 || errno() != libc::ESRCH)
}

fn configured(name: i32) -> usize {
    // SAFETY: the call takes no pointer.
    (unsafe { libc::sysconf(name) }).max(1) as usize
}

#[inline]
pub fn page_bytes() -> usize {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        KNOWN.store(configured(libc::_SC_PAGESIZE), Relaxed);
    }
    KNOWN.load(Relaxed)
}

pub fn configured_cpus() -> usize {
    configured(libc::_SC_NPROCESSORS_CONF)
}

/// The time since boot, in the unit of a task's start time in procfs.
pub fn uptime_ticks() -> u64 {
    super::clock::read_ns(libc::CLOCK_BOOTTIME) / (1_000_000_000 / configured(libc::_SC_CLK_TCK) as u64)
}

/// A soft limit; `u64::MAX` if there is none.
macro_rules! soft_limit {
    ($resource:expr) => {{
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` outlives the call.
        unsafe { libc::getrlimit($resource, &raw mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY { u64::MAX } else { limit.rlim_cur as _ }
    }};
}

pub fn fd_limit() -> u64 {
    soft_limit!(libc::RLIMIT_NOFILE)
}

pub fn locked_memory_limit() -> u64 {
    soft_limit!(libc::RLIMIT_MEMLOCK)
}

fn text(chars: &[c_char]) -> String {
    let bytes: Vec<u8> = chars.iter().map(|c| c.to_ne_bytes()[0]).collect();
    CStr::from_bytes_until_nul(&bytes).map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
}

/// The host name, the kernel's release, and the architecture.
pub fn system_names() -> [String; 3] {
    // SAFETY: zeros are a valid `utsname`, which outlives the call.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        check(libc::uname(&raw mut names)).map(|_| names)
    };
    names.map_or_else(
        |_| Default::default(),
        |names| [&names.nodename[..], &names.release, &names.machine].map(text),
    )
}
