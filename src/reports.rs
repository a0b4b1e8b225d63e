//! The exports for reports.

use crate::arena::{Arena, Lent};
use crate::arguments::{self, array, create, null, write_struct};
use crate::boundary::{close, count, guarded, on, pointer_from, valid_ref};
use crate::handles::{Kind, Object};
use crate::opening::MonitorObject;
use crate::views::chars;
use perfev_core::abi::{
    PERFEV_RECORD_COMM, PERFEV_RECORD_EXIT, PERFEV_RECORD_FORK, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2,
    PERFEV_RECORD_SAMPLE, perfev_comm, perfev_host, perfev_location, perfev_mem, perfev_mmap, perfev_monitor,
    perfev_record, perfev_report, perfev_row, perfev_task, size_field,
};
use perfev_core::error::{Result, need_feature};
use perfev_core::lock::Mutex;
use perfev_core::uapi::MISC_FORK_EXEC;
use perfev_data::mem::DataSource;
use perfev_profile::{Change, Report};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::ptr;

/// A report, and the structs that have been made of it for C.
struct State {
    report: Report,
    rows: Rows,
    location: Option<Location>,
}

/// The rows that have been handed out since the last record.
#[derive(Default)]
struct Rows {
    arena: Arena,
    by_rank: BTreeMap<usize, Lent>,
}

/// The result of the last `perfev_report_resolve`.
struct Location(perfev_location);

// SAFETY: only C follows its pointers, which are to strings that the report keeps until its close.
unsafe impl Send for Location {}

/// What a `perfev_report` stands for.
struct ReportObject {
    state: Mutex<State>,
}

// SAFETY: no other type has this kind.
unsafe impl Object for ReportObject {
    const KIND: Kind = Kind::Report;
    const NAME: &'static str = "perfev_report";
    const IS_BUILT: bool = cfg!(feature = "reports");
    type Handle = perfev_report;
}

/// Decodes a sample's data_src into out, whose size the caller has set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_mem_decode(data_src: u64, out: *mut perfev_mem) -> c_int {
    let source = DataSource(data_src);
    let decoded = || {
        Ok(perfev_mem {
            size: size_field::<perfev_mem>(),
            op: source.operation(),
            level: source.level(),
            flags: source.flags(),
            op_text: chars(source.operation_text()),
            level_text: chars(source.level_text()),
            snoop_text: chars(source.snoop_text()),
            tlb_text: chars(source.tlb_text()),
            lock_text: chars(source.lock_text()),
            block_text: chars(source.block_text()),
        })
    };
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe { write_struct(out, decoded) })
}

/// Makes an empty report for a monitor's records; the monitor may be closed before it. Binaries are looked
/// for under the host's root, and one whose build id differs from the recorded one is not used. keys is a
/// list such as "comm,dso,sym", from: comm, pid, tid, cpu, event, sym or symbol, dso, stack (the call chain,
/// outermost first, with semicolons), local_weight, mem, symbol_daddr, dso_daddr, snoop, tlb, locked,
/// blocked, phys_daddr and data_page_size. With NULL or "", it only resolves addresses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_new(
    source: *mut perfev_monitor,
    keys: *const c_char,
    host: *const perfev_host,
    out: *mut *mut perfev_report,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            need_feature(ReportObject::IS_BUILT, "reports")?;
            let source = valid_ref::<MonitorObject>(source)?.object().monitor.source()?;
            let report = Report::new(
                source,
                arguments::optional_text(keys, "keys")?.unwrap_or(""),
                arguments::host(host)?,
            )?;
            Ok(ReportObject { state: Mutex::new(State { report, rows: Rows::default(), location: None }) })
        })
    })
}

