//! Replays and copies recordings under an allocator that counts, and that can refuse.

use perfev_core::abi::{
    PERFEV_MAX_EVENTS, PERFEV_REASON_LIMIT, PERFEV_RECORD_MMAP, PERFEV_RECORD_SAMPLE,
    PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_TIME,
};
use perfev_core::error::Result;
use perfev_core::uapi::{Attr, SW_CPU_CLOCK, TYPE_SOFTWARE};
use perfev_data::file::{Reader, Source, Writer};
use perfev_data::record::{Decoder, FINISHED_ROUND, IdIndex, header};
use perfev_data::{Flow, Sink, Stop};
use perfev_sys::Descriptors;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Smaller requests never fail, as the C library serves them from its reserve.
const LARGE_BYTES: usize = 32 << 10;

thread_local! {
    static ALLOCATED_BYTES: Cell<usize> = const { Cell::new(0) };
    /// How many more large requests succeed.
    static LARGE_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// The system's allocator, under the control of the two variables above.
struct TestAllocator;

// SAFETY: every request is either refused with null or passed to `System` unchanged.
unsafe impl GlobalAlloc for TestAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // A failed test needs memory to print its backtrace.
        if layout.size() >= LARGE_BYTES && !std::thread::panicking() {
            let Some(left) = LARGE_LEFT.get().checked_sub(1) else { return std::ptr::null_mut() };
            LARGE_LEFT.set(left);
        }
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: TestAllocator = TestAllocator;

/// Runs `work` with none, one, two and more large allocations allowed, until it succeeds.
fn first_success<T>(mut work: impl FnMut() -> Result<T>) -> T {
    for allowed in 0.. {
        LARGE_LEFT.set(allowed);
        let outcome = work();
        LARGE_LEFT.set(usize::MAX);
        match outcome {
            Ok(value) if allowed != 0 => return value,
            Ok(_) => panic!("the work made no large allocation"),
            Err(error) => assert_eq!(error.errno, libc::ENOMEM, "{}", error.message),
        }
    }
    unreachable!()
}

fn temporary_file() -> File {
    let name = format!("replay-{}-{:?}", std::process::id(), std::thread::current().id());
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let file = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    file
}

/// A recording in the pipe format.
fn recording(records: &[u64]) -> File {
    let mut file = temporary_file();
    file.write_all(&[b"PERFILE2", 16u64.as_bytes(), records.as_bytes()].concat()).unwrap();
    file
}

fn put_record(out: &mut Vec<u64>, kind: u32, body: &[u64]) {
    out.push(header(kind, 0, 8 + size_of_val(body)));
    out.extend(body);
}

fn put_attr(out: &mut Vec<u64>, ids: &[u64]) {
    const ATTR: u32 = 64;
    let attr = Attr {
        size: size_of::<Attr>() as u32,
        rate: 1000,
        sample_type: PERFEV_SAMPLE_IDENTIFIER | PERFEV_SAMPLE_IP | PERFEV_SAMPLE_TIME,
        ..Attr::new(TYPE_SOFTWARE, SW_CPU_CLOCK)
    };
    let mut body = vec![0; size_of::<Attr>() / 8];
    body.as_mut_bytes().copy_from_slice(attr.as_bytes());
    body.extend(ids);
    put_record(out, ATTR, &body);
}

fn put_sample(out: &mut Vec<u64>, id: u64, ip: u64, time: u64) {
    put_record(out, PERFEV_RECORD_SAMPLE, &[id, ip, time]);
}

fn open(file: &File) -> Result<Reader> {
    Reader::open(&Descriptors::real(), file.as_raw_fd(), true, None, Arc::default())
}

/// Decodes with its own clone of the index, as a monitor does.
struct Consumer<F> {
    id_index: IdIndex,
    each: F,
}

impl<F: FnMut(u32, u64)> Sink for Consumer<F> {
    fn take(&mut self, words: &[u64]) -> Flow {
        let mut counts = Vec::new();
        let mut decoder = Decoder::new(&mut self.id_index, &mut counts, 0);
        decoder.decode(words).unwrap();
        (self.each)(decoder.record().event, decoder.record().ip);
        Ok(())
    }
}

/// Gives the event and the ip of each sample to `each`.
fn replay(file: &File, each: impl FnMut(u32, u64)) -> Result<Reader> {
    let mut reader = open(file)?;
    let mut consumer = Consumer { id_index: IdIndex::default(), each };
    while !reader.is_complete() {
        if let Some(id_index) = reader.new_id_index.take() {
            consumer.id_index = id_index;
        }
        if let Err(Stop::Failed(error)) = reader.pass(false, &mut consumer) {
            return Err(error);
        }
    }
    reader.failure.take().map_or(Ok(reader), Err)
}

/// Each attr comes just before its only sample, whose ip is the index of its event.
fn late_attrs(count: u64) -> File {
    let mut records = Vec::new();
    for event in 0..count {
        put_attr(&mut records, &[100 + event]);
        put_sample(&mut records, 100 + event, event, 1 + event);
        records.push(FINISHED_ROUND);
    }
    recording(&records)
}

#[test]
fn sorting_rounds_keeps_ties_in_order_or_runs_out_of_memory_cleanly() {
    const ROUNDS: u64 = 5;
    const PER_ROUND: u64 = 4000;
    let mut records = Vec::new();
    put_attr(&mut records, &[1]);
    for round in 0..ROUNDS {
        // Two rings, of which the later is written first. The ip is the place in the right order.
        for ring in [1, 0] {
            let time = 2 * round + ring;
            for index in 0..PER_ROUND / 2 {
                put_sample(&mut records, 1, time * PER_ROUND / 2 + index, 1 + time);
            }
        }
        records.push(FINISHED_ROUND);
    }
    let file = recording(&records);
    let delivered = first_success(|| {
        let mut delivered = 0;
        let mut last = None;
        replay(&file, |_, ip| {
            assert!(last < Some(ip));
            last = Some(ip);
            delivered += 1;
        })?;
        Ok(delivered)
    });
    assert_eq!(delivered, ROUNDS * PER_ROUND);
}

#[test]
fn late_attrs_get_their_samples_at_a_cost_that_grows_with_their_number() {
    let allocated_for = |count: u64| {
        let file = late_attrs(count);
        let before = ALLOCATED_BYTES.get();
        let mut delivered = 0;
        let reader = replay(&file, |event, ip| {
            assert_eq!(u64::from(event), ip);
            delivered += 1;
        });
        assert_eq!(delivered, count);
        assert_eq!(reader.unwrap().events.lock().list.len() as u64, count);
        ALLOCATED_BYTES.get().wrapping_sub(before)
    };
    let few = allocated_for(256);
    let many = allocated_for(8 * 256);
    assert!(many < 10 * few, "{few} bytes, and {many} for 8 times the attrs");
}

#[test]
fn late_ids_join_their_attr() {
    let mut records = Vec::new();
    put_attr(&mut records, &[0]);
    put_attr(&mut records, &[1]);
    for id in 2..200 {
        put_attr(&mut records, &[id % 2, id]);
        put_sample(&mut records, id, id % 2, id);
        records.push(FINISHED_ROUND);
    }
    let reader = replay(&recording(&records), |event, ip| assert_eq!(u64::from(event), ip)).unwrap();
    let events = reader.events.lock();
    assert_eq!(events.list.len(), 2);
    assert_eq!(events.list[1].parts[0].ids, Vec::from_iter((1..200).step_by(2)));
}

#[test]
fn a_late_attr_past_the_most_events_is_refused_after_the_samples_before_it() {
    let mut delivered = 0;
    let outcome = replay(&late_attrs(u64::from(PERFEV_MAX_EVENTS) + 1), |_, _| delivered += 1);
    assert_eq!(outcome.err().unwrap().reason, PERFEV_REASON_LIMIT);
    assert_eq!(delivered, PERFEV_MAX_EVENTS);
}

#[test]
fn renaming_events_again_and_again_is_refused_after_the_samples_before_it() {
    const EVENT_UPDATE: u32 = 78;
    const UPDATE_NAME: u64 = 2;
    let mut records = Vec::new();
    put_attr(&mut records, &[100]);
    for time in 1..=300 {
        put_sample(&mut records, 100, 0, time);
        put_record(&mut records, EVENT_UPDATE, &[UPDATE_NAME, 100, u64::from(b'a') + time % 2]);
    }
    let mut delivered = 0;
    let outcome = replay(&recording(&records), |_, _| delivered += 1);
    assert_eq!(outcome.err().unwrap().reason, PERFEV_REASON_LIMIT);
    assert_eq!(delivered, 257);
}

#[test]
fn a_writer_of_many_mappings_runs_out_of_memory_cleanly() {
    let reader = open(&late_attrs(1)).unwrap();
    let mut records = Vec::new();
    for file in 0..5000 {
        let path = u64::from_le_bytes(format!("/{file:06}\0").as_bytes().try_into().unwrap());
        put_record(&mut records, PERFEV_RECORD_MMAP, &[0, 0x1000, 0x1000, 0, path]);
    }
    first_success(|| {
        let source = Source {
            events: Arc::clone(&reader.events),
            features: Some(reader.features()),
            conversion: None,
        };
        let file = temporary_file();
        let mut writer = Writer::open(&Descriptors::real(), file.as_raw_fd(), source, 0)?;
        writer.add(records.as_bytes())?;
        writer.set_feature(200, records.as_bytes())?;
        writer.finish()
    });
}
