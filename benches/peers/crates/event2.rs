//! The crate perf-event2 as a contender.

use super::*;
use perf_event::data::Record;
use perf_event::events::{Dynamic, Software, Tracepoint};
use perf_event::{Builder, Counter, ReadFormat, SampleFlag, Sampler};
use std::os::fd::AsRawFd;

const EVENTS: [Software; 4] =
    [Software::PAGE_FAULTS, Software::CONTEXT_SWITCHES, Software::CPU_MIGRATIONS, Software::PAGE_FAULTS_MIN];

struct Group(Vec<Counter>);
struct Rings([Sampler; 2]);

extern "C" fn open(members: i32, tids: *const i32, n_tids: i32) -> Box<Group> {
    let mut all: Vec<Counter> = Vec::new();
    for &tid in threads(tids, n_tids) {
        let leader = all.len();
        for (position, event) in EVENTS.into_iter().take(members as usize).enumerate() {
            let mut builder = Builder::new(event);
            builder.observe_pid(tid).enabled(position > 0);
            if position == 0 && members > 1 {
                builder.read_format(
                    ReadFormat::GROUP
                        | ReadFormat::ID
                        | ReadFormat::TOTAL_TIME_ENABLED
                        | ReadFormat::TOTAL_TIME_RUNNING,
                );
            }
            let counter =
                if position == 0 { builder.build() } else { builder.build_with_group(&mut all[leader]) };
            all.push(counter.unwrap());
        }
    }
    Box::new(Group(all))
}

extern "C" fn read(group: &mut Group) -> u64 {
    match &mut group.0[..] {
        [only] => only.read().unwrap(),
        all => all[0].read_group().unwrap().iter().map(|entry| entry.value()).sum(),
    }
}

extern "C" fn enable(group: &mut Group, on: i32) {
    if on != 0 { group.0[0].enable() } else { group.0[0].disable() }.unwrap();
}

/// It has no parser, so the name arrives already split.
extern "C" fn resolve(spec: *const c_char, _is_checked: i32) -> i64 {
    // SAFETY: the benchmark passes a C string.
    let is_tsc = unsafe { std::ffi::CStr::from_ptr(spec) } == c"msr/tsc/";
    let tsc =
        || Some(Builder::new(Dynamic::builder("msr").ok()?.event("tsc").ok()?.build().ok()?).attrs().config);
    let config =
        if is_tsc { tsc() } else { Tracepoint::with_name("sched/sched_switch").ok().map(|found| found.id()) };
    config.map_or(-1, |config| config as i64)
}

extern "C" fn open_rings(what: &Sampling) -> Box<Rings> {
    let mut builder = Builder::new(Software::PAGE_FAULTS);
    builder.observe_pid(what.tid).enabled(true).sample_period(1).wakeup_watermark(RING_BYTES / 2);
    builder
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::CPU | SampleFlag::PERIOD);
    match what.format {
        CALL_CHAIN => builder.sample(SampleFlag::CALLCHAIN),
        STACK => builder
            .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
            .sample_regs_user(REGS_MASK)
            .sample_stack_user(STACK_BYTES),
        PAYLOAD => builder.event(Tracepoint::with_id(what.tracepoint)).sample(SampleFlag::RAW),
        _ => &mut builder,
    };
    Box::new(Rings(CPUS.map(|cpu| builder.one_cpu(cpu).build().unwrap().sampled(RING_BYTES).unwrap())))
}

extern "C" fn drain_raw(rings: &mut Rings, each: RawFn, to: &mut Sink) {
    for ring in &mut rings.0 {
        while let Some(record) = ring.next_record() {
            if record.ty() == u32::from(RECORD_SAMPLE) {
                each(to, record.to_contiguous().as_ptr());
            }
        }
    }
}

extern "C" fn drain_decoded(rings: &mut Rings, each: SampleFn, to: &mut Sink) {
    for ring in &mut rings.0 {
        while let Some(record) = ring.next_record() {
            let Record::Sample(sample) = &record.parse_record().unwrap() else { continue };
            let (callchain, stack) =
                (sample.callchain().unwrap_or_default(), sample.stack_user().unwrap_or_default());
            each(
                to,
                &Sample {
                    ip: sample.ip().unwrap(),
                    time: sample.time().unwrap(),
                    pid: sample.pid().unwrap(),
                    tid: sample.tid().unwrap(),
                    cpu: sample.cpu().unwrap(),
                    n_callchain: callchain.len() as u32,
                    n_stack: stack.len() as u32,
                    callchain: callchain.as_ptr(),
                    regs: sample.regs_user().map_or(std::ptr::null(), |user| user.regs.as_ptr()),
                    stack: stack.as_ptr(),
                },
            );
        }
    }
}

extern "C" fn consume(rings: &mut Rings, each: SampleFn, to: &mut Sink) {
    until_hangup(rings.0.each_ref().map(Sampler::as_raw_fd), || drain_decoded(rings, each, to));
}

#[unsafe(export_name = "perf_event2")]
static CONTENDER: Contender<Group, Rings> = Contender {
    name: c"perf-event2".as_ptr(),
    open,
    read,
    enable,
    close,
    resolve: Some(resolve),
    open_rings,
    drain_raw,
    drain_decoded,
    consume,
    close_rings: close,
};
