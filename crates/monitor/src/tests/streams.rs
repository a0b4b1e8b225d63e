//! Records: their fields, their order, and loss.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn cpus(count: usize) -> Bench {
    Bench::new(&format!("/sys/devices/system/cpu/online 0-{}", count - 1))
}

fn sampling(ring_bytes: u32) -> Options {
    Options { period: 1, ring_bytes, ..Options::default() }
}

/// The kernel's order, written out here apart from the decoder's: a field, and its words given a value and a
/// length for those that vary.
fn encoded(fields: u64, id: u64, value: u64, len: u64) -> Vec<u64> {
    let run = |count: u64| (0..count).map(|index| value + index).collect::<Vec<_>>();
    let order = [
        (PERFEV_SAMPLE_IDENTIFIER, vec![id]),
        (PERFEV_SAMPLE_IP, vec![value + 1]),
        (PERFEV_SAMPLE_TID, vec![pair(2, 3)]),
        (PERFEV_SAMPLE_TIME, vec![value]),
        (PERFEV_SAMPLE_ADDR, vec![value + 4]),
        (PERFEV_SAMPLE_ID, vec![id]),
        (PERFEV_SAMPLE_STREAM_ID, vec![value + 5]),
        (PERFEV_SAMPLE_CPU, vec![6]),
        (PERFEV_SAMPLE_PERIOD, vec![value + 7]),
        (PERFEV_SAMPLE_READ, vec![value + 8]),
        (PERFEV_SAMPLE_CALLCHAIN, [vec![len], run(len)].concat()),
        (PERFEV_SAMPLE_RAW, [vec![4 + 8 * len], run(len)].concat()),
        (PERFEV_SAMPLE_BRANCH_STACK, [vec![len, 9], run(4 * len)].concat()),
        (PERFEV_SAMPLE_REGS_USER, if len == 0 { vec![0] } else { [vec![2], run(3)].concat() }),
        (
            PERFEV_SAMPLE_STACK_USER,
            if len == 0 { vec![0] } else { [vec![8 * len + 128], run(len + 16), vec![8 * len]].concat() },
        ),
        (PERFEV_SAMPLE_WEIGHT_STRUCT, vec![10 | 11 << 32 | 12 << 48]),
        (PERFEV_SAMPLE_DATA_SRC, vec![13]),
        (PERFEV_SAMPLE_TRANSACTION, vec![14]),
        (PERFEV_SAMPLE_REGS_INTR, [vec![1], run(2)].concat()),
        (PERFEV_SAMPLE_PHYS_ADDR, vec![15]),
        (PERFEV_SAMPLE_CGROUP, vec![16]),
        (PERFEV_SAMPLE_DATA_PAGE_SIZE, vec![17]),
        (PERFEV_SAMPLE_CODE_PAGE_SIZE, vec![18]),
        (PERFEV_SAMPLE_AUX, [vec![8 * len], run(len)].concat()),
    ];
    record(
        PERFEV_RECORD_SAMPLE,
        &order
            .into_iter()
            .filter(|field| fields & field.0 != 0)
            .flat_map(|field| field.1)
            .collect::<Vec<_>>(),
    )
}

