//! Monitors on made-up machines and kernels.

mod counts;
mod drivers;
mod faults;
mod files;
mod honesty;
mod streams;
mod trace;

use crate::drain::queue;
use crate::{Clock, Drained, Error, Flags, Monitor, Options, ReadBy, Result, SampleFields, Scope};
use ::perfev_events::Events;
use ::perfev_events::host::tree::{HYBRID, Sysfs, Tree};
use perfev_core::abi::*;
use perfev_core::uapi::*;
use perfev_core::{Count, Reading, Status};
use perfev_data::record::{header, pair};
use perfev_sys::Descriptors;
use perfev_sys::fake::*;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

struct Bench {
    tree: Tree,
    kernel: Arc<Fake>,
}

impl Bench {
    fn new(files: &str) -> Self {
        Self { tree: Tree::new(files), kernel: Fake::unchecked() }
    }

    fn of(machine: &Machine) -> Self {
        Self { tree: Tree::new(&machine.files()), kernel: Fake::of(machine) }
    }

    fn try_open(&self, spec: &str, options: Options) -> Result<Monitor> {
        let mut events = Events::new(self.tree.host());
        events.add(spec, true)?;
        Monitor::open_list(Descriptors::new(self.kernel.clone()), events, &options)
    }

    fn open(&self, spec: &str, options: Options) -> Monitor {
        let monitor = self.try_open(spec, options).unwrap();
        monitor.enable().unwrap();
        monitor
    }

    fn refusal(&self, spec: &str, options: Options) -> Error {
        self.try_open(spec, options).err().unwrap()
    }

    /// Gives each event a value, an enabled time and a running time.
    fn set(&self, reading: impl Fn(&FakeEvent) -> (u64, u64, u64)) {
        for event in self.kernel.events().values_mut() {
            let (value, enabled, running) = reading(event);
            event.reading = Reading { value, enabled, running, lost: 0 };
        }
    }
}

fn system() -> Options {
    Options { scope: Scope::System, ..Options::default() }
}

/// Each row's value and status.
fn rows(monitor: &Monitor, by: u32) -> Vec<(u64, Status)> {
    let mut rows = [Count::default(); 128];
    let count = monitor.read(ReadBy::from_bits_retain(by), &mut rows).unwrap();
    rows[..count].iter().map(|row| (row.value, row.status)).collect()
}

fn drain(monitor: &Monitor, mut each: impl FnMut(&perfev_record)) -> Result<Drained> {
    monitor.drain(Some(Duration::ZERO), |record| {
        each(record.as_c());
        ControlFlow::Continue(())
    })
}

fn flush_and_drain(monitor: &Monitor, each: impl FnMut(&perfev_record)) -> Drained {
    monitor.flush().unwrap();
    drain(monitor, each).unwrap()
}

fn record(kind: u32, body: &[u64]) -> Vec<u64> {
    [&[header(kind, PERFEV_MISC_USER, 8 + 8 * body.len())], body].concat()
}

/// A sample in the library's usual layout, and what follows its leading fields.
fn sample(event: &FakeEvent, time: u64, rest: &[u64]) -> Vec<u64> {
    record(
        PERFEV_RECORD_SAMPLE,
        &[&[event.id, 0x1000, pair(7, 8), time, event.target.cpu as u64], rest].concat(),
    )
}

/// Any other record, with the usual trailer.
fn side_band(event: &FakeEvent, kind: u32, time: u64, body: &[u64]) -> Vec<u64> {
    record(kind, &[body, &[pair(7, 8), time, event.target.cpu as u64, event.id]].concat())
}

fn flags_of(monitor: &Monitor, event: usize) -> u64 {
    monitor.shared_events().unwrap().lock().list[event].flags
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Runs a raw drain that never stops early.
fn drain_raw(monitor: &Monitor, mut each: impl FnMut(&[u8])) -> Result<Drained> {
    monitor.drain_raw(Some(Duration::ZERO), |bytes| {
        each(bytes);
        ControlFlow::Continue(())
    })
}

/// A copy of what a record points to, during its callback.
#[expect(unsafe_code, reason = "these tests read records as a C caller does")]
fn copied<T: Clone>(start: *const T, len: u32) -> Vec<T> {
    // SAFETY: tests only pass a record's own pointer and length.
    if len == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(start, len as usize) }.to_vec() }
}
