//! Forking a child that waits before it execs.

use crate::descriptors::{Descriptors, FIRST_AFTER_STDIO};
use crate::errno::{SysResult, check, errno, errno_of, restart};
use crate::exec::Exec;
use crate::fd::Fd;
use crate::fork::epoch;
use crate::signals::{BlockedSignals, LAST_SIGNAL, SignalSet};
use perfev_core::error::Errno;
use std::ffi::CString;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// The exit status of a child that does not exec, as in a shell.
const CANNOT_RUN: i32 = 127;

/// What to run, and how.
#[derive(Default)]
pub struct Program {
    /// The arguments. The first is looked up in the child's PATH, as by `execvp`.
    pub argv: Vec<CString>,
    /// The environment, as `NAME=value` strings. `None` inherits this process's.
    pub env: Option<Vec<CString>>,
    /// The working directory. `None` inherits this process's.
    pub dir: Option<CString>,
    /// The descriptors for stdin, stdout and stderr. `None` inherits this process's.
    pub stdio: [Option<RawFd>; 3],
    /// The signal that the child gets when the spawning thread exits (`PR_SET_PDEATHSIG`), or 0 for none.
    pub death_signal: i32,
}

/// What a child does once it is released, in order.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, IntoBytes, TryFromBytes, Immutable)]
pub(crate) enum SpawnStep {
    /// Moving its standard streams into place.
    Stdio,
    /// Changing its working directory.
    Chdir,
    /// Executing the program.
    Exec,
}

/// Why a child did not exec. The child sends these bytes to its parent.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, IntoBytes, TryFromBytes, Immutable)]
pub(crate) struct SpawnFailure {
    pub step: SpawnStep,
    pub errno: Errno,
}

/// A child process, which is held before exec until [`Child::release`].
pub(crate) struct Child {
    pub pid: i32,
    /// The parent's end of a socket pair, while the child is held. One byte on it releases the child, which
    /// answers with a [`SpawnFailure`], or by closing its end as it execs.
    socket: Option<Fd>,
}

impl Child {
    /// Forks the child. `program.argv` must not be empty.
    pub fn spawn(program: &Program, descriptors: &Arc<Descriptors>) -> SysResult<Self> {
        let mut exec = Exec::new(&program.argv, program.env.as_deref())?;
        // Duplicates above 2, so that moving one stream into place cannot close the source of another.
        let mut stdio = [None, None, None];
        for (duplicate, given) in stdio.iter_mut().zip(program.stdio) {
            if let Some(fd) = given {
                *duplicate = Some(descriptors.duplicate(fd)?);
            }
        }
        // The lock is declared first, so that it is held until `childs_end` is closed.
        let _lock = SpawnLock::take();
        let (parents_end, childs_end) = UnixStream::pair().map_err(errno_of)?;
        let parents_end = adopt_above_stdio(parents_end, descriptors)?;
        let childs_end = adopt_above_stdio(childs_end, descriptors)?;
        // None of the host program's signal handlers may run in the child.
        let _blocked = BlockedSignals::new(&SignalSet::all_but(&[]));
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        let pid = check(unsafe { libc::fork() })?;
        if pid == 0 {
            // SAFETY: this is the child. It never returns, so `parents_end` is neither used again nor dropped.
            unsafe {
                libc::close(parents_end.raw());
                run_child(program, &mut exec, &stdio, childs_end.raw());
            }
        }
        Ok(Self { pid, socket: Some(parents_end) })
    }

    /// Whether the child has yet to be released.
    pub fn is_held(&self) -> bool {
        self.socket.is_some()
    }

    /// Lets the child exec, and waits until it has. The errno is ESRCH if it died while it was held.
    pub fn release(&mut self) -> Result<(), SpawnFailure> {
        const DIED: SpawnFailure = SpawnFailure { step: SpawnStep::Exec, errno: libc::ESRCH };
        let Some(socket) = self.socket.take() else { return Ok(()) };
        socket.write(&[1], None).map_err(|_| DIED)?;
        let mut answer = [0; size_of::<SpawnFailure>()];
        match socket.read(&mut answer, None) {
            Ok(0) => Ok(()),
            Ok(_) => Err(SpawnFailure::try_read_from_bytes(&answer).unwrap_or(DIED)),
            Err(_) => Err(DIED),
        }
    }