fn check_decoded(r: &perfev_record, fields: u64, value: u64, len: u64) {
    let last = |start: *const u64, count: u32| copied(start, count).last().map_or(0, |last| last + 1 - value);
    let found_and_expected = [
        (PERFEV_SAMPLE_IP, r.ip, value + 1),
        (PERFEV_SAMPLE_TID, r.tid as u64, 3),
        (PERFEV_SAMPLE_TIME, r.time, value),
        (PERFEV_SAMPLE_ADDR, r.addr, value + 4),
        (PERFEV_SAMPLE_STREAM_ID, r.stream_id, value + 5),
        (PERFEV_SAMPLE_CPU, r.cpu as u64, 6),
        (PERFEV_SAMPLE_PERIOD, r.period, value + 7),
        (PERFEV_SAMPLE_READ, copied(r.counts, r.n_counts).iter().map(|count| count.raw).sum(), value + 8),
        (PERFEV_SAMPLE_CALLCHAIN, last(r.callchain, r.n_callchain), len),
        (PERFEV_SAMPLE_RAW, r.n_raw.into(), 4 + 8 * len),
        (
            PERFEV_SAMPLE_BRANCH_STACK,
            last(r.branches.cast(), 3 * r.n_branches)
                + last(r.branch_counters, r.n_branches)
                + r.branch_hw_index,
            7 * len + 9,
        ),
        (PERFEV_SAMPLE_REGS_USER, last(r.regs, r.n_regs), 3 * len.min(1)),
        (PERFEV_SAMPLE_STACK_USER, last(r.stack.cast(), r.n_stack / 8), len),
        (PERFEV_SAMPLE_WEIGHT_STRUCT, r.weight + u64::from(100 * r.weight2 + 10000 * r.weight3), 121110),
        (PERFEV_SAMPLE_DATA_SRC, r.data_src, 13),
        (PERFEV_SAMPLE_TRANSACTION, r.transaction, 14),
        (PERFEV_SAMPLE_REGS_INTR, last(r.regs_intr, r.n_regs_intr), 2),
        (PERFEV_SAMPLE_PHYS_ADDR, r.phys_addr, 15),
        (PERFEV_SAMPLE_CGROUP, r.cgroup, 16),
        (PERFEV_SAMPLE_DATA_PAGE_SIZE, r.data_page_size, 17),
        (PERFEV_SAMPLE_CODE_PAGE_SIZE, r.code_page_size, 18),
        (PERFEV_SAMPLE_AUX, last(r.aux.cast(), r.n_aux / 8), len),
    ];
    for (field, found, expected) in found_and_expected {
        assert_eq!(
            (found, r.fields & field),
            if fields & field != 0 { (expected, field) } else { (0, 0) },
            "field {field:#x} of {fields:#x}"
        );
    }
}

