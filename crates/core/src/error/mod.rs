//! The one error type: an errno, a stable reason, what failed, and what to do about it.

mod panic;
mod text;

pub use panic::{catch_panic, note_panic_place};
pub use text::{OsError, one_line, quote};

use crate::abi::{
    PERFEV_REASON_ARGUMENT, PERFEV_REASON_FD_LIMIT, PERFEV_REASON_FORMAT, PERFEV_REASON_LIMIT,
    PERFEV_REASON_NO_MEMORY, PERFEV_REASON_STATE, PERFEV_REASON_SYSTEM, PERFEV_REASON_UNSUPPORTED,
};
use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, Range};

/// The result of a call of this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A positive errno value.
pub type Errno = i32;

/// Why a call failed, and what to do about it.
// Boxed, so that a `Result` stays small on the fast paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Detail>);

/// The content of an [`Error`], which `perfev_error` shows to C.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Detail {
    /// The cause, as one of the header's `PERFEV_REASON_*`.
    pub reason: u32,
    /// The kernel's errno, or the nearest to the cause.
    pub errno: Errno,
    /// What failed.
    pub message: Cow<'static, str>,
    /// What to do about it, which may be empty.
    pub hint: Cow<'static, str>,
    /// The bytes of the event string that are at fault, if any.
    pub span: Range<usize>,
    /// The index of the event, or -1.
    pub event: i32,
    /// The CPU, or -1.
    pub cpu: i32,
    /// The thread, or -1.
    pub tid: i32,
}

impl Detail {
    /// A detail that needs no allocation.
    #[doc(hidden)]
    pub const fn fixed(reason: u32, errno: Errno, message: &'static str) -> Self {
        let message = Cow::Borrowed(message);
        Self { reason, errno, message, hint: Cow::Borrowed(""), span: 0..0, event: -1, cpu: -1, tid: -1 }
    }
}

impl Deref for Error {
    type Target = Detail;

    fn deref(&self) -> &Detail {
        &self.0
    }
}

impl fmt::Display for Error {
    /// The message, and the hint in brackets. Control characters are escaped, since event names may hold any.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write_escaped(f, &self.message)?;
        if self.hint.is_empty() {
            return Ok(());
        }
        f.write_str(" (")?;
        text::write_escaped(f, &self.hint)?;
        f.write_str(")")
    }
}

impl std::error::Error for Error {}

/// The constructors are for libperfev's own crates.
#[doc(hidden)]
impl Error {
    /// `reason` is one of `PERFEV_REASON_*`.
    #[cold]
    #[inline(never)]
    pub fn new(reason: u32, errno: Errno, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Detail { message: message.into(), ..Detail::fixed(reason, errno, "") }))
    }

    /// The caller passed something wrong.
    pub fn argument(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_ARGUMENT, libc::EINVAL, message)
    }

    /// The input is past a stated limit.
    pub fn limit(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_LIMIT, libc::E2BIG, message)
    }

    /// A record or a recording is malformed.
    pub fn format(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_FORMAT, libc::EBADMSG, message)
    }

    /// The call does not suit the handle as it is now.
    pub fn state(errno: Errno, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_STATE, errno, message)
    }

    /// `what` follows "there is no memory for".
    pub fn no_memory(what: &str) -> Self {
        Self::new(PERFEV_REASON_NO_MEMORY, libc::ENOMEM, format!("there is no memory for {what}"))
    }

    /// The build lacks this Cargo feature.
    pub fn left_out(feature: &str) -> Self {
        Self::new(
            PERFEV_REASON_UNSUPPORTED,
            libc::EOPNOTSUPP,
            format!("this build of libperfev has no {feature}"),
        )
        .with_hint(format!("build it with the Cargo feature '{feature}', which is on by default"))
    }

    /// A failed system call about which no more is known; `action` follows "cannot".
    #[cold]
    #[inline(never)]
    pub fn system(errno: Errno, action: &str) -> Self {
        let message = format!("cannot {action}: {}", OsError(errno));
        match errno {
            libc::EMFILE | libc::ENFILE => Self::new(PERFEV_REASON_FD_LIMIT, errno, message)
                .with_hint("close other files, or raise the limit with `ulimit -n`"),
            libc::ENOMEM => Self::new(PERFEV_REASON_NO_MEMORY, errno, message),
            _ => Self::new(PERFEV_REASON_SYSTEM, errno, message),
        }
    }

    /// Says what to do about it.
    pub fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Points at a part of the event string, unless a narrower one is already set.
    pub fn at(mut self, span: &Range<usize>) -> Self {
        if self.0.span == (0..0) {
            self.0.span = span.clone();
        }
        self
    }

    /// Names the event.
    pub fn event(mut self, index: usize) -> Self {
        self.0.event = index as i32;
        self
    }

    /// Names the CPU and the thread; -1 is none.
    pub fn on(mut self, cpu: i32, tid: i32) -> Self {
        self.0.cpu = cpu;
        self.0.tid = tid;
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn within(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message).into();
        self
    }
}

/// Refuses flags from a later release.
#[inline]
pub fn unknown_bits(name: &str, bits: u64) -> Result<()> {
    #[cold]
    fn refusal(name: &str, bits: u64) -> Error {
        Error::new(
            PERFEV_REASON_ARGUMENT,
            libc::E2BIG,
            format!("{name} has bits that this release does not know: {bits:#x}"),
        )
    }
    if bits == 0 { Ok(()) } else { Err(refusal(name, bits)) }
}

/// Refuses what a Cargo feature has left out.
#[inline]
pub fn need_feature(is_built: bool, name: &str) -> Result<()> {
    if is_built { Ok(()) } else { Err(Error::left_out(name)) }
}