/// # Safety
/// The record's body, if it has one, is what its type says, with valid pointers.
unsafe fn change_in(record: &perfev_record) -> Result<Option<Change<'_>>> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = |start: *const c_char| {
            arguments::optional_bytes(start, "a record's name").map(Option::unwrap_or_default)
        };
        Ok(Some(match record.r#type {
            _ if record.body.is_null() => return Ok(None),
            PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 => {
                let map = &*record.body.cast::<perfev_mmap>();
                let build_id = array(map.build_id, map.n_build_id as usize, "build_id")?;
                Change::Mmap {
                    pid: map.pid,
                    start: map.addr,
                    len: map.len,
                    offset: map.pgoff,
                    path: bytes(map.path)?,
                    build_id,
                }
            }
            PERFEV_RECORD_COMM => {
                let comm = &*record.body.cast::<perfev_comm>();
                Change::Comm { pid: comm.pid, tid: comm.tid, name: bytes(comm.name)?, exec: comm.exec != 0 }
            }
            PERFEV_RECORD_FORK => {
                let &perfev_task { pid, tid, ppid, ptid, .. } = &*record.body.cast();
                Change::Fork {
                    pid,
                    tid,
                    parent_pid: ppid,
                    parent_tid: ptid,
                    is_synthesized: record.misc & MISC_FORK_EXEC != 0,
                }
            }
            PERFEV_RECORD_EXIT => {
                let &perfev_task { pid, tid, .. } = &*record.body.cast();
                Change::Exit { pid, tid }
            }
            _ => return Ok(None),
        }))
    }
}

/// Takes a record from a callback. Give it every record that is not a sample, and the samples to be counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_add(
    report: *mut perfev_report,
    record: *const perfev_record,
) -> c_int {
    on(report, |object: &ReportObject| {
        if record.is_null() {
            return Err(null("record"));
        }
        // SAFETY: the header's convention for pointers.
        let record = unsafe { arguments::read_struct(record) }?;
        let state = &mut *object.state.lock();
        if !state.rows.by_rank.is_empty() {
            state.rows = Rows::default();
        }
        if record.r#type == PERFEV_RECORD_SAMPLE {
            // SAFETY: as above.
            let callchain = unsafe { array(record.callchain, record.n_callchain as usize, "callchain") }?;
            // SAFETY: as above.
            let branches = unsafe { array(record.branches, record.n_branches as usize, "branches") }?;
            state.report.add_sample(&record, callchain, branches)?;
        // SAFETY: as above.
        } else if let Some(change) = unsafe { change_in(&record) }? {
            state.report.apply(&change)?;
        }
        Ok(0)
    })
}

/// How many rows the report has.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_count(report: *mut perfev_report) -> c_int {
    on(report, |object: &ReportObject| Ok(count(object.state.lock().report.count())))
}

/// The row at a rank: event by event, each from its largest share down. It is valid until the next
/// perfev_report_add or the close. NULL from perfev_report_count up, which is no failure, and on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_row(report: *mut perfev_report, rank: usize) -> *const perfev_row {
    pointer_from(report, |object: &ReportObject| {
        let State { report, rows: Rows { arena, by_rank }, .. } = &mut *object.state.lock();
        if let Some(known) = by_rank.get(&rank) {
            return Ok(known.pointer());
        }
        let Some((row, texts)) = report.row(rank)? else { return Ok(ptr::null()) };
        arena.reserve()?;
        let view = perfev_row {
            size: size_field::<perfev_row>(),
            n_values: texts.len() as u32,
            samples: row.samples,
            period: row.period,
            weight: row.weight,
            share: row.share,
            values: arena.array(texts.iter().map(|text| text.as_ptr()).collect()),
            event: row.event,
            reserved: 0,
            reserved2: ptr::null(),
        };
        arena.array(texts);
        let view = arena.one(view);
        by_rank.insert(rank, Lent::new(view));
        Ok(view)
    })
}

/// What a code or data address of a process belongs to, as of the records added so far. The struct is valid
/// until the next call of this function, and its strings until the close. NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_resolve(
    report: *mut perfev_report,
    pid: i32,
    addr: u64,
) -> *const perfev_location {
    pointer_from(report, |object: &ReportObject| {
        let State { report, location, .. } = &mut *object.state.lock();
        let found = report.resolve(pid, addr)?;
        let view = perfev_location {
            size: size_field::<perfev_location>(),
            reserved: 0,
            offset: found.offset,
            file_offset: found.file_offset,
            file: found.file.as_ptr(),
            symbol: found.symbol.as_ptr(),
        };
        Ok(&raw const location.insert(Location(view)).0)
    })
}

/// A thread's name as of the records added so far, valid until the close; empty if it is unknown. It was
/// chosen by the measured program: any bytes but NUL. NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_thread_name(report: *mut perfev_report, tid: i32) -> *const c_char {
    pointer_from(report, |object: &ReportObject| Ok(object.state.lock().report.name_of_thread(tid).as_ptr()))
}

/// Frees a report, with its rows and strings.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_close(report: *mut perfev_report) -> c_int {
    close::<ReportObject>(report)
}
