//! Recordings that no writer here makes by itself.

use super::*;
use perfev_data::file::Writer;
use std::os::fd::AsRawFd;
use zerocopy::IntoBytes;

/// Writes records with a live monitor's description, and opens the result.
fn rewritten(bench: &Bench, monitor: &Monitor, flags: u64, write: impl FnOnce(&mut Writer)) -> Monitor {
    let file = std::fs::File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(true)
        .open(bench.tree.host().path("/perf.data"))
        .unwrap();
    let mut writer =
        Writer::open(&Descriptors::real(), file.as_raw_fd(), monitor.source().unwrap(), flags).unwrap();
    write(&mut writer);
    writer.finish().unwrap();
    Monitor::open_raw_file(Descriptors::real(), file.as_raw_fd(), &Options::default()).unwrap()
}

fn replay(monitor: &Monitor, mut each: impl FnMut(&perfev_record)) -> Result<()> {
    while drain(monitor, &mut each)? != Drained::Ended {}
    Ok(())
}

#[test]
fn parts_and_many_or_later_ids_keep_their_event_in_both_formats() {
    for flags in [0, PERFEV_WRITER_PIPE] {
        let bench = Bench::new(HYBRID);
        let monitor = bench.open("cycles,faults", Options { period: 100, ..Options::default() });
        let (opened, mut events) = (bench.kernel.opened(), Vec::new());
        monitor.shared_events().unwrap().update(|events| events.list[0].parts[0].ids.extend(1000..20_000));
        let replayed = rewritten(&bench, &monitor, flags, |writer| {
            monitor.shared_events().unwrap().update(|events| events.list[1].parts[0].ids.push(50_000));
            for (time, id) in (1..).zip([19_999, opened[2].id, opened[4].id, 50_000]) {
                writer.add(sample(&FakeEvent { id, ..opened[0].clone() }, time, &[]).as_bytes()).unwrap();
            }
        });
        replay(&replayed, |record| events.push((record.event, record.part))).unwrap();
        assert_eq!(events, [(0, 0), (0, 1), (1, 0), (1, 0)]);
    }
}

#[test]
fn the_totals_that_perf_writes_at_its_end_are_no_second_loss() {
    let bench = Bench::new(HYBRID);
    let (monitor, event) =
        (bench.open("faults", Options { period: 1, ..Options::default() }), bench.kernel.opened().remove(0));
    let mut total = side_band(&event, PERFEV_RECORD_LOST_SAMPLES, 0, &[12]);
    let mut filtered = total.clone();
    total[0] = header(PERFEV_RECORD_LOST_SAMPLES, 0, 8 * total.len());
    filtered[0] = header(PERFEV_RECORD_LOST_SAMPLES, MISC_FILTERED_OUT, 8 * total.len());
    let replayed = rewritten(&bench, &monitor, 0, |writer| {
        writer
            .add(
                [side_band(&event, PERFEV_RECORD_LOST, 5, &[event.id, 10]), total, filtered]
                    .concat()
                    .as_bytes(),
            )
            .unwrap()
    });
    replay(&replayed, |_| {}).unwrap();
    assert_eq!((replayed.stats().unwrap().lost_kernel, replayed.stats().unwrap().lost_hardware), (12, 0));
}

#[test]
fn a_file_can_neither_forge_a_sample_nor_describe_itself_without_end() {
    const BUILD_ID: u32 = 67;
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("faults", Options { period: 1, ..Options::default() });
    let replayed = rewritten(&bench, &monitor, 0, |writer| {
        assert!(
            writer.add(record(perfev_data::record::synthesize::TRACE_SAMPLE, &[0; 11]).as_bytes()).is_err()
        );
        (0..1100).for_each(|_| writer.add(record(BUILD_ID, &[1; 8000]).as_bytes()).unwrap());
    });
    assert_eq!(replay(&replayed, |_| {}).unwrap_err().reason, PERFEV_REASON_LIMIT);
}

#[test]
fn a_part_that_gains_its_first_id_in_a_pipe_takes_no_other_events_ids() {
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("cycles,instructions", Options { period: 100, ..Options::default() });
    monitor.shared_events().unwrap().update(|events| events.list[0].parts[1].ids.clear());
    let (event, mut names) = (FakeEvent { id: 7000, ..bench.kernel.opened().remove(0) }, Vec::new());
    let replayed = rewritten(&bench, &monitor, PERFEV_WRITER_PIPE, |writer| {
        monitor.shared_events().unwrap().update(|events| events.list[0].parts[1].ids.push(event.id));
        writer.add(sample(&event, 1, &[]).as_bytes()).unwrap();
    });
    replay(&replayed, |record| {
        names.push(replayed.shared_events().unwrap().lock().list[record.event as usize].name.clone())
    })
    .unwrap();
    assert_eq!(names, ["cycles"]);
}

#[test]
fn a_sample_with_another_programs_id_is_replayed_as_the_event_that_can_share_it() {
    let bench = Bench::new(HYBRID);
    let (monitor, mut events) =
        (bench.open("cpu-clock,faults", Options { period: 100_000, ..Options::default() }), Vec::new());
    let foreign = FakeEvent { id: 7000, ..bench.kernel.opened().remove(0) };
    let replayed =
        rewritten(&bench, &monitor, 0, |writer| writer.add(sample(&foreign, 1, &[]).as_bytes()).unwrap());
    replay(&replayed, |record| events.push((record.event, record.tid))).unwrap();
    assert_eq!(events, [(1, 8)]);
}

#[test]
fn a_pipe_keeps_the_length_of_a_feature_and_events_that_share_a_name_apart() {
    const PERFS_END_MARKER: u32 = 32;
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("cs/name=x/,faults/name=x/", Options { period: 1, ..Options::default() });
    let replayed = rewritten(&bench, &monitor, PERFEV_WRITER_PIPE, |writer| {
        writer.set_feature(200, b"odd").unwrap();
        writer.set_feature(PERFS_END_MARKER, b"").unwrap();
    });
    replay(&replayed, |_| {}).unwrap();
    assert_eq!(replayed.feature(200).unwrap(), b"odd");
    assert!(replayed.feature(PERFS_END_MARKER).is_err());
    assert_eq!(replayed.shared_events().unwrap().lock().list.len(), 2);
}
