//! The Rust API as its users see it, on the real kernel. Page faults are its workload: one for each fresh page.

use perfev_monitor::{
    Body, Control, Count, Drained, Events, Flags, Monitor, OpenFn, Options, ReadBy, SoleReader, Status,
};
use perfev_sys::fake::has_perf_events;
use std::io;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

const PAGES: u64 = 200;

/// Too large for the allocator to keep, so its pages are fresh. Huge pages make no fewer faults this far apart.
fn fault() {
    const STRIDE: usize = 2 << 20;
    let mut memory = vec![0u8; PAGES as usize * STRIDE];
    memory.iter_mut().step_by(STRIDE).for_each(|byte| *std::hint::black_box(byte) = 1);
}

fn total(monitor: &Monitor) -> Count {
    let mut rows = [Count::default()];
    assert_eq!(monitor.read(ReadBy::TOTAL, &mut rows).unwrap(), 1);
    rows[0]
}

fn per_thread(period: u64) -> Options {
    let mut options = Options::default();
    options.flags = Flags::RING_PER_THREAD;
    options.period = period;
    options
}

#[test]
fn every_fault_is_counted_and_drained() {
    if !has_perf_events() {
        return;
    }
    let monitor = Monitor::open("page-faults:u", &per_thread(1)).unwrap();
    monitor.enable().unwrap();
    fault();
    monitor.disable().unwrap();
    let mut samples = 0;
    let drained = monitor.drain(Some(Duration::ZERO), |record| {
        samples += u64::from(
            matches!(record.body(), Body::Sample(sample) if sample.pid == std::process::id() as i32),
        );
        ControlFlow::Continue(())
    });
    let count = total(&monitor);
    assert!(count.status == Status::Exact && (PAGES..PAGES + 50).contains(&count.value), "{count:?}");
    assert_eq!((drained.unwrap(), samples), (Drained::Records(count.value), count.value));
}

#[test]
fn a_thread_joins_takes_its_shots_and_leaves_its_count() {
    if !has_perf_events() {
        return;
    }
    let monitor = Monitor::open("page-faults:u", &per_thread(10)).unwrap();
    let profiled = || {
        monitor.add_target(0).unwrap();
        monitor.control(Some(0), Some(0), Control::Shots(4)).unwrap();
        fault();
        let mut taken = 0;
        while monitor.take(&mut [0; 64], |_| taken += 1).unwrap() {}
        monitor.remove_target(0).unwrap();
        taken
    };
    assert_eq!(std::thread::scope(|scope| scope.spawn(profiled).join().unwrap()), 4);
    assert_eq!(total(&monitor).value, 40);
}

#[test]
fn one_monitor_adopts_anothers_descriptors() {
    if !has_perf_events() {
        return;
    }
    let first = Monitor::open("page-faults:u", &Options::default()).unwrap();
    // SAFETY: there is no ring to read.
    let promise = unsafe { SoleReader::promise() };
    let second = Monitor::adopt(
        &first.events().unwrap(),
        &first.descriptors().unwrap(),
        &Options::default(),
        &promise,
    );
    let second = second.unwrap();
    first.enable().unwrap();
    fault();
    first.disable().unwrap();
    assert!(total(&second).value >= PAGES && total(&second) == total(&first));
}

#[test]
fn errors_say_what_to_do_and_a_callers_function_may_refuse_the_open() {
    let error = Events::parse("page-falts").unwrap_err();
    assert!(error.to_string().contains("page-faults"), "{error}");

    let (sender, requests) = mpsc::channel();
    let mut options = Options::default();
    let refuse = move |request: &perfev_monitor::OpenRequest<'_>| {
        sender.send(request.cpu).unwrap();
        Err(io::Error::from_raw_os_error(libc::EACCES))
    };
    // SAFETY: it never gives a descriptor.
    options.open_fn = Some(unsafe { OpenFn::new(refuse) });
    assert_eq!(Monitor::open("page-faults:u", &options).unwrap_err().errno, libc::EACCES);
    assert_eq!(requests.try_recv(), Ok(-1));
}