fn open_raw(bench: &Bench, layouts: &[u64], options: Options) -> Monitor {
    let mut events = Events::new(bench.tree.host());
    for &sample_type in layouts {
        let branch_sample_type = BRANCH_HW_INDEX | BRANCH_COUNTERS;
        let attr = Attr {
            rate: 1,
            flags: flag::FREQ,
            sample_type,
            branch_sample_type,
            regs_user: 0b1011,
            regs_intr: 0b11,
            ..Attr::new(TYPE_SOFTWARE, SW_CPU_CLOCK)
        };
        events.add_attr(None, attr, None).unwrap();
    }
    Monitor::open_list(Descriptors::new(bench.kernel.clone()), events, &options).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn random_layouts_come_through_a_ring_and_across_its_end(layouts in [0..1u64 << 25, 0..1u64 << 25], lens in prop::collection::vec(0..9u64, 120), way in 0..3u64) {
        let (bench, layouts) = (cpus(1), layouts.map(|fields| fields & !PERFEV_SAMPLE_WEIGHT));
        let options = Options { flags: if way == 1 { Flags::UNORDERED } else { Flags::empty() }, queue_bytes: (way / 2) << 20, ring_bytes: 4096, ..Options::default() };
        let (monitor, events, mut delivered) = (open_raw(&bench, &layouts, options), bench.kernel.opened(), 0);
        for (batch, lens) in (0..).step_by(3).zip(lens.chunks(3)) {
            for (time, &len) in (batch + 1..).zip(lens) {
                let event = &events[len as usize % 2];
                prop_assert!(event.write(&encoded(event.attr.sample_type, event.id, time, len)));
            }
            flush_and_drain(&monitor, |record| {
                let len = lens[delivered % 3];
                delivered += 1;
                assert_eq!(u64::from(record.event), len % 2);
                check_decoded(record, events[len as usize % 2].attr.sample_type, delivered as u64, len);
            });
        }
        prop_assert_eq!(delivered, 120);
        monitor.shut_down();
    }

    #[test]
    fn held_records_of_any_length_come_whole_out_of_the_spill(lens in prop::collection::vec(prop_oneof![0..9u64, 200..400u64], 150), way in 0..3u64) {
        const FIELDS: u64 = PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_STACK_USER | PERFEV_SAMPLE_DATA_SRC;
        let bench = cpus(1);
        let options = Options { queue_bytes: way.min(1) << 23, ring_bytes: 65536, ..Options::default() };
        let (monitor, event, mut times) = (open_raw(&bench, &[FIELDS], options), bench.kernel.opened().remove(0), Vec::new());
        let mut check = |record: &perfev_record| {
            check_decoded(record, event.attr.sample_type, record.time, lens[record.time as usize - 2]);
            times.push(record.time);
        };
        for (step, _) in (2..).zip(&lens) {
            let time = step ^ 1; // each pair is written the wrong way round
            prop_assert!(event.write(&encoded(event.attr.sample_type, event.id, time, lens[time as usize - 2])));
            if step % 6 == 1 {
                queue::fill(monitor.live().unwrap(), false).unwrap();
                if way < 2 {
                    drain(&monitor, &mut check).unwrap();
                }
            }
        }
        flush_and_drain(&monitor, &mut check);
        times.sort_unstable();
        prop_assert_eq!(times, (2..152).collect::<Vec<_>>());
        monitor.shut_down();
    }

    #[test]
    fn batches_deliver_each_record_once_wherever_they_are_stopped_or_overtaken(writes in prop::collection::vec((0..3usize, 0..30u64, 0..400u16), 1..500), in_place: bool) {
        let bench = cpus(3);
        let flags = Flags::QUEUE_ON_DEMAND | if in_place { Flags::ORDER_IN_PLACE } else { Flags::empty() };
        let options = Options { flags, queue_bytes: 1 << 20, ring_bytes: 1 << 20, ..Options::default() };
        let (monitor, events) = (open_raw(&bench, &[PERFEV_SAMPLE_CALLCHAIN], options), bench.kernel.opened());
        // The times are so far apart that all but the newest record are due.
        let time_of = |index: usize| (index as u64 + 1) << 32;
        let mut times = Vec::new();
        for (index, &(ring, frames, action)) in writes.iter().enumerate() {
            let event = &events[ring];
            prop_assert!(event.write(&encoded(event.attr.sample_type, event.id, time_of(index), 4 * frames)));
            let mut left = 10 * frames;
            if action < 3 {
                monitor.drain(Some(std::time::Duration::ZERO), |record| {
                    times.push(record.as_c().time);
                    left = left.wrapping_sub(1);
                    match (left, action) {
                        (0, 0) => return std::ops::ControlFlow::Break(()),
                        (0, 1) => queue::fill(monitor.live().unwrap(), false).unwrap(),
                        _ => {}
                    }
                    std::ops::ControlFlow::Continue(())
                }).unwrap();
            }
        }
        flush_and_drain(&monitor, |record| times.push(record.time));
        prop_assert_eq!(times, (0..writes.len()).map(time_of).collect::<Vec<_>>());
        monitor.shut_down();
    }

    #[test]
    fn any_words_in_a_ring_give_records_or_an_error(fields in 0..1u64 << 25, kinds in prop::collection::vec((0..24u32, prop::collection::vec(prop_oneof![0..9u64, any::<u64>()], 0..20)), 1..9), queue in 0..2u64) {
        let bench = cpus(1);
        let monitor = open_raw(&bench, &[fields & !PERFEV_SAMPLE_WEIGHT], Options { queue_bytes: queue << 20, ..Options::default() });
        kinds.iter().for_each(|(kind, body)| assert!(bench.kernel.opened()[0].write(&record(*kind, body))));
        monitor.flush().unwrap();
        for _ in 0..=kinds.len() {
            assert!(drain(&monitor, |_| {}).err().is_none_or(|error| error.reason == PERFEV_REASON_FORMAT));
        }
        prop_assert_eq!(drain(&monitor, |_| {}).unwrap(), Drained::Records(0));
        monitor.shut_down();
    }

    #[test]
    fn records_come_in_time_order_across_and_within_rings(rings in 1..40usize, writes in prop::collection::vec((0..40usize, 0..50u64, 0..12u8), 1..400)) {
        let bench = cpus(rings);
        let (monitor, events, mut times) = (bench.open("faults", sampling(4096)), bench.kernel.opened(), Vec::new());
        let mut written = 0;
        for (step, (ring, delay, drains)) in (1000..).zip(writes) {
            written += usize::from(events[ring % rings].write(&sample(&events[ring % rings], step * 10 - delay, &[])));
            if drains == 0 {
                drain(&monitor, |record| times.push(record.time)).unwrap();
            }
        }
        flush_and_drain(&monitor, |record| times.push(record.time));
        let late = times.iter().scan(0, |newest, &time| Some(time < std::mem::replace(newest, time.max(*newest)))).filter(|&late| late).count();
        prop_assert_eq!((times.len(), late as u64), (written, monitor.stats().unwrap().late));
    }
}

