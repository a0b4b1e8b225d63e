//! The exports for a command that is held before its exec.

use crate::arguments::{self, create, null, read_struct};
use crate::boundary::{close, guarded, on};
use crate::handles::{Kind, Object};
use perfev_core::abi::{perfev_command, perfev_command_opts};
use perfev_core::error::{Error, Result};
use perfev_sys::command::Command;
use perfev_sys::{Deadline, Program};
use std::ffi::{CStr, CString, c_char, c_int};

// SAFETY: no other type has this kind.
unsafe impl Object for Command {
    const KIND: Kind = Kind::Command;
    const NAME: &'static str = "perfev_command";
    type Handle = perfev_command;

    fn shut_down(&self) -> Result<()> {
        self.end();
        Ok(())
    }

    fn close_in_child(&self) {
        // SAFETY: the object is forgotten next.
        unsafe { self.descriptors.close_all() };
    }
}

/// # Safety
/// `list` is NULL, or is an array of C strings that ends with NULL.
unsafe fn strings(list: *const *const c_char) -> Option<Vec<CString>> {
    // SAFETY: the caller's promise; nothing is read past the NULL.
    let entry = |index: usize| unsafe {
        Some(list.add(index).read_unaligned())
            .filter(|start| !start.is_null())
            .map(|start| CStr::from_ptr(start).to_owned())
    };
    (!list.is_null()).then(|| (0..).map_while(entry).collect())
}

/// Forks a child that waits to run argv, which ends with NULL. argv[0] is looked up in the child's PATH.
/// The child starts with no signal blocked or handled. Close it with perfev_command_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_command_spawn(
    argv: *const *const c_char,
    opts: *const perfev_command_opts,
    out: *mut *mut perfev_command,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            let given = read_struct(opts)?;
            let stdio =
                if given.stdio.is_null() { &[-1; 3] } else { arguments::array(given.stdio, 3, "stdio")? };
            let dir = arguments::optional_bytes(given.dir, "dir")?.map(CString::new).transpose();
            Command::spawn(&Program {
                argv: strings(argv).ok_or_else(|| null("argv"))?,
                env: strings(given.env),
                dir: dir.map_err(|_| Error::argument("dir holds a NUL"))?,
                stdio: std::array::from_fn(|stream| Some(stdio[stream]).filter(|&fd| fd != -1)),
                death_signal: given.death_signal,
            })
        })
    })
}

/// The child's process id.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_command_pid(command: *const perfev_command) -> c_int {
    on(command, |command: &Command| Ok(command.pid))
}

/// Lets the child exec, and returns once it has.
/// Errors: PERFEV_REASON_EXEC with exec's own errno, after which the child exits with 127; -EALREADY.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_command_start(command: *mut perfev_command) -> c_int {
    on(command, |command: &Command| command.start().map(|()| 0))
}

/// Sends the child a signal. Once it has been waited for, this gives -ESRCH, and hits no other process.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_command_signal(command: *mut perfev_command, signal: c_int) -> c_int {
    on(command, |command: &Command| command.signal(signal).map(|()| 0))
}

/// Waits until the child has ended: 1 if it has, 0 at the timeout. If status is not NULL, it then gets
/// waitpid's status, at this and every later call. No other child is ever reaped. A child that is still held
/// does not end, and nothing interrupts this wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_command_wait(
    command: *mut perfev_command,
    timeout_ms: c_int,
    status: *mut c_int,
) -> c_int {
    on(command, |command: &Command| {
        let ended = command.wait(Deadline::after_ms(timeout_ms))?;
        if let Some(ended) = ended.filter(|_| !status.is_null()) {
            // SAFETY: the header's convention for pointers.
            unsafe { status.write_unaligned(ended) };
        }
        Ok(ended.is_some().into())
    })
}

/// Frees the handle. A child that is still held ends without running, one that is running is killed, and
/// either is reaped.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_command_close(command: *mut perfev_command) -> c_int {
    close::<Command>(command)
}
