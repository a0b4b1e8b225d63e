//! Each parser behind one function that takes any bytes, and must not panic. `fuzz/run` drives them.

use crate::files::*;
use crate::opening::{MonitorObject, perfev_close};
use crate::reports::*;
use crate::sampling::*;
use ::perfev_events::Events;
use ::perfev_events::host::tree::{HYBRID, PMUS, Tree};
use ::perfev_events::host::{parse_trace_fields, regions};
use ::perfev_events::metrics::{Row, Times};
use ::perfev_monitor::{Flags, Monitor, Options, SampleFields, Scope};
use perfev_core::abi::*;
use perfev_core::uapi::{Attr, SW_CPU_CLOCK, TYPE_SOFTWARE};
use perfev_profile::{Change, Mapping, Sample, Symbolizer};
use perfev_sys::Descriptors;
use perfev_sys::fake::Fake;
use std::ffi::{CString, c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};
use std::sync::Arc;

const TRACEFS: &str = "
    /sys/kernel/tracing/events/sched/sched_switch/id 300
    /sys/kernel/tracing/events/sched/sched_wakeup/id 301
    uprobe/type 8
    uprobe/format/retprobe config:0";

thread_local! {
    static MACHINE: Tree = Tree::new(&format!("{HYBRID}{TRACEFS}"));
    static SCRATCH: Tree = Tree::new(TRACEFS);
    static ARM: Tree = Tree::new("/sys/devices/system/cpu/online 0\narm_spe_0/type 12");
}

fn open(events: Events, set_options: impl FnOnce(&mut Options)) -> Option<(Monitor, Arc<Fake>)> {
    let mut options = Options::default();
    options.ring_bytes = 4096;
    set_options(&mut options);
    let kernel = Fake::unchecked();
    Some((Monitor::open_list(Descriptors::new(kernel.clone()), events, &options).ok()?, kernel))
}

fn event_string(bytes: &[u8]) {
    let Ok(text) = std::str::from_utf8(bytes) else { return };
    let mut events = Events::new(MACHINE.with(Tree::host));
    match events.add(text, false) {
        Ok(_) => drop(open(events, |options| options.scope = Scope::System)),
        Err(error) => {
            assert!(!error.message.is_empty() && error.span.end <= text.len())
        }
    }
}

/// The contents of several files, with a NUL between two.
fn host_files(bytes: &[u8]) {
    const FILES: [&str; 9] = [
        "type",
        "format/event",
        "format/ldlat",
        "events/mem-loads",
        "events/mem-loads.scale",
        "events/mem-loads.unit",
        "caps/min_interval",
        "cpumask",
        "cpus",
    ];
    let host = SCRATCH.with(Tree::host);
    let mut contents = bytes.split(|&byte| byte == 0);
    let paths = FILES.iter().map(|name| format!("/{PMUS}/unit/{name}"));
    for path in paths
        .chain(["/sys/kernel/tracing/events/sched/sched_switch/id".to_owned()])
        .map(|path| host.path(&path))
    {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::remove_file(&path).ok();
        if let Some(text) = contents.next().filter(|text| !text.is_empty()) {
            std::fs::write(path, text).unwrap()
        }
    }
    for spec in ["unit/mem-loads,ldlat=3/", "unit/event=1/", "memory-loads", "cycles", "sched:sched_switch"] {
        Events::new(host.clone()).add(spec, false).ok();
    }
    Events::new(host.clone()).discover("unit/*").ok();
    parse_trace_fields(&String::from_utf8_lossy(bytes));
    regions(bytes).for_each(drop);
}

/// Five words choose the layout and the delivery. The rest is the ring's content, in three portions.
fn ring_records(bytes: &[u8]) {
    let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let Some((&[sample_type, read_format, branch_sample_type, regs, way], content)) =
        words.split_first_chunk()
    else {
        return;
    };
    let attr = Attr {
        rate: 1,
        sample_type,
        read_format,
        branch_sample_type,
        regs_user: regs,
        regs_intr: regs >> 32,
        ..Attr::new(TYPE_SOFTWARE, SW_CPU_CLOCK)
    };
    let mut events = Events::new(ARM.with(Tree::host));
    (0..=way >> 3 & 1).for_each(|other| {
        drop(events.add_attr(None, Attr { sample_type: sample_type >> other, ..attr }, None))
    });
    let options = |options: &mut Options| {
        options.flags.set(Flags::UNORDERED, way & 1 != 0);
        options.queue_bytes = (way & 2) << 12;
        options.flags.set(Flags::QUEUE_ON_DEMAND, way & 18 == 18);
        options.flags.set(Flags::ORDER_IN_PLACE, way & 17 == 16);
    };
    let Some((monitor, kernel)) = open(events, options) else { return };
    let (consumer, event) = (Consumer::of(monitor), kernel.opened().remove(0));
    for portion in content.chunks(content.len() / 3 + 1) {
        event.write(portion);
        consumer.drain(way & 4 != 0);
    }
}

