//! Everything that talks to the kernel, behind safe types.

mod clock;
pub mod command;
mod descriptors;
mod direct;
#[cfg(feature = "fake")]
pub mod fake;
mod fork;
mod kernel;
mod linux;
mod mapping;
mod prefetch;
pub mod process;
mod ring;
mod signals;
mod spawn;
mod thread;
mod user_read;
mod wake;

pub use descriptors::{Descriptors, Fd, FileKind};
pub use fork::{epoch, epoch_if_known};
pub use kernel::{Helper, Ioctl, Kernel, PidCpu};
pub use linux::Linux;
pub use mapping::{Mapping, TimeConversion};
pub use prefetch::{prefetch, prefetch_after};
pub use ring::{AuxArea, OverwriteRing, Ring};
pub use spawn::{Child, Program, SpawnStep};
pub use thread::{spawn_thread, thread_token};
pub use user_read::UserCounter;
pub use wake::{Deadline, EventFd, Poller, Timer, now_ns, wait_readable};

use perfev_core::error::Errno;

pub type SysResult<T> = Result<T, Errno>;

fn errno() -> Errno {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)
}

/// The result of a call that returns a negative number and sets errno.
#[inline(always)]
fn check<T: Default + PartialOrd>(result: T) -> SysResult<T> {
    if result < T::default() { Err(errno()) } else { Ok(result) }
}

/// Repeats a call that a signal handler interrupted.
#[inline(always)]
fn restart<T>(mut call: impl FnMut() -> SysResult<T>) -> SysResult<T> {
    loop {
        match call() {
            Err(libc::EINTR) => {}
            result => return result,
        }
    }
}
