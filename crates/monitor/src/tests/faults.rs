//! Every system call of a whole recording and its replay fails in turn, with each errno that it can give.

use super::*;
use perfev_data::file::Writer;
use std::os::fd::AsRawFd;

const MOST_ERRNOS: usize = 17;

fn record_and_replay(kernel: &Arc<Faulty>, file: &std::fs::File, options: Options) -> Result<()> {
    file.set_len(0).unwrap();
    let descriptors = || Descriptors::new(kernel.clone());
    let mut events = Events::default();
    events.add("{faults/period=1/,cs}:u,task-clock:u", false)?;
    let monitor = Monitor::open_list(descriptors(), events, &options)?;
    let record = || {
        let (mut writer, mut written) = (
            Writer::open(&descriptors(), file.as_raw_fd(), monitor.source()?, PERFEV_WRITER_NO_BUILD_IDS)?,
            Ok(()),
        );
        monitor
            .poll_fd()
            .and_then(|_| monitor.enable())
            .and_then(|()| monitor.reset())
            .and_then(|()| monitor.disable())?;
        monitor.read(ReadBy::CPU, &mut [Count::default(); 8])?;
        drain_raw(&monitor, |bytes| written = writer.add(bytes))?;
        written.and(writer.finish())
    };
    let recorded = record();
    monitor.shut_down();
    recorded?;
    let replay = Monitor::open_raw_file(descriptors(), file.as_raw_fd(), &Options::default())?;
    while drain(&replay, |_| {})? != Drained::Ended {}
    Ok(())
}

#[test]
fn each_failing_call_gives_its_error_and_leaks_nothing() {
    let tree = Tree::new("");
    let file = std::fs::File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(tree.host().path("/perf.data"))
        .unwrap();
    let (mut injected, cpus) =
        (0, || Some(::perfev_events::host::Host::default().online_cpus().as_slice()[0].to_string()));
    let plain = Options { cpus: cpus(), ring_bytes: 4096, ..Options::default() };
    if !has_perf_events() {
        return;
    }
    for options in [
        plain.clone(),
        Options { flags: Flags::QUEUE_ON_DEMAND, queue_bytes: 1 << 20, ..plain.clone() },
        Options { flags: Flags::SWITCHES | Flags::INHERIT, queue_bytes: 1 << 20, ring_bytes: 0, ..plain },
    ] {
        for plan in (0..).flat_map(|call| (0..MOST_ERRNOS).map(move |errno| (call, errno))) {
            let kernel = Arc::new(Faulty(parking_lot::Mutex::new(Faults { plan, ..Faults::default() })));
            let outcome = record_and_replay(&kernel, &file, options.clone());
            let faults = kernel.0.lock();
            assert!(
                faults.open_fds == 0 && faults.mappings.iter().all(|map| map.strong_count() == 0),
                "{plan:?} leaks"
            );
            if let Err(error) = outcome {
                assert!(
                    Some(error.errno) == faults.injected && !error.message.is_empty(),
                    "{plan:?}: {:?} became {error:?}",
                    faults.injected
                );
            }
            injected += usize::from(faults.injected.is_some());
            if faults.calls <= plan.0 {
                break;
            }
        }
    }
    println!("{injected} faults injected");
    assert!(injected > 200);
}
