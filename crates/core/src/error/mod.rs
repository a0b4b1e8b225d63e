//! The one error type: an errno, a stable reason, what failed, and what to do about it.

mod text;

pub use text::{OsError, one_line, quote};

use crate::abi::{
    PERFEV_REASON_ARGUMENT, PERFEV_REASON_FD_LIMIT, PERFEV_REASON_FORMAT, PERFEV_REASON_LIMIT,
    PERFEV_REASON_NO_MEMORY, PERFEV_REASON_PANIC, PERFEV_REASON_STATE, PERFEV_REASON_SYSTEM,
    PERFEV_REASON_UNSUPPORTED,
};
use std::borrow::Cow;
use std::ops::{Deref, Range};

pub type Result<T> = std::result::Result<T, Error>;

/// A positive errno value.
pub type Errno = i32;

/// Boxed, so that a `Result` stays small on the fast paths.
#[derive(Clone, Debug)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug)]
pub struct Detail {
    pub reason: u32,
    pub errno: Errno,
    pub message: Cow<'static, str>,
    pub hint: Cow<'static, str>,
    pub span: Range<usize>,
    pub event: i32,
    pub cpu: i32,
    pub tid: i32,
}

impl Detail {
    pub const fn fixed(reason: u32, errno: Errno, message: &'static str) -> Self {
        let (message, hint) = (Cow::Borrowed(message), Cow::Borrowed(""));
        Self { reason, errno, message, hint, span: 0..0, event: -1, cpu: -1, tid: -1 }
    }
}

impl Deref for Error {
    type Target = Detail;

    fn deref(&self) -> &Detail {
        &self.0
    }
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(reason: u32, errno: Errno, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Detail { message: message.into(), ..Detail::fixed(reason, errno, "") }))
    }

    pub fn argument(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_ARGUMENT, libc::EINVAL, message)
    }

    pub fn limit(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_LIMIT, libc::E2BIG, message)
    }

    pub fn format(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_FORMAT, libc::EBADMSG, message)
    }

    pub fn state(errno: Errno, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(PERFEV_REASON_STATE, errno, message)
    }

    pub fn no_memory(what: &str) -> Self {
        Self::new(PERFEV_REASON_NO_MEMORY, libc::ENOMEM, format!("there is no memory for {what}"))
    }

    pub fn left_out(feature: &str) -> Self {
        Self::new(
            PERFEV_REASON_UNSUPPORTED,
            libc::EOPNOTSUPP,
            format!("this build of libperfev has no {feature}"),
        )
        .with_hint(format!("build it with the Cargo feature '{feature}', which is on by default"))
    }

    pub fn panicked() -> Self {
        Self::new(PERFEV_REASON_PANIC, libc::ENOTRECOVERABLE, "libperfev met a bug of its own")
            .with_hint("close the handle, and please report how this came about")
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

    pub fn event(mut self, index: usize) -> Self {
        self.0.event = index as i32;
        self
    }

    pub fn on(mut self, cpu: i32, tid: i32) -> Self {
        (self.0.cpu, self.0.tid) = (cpu, tid);
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn within(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message).into();
        self
    }
}

/// Refuses flags from a later release.
#[inline(always)]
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
#[inline(always)]
pub fn need_feature(is_built: bool, name: &str) -> Result<()> {
    if is_built { Ok(()) } else { Err(Error::left_out(name)) }
}