#[test]
fn one_pass_sorts_inversions_and_a_straggler_is_delivered_and_counted() {
    let bench = cpus(2);
    let (monitor, events, mut times) =
        (bench.open("faults", sampling(4096)), bench.kernel.opened(), Vec::new());
    [(0, 30), (0, 10), (1, 20), (0, 50), (1, 45), (1, 40)]
        .iter()
        .for_each(|&(ring, time)| assert!(events[ring].write(&sample(&events[ring], time, &[]))));
    assert_eq!(drain(&monitor, |_| {}).unwrap(), Drained::Records(0), "they are too fresh to be safe");
    flush_and_drain(&monitor, |record| times.push(record.time));
    events[1].write(&sample(&events[1], 25, &[]));
    flush_and_drain(&monitor, |record| times.push(record.time));
    assert_eq!((times, monitor.stats().unwrap().late), (vec![10, 20, 30, 40, 45, 50, 25], 1));
}

#[test]
fn held_records_make_room_in_their_ring_and_go_early_past_its_size() {
    let bench = cpus(1);
    let (monitor, event, mut next) =
        (bench.open("faults", sampling(4096)), bench.kernel.opened().remove(0), 0..);
    let (ring_records, mut delivered) = (monitor.stats().unwrap().ring_bytes / 48, 0);
    for _ in 0..20 {
        next.by_ref()
            .take(ring_records as usize * 3 / 4)
            .for_each(|time| assert!(event.write(&sample(&event, time, &[]))));
        drain(&monitor, |record| assert_eq!(record.time, (delivered, delivered += 1).0)).unwrap();
        assert!(next.start - delivered <= ring_records);
    }
}

#[test]
fn in_place_a_ring_holds_back_only_a_sixteenth() {
    let bench = cpus(1);
    let monitor = bench.open("faults", Options { flags: Flags::ORDER_IN_PLACE, ..sampling(65536) });
    let (event, mut times) = (bench.kernel.opened().remove(0), Vec::new());
    // All of these lie within the settle time.
    (0..1000).for_each(|step| assert!(event.write(&sample(&event, 1000 * step, &[]))));
    for _ in 0..2 {
        drain(&monitor, |record| times.push(record.time)).unwrap();
    }
    assert!(times.len() >= 1000 - 65536 / 16 / 48, "{}", times.len());
    flush_and_drain(&monitor, |record| times.push(record.time));
    assert!(times.into_iter().eq((0..1000).map(|step| 1000 * step)));
}

#[test]
fn on_demand_a_consumer_that_is_behind_still_empties_a_full_ring() {
    let bench = cpus(1);
    let options = Options { flags: Flags::QUEUE_ON_DEMAND, queue_bytes: 1 << 20, ..sampling(65536) };
    let (monitor, event, mut next) = (bench.open("faults", options), bench.kernel.opened().remove(0), 1..);
    let mut write =
        |count| next.by_ref().take(count).all(|time| event.write(&sample(&event, time << 32, &[])));
    assert!(write(2));
    monitor.flush().unwrap();
    // The fake kernel wakes nobody, like a real one whose ring is full.
    assert!(write(65536 / 48));
    monitor.drain(Some(std::time::Duration::ZERO), |_| std::ops::ControlFlow::Break(())).unwrap();
    assert!(write(65536 / 48 / 2));
    monitor.shut_down();
}

