//! Records as this crate takes them, whether they come from C or from Rust.

use perfev_core::abi::{
    PERFEV_MISC_GUEST_KERNEL, PERFEV_MISC_GUEST_USER, PERFEV_MISC_KERNEL, PERFEV_MISC_MODE_MASK,
    perfev_record,
};
use perfev_core::uapi::{MISC_FORK_EXEC, MISC_MMAP_DATA};
use perfev_data::record::{Body, Record};
use perfev_elf::Mapping;
use std::os::unix::ffi::OsStrExt;

/// What a record other than a sample tells.
#[expect(missing_docs, reason = "the fields are those of the kernel's records")]
pub enum Change<'a> {
    /// MMAP and MMAP2. `build_id` is empty unless the record has one, and the mapping's time is not read.
    Mmap { mapping: Mapping<'a>, offset: u64, build_id: &'a [u8], misc: u32, time: u64 },
    /// KSYMBOL.
    Ksymbol { start: u64, len: u64, name: &'a [u8], is_removed: bool },
    /// COMM.
    Comm { pid: i32, tid: i32, name: &'a [u8], exec: bool },
    /// FORK.
    Fork { pid: i32, tid: i32, parent_pid: i32, parent_tid: i32, misc: u32 },
    /// EXIT.
    Exit { pid: i32, tid: i32 },
}

/// A sample, with slices in place of its record's pointers, none of which is followed.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are those of `perfev_record`")]
pub struct Sample<'a> {
    pub record: &'a perfev_record,
    pub callchain: &'a [u64],
    pub branches: &'a [[u64; 3]],
    pub regs: &'a [u64],
    pub stack: &'a [u8],
    pub raw: &'a [u8],
}

impl<'a> Change<'a> {
    /// `None` for a record that changes nothing.
    pub fn of(record: Record<'a>) -> Option<Self> {
        let (misc, time) = (record.misc(), record.time());
        Some(match record.body() {
            Body::Mmap(map) => Self::Mmap {
                mapping: map.describe(0, None),
                offset: map.pgoff,
                build_id: map.build_id,
                misc,
                time,
            },
            Body::Ksymbol(one) => Self::Ksymbol {
                start: one.addr,
                len: one.len,
                name: one.name.as_bytes(),
                is_removed: one.is_removed,
            },
            Body::Comm(comm) => {
                Self::Comm { pid: comm.pid, tid: comm.tid, name: comm.name.as_bytes(), exec: comm.exec }
            }
            Body::Fork(task) => Self::Fork {
                pid: task.pid,
                tid: task.tid,
                parent_pid: task.ppid,
                parent_tid: task.ptid,
                misc,
            },
            Body::Exit(task) => Self::Exit { pid: task.pid, tid: task.tid },
            _ => return None,
        })
    }
}

impl<'a> Sample<'a> {
    /// `None` for any other record.
    pub fn of(record: Record<'a>) -> Option<Self> {
        let Body::Sample(sample) = record.body() else { return None };
        let perfev_data::record::Sample { callchain, branches, regs, stack, raw, .. } = sample;
        Some(Self { record: record.as_c(), callchain, branches, regs, stack, raw })
    }

    /// A sample that has only its record's own numbers.
    pub fn bare(record: &'a perfev_record) -> Self {
        Self { record, callchain: &[], branches: &[], regs: &[], stack: &[], raw: &[] }
    }
}

/// Whose address space an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    User,
    Kernel,
    /// A virtual machine's or a hypervisor's, which means nothing in this machine's mappings.
    Guest,
}

impl Mode {
    /// By a record's `misc`.
    pub fn of(misc: u32) -> Self {
        match misc & PERFEV_MISC_MODE_MASK {
            PERFEV_MISC_KERNEL => Self::Kernel,
            PERFEV_MISC_GUEST_KERNEL | PERFEV_MISC_GUEST_USER => Self::Guest,
            _ => Self::User,
        }
    }
}

/// Whether a mapping's record has this `misc` if the mapping is executable.
pub fn maps_code(misc: u32) -> bool {
    misc & MISC_MMAP_DATA == 0
}

/// Tools synthesize forks for what was already running, and list its mappings themselves.
pub fn is_synthesized_fork(misc: u32) -> bool {
    misc & MISC_FORK_EXEC != 0
}
