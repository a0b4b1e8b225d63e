//! Facts about this process, and the system that it runs on.

use crate::clock::{self, NS_PER_SECOND};
use crate::errno::{SysResult, check, errno, errno_of};
use std::ffi::{CStr, CString, c_char};
use std::io::Read;
use std::os::fd::AsRawFd;

/// This process's id.
pub fn id() -> i32 {
    std::process::id() as i32
}

/// The calling thread's id.
pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// Whether the program has more rights than whoever started it, as with set-user-ID or file capabilities.
pub fn is_secure() -> bool {
    /// The auxiliary vector's key, which not every C library's bindings have.
    const AT_SECURE: libc::c_ulong = 23;
    unsafe extern "C" {
        safe fn getauxval(key: libc::c_ulong) -> libc::c_ulong;
    }
    getauxval(AT_SECURE) != 0
}

/// Whether a process or thread has this id. A zombie counts.
pub fn exists(pid: i32) -> bool {
    if pid <= 0 {
        return false;
    }
    // SAFETY: the call takes no pointer. Signal 0 is not sent, only checked.
    let result = unsafe { libc::kill(pid, 0) };
    result == 0 || errno() != libc::ESRCH
}

/// A value from `sysconf`, at least 1.
fn sysconf(name: i32) -> usize {
    // SAFETY: the call takes no pointer.
    let value = unsafe { libc::sysconf(name) };
    value.max(1) as usize
}

/// The size of a page.
pub fn page_bytes() -> usize {
    sysconf(libc::_SC_PAGESIZE)
}

/// How many CPUs the system has, offline ones included.
pub fn configured_cpus() -> usize {
    sysconf(libc::_SC_NPROCESSORS_CONF)
}

/// The time since boot, in clock ticks, which are the unit of a task's start time in procfs.
pub fn uptime_ticks() -> u64 {
    let ns_per_tick = NS_PER_SECOND / sysconf(libc::_SC_CLK_TCK) as u64;
    clock::read_ns(libc::CLOCK_BOOTTIME) / ns_per_tick
}

/// A soft limit, or `u64::MAX` if there is none. It is a macro because C libraries differ in the resource's type.
macro_rules! soft_limit {
    ($resource:expr) => {{
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` outlives the call.
        unsafe { libc::getrlimit($resource, &raw mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY { u64::MAX } else { limit.rlim_cur as _ }
    }};
}

/// The soft `RLIMIT_NOFILE`, or `u64::MAX` if there is none.
pub fn fd_limit() -> u64 {
    soft_limit!(libc::RLIMIT_NOFILE)
}

/// The soft `RLIMIT_MEMLOCK` in bytes, or `u64::MAX` if there is none.
pub fn locked_memory_limit() -> u64 {
    soft_limit!(libc::RLIMIT_MEMLOCK)
}

/// A field of `utsname`, up to its NUL.
fn text(chars: &[c_char]) -> String {
    let bytes: Vec<u8> = chars.iter().map(|c| c.to_ne_bytes()[0]).collect();
    CStr::from_bytes_until_nul(&bytes).map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
}

/// What `uname` says. The names are empty if it fails.
pub struct SystemNames {
    /// The machine's name.
    pub host_name: String,
    /// The kernel's release.
    pub release: String,
    /// Such as `x86_64`.
    pub architecture: String,
}

/// The names of this machine and its kernel.
pub fn system_names() -> SystemNames {
    // SAFETY: zeros are a valid `utsname`.
    let mut names: libc::utsname = unsafe { std::mem::zeroed() };
    // SAFETY: `names` outlives the call.
    unsafe { libc::uname(&raw mut names) };
    SystemNames {
        host_name: text(&names.nodename),
        release: text(&names.release),
        architecture: text(&names.machine),
    }
}

/// A copy of the C string at an address of this process. As for a system call, a bad address gives EFAULT.
pub fn read_c_string(address: u64) -> SysResult<CString> {
    const PATH_MAX: usize = libc::PATH_MAX as usize;
    // The kernel checks the address when it copies into a pipe.
    let (mut reader, writer) = std::io::pipe().map_err(errno_of)?;
    let mut address = usize::try_from(address).map_err(|_| libc::EFAULT)?;
    let mut bytes = Vec::new();
    while bytes.len() < PATH_MAX {
        // No piece crosses into the next page, which may not be mapped.
        let len = PATH_MAX - address % PATH_MAX;
        // SAFETY: only the kernel follows the pointer, and it only reads.
        check(unsafe { libc::syscall(libc::SYS_write, writer.as_raw_fd(), address, len) })?;
        reader.by_ref().take(len as u64).read_to_end(&mut bytes).map_err(errno_of)?;
        if let Ok(text) = CStr::from_bytes_until_nul(&bytes) {
            return Ok(text.to_owned());
        }
        address += len;
    }
    Err(libc::ENAMETOOLONG)
}
