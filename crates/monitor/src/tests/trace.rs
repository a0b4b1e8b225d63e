//! AUX traces, the decoding of SPE, and the filtering of IBS.

use super::*;
use perfev_data::file::Writer;
use std::os::fd::AsRawFd;

const SPE: &str = "
    /sys/devices/system/cpu/online 0
    arm_spe_0/type 12
    arm_spe_0/cpumask 0
    arm_spe_0/caps/min_interval 1024
    arm_spe_0/format/ts_enable config:0
    arm_spe_0/format/pa_enable config:1
    arm_spe_0/format/load_filter config:33
    arm_spe_0/format/store_filter config:34
    arm_spe_0/format/min_latency config2:0-11";
const KERNEL: u64 = 0xffff_8000_0000_0000;

/// The packets of operation `n`, whose values all follow from `n`.
fn packets(n: u64) -> Vec<u8> {
    let [instruction, context, operation, event_bits] = [0xb0, 0x65, 0x49, 0x52];
    let [issue_latency, total_latency, virtual_address, physical_address, source, timestamp] =
        [0x99, 0x98, 0xb2, 0xb3, 0x43, 0x71];
    let packet = |header: &[u8], payload: u64| {
        [header, &payload.to_le_bytes()[..1 << (header[header.len() - 1] >> 4 & 3)]].concat()
    };
    let (pc, data) = if n.is_multiple_of(5) {
        ((KERNEL + n) & (u64::MAX >> 8) | 1 << 61, KERNEL + 64 * n)
    } else {
        (0x40_0000 + 4 * n, 0x7f00_0000 + 64 * n)
    };
    // Retired; then an L1 hit, an L1 miss, a last-level hit and a last-level miss; with and without a TLB walk.
    let events = 2 | [0x4, 0xc, 0x10c, 0x30c][n as usize % 4] | if n.is_multiple_of(3) { 0x30 } else { 0x10 };
    let mut all = vec![
        packet(&[instruction], pc | 1 << 63),
        packet(&[context], 8),
        packet(&[operation], n / 4 % 2),
        packet(&[event_bits], events),
    ];
    all.extend([
        packet(&[issue_latency], 3),
        packet(&[total_latency], 30 + n),
        packet(&[0x21, 0x98], 999),
        packet(&[virtual_address], data),
        packet(&[physical_address], 0x8000_0000 + n),
    ]);
    all.extend([packet(&[source], 0), vec![0; n as usize % 3], packet(&[timestamp], 1000 + n)]);
    all.concat()
}

fn write_with_aux_record(event: &FakeEvent, bytes: &[u8], time: u64, flags: u64) {
    assert!(event.write(&side_band(
        event,
        PERFEV_RECORD_AUX,
        time,
        &[event.write_trace(bytes), bytes.len() as u64, flags]
    )));
}

fn summary(record: &perfev_record) -> [u64; 7] {
    [record.time, record.tid as u64, record.ip, record.addr, record.phys_addr, record.weight, record.data_src]
}

fn open_spe() -> (Bench, Monitor, FakeEvent) {
    let bench = Bench::new(SPE);
    let monitor = bench.open(
        "memory-ops",
        Options {
            freq: 99,
            aux_bytes: 8192,
            sample: SampleFields::from_bits_retain(PERFEV_SAMPLE_PHYS_ADDR),
            ..Options::default()
        },
    );
    let event = bench.kernel.opened().remove(0);
    assert_eq!(
        (event.attr.config, event.attr.config2, event.attr.fixed_period()),
        (0x6_0000_0003, 30, Some(1024))
    );
    (bench, monitor, event)
}