fn spe_packets(bytes: &[u8]) {
    let mut events = Events::new(ARM.with(Tree::host));
    events.add("arm_spe_0//", false).unwrap();
    let (monitor, kernel) = open(events, |options| options.aux_bytes = 8192).unwrap();
    let (consumer, event) = (Consumer::of(monitor), kernel.opened().remove(0));
    for trace in bytes.chunks(3000) {
        let head = perfev_data::record::header(PERFEV_RECORD_AUX, 0, 64);
        event.write(&[head, event.write_trace(trace), trace.len() as u64, 0, 1, 1, 0, event.id]);
        perfev_flush(consumer.monitor);
        consumer.drain(false);
    }
}

fn recording(bytes: &[u8]) {
    let path = SCRATCH.with(Tree::host).path("/perf.data");
    std::fs::write(&path, bytes).unwrap();
    let mut options = Options::default();
    options.flags.set(Flags::UNORDERED, bytes.len() & 1 != 0);
    if let Ok(monitor) =
        Monitor::open_raw_file(Descriptors::real(), std::fs::File::open(path).unwrap().as_raw_fd(), &options)
    {
        Consumer::of(monitor).drain(bytes.len() & 6 == 6);
    }
}

/// A table, and then the names and the metrics that are looked up in it, with a NUL between two.
fn table(bytes: &[u8]) {
    let mut parts = bytes.split(|&byte| byte == 0);
    let host = MACHINE.with(|tree| tree.host_with_tables(Some("GenuineIntel-6-9A-3")));
    std::fs::create_dir_all(host.path("/tables/cpu")).unwrap();
    std::fs::write(host.path("/tables/cpu/all.json"), parts.next().unwrap_or_default()).unwrap();
    std::fs::write(
        host.path("/tables/mapfile.csv"),
        parts.next().unwrap_or(b"GenuineIntel-6-9A,v1,cpu,core"),
    )
    .unwrap();
    let mut events = Events::new(host);
    events.discover("*.*").ok();
    events.discover_metrics("").ok();
    let names: Vec<String> = events.metrics.iter().map(|metric| metric.name().to_owned()).collect();
    names.iter().take(8).for_each(|name| evaluate(Events::new(events.host.clone()), name));
}

fn expression(bytes: &[u8]) {
    evaluate(Events::new(MACHINE.with(Tree::host)), &String::from_utf8_lossy(bytes));
}

fn evaluate(mut events: Events, text: &str) {
    if let Err(error) = events.add_metrics(text, PERFEV_METRICS_THRESHOLDS) {
        assert!(!error.message.is_empty() && error.span.end <= text.len());
    }
    let row =
        |event: usize| Row { event, value: event as u64, status: PERFEV_COUNT_EXACT, was_enabled: true };
    let rows: Vec<Row> = (0..events.list.len()).map(row).collect();
    events.metrics.iter().for_each(|metric| _ = metric.evaluate(&events.list, &rows, Times::default()));
}

/// A tracepoint's format, a NUL, and its payload.
fn trace_format(bytes: &[u8]) {
    let (format, payload) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    perfev_profile::format_payload(&String::from_utf8_lossy(format), payload);
}

/// A mapped file of any kind: ELF with its symbols, DWARF and unwind tables, an APK, or a list of JIT code.
fn mapped_file(bytes: &[u8]) {
    const START: u64 = 0x10_0000;
    const SAMPLES: usize = 48;
    let host = SCRATCH.with(Tree::host);
    std::fs::create_dir_all(host.path("/tmp")).unwrap();
    let mut events = Events::new(host.clone());
    events.add("cs/period=1/", false).unwrap();
    let (monitor, _) = open(events, |options| {
        (options.sample, options.ring_bytes) = (SampleFields::REGS_USER | SampleFields::STACK_USER, 0)
    })
    .unwrap();
    let flags = PERFEV_REPORT_INLINE | PERFEV_REPORT_LINES;
    let mut symbolizer = Symbolizer::new(monitor.source().unwrap(), host.clone(), flags);
    let path = match bytes {
        [b'P', b'K', ..] => "/base.apk",
        [b'D', b'T', b'i', b'J', ..] => "/jit-7.dump",
        [0x7f, ..] => "/program",
        _ => "/tmp/perf-7.map",
    };
    std::fs::write(host.path(path), bytes).unwrap();
    if let Ok(Some(file)) = perfev_elf::Elf::open(&host.path(path)) {
        perfev_elf::usdt::sites(&file).ok();
    }
    for (start, path) in [(START, path), (2 * START, "//anon")] {
        let mapping = Mapping {
            pid: 7,
            start,
            len: START,
            path: path.as_bytes(),
            device: (0, 0),
            inode: 0,
            time: None,
        };
        symbolizer
            .apply(&Change::Mmap { mapping, offset: 0, build_id: &[], misc: PERFEV_MISC_USER, time: 0 })
            .ok();
    }
    // Every register and every word of the stack leads back into the file.
    for offset in (0..bytes.len() as u64).step_by(bytes.len() / SAMPLES + 1) {
        let words = [START + offset; 64];
        let record = perfev_record {
            pid: 7,
            tid: 7,
            ip: words[0],
            misc: PERFEV_MISC_USER,
            regs_abi: 2,
            ..Default::default()
        };
        let stack = words.map(u64::to_le_bytes);
        symbolizer.walk(&Sample { regs: &words, stack: stack.as_flattened(), ..Sample::bare(&record) }).ok();
        symbolizer.frames().for_each(drop);
        symbolizer.resolve(7, 2 * START + offset).ok();
    }
}

