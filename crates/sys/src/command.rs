//! A child process that is held before exec, so that events can be opened on it first.

use crate::clock::Deadline;
use crate::descriptors::Descriptors;
use crate::kernel::Helper;
use crate::signals::LAST_SIGNAL;
use crate::spawn::{Child, Program, SpawnFailure, SpawnStep};
use crate::wake::wait_readable;
use perfev_core::abi::PERFEV_REASON_EXEC;
use perfev_core::error::{Error, OsError, Result, quote};
use perfev_core::lock::Mutex;
use std::sync::Arc;

/// How often to check whether the child has ended, where there are no pidfds.
const POLL_MS: i32 = 2;

/// A child process that any thread can start, signal or wait for. Dropping it kills and reaps the child.
pub struct Command {
    /// The descriptors that it owns, for a forked child of the host program to close.
    pub descriptors: Arc<Descriptors>,
    /// The child's process id.
    pub pid: i32,
    /// `argv[0]`, quoted for messages.
    name: String,
    /// The working directory, quoted for messages.
    dir: String,
    state: Mutex<State>,
}

/// The child, and whether it has been reaped.
struct State {
    child: Child,
    /// The wait status, or why there is none. Once this is set, the pid may be another process's.
    outcome: Option<Result<i32>>,
}

impl State {
    /// The outcome, which is kept for later calls. `None` if the child has not ended, and `block` is false.
    fn reap(&mut self, block: bool) -> Option<Result<i32>> {
        if self.outcome.is_none() {
            self.outcome = match self.child.reap(block) {
                Ok(None) => None,
                Ok(Some(status)) => Some(Ok(status)),
                Err(errno) => Some(Err(Error::system(errno, "get the command's exit status")
                    .with_hint("the program ignores SIGCHLD, or has reaped this child itself"))),
            };
        }
        self.outcome.clone()
    }
}

impl Command {
    /// Forks a child, which waits for [`Command::start`].
    pub fn spawn(program: &Program) -> Result<Self> {
        let Some(name) = program.argv.first() else {
            return Err(Error::argument("argv is empty"));
        };
        if !(0..=LAST_SIGNAL).contains(&program.death_signal) {
            return Err(Error::argument(format!("death_signal {} is not a signal", program.death_signal)));
        }
        let name = quote(&name.to_string_lossy());
        let dir = quote(&program.dir.as_deref().unwrap_or_default().to_string_lossy());
        let descriptors = Descriptors::real();
        let child = Child::spawn(program, &descriptors).map_err(|errno| match errno {
            libc::EBADF => Error::argument("a descriptor in stdio is not open"),
            _ => Error::system(errno, &format!("start a process for {name}")),
        })?;
        Ok(Self { descriptors, pid: child.pid, name, dir, state: Mutex::new(State { child, outcome: None }) })
    }

    /// Lets the child exec, and returns once it has.
    pub fn start(&self) -> Result<()> {
        let mut state = self.state.lock();
        if !state.child.is_held() {
            return Err(Error::state(libc::EALREADY, format!("{} was already started", self.name)));
        }
        state.child.release().map_err(|failure| self.explain(failure))
    }

    /// The error for a child that did not exec.
    fn explain(&self, SpawnFailure { step, errno }: SpawnFailure) -> Error {
        let detail = match step {
            SpawnStep::Stdio => " with these standard streams".to_owned(),
            SpawnStep::Chdir => format!(" in the folder {}", self.dir),
            SpawnStep::Exec => String::new(),
        };
        let hint = match (step, errno) {
            (SpawnStep::Exec, libc::ENOENT) => "check its name and PATH; write ./NAME for one in this folder",
            (SpawnStep::Exec, libc::EACCES) => {
                "check that it is an executable file; a misspelt name also gives this if PATH has a folder that \
                 you may not search"
            }
            (SpawnStep::Exec, libc::ESRCH) => "it was killed while it was held",
            _ => "",
        };
        let message = format!("cannot run {}{detail}: {}", self.name, OsError(errno));
        Error::new(PERFEV_REASON_EXEC, errno, message).with_hint(hint)
    }

    /// Sends the child a signal. Once it has been reaped, this fails with ESRCH and signals no other process.
    pub fn signal(&self, signal: i32) -> Result<()> {
        let state = self.state.lock();
        let sent = if state.outcome.is_some() { Err(libc::ESRCH) } else { state.child.signal(signal) };
        sent.map_err(|errno| Error::system(errno, &format!("send signal {signal} to {}", self.name)))
    }

    /// Waits for the child to end. Returns its wait status, or `None` at the deadline.
    pub fn wait(&self, deadline: Deadline) -> Result<Option<i32>> {
        let pidfd = self.descriptors.create(Helper::PidFd { pid: self.pid, thread: false }).ok();
        loop {
            if let Some(outcome) = self.state.lock().reap(false) {
                return outcome.map(Some);
            }
            if deadline.passed() {
                return Ok(None);
            }
            let until = if pidfd.is_some() { deadline } else { deadline.min(Deadline::after_ms(POLL_MS)) };
            wait_readable([pidfd.as_ref()], until);
        }
    }

    /// Kills the child unless it has ended, and reaps it.
    pub fn end(&self) {
        let mut state = self.state.lock();
        let has_ended = state.reap(false).is_some();
        if !has_ended && state.child.signal(libc::SIGKILL).is_ok() {
            state.reap(true);
        }
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.end();
    }
}