#[test]
fn one_members_branch_counters_are_in_the_whole_groups_samples() {
    let (bench, mut events) = (cpus(1), Events::default());
    for (leader, counters) in [(None, 0), (Some(0), BRANCH_COUNTERS)] {
        let sample_type = PERFEV_SAMPLE_BRANCH_STACK | PERFEV_SAMPLE_DATA_SRC;
        let attr = Attr {
            rate: 1,
            flags: flag::FREQ,
            sample_type,
            branch_sample_type: BRANCH_HW_INDEX | counters,
            ..Attr::new(TYPE_SOFTWARE, 0)
        };
        events.add_attr(None, attr, leader).unwrap();
    }
    let monitor =
        Monitor::open_list(Descriptors::new(bench.kernel.clone()), events, &Options::default()).unwrap();
    let leader = bench.kernel.opened().remove(0);
    leader.write(&encoded(leader.attr.sample_type, leader.id, 1, 2));
    assert_eq!(
        flush_and_drain(&monitor, |record| check_decoded(record, leader.attr.sample_type, 1, 2)),
        Drained::Records(1)
    );
}

#[test]
fn a_header_of_size_zero_is_an_error_and_no_hang() {
    for flags in [Flags::empty(), Flags::UNORDERED] {
        let bench = cpus(1);
        let monitor = bench.open("faults", Options { flags, ..sampling(4096) });
        bench.kernel.opened()[0].write(&[header(PERFEV_RECORD_SAMPLE, 0, 0), 0]);
        assert!(drain(&monitor, |_| {}).unwrap_err().message.contains("corrupt"));
    }
}

#[test]
fn unknown_types_and_unknown_sample_bits_pass_through_untrimmed() {
    const UNKNOWN: u64 = 1 << 30;
    let bench = cpus(1);
    let fields =
        PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TID | PERFEV_SAMPLE_CPU | PERFEV_SAMPLE_STACK_USER | UNKNOWN;
    let monitor = open_raw(&bench, &[fields], Options { queue_bytes: 1 << 20, ..Options::default() });
    let (event, mut seen) = (bench.kernel.opened().remove(0), Vec::new());
    let written = [sample(&event, 1, &[2, 500, 501, 16, 0, 0, 8]), side_band(&event, 55, 2, &[42])];
    assert!(event.attr.sample_type & UNKNOWN != 0 && event.write(&written.concat()));
    flush_and_drain(&monitor, |record| {
        assert!(record.tid == 8 && record.body.is_null());
        seen.push(copied(record.bytes.cast::<u64>(), record.n_bytes / 8));
    });
    assert_eq!(seen, written);
    monitor.shut_down();
}

