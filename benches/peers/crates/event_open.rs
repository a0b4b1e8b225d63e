//! The crate perf-event-open as a contender.

use super::*;
use perf_event_open::config::{self, Cpu, Opts, Proc, SampleOn, WakeUpOn, sibling};
use perf_event_open::count::{Counter, group::CounterGroup};
use perf_event_open::event::{sw::Software, tp::Tracepoint};
use perf_event_open::sample::Sampler;
use perf_event_open::sample::record::{Record, sample::CallChain};
use std::os::fd::AsRawFd;

const MEMBERS: [Software; 3] = [Software::CtxSwitch, Software::CpuMigration, Software::MinorPageFault];

struct Group(Vec<CounterGroup>);
struct Rings([(Sampler, Counter); 2]);

fn user_only() -> Opts {
    Opts { exclude: config::Priv { kernel: true, hv: true, ..Default::default() }, ..Default::default() }
}

extern "C" fn open(members: i32, tids: *const i32, n_tids: i32) -> Box<Group> {
    let mut opts = user_only();
    (opts.stat_format.time_enabled, opts.stat_format.time_running, opts.stat_format.siblings) =
        (true, true, members > 1);
    let member = sibling::Opts { exclude: opts.exclude.clone(), enable: true, ..Default::default() };
    let open_on = |&tid: &i32| {
        let mut group = CounterGroup::from(
            Counter::new(Software::PageFault, (Proc(tid as u32), Cpu::ALL), &opts).unwrap(),
        );
        for event in MEMBERS.into_iter().take(members as usize - 1) {
            group.add(event, &member).unwrap();
        }
        group
    };
    Box::new(Group(threads(tids, n_tids).iter().map(open_on).collect()))
}

extern "C" fn read(group: &mut Group) -> u64 {
    let values = group.0[0].leader().stat().unwrap();
    values.count + values.siblings.iter().map(|member| member.count).sum::<u64>()
}

extern "C" fn enable(group: &mut Group, on: i32) {
    if on != 0 { group.0[0].leader().enable() } else { group.0[0].leader().disable() }.unwrap();
}

extern "C" fn open_rings(what: &Sampling) -> Box<Rings> {
    let mut opts = user_only();
    (opts.enable, opts.sample_on, opts.wake_up.on) =
        (true, SampleOn::Count(1), WakeUpOn::Bytes(RING_BYTES as u32 / 2));
    (opts.record_id_format.task, opts.record_id_format.time, opts.record_id_format.cpu) = (true, true, true);
    let fields = &mut opts.sample_format;
    (fields.code_addr, fields.period, fields.raw) = (true, true, what.format == PAYLOAD);
    fields.call_chain = (what.format == CALL_CHAIN).then_some(config::CallChain {
        exclude_user: false,
        exclude_kernel: false,
        defer_user: false,
        max_stack_frames: 127,
    });
    if what.format == STACK {
        (fields.user_regs, fields.user_stack) =
            (Some(config::RegsMask(REGS_MASK)), Some(config::Size(STACK_BYTES)));
    }
    Box::new(Rings(CPUS.map(|cpu| {
        let target = (Proc(what.tid as u32), Cpu(cpu as u32));
        let counter = match what.format {
            PAYLOAD => Counter::new(Tracepoint { id: what.tracepoint }, target, &opts).unwrap(),
            _ => Counter::new(Software::PageFault, target, &opts).unwrap(),
        };
        (counter.sampler((RING_BYTES / 4096).ilog2() as u8).unwrap(), counter)
    })))
}

extern "C" fn drain_raw(rings: &mut Rings, each: RawFn, to: &mut Sink) {
    for (ring, _) in &mut rings.0 {
        let mut records = ring.iter().unwrap().into_cow();
        while let Some(record) = records.lending_next() {
            if let Some(([RECORD_SAMPLE, ..], body)) = record.as_raw().split_first_chunk::<8>() {
                each(to, body.as_ptr());
            }
        }
    }
}

extern "C" fn drain_decoded(rings: &mut Rings, each: SampleFn, to: &mut Sink) {
    for (ring, _) in &mut rings.0 {
        for (_, record) in ring.iter().unwrap() {
            let Record::Sample(sample) = &record else { continue };
            let callchain: &[u64] = match sample.call_chain.as_ref().and_then(|parts| parts.last()) {
                Some(CallChain::User(addresses)) => addresses,
                _ => &[],
            };
            let (id, stack) = (&sample.record_id, sample.user_stack.as_deref().unwrap_or_default());
            let task = id.task.as_ref().unwrap();
            each(
                to,
                &Sample {
                    ip: sample.code_addr.unwrap().0,
                    time: id.time.unwrap(),
                    pid: task.pid,
                    tid: task.tid,
                    cpu: id.cpu.unwrap(),
                    n_callchain: callchain.len() as u32,
                    n_stack: stack.len() as u32,
                    callchain: callchain.as_ptr(),
                    regs: sample.user_regs.as_ref().map_or(std::ptr::null(), |user| user.0.as_ptr()),
                    stack: stack.as_ptr(),
                },
            );
        }
    }
}

extern "C" fn consume(rings: &mut Rings, each: SampleFn, to: &mut Sink) {
    until_hangup(rings.0.each_ref().map(|(_, counter)| counter.file().as_raw_fd()), || {
        drain_decoded(rings, each, to)
    });
}

#[unsafe(export_name = "perf_event_open_crate")]
static CONTENDER: Contender<Group, Rings> = Contender {
    name: c"perf-event-open".as_ptr(),
    open,
    read,
    enable,
    close,
    resolve: None,
    open_rings,
    drain_raw,
    drain_decoded,
    consume,
    close_rings: close,
};
