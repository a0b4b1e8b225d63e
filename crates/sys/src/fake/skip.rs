//! How a Rust test says that this machine lacks what it needs.

use perfev_core::uapi::{Attr, OPEN_FD_CLOEXEC};
use std::ffi::{c_int, c_long};
use std::io::Write;

/// Says that a test cannot run, past the capture of its output. `PERFEV_MAY_SKIP` lists the needs that may go
/// unmet; if it is not set, any may.
pub fn skip(need: &str, why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("skip {test}: [{need}] {why}\n").as_bytes()).unwrap();
    let allowed = std::env::var("PERFEV_MAY_SKIP").map(|list| list.split(',').any(|one| one == need));
    assert!(allowed.unwrap_or(true), "this skip is not expected here");
}

/// Skips unless this user can open perf events at all. It makes the system call itself, and skips only for a
/// refusal of rights, so that a broken library fails the tests and cannot skip them.
pub fn has_perf_events() -> bool {
    const THIS_THREAD: c_long = 0;
    const ANY_CPU: c_long = -1;
    const NO_GROUP: c_long = -1;
    let attr = Attr::dummy();
    let flags = OPEN_FD_CLOEXEC as c_long;
    // SAFETY: the attr has at least as many bytes as its size says, and outlives the call.
    let fd = unsafe {
        libc::syscall(libc::SYS_perf_event_open, &raw const attr, THIS_THREAD, ANY_CPU, NO_GROUP, flags)
    };
    if fd < 0 {
        let error = std::io::Error::last_os_error();
        assert!(matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::ENOSYS)), "{error}");
        skip("perf-events", &format!("perf_event_open fails: {error}"));
        return false;
    }
    // SAFETY: the descriptor was just opened, and nothing else has it.
    unsafe { libc::close(fd as c_int) };
    true
}
