//! Fork, hold, and exec.

use super::signals::{SignalMask, signal_set};
use super::{Descriptors, Fd, Kernel, SysResult, check, epoch, errno, restart};
use perfev_core::error::Errno;
use std::ffi::{CString, c_char};
use std::os::fd::RawFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::*};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

#[derive(Default)]
pub struct Program {
    /// Not empty.
    pub argv: Vec<CString>,
    pub env: Option<Vec<CString>>,
    pub dir: Option<CString>,
    pub stdio: [Option<RawFd>; 3],
    pub death_signal: i32,
}

/// What a child was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpawnStep {
    Streams,
    Folder,
    Exec,
}

pub struct Child {
    pub pid: i32,
    /// One byte lets the child go on. It answers with a failure, or by closing its end as it execs.
    channel: Option<Fd>,
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// Keeps two spawns apart: a held child with a copy of another's end of its channel would hide that one's
/// exec. It holds the owner's epoch, so a lock that was taken before a fork is free in the child.
struct SpawnLock;
static SPAWNING_IN: AtomicU32 = AtomicU32::new(0);

impl SpawnLock {
    fn take() -> Self {
        while SPAWNING_IN.swap(epoch(), Acquire) == epoch() {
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

impl Child {
    pub fn spawn(program: &Program, descriptors: &Arc<Descriptors>) -> SysResult<Self> {
        let (argv, env) = (pointers(&program.argv), program.env.as_deref().map(pointers));
        // Copies above 2, so that one stream cannot replace another before that one is in place.
        let mut streams = [None, None, None];
        for (copy, stream) in streams.iter_mut().zip(program.stdio) {
            *copy = stream.map(|fd| descriptors.duplicate(fd)).transpose()?;
        }
        let _lock = SpawnLock::take();
        let mut ends = [0; 2];
        // SAFETY: `ends` has room for two descriptors.
        check(unsafe {
            libc::socketpair(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0, ends.as_mut_ptr())
        })?;
        let [ours, theirs] = ends.map(|raw| descriptors.adopt(raw));
        let theirs = if theirs.raw() < 3 { descriptors.duplicate(theirs.raw())? } else { theirs };
        // None of the host's handlers may run in the child.
        let _mask = SignalMask::block_all_but(&[]);
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        match check(unsafe { libc::fork() })? {
            // SAFETY: this is the child, and both arrays end with a null pointer.
            0 => unsafe { run_child(program, &argv, env.as_deref(), &streams, [&ours, &theirs]) },
            pid => Ok(Self { pid, channel: Some(ours) }),
        }
    }

    pub fn is_held(&self) -> bool {
        self.channel.is_some()
    }

    /// Lets the child exec, and waits until it has.
    pub fn release(&mut self) -> Result<(), (SpawnStep, Errno)> {
        let Some(channel) = self.channel.take() else { return Ok(()) };
        let mut answer = [0; 8];
        let answered = channel.write(&[1], None).and_then(|_| channel.read(&mut answer, None));
        let [step, _, _, _, errno @ ..] = answer;
        let step = [SpawnStep::Streams, SpawnStep::Folder]
            .get(usize::from(step))
            .copied()
            .unwrap_or(SpawnStep::Exec);
        match answered {
            Ok(0) => Ok(()),
            Ok(_) => Err((step, i32::from_ne_bytes(errno))),
            Err(_) => Err((SpawnStep::Exec, libc::ESRCH)),
        }
    }

    pub fn signal(&self, signal: i32) -> SysResult<()> {
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::kill(self.pid, signal) }).map(drop)
    }

    /// Its wait status, once it has ended.
    pub fn reap(&self, block: bool) -> SysResult<Option<i32>> {
        let mut status = 0;
        let reaped = restart(|| {
            // SAFETY: `status` outlives the call.
            check(unsafe { libc::waitpid(self.pid, &raw mut status, if block { 0 } else { libc::WNOHANG }) })
        })?;
        Ok((reaped != 0).then_some(status))
    }
}

/// # Safety
/// Only for the child of a fork, with null-terminated `argv` and `env`. It must not allocate or take a lock.
unsafe fn run_child(
    program: &Program,
    argv: &[*const c_char],
    env: Option<&[*const c_char]>,
    streams: &[Option<Fd>; 3],
    [parents_end, channel]: [&Fd; 2],
) -> ! {
    const LAST_SIGNAL: i32 = 64;
    const CANNOT_RUN: i32 = 127;
    // SAFETY: every pointer is to a live local or to the caller's strings, and this is the only thread.
    unsafe {
        libc::close(parents_end.raw());
        for signal in 1..=LAST_SIGNAL {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, ptr::null(), &raw mut action) == 0
                && action.sa_sigaction > libc::SIG_IGN
            {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &signal_set(&[], false), ptr::null_mut());
        libc::prctl(libc::PR_SET_PDEATHSIG, program.death_signal as libc::c_ulong);
        let mut go = 0u8;
        if restart(|| check(libc::read(channel.raw(), (&raw mut go).cast(), 1))) != Ok(1) {
            libc::_exit(CANNOT_RUN);
        }
        let step = if !(0..)
            .zip(streams)
            .all(|(to, from)| from.as_ref().is_none_or(|fd| libc::dup2(fd.raw(), to) >= 0))
        {
            SpawnStep::Streams
        } else if program.dir.as_ref().is_some_and(|dir| libc::chdir(dir.as_ptr()) < 0) {
            SpawnStep::Folder
        } else {
            if let Some(env) = env {
                environ = env.as_ptr();
            }
            libc::execvp(argv[0], argv.as_ptr());
            SpawnStep::Exec
        };
        let answer = [step as i32, errno()];
        libc::send(channel.raw(), answer.as_ptr().cast(), size_of_val(&answer), libc::MSG_NOSIGNAL);
        libc::_exit(CANNOT_RUN)
    }
}