/// Does with records what a C program would: reads all that they point to, reports them, and writes them.
struct Consumer {
    monitor: *mut perfev_monitor,
    report: *mut perfev_report,
    writer: *mut perfev_writer,
}

fn sound(result: c_int) -> c_int {
    assert_ne!(result, -libc::ENOTRECOVERABLE);
    result
}

impl Consumer {
    fn of(monitor: Monitor) -> Self {
        let monitor = super::handles::insert(MonitorObject::new(monitor)).unwrap();
        let (mut report, mut writer, nowhere) =
            (null_mut(), null_mut(), std::fs::File::create("/dev/null").unwrap());
        // A machine without programs, so that no input chooses a real file to read.
        let root =
            CString::new(ARM.with(Tree::host).path("/").into_os_string().into_encoded_bytes()).unwrap();
        let host = perfev_host {
            size: size_field::<perfev_host>(),
            flags: 0,
            root: root.as_ptr(),
            tracefs: null(),
            pmus: null(),
            event_tables: null(),
            cpu_id: null(),
            build_id_dir: null(),
        };
        // SAFETY: every pointer is to a live value.
        unsafe {
            assert_eq!(
                perfev_report_new(
                    monitor,
                    c"comm,sym,dso,stack,mem,symbol_daddr,data_page_size".as_ptr(),
                    &host,
                    &mut report
                ),
                0
            );
            sound(perfev_writer_open(nowhere.as_raw_fd(), monitor, 0, &mut writer));
        }
        Self { monitor, report, writer }
    }

    extern "C-unwind" fn on_record(context: *mut c_void, record: *const perfev_record) -> c_int {
        // SAFETY: the context is the consumer, and the record is valid during the call.
        let (this, r) = unsafe { (&*context.cast::<Self>(), &*record) };
        let words = [
            (r.callchain, r.n_callchain),
            (r.regs, r.n_regs),
            (r.regs_intr, r.n_regs_intr),
            (r.branches.cast(), 3 * r.n_branches),
        ];
        let bytes = [(r.stack, r.n_stack), (r.raw, r.n_raw), (r.aux, r.n_aux), (r.bytes, r.n_bytes)];
        std::hint::black_box((
            words.map(|(start, len)| copied(start, len)),
            bytes.map(|(start, len)| copied(start.cast::<u8>(), len)),
            copied(r.counts, r.n_counts),
        ));
        // SAFETY: as above.
        sound(unsafe { perfev_report_add(this.report, record) });
        0
    }

    extern "C-unwind" fn on_span(context: *mut c_void, bytes: *const c_void, len: usize) -> c_int {
        // SAFETY: the context is the consumer, and the bytes are valid during the call.
        sound(unsafe { perfev_writer_add((*context.cast::<Self>()).writer, bytes, len) });
        0
    }

    /// Goes on after an error, as a caller may.
    fn drain(&self, raw: bool) {
        let context = std::ptr::from_ref(self).cast_mut().cast();
        for turn in 0..8 {
            // SAFETY: the callbacks take this context.
            sound(unsafe {
                if raw {
                    perfev_drain_raw(self.monitor, 0, Some(Self::on_span), context)
                } else {
                    perfev_drain(self.monitor, 0, Some(Self::on_record), context)
                }
            });
            if turn == 0 {
                sound(perfev_flush(self.monitor));
            }
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        (0..100).for_each(|rank| _ = perfev_report_row(self.report, rank));
        sound(perfev_report_close(self.report));
        sound(perfev_writer_close(self.writer));
        sound(perfev_close(self.monitor));
    }
}

/// The parser with this name.
pub fn named(name: &str) -> fn(&[u8]) {
    match name {
        "event-string" => event_string,
        "host-files" => host_files,
        "ring-records" => ring_records,
        "spe-packets" => spe_packets,
        "recording" => recording,
        "table" => table,
        "expression" => expression,
        "trace-format" => trace_format,
        "mapped-file" => mapped_file,
        _ => panic!("there is no parser named '{name}'"),
    }
}

/// A copy of what a record points to, during its callback.
fn copied<T: Clone>(start: *const T, len: u32) -> Vec<T> {
    // SAFETY: only a record's own pointers and lengths come here.
    if len == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(start, len as usize) }.to_vec() }
}