    /// Sends a signal. Once the child is reaped, its pid may be another process's.
    pub fn signal(&self, signal: i32) -> SysResult<()> {
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::kill(self.pid, signal) })?;
        Ok(())
    }

    /// Reaps the child and returns its wait status. `None` if it has not ended, and `block` is false.
    pub fn reap(&self, block: bool) -> SysResult<Option<i32>> {
        let options = if block { 0 } else { libc::WNOHANG };
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let reaped = restart(|| check(unsafe { libc::waitpid(self.pid, &raw mut status, options) }))?;
        Ok(if reaped == 0 { None } else { Some(status) })
    }
}

/// Adds a socket to `descriptors`, and moves it off 0, 1 and 2, which are free if the host program has closed
/// them. There, the child's `dup2` would replace it, or the host's next `printf` would release the child.
fn adopt_above_stdio(socket: UnixStream, descriptors: &Arc<Descriptors>) -> SysResult<Fd> {
    let fd = Fd::new(socket.into(), descriptors);
    if fd.raw() < FIRST_AFTER_STDIO { descriptors.duplicate(fd.raw()) } else { Ok(fd) }
}

/// Allows one spawn at a time. Otherwise a held child could inherit the child's end of another spawn's socket
/// pair, and keep it open, so that the parent would not see that other child exec.
struct SpawnLock;

/// The [`epoch`] of the process that holds the [`SpawnLock`], or 0. A forked child has another epoch, so it
/// finds the lock free even if it was held at the fork.
static SPAWNING_IN: AtomicU32 = AtomicU32::new(0);

impl SpawnLock {
    fn take() -> Self {
        let this_process = epoch();
        while SPAWNING_IN.swap(this_process, Acquire) == this_process {
            std::thread::yield_now();
        }
        Self
    }
}

impl Drop for SpawnLock {
    fn drop(&mut self) {
        SPAWNING_IN.store(0, Release);
    }
}

/// Waits to be released, and then execs or reports why it cannot. It must not allocate or take a lock.
///
/// # Safety
/// Only for the child of a fork.
unsafe fn run_child(program: &Program, exec: &mut Exec<'_>, stdio: &[Option<Fd>; 3], socket: RawFd) -> ! {
    reset_signals();
    // SAFETY: this option takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, program.death_signal as libc::c_ulong) };

    let mut byte = 0u8;
    // SAFETY: `byte` is writable for one byte.
    let received = restart(|| check(unsafe { libc::read(socket, (&raw mut byte).cast(), 1) }));
    if received == Ok(1) {
        // SAFETY: the caller's promise.
        let failure = unsafe { set_up_and_exec(program, exec, stdio) };
        let answer = failure.as_bytes();
        // SAFETY: `answer` is readable for its length.
        unsafe { libc::send(socket, answer.as_ptr().cast(), answer.len(), libc::MSG_NOSIGNAL) };
    }
    // SAFETY: `_exit` runs none of the host program's exit handlers.
    unsafe { libc::_exit(CANNOT_RUN) }
}

/// Removes every signal handler, and then unblocks every signal. Ignored signals stay ignored, as across exec.
fn reset_signals() {
    for signal in 1..=LAST_SIGNAL {
        // SAFETY: zeros are a valid `sigaction`, which outlives the call. No handler is installed.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            let is_known = libc::sigaction(signal, ptr::null(), &raw mut action) == 0;
            if is_known && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }
    SignalSet::empty().set_as_mask();
}

/// Takes each [`SpawnStep`]. It only returns if one fails.
///
/// # Safety
/// Only for the child of a fork.
unsafe fn set_up_and_exec(program: &Program, exec: &mut Exec<'_>, stdio: &[Option<Fd>; 3]) -> SpawnFailure {
    for (target, source) in (0..).zip(stdio) {
        let Some(source) = source else { continue };
        // SAFETY: nothing in the child uses the descriptor that this replaces.
        if unsafe { libc::dup2(source.raw(), target) } < 0 {
            return SpawnFailure { step: SpawnStep::Stdio, errno: errno() };
        }
    }
    if let Some(dir) = &program.dir {
        // SAFETY: `dir` is a C string.
        if unsafe { libc::chdir(dir.as_ptr()) } < 0 {
            return SpawnFailure { step: SpawnStep::Chdir, errno: errno() };
        }
    }
    // SAFETY: the child has no other thread.
    SpawnFailure { step: SpawnStep::Exec, errno: unsafe { exec.run() } }
}
