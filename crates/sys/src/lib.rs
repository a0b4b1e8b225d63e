//! libperfev's system calls, behind safe types.
//!
//! - [`Descriptors`] opens events and other descriptors for one handle, and [`Fd`] owns each of them.
//! - [`Ring`], [`OverwriteRing`] and [`AuxArea`] read what the kernel writes to an event's mappings.
//! - [`UserCounter`] reads a hardware counter without a system call.
//! - [`EventFd`], [`Timer`] and [`Poller`] sleep and wake, up to a [`Deadline`].
//! - [`command::Command`] is a child process that is held before exec.
//!
//! ```no_run
//! use perfev_core::uapi::{Attr, SW_TASK_CLOCK, TYPE_SOFTWARE};
//! use perfev_sys::{Descriptors, Ioctl, PidCpu, SysResult};
//!
//! fn main() -> SysResult<()> {
//!     let descriptors = Descriptors::real();
//!     let attr = Attr::new(TYPE_SOFTWARE, SW_TASK_CLOCK);
//!     let event = descriptors.open(&attr, PidCpu::THIS_THREAD, None)?;
//!     event.ioctl(Ioctl::Disable)?;
//!     let mut count = [0; 8];
//!     event.read(&mut count, None)?;
//!     println!("{} ns", u64::from_ne_bytes(count));
//!     Ok(())
//! }
//! ```
//!
//! This crate is internal to libperfev, and may change in any release.

mod aux_area;
mod clock;
pub mod command;
mod control_page;
mod descriptors;
mod direct;
mod errno;
mod exec;
#[cfg(feature = "fake")]
pub mod fake;
mod fd;
mod fork;
mod kernel;
mod linux;
mod mapping;
mod mount;
mod open_fn;
mod overwrite_ring;
mod pmc;
mod prefetch;
pub mod process;
mod ring;
mod signals;
mod spawn;
mod thread;
mod time_conversion;
mod user_read;
mod wake;

pub use aux_area::AuxArea;
pub use clock::{Deadline, now_ns, read_ns, tsc_hz, wall_time};
pub use descriptors::{Descriptors, SoleReader};
pub use errno::{SysResult, keeping_errno};
pub use fd::{Fd, FileKind};
pub use fork::{epoch, epoch_if_known};
pub use kernel::{Helper, Ioctl, PidCpu};
pub use mount::mount_detached;
pub use open_fn::{OpenFn, OpenRequest};
pub use overwrite_ring::OverwriteRing;
pub use prefetch::{prefetch, prefetch_after, prefetch_ahead};
pub use ring::Ring;
pub use spawn::Program;
pub use thread::{is_this_thread, spawn_thread, thread_token};
pub use time_conversion::TimeConversion;
pub use user_read::UserCounter;
pub use wake::{EventFd, Poller, Timer, has_hung_up, wait_readable};
