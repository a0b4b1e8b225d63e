//! The exports for reports.

use crate::arena::{Arena, Lent};
use crate::arguments::{self, create, null, write_struct};
use crate::boundary::{close, count, guarded, on, pointer_from, valid_ref};
use crate::handles::{Kind, Object};
use crate::opening::MonitorObject;
use crate::report_input;
use crate::views::{self, chars};
use perfev_core::abi::{
    PERFEV_REASON_IO, PERFEV_RECORD_SAMPLE, PERFEV_TREE_CALLEES, PERFEV_TREE_CALLERS, PERFEV_TREE_FROM_ROOTS,
    perfev_frame, perfev_host, perfev_location, perfev_mem, perfev_monitor, perfev_node, perfev_record,
    perfev_report, perfev_report_opts, perfev_row, size_field,
};
use perfev_core::error::{Error, Result, need_feature};
use perfev_core::lock::Mutex;
use perfev_core::memory;
use perfev_data::mem::DataSource;
use perfev_profile::{Direction, Report, ReportOptions};
use perfev_sys::Descriptors;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

/// A report, and the structs that have been made of it for C.
struct State {
    report: Report,
    rows: Rows,
    last: LastResults,
}

/// The rows that have been handed out since the last record.
#[derive(Default)]
struct Rows {
    arena: Arena,
    by_rank: BTreeMap<usize, Lent>,
}

/// What the last call of each kind has returned.
#[derive(Default)]
struct LastResults {
    location: Option<perfev_location>,
    frames: Vec<perfev_frame>,
    nodes: Vec<perfev_node>,
}

// SAFETY: only C follows its pointers, which are to strings that the report keeps until its close.
unsafe impl Send for LastResults {}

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

impl ReportObject {
    fn new(source: *mut perfev_monitor, options: ReportOptions<'_>) -> Result<Self> {
        need_feature(Self::IS_BUILT, "reports")?;
        let report = Report::new(valid_ref::<MonitorObject>(source)?.object().monitor.source()?, options)?;
        Ok(Self { state: Mutex::new(State { report, rows: Rows::default(), last: LastResults::default() }) })
    }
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
/// for under the host's root, and one that is not the file that ran is not used. keys is a list such as
/// "comm,dso,sym", from: comm, pid, tid, cpu, event, sym or symbol, dso, srcline, stack (the call chain,
/// outermost first, with semicolons), local_weight, mem, symbol_daddr, dso_daddr, snoop, tlb, locked,
/// blocked, phys_daddr and data_page_size. With NULL or "", it has no rows.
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
            let keys = arguments::optional_text(keys, "keys")?.unwrap_or("");
            ReportObject::new(
                source,
                ReportOptions { keys, host: arguments::host(host)?, ..ReportOptions::default() },
            )
        })
    })
}

/// Since 1.1. As perfev_report_new, with options.
/// Errors: PERFEV_REASON_UNSUPPORTED for what this build of the library leaves out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_open(
    source: *mut perfev_monitor,
    opts: *const perfev_report_opts,
    out: *mut *mut perfev_report,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe { create(out, || ReportObject::new(source, report_input::options(opts)?)) })
}

/// Takes a record from a callback. Give it every record that is not a sample, and the samples to be counted.
/// Returns 1 for a sample that the report's options leave out, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_add(
    report: *mut perfev_report,
    record: *const perfev_record,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    on(report, |object: &ReportObject| unsafe {
        let record = report_input::record(record)?;
        let state = &mut *object.state.lock();
        if !state.rows.by_rank.is_empty() {
            state.rows = Rows::default();
        }
        if record.r#type == PERFEV_RECORD_SAMPLE {
            return Ok((!state.report.add_sample(&report_input::sample(&record)?)?).into());
        }
        report_input::change(&record)?.map_or(Ok(()), |change| state.report.apply(&change)).map(|()| 0)
    })
}

/// Since 1.1. Unwinds a sample's stack if need be, and names its frames, as of the records added so far. It points
/// frames at them, innermost first and valid until its next call, and returns how many there are: at least 1. If
/// end is not NULL, it gets PERFEV_STACK_*. Once it has seen a stack's addresses, it allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_stack(
    report: *mut perfev_report,
    sample: *const perfev_record,
    frames: *mut *const perfev_frame,
    end: *mut u32,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    on(report, |object: &ReportObject| unsafe {
        let record = report_input::record(sample)?;
        let frames = frames.as_mut().ok_or_else(|| null("frames"))?;
        let State { report, last, .. } = &mut *object.state.lock();
        let reason = report.symbolizer.walk(&report_input::sample(&record)?)?;
        last.frames.clear();
        report
            .symbolizer
            .frames()
            .try_for_each(|frame| memory::push(&mut last.frames, views::frame(&frame), "a stack"))?;
        *frames = last.frames.as_ptr();
        if let Some(end) = end.as_mut() {
            *end = reason;
        }
        Ok(count(last.frames.len()))
    })
}

