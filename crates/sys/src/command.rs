//! A child process that is held before exec.

use crate::{self as sys, Child, Deadline, Descriptors, Helper, Program, SpawnStep};
use perfev_core::abi::PERFEV_REASON_EXEC;
use perfev_core::error::{Error, OsError, Result, quote};
use perfev_core::lock::Mutex;
use std::sync::Arc;

/// How often to look at the child on a kernel without pidfds.
const POLL_MS: i32 = 2;

pub struct Command {
    pub descriptors: Arc<Descriptors>,
    pub pid: i32,
    name: String,
    dir: String,
    state: Mutex<State>,
}

struct State {
    child: Child,
    /// Once it is reaped, its pid may be someone else's.
    outcome: Option<Result<i32>>,
}

impl State {
    fn reap(&mut self, block: bool) -> Option<Result<i32>> {
        if self.outcome.is_none() {
            self.outcome = self.child.reap(block).transpose().map(|reaped| {
                reaped.map_err(|errno| {
                    Error::system(errno, "get the command's exit status")
                        .with_hint("the program ignores SIGCHLD, or has reaped this child itself")
                })
            });
        }
        self.outcome.clone()
    }

    fn kill(&mut self) {
        if self.reap(false).is_none() && self.child.signal(libc::SIGKILL).is_ok() {
            self.reap(true);
        }
    }
}

impl Command {
    pub fn spawn(program: &Program) -> Result<Self> {
        let name =
            quote(&program.argv.first().ok_or_else(|| Error::argument("argv is empty"))?.to_string_lossy());
        if !(0..=64).contains(&program.death_signal) {
            return Err(Error::argument(format!("death_signal {} is not a signal", program.death_signal)));
        }
        let dir = quote(&program.dir.as_deref().unwrap_or_default().to_string_lossy());
        let descriptors = Descriptors::real();
        let child = Child::spawn(program, &descriptors).map_err(|errno| match errno {
            libc::EBADF => Error::argument("a descriptor in stdio is not open"),
            _ => Error::system(errno, &format!("start a process for {name}")),
        })?;
        Ok(Self { descriptors, pid: child.pid, name, dir, state: Mutex::new(State { child, outcome: None }) })
    }

    pub fn start(&self) -> Result<()> {
        let mut state = self.state.lock();
        if !state.child.is_held() {
            return Err(Error::state(libc::EALREADY, format!("{} was already started", self.name)));
        }
        state.child.release().map_err(|(step, errno)| {
            let (detail, hint) = match (step, errno) {
                (SpawnStep::Streams, _) => (" with these standard streams".to_owned(), ""),
                (SpawnStep::Folder, _) => (format!(" in the folder {}", self.dir), ""),
                (_, libc::ENOENT) => {
                    (String::new(), "check its name and PATH; write ./NAME for one in this folder")
                }
                (_, libc::EACCES) => (String::new(), "check that it is an executable file; a misspelt name also gives this if PATH has a folder that you may not search"),
                (_, libc::ESRCH) => (String::new(), "it was killed while it was held"),
                _ => (String::new(), ""),
            };
            let message = format!("cannot run {}{detail}: {}", self.name, OsError(errno));
            Error::new(PERFEV_REASON_EXEC, errno, message).with_hint(hint)
        })
    }

    pub fn signal(&self, signal: i32) -> Result<()> {
        let state = self.state.lock();
        let sent = if state.outcome.is_some() { Err(libc::ESRCH) } else { state.child.signal(signal) };
        sent.map_err(|errno| Error::system(errno, &format!("send signal {signal} to {}", self.name)))
    }

    /// The wait status, or `None` at the deadline.
    pub fn wait(&self, deadline: Deadline) -> Result<Option<i32>> {
        let exit = self.descriptors.create(Helper::PidFd { pid: self.pid, thread: false }).ok();
        loop {
            if let Some(outcome) = self.state.lock().reap(false) {
                return outcome.map(Some);
            }
            if deadline.passed() {
                return Ok(None);
            }
            let until = if exit.is_some() { deadline } else { deadline.min(Deadline::after_ms(POLL_MS)) };
            sys::wait_readable([exit.as_ref()], until);
        }
    }

    /// Ends the child, if it is still there, and reaps it.
    pub fn end(&self) {
        self.state.lock().kill();
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.end();
    }
}
