//! A decoded record as the Rust API gives it: slices and strings in place of the C struct's pointers.
//!
//! Each pointer of a `perfev_record` points into the record's own words, so a slice is found by its offset there.

use super::body::CBody;
use super::layout::BRANCH_ENTRY_WORDS;
use perfev_core::Count;
use perfev_core::abi::{
    PERFEV_NO_EVENT, PERFEV_RECORD_FORK, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_CPU, perfev_count, perfev_record,
};
use perfev_core::uapi::KSYMBOL_UNREGISTER;
use perfev_elf::Mapping;
use std::ffi::{CStr, OsStr, c_char};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use zerocopy::{FromBytes, IntoBytes};

/// A decoded record. It borrows the ring, so it cannot outlive the closure that gets it.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(super) decoded: &'a perfev_record,
    pub(super) body: &'a CBody,
    pub(super) words: &'a [u64],
    pub(super) counts: &'a [perfev_count],
}

/// What a [`Record`] says, by its type.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Body<'a> {
    /// `PERF_RECORD_SAMPLE`.
    Sample(Sample<'a>),
    /// `PERF_RECORD_MMAP` and `PERF_RECORD_MMAP2`.
    Mmap(Mmap<'a>),
    /// `PERF_RECORD_COMM`.
    Comm(Comm<'a>),
    /// `PERF_RECORD_FORK`.
    Fork(Task),
    /// `PERF_RECORD_EXIT`.
    Exit(Task),
    /// `PERF_RECORD_LOST` and `PERF_RECORD_LOST_SAMPLES`.
    Lost(Lost),
    /// `PERF_RECORD_SWITCH` and `PERF_RECORD_SWITCH_CPU_WIDE`.
    Switch(Switch),
    /// `PERF_RECORD_KSYMBOL`.
    Ksymbol(Ksymbol<'a>),
    /// Any other type: see [`Record::kind`] and [`Record::bytes`]. A later release may give it a variant.
    Unknown,
}

/// A sample. A field that was not asked for is 0 or empty.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The instruction pointer.
    pub ip: u64,
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// How many occurrences the sample stands for.
    pub period: u64,
    /// The data address.
    pub addr: u64,
    /// The physical data address.
    pub phys_addr: u64,
    /// The kernel's `perf_mem_data_src`.
    pub data_src: u64,
    /// For a memory access, its latency in cycles.
    pub weight: u64,
    /// Innermost first, with the kernel's `PERF_CONTEXT_*` markers.
    pub callchain: &'a [u64],
    /// Each taken branch: from, to, and the kernel's flags.
    pub branches: &'a [[u64; 3]],
    /// The user registers, in the order of their mask's bits.
    pub regs: &'a [u64],
    /// The used part of the user stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// A tracepoint's payload.
    pub raw: &'a [u8],
}

/// A new mapping.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mmap<'a> {
    /// -1 for the kernel and its modules.
    pub pid: i32,
    /// Where it starts.
    pub addr: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The offset in the file, in bytes.
    pub pgoff: u64,
    /// `PROT_READ` and its like.
    pub prot: u32,
    /// The major and the minor number of the file's device.
    pub device: (u32, u32),
    /// 0 if the record does not tell.
    pub inode: u64,
    /// It tells two files apart that had the same inode in turn.
    pub inode_generation: u64,
    /// Empty unless the record has one.
    pub build_id: &'a [u8],
    /// The file, or a name such as `[vdso]`.
    pub path: &'a Path,
}

impl<'a> Mmap<'a> {
    /// What finding a live process's file needs. `time` is the record's, and `clock` its `clockid_t`.
    #[doc(hidden)]
    pub fn describe(&self, time: u64, clock: Option<i32>) -> Mapping<'a> {
        Mapping {
            pid: self.pid,
            start: self.addr,
            len: self.len,
            path: self.path.as_os_str().as_bytes(),
            device: self.device,
            inode: self.inode,
            time: clock.and_then(|clock| perfev_sys::wall_time(clock, time)),
        }
    }
}

/// Kernel code that came or went, such as a BPF program.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ksymbol<'a> {
    /// Where it starts.
    pub addr: u64,
    /// Its length in bytes.
    pub len: u64,
    /// Whether it went.
    pub is_removed: bool,
    /// Its name.
    pub name: &'a OsStr,
}

/// A thread's new name.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Comm<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// Whether an exec caused it.
    pub exec: bool,
    /// Chosen by the measured program.
    pub name: &'a OsStr,
}

/// A thread that starts or exits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Task {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The parent process.
    pub ppid: i32,
    /// The parent thread.
    pub ptid: i32,
}

/// A loss.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Lost {
    /// How many records, of any type and any event that shares the ring.
    pub records: u64,
}

/// A context switch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Switch {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// Whether the thread leaves the CPU, rather than arrives.
    pub out: bool,
    /// Whether it leaves although it could run on.
    pub preempted: bool,
}

impl<'a> Record<'a> {
    /// The kernel's `PERF_RECORD_*` type.
    #[inline]
    pub fn kind(self) -> u32 {
        self.decoded.r#type
    }

    /// The kernel's `PERF_RECORD_MISC_*` bits.
    #[inline]
    pub fn misc(self) -> u32 {
        self.decoded.misc
    }

