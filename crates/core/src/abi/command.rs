//! Commands
//!
//! A perfev_command is a child process that is held before exec, so that it can be measured from its
//! first instruction: spawn it, open a monitor on its pid with PERFEV_SCOPE_PROCESS and PERFEV_ON_EXEC, and
//! start it. Drain or wait on the monitor, which perfev_interrupt can end, and then wait for the command.
//! Until it starts, the child keeps open whatever descriptors the caller had, those of monitors among them.

use std::ffi::c_char;

/// A child process.
pub struct perfev_command;

/// How to spawn. NULL means all defaults.
#[repr(C)]
pub struct perfev_command_opts {
    pub size: u32,
    /// A signal for the child when the thread that spawned it exits. Default: none.
    pub death_signal: i32,
    /// "NAME=value" strings, ending with NULL. Default: the caller's environment.
    pub env: *const *const c_char,
    /// The working folder. Default: the caller's.
    pub dir: *const c_char,
    /// Three descriptors for its standard input, output and error; -1 leaves one as the caller's.
    pub stdio: *const i32,
}