#[test]
fn the_rarer_record_types_are_decoded() {
    let bench = cpus(1);
    let (monitor, event, name) =
        (bench.open("faults", sampling(0)), bench.kernel.opened().remove(0), u64::from(b'x'));
    // A type, its content, and the words of its body as far as they hold no pointer.
    let cases: [(u32, &[u64], &[u64]); 8] = [
        (PERFEV_RECORD_LOST_SAMPLES, &[5], &[5]),
        (PERFEV_RECORD_UNTHROTTLE, &[1, 2, 3], &[2, 3]),
        (PERFEV_RECORD_SWITCH_CPU_WIDE, &[pair(4, 5)], &[0, pair(4, 5)]),
        (PERFEV_RECORD_NAMESPACES, &[pair(4, 5), 1, 6, 7], &[pair(4, 5)]),
        (PERFEV_RECORD_KSYMBOL, &[9, 64 | 1 << 32 | 1 << 48, name], &[9, pair(1, 1)]),
        (PERFEV_RECORD_BPF_EVENT, &[2 | 3 << 16 | 4 << 32, 77], &[pair(3, 4), 77]),
        (PERFEV_RECORD_CGROUP, &[12, name], &[12]),
        (PERFEV_RECORD_TEXT_POKE, &[9, 1 | 3 << 16], &[9, pair(1, 3)]),
    ];
    for (time, (kind, content, body)) in (1..).zip(cases) {
        event.write(&side_band(&event, kind, time, content));
        let drained = flush_and_drain(&monitor, |record| {
            assert_eq!((record.r#type, record.time, record.n_trailer), (kind, time, 32));
            let bytes = copied(record.body.cast::<u8>(), 8 + 8 * body.len() as u32);
            assert_eq!(bytes[8..], *zerocopy::IntoBytes::as_bytes(body), "type {kind}");
        });
        assert_eq!(drained, Drained::Records(1));
    }
    assert_eq!(monitor.stats().unwrap().lost_hardware, 5);
}

#[test]
fn a_steady_read_or_drain_allocates_nothing() {
    if !has_perf_events() {
        return;
    }
    let ways = [(Flags::empty(), 0), (Flags::UNORDERED, 0), (Flags::empty(), 1 << 20), (Flags::OVERWRITE, 0)];
    for (flags, queue_bytes) in ways {
        let mut opened = None;
        let options =
            Options { flags, queue_bytes, ring_bytes: 65536, cpus: Some("all".into()), ..Options::default() };
        let (_, bytes) =
            allocations_in(|| opened = Some(Monitor::open("{faults/period=1/,cs}:u", &options).unwrap()));
        let monitor = opened.unwrap();
        let mut rows = [Count::default(); 2];
        let most_bytes = (1 << 20) + 65536 * monitor.stats().unwrap().n_rings as usize;
        assert!(queue_bytes != 0 || bytes < most_bytes, "{options:?}: {bytes}");
        let mut allocating_rounds = Vec::new();
        for round in 0..20 {
            monitor.enable().unwrap();
            std::hint::black_box(vec![1u8; 33 << 20]); // too large for the allocator to keep, so it faults
            let made = allocations_in(|| {
                monitor.disable().unwrap();
                assert!(monitor.read(ReadBy::TOTAL, &mut rows).is_ok());
                assert!(matches!(drain(&monitor, |_| {}), Ok(Drained::Records(1..))));
            });
            // A snapshot copies the rings.
            let is_as_promised =
                if flags == Flags::OVERWRITE { made.1 < 3 * most_bytes } else { made == (0, 0) };
            if round >= 2 && !is_as_promised {
                allocating_rounds.push((round, made));
            }
        }
        // A queue takes a chunk whenever it is longer than ever before, and the scheduler decides when that is.
        let allowed = if queue_bytes == 0 { 0 } else { 8 };
        assert!(allocating_rounds.len() <= allowed, "{options:?}: {allocating_rounds:?}");
    }
}

#[test]
fn stacks_behind_hongmengs_server_pids_are_decoded_and_trimmed() {
    let bench = Bench::new("/sys/devices/system/cpu/online 0");
    let sample_fields = SampleFields::from_bits_retain(PERFEV_SAMPLE_SERVER_PIDS | PERFEV_SAMPLE_WEIGHT);
    let options = Options {
        sample: sample_fields,
        regs_user: 3,
        stack_bytes: 8192,
        queue_bytes: 64 << 10,
        hold_ms: 60_000,
        ..Options::default()
    };
    let monitor = bench.open("cs/period=1/", options);
    let event = bench.kernel.opened().remove(0);
    // Untrimmed, seven of these would fill the queue.
    for time in 0..40 {
        let pids = vec![77; time as usize % 3];
        let fields = [&[2, 10, 11, pids.len() as u64][..], &pids, &[8192], &[time; 1024], &[128, 500 + time]];
        assert!(event.write(&sample(&event, time, &fields.concat())));
    }
    let mut seen = Vec::new();
    flush_and_drain(&monitor, |record| {
        assert!(record.n_bytes < 300);
        seen.push((copied(record.stack.cast::<u64>(), record.n_stack / 8), record.weight));
    });
    assert_eq!(seen, (0..40).map(|time| (vec![time; 16], 500 + time)).collect::<Vec<_>>());
}
