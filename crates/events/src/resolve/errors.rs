//! Errors that several kinds of name share.

use crate::spec::syntax::Word;
use perfev_core::abi::{PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_MEMORY, PERFEV_REASON_UNKNOWN_EVENT};
use perfev_core::error::{Error, quote};

/// The events of the `msr` PMU. The kernel lists only those whose register the CPU has.
const MSR_EVENTS: [&str; 8] =
    ["tsc", "aperf", "mperf", "pperf", "smi", "ptsc", "irperf", "cpu_thermal_margin"];

/// The error for a word that names no `what`, such as "event".
pub fn unknown(what: &str, word: &Word<'_>, hint: String) -> Error {
    let message = format!("there is no {what} named {}", quote(word.text));
    Error::new(PERFEV_REASON_UNKNOWN_EVENT, libc::ENOENT, message).with_hint(hint).at(&word.span)
}

/// The error for a name that was not found, if it is one that the `msr` PMU has on other CPUs.
pub fn absent_msr(name: &Word<'_>) -> Option<Error> {
    let known = MSR_EVENTS.iter().find(|known| known.eq_ignore_ascii_case(name.text))?;
    let message =
        format!("this CPU does not have the register behind msr/{known}/, or a hypervisor hides it");
    let error = Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, message);
    Some(error.with_hint("`perfev list 'msr/*'` shows those that it has").at(&name.span))
}

/// Whether memory ran out. Such an error says nothing about a name, and must reach the caller as it is.
pub fn is_out_of_memory(error: &Error) -> bool {
    error.reason == PERFEV_REASON_NO_MEMORY
}
