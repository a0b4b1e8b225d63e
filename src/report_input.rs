//! A caller's `perfev_record` and `perfev_report_opts` as a report takes them.

use crate::arguments::{self, array, null, optional_bytes, read_struct};
use perfev_core::abi::{
    PERFEV_RECORD_COMM, PERFEV_RECORD_EXIT, PERFEV_RECORD_FORK, PERFEV_RECORD_KSYMBOL, PERFEV_RECORD_MMAP,
    PERFEV_RECORD_MMAP2, PERFEV_RECORD_SAMPLE, perfev_comm, perfev_ksymbol, perfev_mmap, perfev_record,
    perfev_report_opts, perfev_task,
};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::KSYMBOL_UNREGISTER;
use perfev_profile::{Change, Mapping, ReportOptions, Sample};
use std::ffi::c_char;

/// # Safety
/// `pointer` is NULL or a valid `perfev_report_opts`, whose strings outlive `'a`.
pub unsafe fn options<'a>(pointer: *const perfev_report_opts) -> Result<ReportOptions<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        let given = read_struct(pointer)?;
        let list =
            |start: *const c_char, name: &str| optional_bytes(start, name).map(Option::unwrap_or_default);
        let end = if given.end_ns == 0 { u64::MAX } else { given.end_ns };
        if given.begin_ns > end {
            return Err(Error::argument("the report's time ends before it begins"));
        }
        Ok(ReportOptions {
            flags: given.flags,
            keys: arguments::optional_text(given.keys, "keys")?.unwrap_or(""),
            times: Some(given.begin_ns..=end),
            comms: list(given.comms, "comms")?,
            pids: list(given.pids, "pids")?,
            tids: list(given.tids, "tids")?,
            files: list(given.files, "files")?,
            symbols: list(given.symbols, "symbols")?,
            host: arguments::host(given.host)?,
        })
    }
}

/// # Safety
/// `pointer` is NULL or a valid `perfev_record`.
pub unsafe fn record(pointer: *const perfev_record) -> Result<perfev_record> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(null("record")) } else { unsafe { read_struct(pointer) } }
}

/// # Safety
/// The record's pointers are valid.
pub unsafe fn sample(record: &perfev_record) -> Result<Sample<'_>> {
    if record.r#type != PERFEV_RECORD_SAMPLE {
        return Err(Error::argument("the record is not a sample"));
    }
    // SAFETY: the caller's promise. A `perfev_branch` is three words.
    unsafe {
        Ok(Sample {
            record,
            callchain: array(record.callchain, record.n_callchain as usize, "callchain")?,
            branches: array(record.branches.cast(), record.n_branches as usize, "branches")?,
            regs: array(record.regs, record.n_regs as usize, "regs")?,
            stack: array(record.stack.cast(), record.n_stack as usize, "stack")?,
            raw: array(record.raw.cast(), record.n_raw as usize, "raw")?,
        })
    }
}

/// # Safety
/// The record's body, if it has one, is what its type says, with valid pointers.
pub unsafe fn change(record: &perfev_record) -> Result<Option<Change<'_>>> {
    let &perfev_record { misc, time, body, .. } = record;
    // SAFETY: the caller's promise.
    unsafe {
        let bytes =
            |start: *const c_char| optional_bytes(start, "a record's name").map(Option::unwrap_or_default);
        Ok(Some(match record.r#type {
            _ if body.is_null() => return Ok(None),
            PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 => {
                let map = &*body.cast::<perfev_mmap>();
                let &perfev_mmap { pid, addr: start, len, major, minor, inode, .. } = map;
                let mapping = Mapping {
                    pid,
                    start,
                    len,
                    path: bytes(map.path)?,
                    device: (major, minor),
                    inode,
                    time: None,
                };
                let build_id = array(map.build_id, map.n_build_id as usize, "build_id")?;
                Change::Mmap { mapping, offset: map.pgoff, build_id, misc, time }
            }
            PERFEV_RECORD_KSYMBOL => {
                let &perfev_ksymbol { addr, len, flags, name, .. } = &*body.cast();
                let is_removed = flags & KSYMBOL_UNREGISTER != 0;
                Change::Ksymbol { start: addr, len: len.into(), name: bytes(name)?, is_removed }
            }
            PERFEV_RECORD_COMM => {
                let &perfev_comm { pid, tid, name, exec, .. } = &*body.cast();
                Change::Comm { pid, tid, name: bytes(name)?, exec: exec != 0 }
            }
            PERFEV_RECORD_FORK => {
                let &perfev_task { pid, tid, ppid, ptid, .. } = &*body.cast();
                Change::Fork { pid, tid, parent_pid: ppid, parent_tid: ptid, misc }
            }
            PERFEV_RECORD_EXIT => {
                let &perfev_task { pid, tid, .. } = &*body.cast();
                Change::Exit { pid, tid }
            }
            _ => return Ok(None),
        }))
    }
}
