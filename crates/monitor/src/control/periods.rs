//! The period of a sample that does not carry one, after `PERFEV_CONTROL_RATE` has changed it.
//!
//! A software event with `PERF_SAMPLE_PERIOD` samples every hit, so a fixed period is left out of most samples, and
//! the decoder fills it in. Each change is therefore logged with its time, on the records' own clock.

use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_sys::SysResult;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::SeqCst};

/// A sample from before this many later changes has an unknown period.
const KEPT_CHANGES: usize = 64;
/// The time of an entry that is unused, or is being written.
const NEVER: u64 = u64::MAX;

/// From `time` on, the period was `period`.
struct Change {
    time: AtomicU64,
    period: AtomicU64,
}

/// The latest changes to one event's period on one thread or CPU.
pub struct PeriodLog {
    changes: [Change; KEPT_CHANGES],
    /// How many there have ever been.
    count: AtomicUsize,
}

impl Default for PeriodLog {
    fn default() -> Self {
        let unused = |_| Change { time: NEVER.into(), period: 0.into() };
        Self { changes: std::array::from_fn(unused), count: 0.into() }
    }
}

impl PeriodLog {
    /// It is async-signal-safe.
    pub fn push(&self, time: u64, period: u64) {
        let change = &self.changes[self.count.fetch_add(1, SeqCst) % KEPT_CHANGES];
        change.time.store(NEVER, SeqCst);
        change.period.store(period, SeqCst);
        change.time.store(time, SeqCst);
    }

    /// The period at a time: `None` for that of the open, and 0 if it is no longer known.
    pub fn period_at(&self, time: u64) -> Option<u64> {
        let count = self.count.load(SeqCst);
        for number in (count.saturating_sub(KEPT_CHANGES)..count).rev() {
            let change = &self.changes[number % KEPT_CHANGES];
            let since = change.time.load(SeqCst);
            let period = change.period.load(SeqCst);
            if since <= time && change.time.load(SeqCst) == since {
                return Some(period);
            }
        }
        (self.count.load(SeqCst) > KEPT_CHANGES).then_some(0)
    }
}

// Values of `Periods::state`. A recording has one fixed period for each event, so the last two exclude each other.
const UNCHANGED: u8 = 0;
const CHANGED: u8 = 1;
const BEING_RECORDED: u8 = 2;

/// All of a monitor's logs, for its drains.
#[derive(Default)]
pub struct Periods {
    state: AtomicU8,
    /// By the id of each descriptor.
    logs: Mutex<BTreeMap<u64, Arc<PeriodLog>>>,
}

impl Periods {
    /// Whether any log has an entry.
    #[inline]
    pub fn have_changed(&self) -> bool {
        self.state.load(SeqCst) == CHANGED
    }

    /// Fails if a writer relies on the periods. It is async-signal-safe.
    pub fn begin_change(&self) -> SysResult<()> {
        match self.state.compare_exchange(UNCHANGED, CHANGED, SeqCst, SeqCst) {
            Err(BEING_RECORDED) => Err(libc::EOPNOTSUPP),
            _ => Ok(()),
        }
    }

    /// For a writer: refuses every later change, and fails if there has been one.
    pub fn fix_for_recording(&self) -> Result<()> {
        if self.state.compare_exchange(UNCHANGED, BEING_RECORDED, SeqCst, SeqCst) != Err(CHANGED) {
            return Ok(());
        }
        Err(Error::state(libc::EOPNOTSUPP, "a period has been changed, and a recording could not tell")
            .with_hint("sample by freq, so that each sample carries its period"))
    }

    /// The log of a descriptor. One that has none yet gets `shared`.
    pub fn log_of(&self, id: u64, shared: impl FnOnce() -> Arc<PeriodLog>) -> Arc<PeriodLog> {
        Arc::clone(self.logs.lock().entry(id).or_insert_with(shared))
    }

    /// For a descriptor that is closed. A log with entries stays, since its samples may still be on their way.
    pub fn forget_if_empty(&self, id: u64) {
        let mut logs = self.logs.lock();
        if logs.get(&id).is_some_and(|log| log.count.load(SeqCst) == 0) {
            logs.remove(&id);
        }
    }

    /// As [`PeriodLog::period_at`], for the descriptor with this id.
    pub fn period_of(&self, id: u64, time: u64) -> Option<u64> {
        self.logs.lock().get(&id)?.period_at(time)
    }
}

#[test]
fn a_period_is_the_one_of_its_time_or_is_unknown() {
    let log = PeriodLog::default();
    log.push(100, 7);
    assert_eq!([99, 100].map(|time| log.period_at(time)), [None, Some(7)]);
    for change in 1..=KEPT_CHANGES as u64 {
        log.push(100 + 10 * change, change);
    }
    assert_eq!([99, 105, 110, 125, 9999].map(|time| log.period_at(time)), [0, 0, 1, 2, 64].map(Some));
}