    /// The index of the event that wrote it.
    #[inline]
    pub fn event(self) -> Option<usize> {
        (self.decoded.event != PERFEV_NO_EVENT).then_some(self.decoded.event as usize)
    }

    /// In nanoseconds. A record without a time of its own has that of the record before it.
    #[inline]
    pub fn time(self) -> u64 {
        self.decoded.time
    }

    /// The CPU that wrote it, if the record tells.
    #[inline]
    pub fn cpu(self) -> Option<i32> {
        (self.decoded.fields & PERFEV_SAMPLE_CPU != 0).then_some(self.decoded.cpu)
    }

    /// The counts that a sample or a READ record carries: unscaled totals of its thread on its CPU.
    pub fn counts(self) -> impl ExactSizeIterator<Item = Count> + 'a {
        self.counts.iter().take(self.decoded.n_counts as usize).map(|&row| Count::from(row))
    }

    /// The whole record as the kernel lays it out; `None` for a sample that was decoded from Arm SPE packets.
    #[inline]
    pub fn bytes(self) -> Option<&'a [u8]> {
        (!self.decoded.bytes.is_null())
            .then(|| self.bytes_at(self.decoded.bytes, self.decoded.n_bytes as usize))
    }

    /// Its fields, by its type.
    #[inline]
    pub fn body(self) -> Body<'a> {
        if self.kind() == PERFEV_RECORD_SAMPLE {
            return Body::Sample(self.sample());
        }
        match self.body {
            CBody::Mmap(map) => Body::Mmap(Mmap {
                pid: map.pid,
                addr: map.addr,
                len: map.len,
                pgoff: map.pgoff,
                prot: map.prot,
                device: (map.major, map.minor),
                inode: map.inode,
                inode_generation: map.inode_generation,
                build_id: self.bytes_at(map.build_id, map.n_build_id as usize),
                path: Path::new(self.text_at(map.path)),
            }),
            CBody::Comm(comm) => Body::Comm(Comm {
                pid: comm.pid,
                tid: comm.tid,
                exec: comm.exec != 0,
                name: self.text_at(comm.name),
            }),
            CBody::Task(task) => {
                let task = Task { pid: task.pid, tid: task.tid, ppid: task.ppid, ptid: task.ptid };
                if self.kind() == PERFEV_RECORD_FORK { Body::Fork(task) } else { Body::Exit(task) }
            }
            CBody::Lost(lost) => Body::Lost(Lost { records: lost.lost }),
            CBody::Switch(switch) => Body::Switch(Switch {
                pid: self.decoded.pid,
                tid: self.decoded.tid,
                out: switch.out != 0,
                preempted: switch.preempted != 0,
            }),
            CBody::Ksymbol(symbol) => Body::Ksymbol(Ksymbol {
                addr: symbol.addr,
                len: symbol.len.into(),
                is_removed: symbol.flags & KSYMBOL_UNREGISTER != 0,
                name: self.text_at(symbol.name),
            }),
            _ => Body::Unknown,
        }
    }

    /// What the C ABI hands to its caller, without a copy.
    #[doc(hidden)]
    #[inline]
    pub fn as_c(self) -> &'a perfev_record {
        self.decoded
    }

    /// The size of what `perfev_record.body` points to. That and the counts lie outside the record's own words.
    #[doc(hidden)]
    pub fn c_body_bytes(self) -> usize {
        if self.decoded.body.is_null() { 0 } else { self.body.bytes() }
    }

    #[inline]
    fn sample(self) -> Sample<'a> {
        let decoded = self.decoded;
        let branch_words = self.words_at(decoded.branches, BRANCH_ENTRY_WORDS * decoded.n_branches as usize);
        let (branches, _) = branch_words.as_chunks();
        Sample {
            ip: decoded.ip,
            pid: decoded.pid,
            tid: decoded.tid,
            period: decoded.period,
            addr: decoded.addr,
            phys_addr: decoded.phys_addr,
            data_src: decoded.data_src,
            weight: decoded.weight,
            callchain: self.words_at(decoded.callchain, decoded.n_callchain as usize),
            branches,
            regs: self.words_at(decoded.regs, decoded.n_regs as usize),
            stack: self.bytes_at(decoded.stack, decoded.n_stack as usize),
            raw: self.bytes_at(decoded.raw, decoded.n_raw as usize),
        }
    }

    /// The record's bytes from `start` on; empty for NULL.
    #[inline]
    fn tail_at<T>(self, start: *const T) -> &'a [u8] {
        let offset = start.addr().wrapping_sub(self.words.as_ptr().addr());
        self.words.as_bytes().get(offset..).unwrap_or_default()
    }

    #[inline]
    fn bytes_at<T>(self, start: *const T, len: usize) -> &'a [u8] {
        self.tail_at(start).get(..len).unwrap_or_default()
    }

    #[inline]
    fn words_at<T>(self, start: *const T, len: usize) -> &'a [u64] {
        <[u64]>::ref_from_bytes(self.bytes_at(start, 8 * len)).unwrap_or_default()
    }

    fn text_at(self, start: *const c_char) -> &'a OsStr {
        OsStr::from_bytes(CStr::from_bytes_until_nul(self.tail_at(start)).unwrap_or_default().to_bytes())
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("kind", &self.kind())
            .field("event", &self.event())
            .field("time", &self.time())
            .field("body", &self.body())
            .finish_non_exhaustive()
    }
}