/// Since 1.1. A tracepoint's payload as its own format prints it, or as "name=value" pairs where that format needs
/// the kernel. Empty for any other sample. It is valid until the next call of this function, and may hold any bytes
/// but NUL. NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_trace_text(
    report: *mut perfev_report,
    sample: *const perfev_record,
) -> *const c_char {
    // SAFETY: the header's convention for pointers.
    pointer_from(report, |object: &ReportObject| unsafe {
        let record = report_input::record(sample)?;
        object.state.lock().report.trace_text(&report_input::sample(&record)?).map(CStr::as_ptr)
    })
}

/// Since 1.1. One line on why names are missing, such as a file that has been rebuilt; valid until the close. They
/// are numbered from 0 as they arise. NULL past the last, which is no failure, and on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_warning(report: *mut perfev_report, index: usize) -> *const c_char {
    pointer_from(report, |object: &ReportObject| {
        Ok(object.state.lock().report.symbolizer.warning(index).map_or(ptr::null(), CStr::as_ptr))
    })
}

/// How many rows the report has.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_count(report: *mut perfev_report) -> c_int {
    on(report, |object: &ReportObject| object.state.lock().report.count().map(count))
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
            samples: row.own.samples,
            period: row.own.period,
            weight: row.weight,
            share: row.share,
            values: arena.array(texts.iter().map(|text| text.as_ptr()).collect()),
            event: row.event,
            reserved: 0,
            reserved2: ptr::null(),
            total_samples: row.total.samples,
            total_period: row.total.period,
            total_share: row.total_share,
            baseline_share: row.baseline_share,
        };
        arena.array(texts);
        let view = arena.one(view);
        by_rank.insert(rank, Lent::new(view));
        Ok(view)
    })
}

/// Since 1.1. A row's callers or callees, merged by function; direction is PERFEV_TREE_*. It points nodes at them,
/// depth first, larger siblings first, and valid until its next call, and returns how many there are. A node whose
/// share is below least_share is left out, with all below it.
/// Errors: PERFEV_REASON_STATE without PERFEV_REPORT_STACKS or _CHILDREN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_report_tree(
    report: *mut perfev_report,
    rank: usize,
    direction: u32,
    least_share: f64,
    nodes: *mut *const perfev_node,
) -> c_int {
    on(report, |object: &ReportObject| {
        // SAFETY: the header's convention for pointers.
        let nodes = unsafe { nodes.as_mut() }.ok_or_else(|| null("nodes"))?;
        let direction = match direction {
            PERFEV_TREE_CALLEES => Direction::Callees,
            PERFEV_TREE_CALLERS => Direction::Callers,
            PERFEV_TREE_FROM_ROOTS => Direction::FromRoots,
            _ => return Err(Error::argument(format!("{direction} is not a PERFEV_TREE_*"))),
        };
        let State { report, last, .. } = &mut *object.state.lock();
        last.nodes = memory::collect(
            report.tree(rank, direction, least_share)?.iter().map(views::node),
            "a call tree",
        )?;
        *nodes = last.nodes.as_ptr();
        Ok(count(last.nodes.len()))
    })
}

/// Since 1.1. Gives each row its share in another report with the same keys, as that is now, and adds the rows
/// that only the other has. Events are paired by name. Rows are then ranked by how much their shares have changed,
/// and earlier ones are no longer valid.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_compare(report: *mut perfev_report, baseline: *mut perfev_report) -> c_int {
    on(report, |object: &ReportObject| {
        // One lock at a time, since the two may be the same.
        let baseline = valid_ref::<ReportObject>(baseline)?.object().state.lock().report.as_baseline()?;
        let state = &mut *object.state.lock();
        state.rows = Rows::default();
        state.report.compare_with(baseline).map(|()| 0)
    })
}

/// Since 1.1. Writes the stacks to a descriptor, at its position; format is PERFEV_FORMAT_*.
/// Errors: PERFEV_REASON_STATE without the flag that the format needs; _IO; _UNSUPPORTED in a build without exports.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_write(report: *mut perfev_report, format: u32, fd: c_int) -> c_int {
    on(report, |object: &ReportObject| {
        let mut out = Descriptors::real().duplicate(fd).map_err(|errno| match errno {
            libc::EBADF => Error::new(PERFEV_REASON_IO, errno, format!("the descriptor {fd} is not open")),
            _ => Error::system(errno, "use the profile's descriptor"),
        })?;
        object.state.lock().report.write(format, &mut out).map(|()| 0)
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
        let State { report, last, .. } = &mut *object.state.lock();
        let found = report.symbolizer.resolve(pid, addr)?;
        let view = perfev_location {
            size: size_field::<perfev_location>(),
            reserved: 0,
            offset: found.offset,
            file_offset: found.file_offset,
            file: found.file.as_ptr(),
            symbol: found.symbol.as_ptr(),
        };
        Ok(ptr::from_ref(last.location.insert(view)))
    })
}

/// A thread's name as of the records added so far, valid until the close; empty if it is unknown. It was
/// chosen by the measured program: any bytes but NUL. NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_thread_name(report: *mut perfev_report, tid: i32) -> *const c_char {
    pointer_from(report, |object: &ReportObject| {
        Ok(object.state.lock().report.symbolizer.name_of_thread(tid).as_ptr())
    })
}

/// Frees a report, with its rows and strings.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_report_close(report: *mut perfev_report) -> c_int {
    close::<ReportObject>(report)
}
