//! Filters and BPF programs, which go on each of an event's descriptors, now and later.

use super::counters::{Counters, Descriptor};
use crate::plan::groups::Role;
use perfev_core::abi::{
    PERFEV_EVENT_TRACEPOINT, PERFEV_REASON_STATE, PERFEV_REASON_SYNTAX, PERFEV_REASON_UNSUPPORTED,
};
use perfev_core::error::{Error, OsError, Result, quote};
use perfev_events::{Event, Part};
use perfev_sys::{Fd, Ioctl, SysResult};
use std::ffi::CString;
use std::sync::Arc;

/// What a caller attaches to an event.
pub enum Attachment {
    Filter(CString),
    Program(Fd),
}

impl Attachment {
    fn apply(&self, to: &Fd) -> SysResult<u64> {
        to.ioctl(match self {
            Self::Filter(text) => Ioctl::SetFilter(text),
            Self::Program(program) => Ioctl::SetBpf(program.raw()),
        })
    }
}

/// What has been attached so far.
#[derive(Default)]
pub struct Attachments {
    /// Each with its event's index.
    for_each_descriptor: Vec<(usize, Attachment)>,
    /// The descriptors that tracepoints' programs were attached through, which must outlast their CPU or thread.
    program_holders: Vec<Arc<Fd>>,
}

fn belongs_to(descriptor: &Descriptor<'_>, event: usize) -> bool {
    descriptor.plan.role == Role::Events
        && descriptor.member.event == event
        && !descriptor.member.is_auxiliary
}

impl Attachments {
    /// Gives a new descriptor what its event's others have.
    pub fn apply_to(&self, descriptor: &Descriptor<'_>) -> SysResult<()> {
        for (event, attachment) in &self.for_each_descriptor {
            if belongs_to(descriptor, *event) {
                attachment.apply(descriptor.fd)?;
            }
        }
        Ok(())
    }
}

/// Applies a filter or a program to each descriptor of the event at `index`.
pub fn attach(counters: &mut Counters, index: usize, event: &Event, attachment: Attachment) -> Result<()> {
    // The kernel attaches a program to the tracepoint itself, where one copy sees every hit.
    let is_once_enough = matches!(attachment, Attachment::Program(_)) && event.has(PERFEV_EVENT_TRACEPOINT);
    let mut holder = None;
    for (done, descriptor) in
        counters.descriptors().filter(|descriptor| belongs_to(descriptor, index)).enumerate()
    {
        if let Err(errno) = attachment.apply(descriptor.fd) {
            return Err(refusal(&attachment, errno, event, done)
                .event(index)
                .on(descriptor.group.cpu, descriptor.tid));
        }
        if is_once_enough {
            holder = Some(Arc::clone(descriptor.fd));
            break;
        }
    }
    match holder {
        Some(holder) => counters.attachments.program_holders.push(holder),
        None => counters.attachments.for_each_descriptor.push((index, attachment)),
    }
    Ok(())
}

/// `done` descriptors had taken the attachment before this one refused.
fn refusal(attachment: &Attachment, errno: i32, event: &Event, done: usize) -> Error {
    let is_filter = matches!(attachment, Attachment::Filter(_));
    let has_fields = event.has(PERFEV_EVENT_TRACEPOINT) || event.parts.iter().any(Part::is_probe);
    let hint = match (is_filter, errno) {
        _ if done != 0 => "close the monitor to undo that",
        (true, libc::EEXIST) => "a descriptor takes one filter, once",
        (true, _) => "it must be on a tracepoint or a probe, and name its fields, as in prev_pid == 42",
        (false, libc::EEXIST) => "an event takes one program, once",
        (false, _) => {
            "a timer or counter takes a perf_event program, a tracepoint a tracepoint program, and a probe a kprobe program"
        }
    };
    let reason = match errno {
        libc::EEXIST => PERFEV_REASON_STATE,
        // The kernel's parser answers EPERM to some characters.
        libc::EINVAL | libc::EPERM if is_filter && has_fields => PERFEV_REASON_SYNTAX,
        _ => PERFEV_REASON_UNSUPPORTED,
    };
    let what = if is_filter { "a filter" } else { "a BPF program" };
    let partly = if done == 0 { String::new() } else { format!(", after {done} descriptors took it") };
    let message = format!("the kernel refused {what} for {}{partly}: {}", quote(&event.name), OsError(errno));
    Error::new(reason, errno, message).with_hint(hint)
}