#[test]
fn spe_packets_become_ordinary_samples_and_their_loss_is_counted() {
    let ((bench, monitor, event), mut samples) = (open_spe(), Vec::new());
    for batch in 0..10 {
        write_with_aux_record(
            &event,
            &(batch * 50..batch * 50 + 50).flat_map(packets).collect::<Vec<u8>>(),
            2000 + batch,
            0,
        );
        flush_and_drain(&monitor, |record| {
            samples
                .extend((record.r#type == PERFEV_RECORD_SAMPLE && record.bytes.is_null()).then_some(*record))
        });
    }
    assert_eq!(samples.len(), 500);
    assert_eq!(
        summary(&samples[401])[..6],
        [1401, 8, 0x40_0000 + 4 * 401, 0x7f00_0000 + 64 * 401, 0x8000_0000 + 401, 431]
    );
    assert_eq!(
        (samples[5].ip, samples[5].addr, samples[5].misc, samples[5].pid),
        (KERNEL + 5, KERNEL + 320, PERFEV_MISC_KERNEL, 7)
    );
    let texts = |n: usize| {
        (
            perfev_data::mem::DataSource(samples[n].data_src).operation_text(),
            perfev_data::mem::DataSource(samples[n].data_src).level_text(),
        )
    };
    assert_eq!([texts(0), texts(7)], [("LOAD", "L1 hit".to_owned()), ("STORE", "L3 miss".to_owned())]);

    bench.kernel.events().values_mut().for_each(|event| event.enabled = false);
    write_with_aux_record(
        &event,
        &[&[0x07][..], &packets(1), &packets(2)[..7]].concat(),
        3000,
        AUX_FLAG_TRUNCATED,
    );
    flush_and_drain(&monitor, |_| {});
    let stats = monitor.stats().unwrap();
    assert!(
        stats.samples == 501
            && stats.aux_gaps == 1
            && stats.lost_aux_bytes > 0
            && bench.kernel.opened()[0].enabled
    );
}

#[test]
fn spe_gets_the_period_and_the_clock_that_it_really_has() {
    for (asked, real) in [(100, 1024), (5000, 4864)] {
        let bench = Bench::new(SPE);
        let _monitor = bench.open("memory-ops", Options { period: asked, ..Options::default() });
        assert_eq!(bench.kernel.opened()[0].attr.rate, real);
        let options = Options { clock: Clock::Monotonic, ..Options::default() };
        assert!(bench.refusal("memory-ops", options).message.contains("own clock"));
    }
}

#[test]
fn a_trace_of_any_other_kind_is_delivered_as_data() {
    let bench = Bench::new("/sys/devices/system/cpu/online 0\ncs_etm/type 13");
    let (monitor, mut data) = (bench.open("cs-etm", Options::default()), Vec::new());
    write_with_aux_record(&bench.kernel.opened()[0], b"sixteen bytes...", 5, 0);
    assert_eq!(
        flush_and_drain(&monitor, |record| data.extend(copied(record.aux.cast::<u8>(), record.n_aux))),
        Drained::Records(2)
    );
    assert_eq!(data, b"sixteen bytes...");
}

#[test]
fn perf_decodes_our_spe_recording_as_we_do() {
    let (bench, monitor, event) = open_spe();
    let path = bench.tree.host().path("/spe.data");
    let file = std::fs::File::create(&path).unwrap();
    let mut writer =
        Writer::open(&Descriptors::real(), file.as_raw_fd(), monitor.source().unwrap(), 0).unwrap();
    write_with_aux_record(&event, &(0..120).flat_map(packets).collect::<Vec<u8>>(), 2000, 0);
    drain_raw(&monitor, |bytes| writer.add(bytes).unwrap()).unwrap();
    writer.finish().unwrap();

    let replay = Monitor::open_raw_file(
        Descriptors::real(),
        std::fs::File::open(&path).unwrap().as_raw_fd(),
        &Options::default(),
    )
    .unwrap();
    let mut ours = Vec::new();
    while drain(&replay, |record| {
        ours.extend((record.r#type == PERFEV_RECORD_SAMPLE).then(|| summary(record)))
    })
    .unwrap()
        != Drained::Ended
    {}
    assert_eq!(ours.len(), 120);
    const TRACE_INDEX: u32 = 18;
    let index =
        <[u64; 3] as zerocopy::FromBytes>::read_from_bytes(replay.feature(TRACE_INDEX).unwrap()).unwrap();
    assert_eq!(
        (index[0], std::fs::read(&path).unwrap()[index[1] as usize], index[2]),
        (1, PERFEV_RECORD_AUXTRACE as u8, 48)
    );

    let fields = ["script", "--itrace=M", "--ns", "-F", "tid,ip,addr,phys_addr,weight,data_src", "-i"];
    let Ok(output) = std::process::Command::new("perf").args(fields).arg(&path).output() else {
        return skip("tool", "perf is not installed");
    };
    let lines = String::from_utf8(output.stdout).unwrap();
    assert_eq!(lines.lines().count(), 120, "{}", String::from_utf8_lossy(&output.stderr));
    for (line, [_, tid, ip, addr, phys_addr, weight, data_src]) in lines.lines().zip(ours) {
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        let expected = [
            tid.to_string(),
            format!("{addr:x}"),
            weight.to_string(),
            format!("{ip:x}"),
            format!("{phys_addr:x}"),
        ];
        assert_eq!([&words[..2], &words[words.len() - 3..]].concat(), expected, "{line}");
        let (theirs, ours) = (
            perfev_data::mem::DataSource(u64::from_str_radix(words[2], 16).unwrap()),
            perfev_data::mem::DataSource(data_src),
        );
        assert_eq!(
            (theirs.operation(), theirs.level_text(), theirs.tlb_text()),
            (ours.operation(), ours.level_text(), ours.tlb_text())
        );
    }
}

#[test]
fn ibs_samples_are_filtered_by_operation_and_mode() {
    let bench = Bench::new("/sys/devices/system/cpu/online 0\nibs_op/type 11");
    let (monitor, event, mut times) = (
        bench.open("memory-loads:u", Options { period: 4096, ..Options::default() }),
        bench.kernel.opened().remove(0),
        Vec::new(),
    );
    assert!(!event.attr.has(flag::EXCLUDE_ANY));
    for (time, mode, operation) in [
        (1, PERFEV_MISC_USER, 2),
        (2, PERFEV_MISC_KERNEL, 2),
        (3, PERFEV_MISC_USER, 4),
        (4, PERFEV_MISC_USER, 1),
    ] {
        event.write(&[header(PERFEV_RECORD_SAMPLE, mode, 72), event.id, 0, 0, time, 0, 0, 50, operation]);
    }
    flush_and_drain(&monitor, |record| times.push((record.time, record.weight)));
    assert_eq!(times, [(1, 50)]);
}

#[test]
fn an_event_that_may_stop_or_miss_new_threads_leaves_the_mappings_to_a_dummy() {
    for spec in ["memory-ops", "uprobe:/bin/sh:0x10/period=1/"] {
        let bench = Bench::new(&format!("{SPE}\nuprobe/type 8"));
        let _monitor = bench.open(
            spec,
            Options { flags: Flags::MAPS | Flags::INHERIT | Flags::FALLBACK, ..Options::default() },
        );
        let carriers: Vec<Attr> = bench
            .kernel
            .events()
            .values()
            .map(|event| event.attr)
            .filter(|attr| attr.has(flag::MMAP2))
            .collect();
        assert!(
            carriers.len() == 1 && carriers[0].config == SW_DUMMY && carriers[0].has(flag::INHERIT),
            "{spec}"
        );
    }
}

#[test]
fn a_raw_trace_comes_in_time_order_behind_its_aux_record() {
    for queue_bytes in [0, 1 << 20] {
        let bench = Bench::new(SPE);
        let options = Options { flags: Flags::RAW_TRACE, aux_bytes: 8192, queue_bytes, ..Options::default() };
        let monitor = bench.open("memory-ops", options);
        let event = bench.kernel.opened().remove(0);
        assert!(!event.attr.has(flag::CONTEXT_SWITCH));
        let traces = [[1u8; 64], [2; 64]];
        let mut seen = Vec::new();
        for (time, trace) in (100..).zip(&traces) {
            write_with_aux_record(&event, trace, time, 0);
            flush_and_drain(&monitor, |record| {
                seen.push((record.r#type, record.time, copied(record.aux.cast::<u8>(), record.n_aux)))
            });
        }
        let pair_for = |(time, trace): (u64, &[u8; 64])| {
            [(PERFEV_RECORD_AUX, time, Vec::new()), (PERFEV_RECORD_AUXTRACE, time, trace.to_vec())]
        };
        assert_eq!(seen, (100..).zip(&traces).flat_map(pair_for).collect::<Vec<_>>());
    }
}
