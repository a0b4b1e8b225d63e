//! Arm SPE trace data to ordinary samples: each operation gets its time, its thread and its event.

use crate::mem::spe::{self, Operation};
use crate::record::id_index::Evsel;
use crate::record::synthesize;
use crate::record::words::AUXTRACE_WORDS;
use crate::stats::Stats;
use perfev_core::abi::{
    PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_ITRACE_START,
    PERFEV_RECORD_SWITCH, PERFEV_RECORD_SWITCH_CPU_WIDE, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR,
    PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_WEIGHT, perfev_record,
};
use perfev_core::error::Result;
use perfev_core::uapi::MISC_SWITCH_OUT;
use perfev_events::host::CpuSet;
use perfev_sys::TimeConversion;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// The fields that a sample from SPE has.
const FIELDS: u64 = PERFEV_SAMPLE_IP
    | PERFEV_SAMPLE_TID
    | PERFEV_SAMPLE_TIME
    | PERFEV_SAMPLE_CPU
    | PERFEV_SAMPLE_PERIOD
    | PERFEV_SAMPLE_ADDR
    | PERFEV_SAMPLE_PHYS_ADDR
    | PERFEV_SAMPLE_DATA_SRC
    | PERFEV_SAMPLE_WEIGHT;
/// How many of a CPU's context switches are remembered while their trace data is still to come.
const MAX_SWITCHES: usize = 1 << 16;

/// A thread starts to run on a CPU.
struct SwitchIn {
    time: u64,
    tid: i32,
}

/// The CPUs whose Data Source packets can be decoded: see [`crate::mem::is_known_core`].
pub enum KnownCores {
    /// A recording names one core for the whole machine.
    All,
    /// Only these.
    Listed(CpuSet),
}

/// Makes samples from AUXTRACE records. It sees the side-band records too, which tell what thread ran when.
pub struct TraceSamples {
    /// The SPE event.
    evsel: Evsel,
    /// From the trace's timestamps to nanoseconds. Without it, a tick stands for a nanosecond.
    pub conversion: Option<TimeConversion>,
    /// None, until it is set.
    pub known_cores: KnownCores,
    /// By CPU, oldest first.
    switches: BTreeMap<i32, VecDeque<SwitchIn>>,
    pid_of_tid: BTreeMap<i32, i32>,
    counts_late: bool,
}

impl TraceSamples {
    /// Live trace data arrives after the other records of its time. With `counts_late`, such samples are
    /// counted in [`Stats::late`].
    pub fn new(evsel: Evsel, conversion: Option<TimeConversion>, counts_late: bool) -> Self {
        Self {
            evsel,
            conversion,
            known_cores: KnownCores::Listed(CpuSet::default()),
            switches: BTreeMap::new(),
            pid_of_tid: BTreeMap::new(),
            counts_late,
        }
    }

    /// Learns from a decoded record. If it is trace data, gives the words of each of its samples to `each`, and
    /// returns true. After an error from `each`, the rest of the samples are left out.
    pub fn absorb(
        &mut self,
        record: &perfev_record,
        words: &[u64],
        stats: &Stats,
        mut each: impl FnMut(&[u64]) -> Result<()>,
    ) -> Result<bool> {
        if record.r#type != PERFEV_RECORD_AUXTRACE {
            self.note_thread(record);
            return Ok(false);
        }
        let data = &words[AUXTRACE_WORDS..].as_bytes()[..record.n_aux as usize];
        let mut outcome = Ok(());
        let skipped = spe::decode(data, |operation| {
            if outcome.is_err() {
                return;
            }
            let sample = self.sample(operation, record);
            if self.counts_late && sample.time < record.time {
                stats.late.fetch_add(1, Relaxed);
            }
            outcome = each(&synthesize::trace_sample(&sample));
        });
        stats.lost_aux_bytes.fetch_add(skipped as u64, Relaxed);
        outcome.map(|()| true)
    }

    fn note_thread(&mut self, record: &perfev_record) {
        if record.fields & PERFEV_SAMPLE_TID != 0 {
            self.pid_of_tid.insert(record.tid, record.pid);
        }
        let is_switch_in = match record.r#type {
            PERFEV_RECORD_ITRACE_START => true,
            PERFEV_RECORD_SWITCH | PERFEV_RECORD_SWITCH_CPU_WIDE => record.misc & MISC_SWITCH_OUT == 0,
            _ => false,
        };
        if is_switch_in {
            let switches = self.switches.entry(record.cpu).or_default();
            if switches.len() == MAX_SWITCHES {
                switches.pop_front();
            }
            switches.push_back(SwitchIn { time: record.time, tid: record.tid });
        }
    }

    fn thread_running(&self, cpu: i32, time: u64) -> Option<i32> {
        let switches = self.switches.get(&cpu)?;
        let last = switches.partition_point(|switch| switch.time <= time).checked_sub(1)?;
        Some(switches[last].tid)
    }

    fn sample(&self, operation: &Operation, auxtrace: &perfev_record) -> perfev_record {
        let time = match operation.timestamp {
            Some(ticks) => self.conversion.map_or(ticks, |conversion| conversion.nanoseconds(ticks)),
            None => auxtrace.time,
        };
        let tid = match operation.context {
            Some(tid) => tid as i32,
            None => self.thread_running(auxtrace.cpu, time).unwrap_or(auxtrace.tid),
        };
        let is_known_core = match &self.known_cores {
            KnownCores::All => true,
            KnownCores::Listed(cpus) => cpus.contains(auxtrace.cpu),
        };
        perfev_record {
            misc: if operation.in_kernel { PERFEV_MISC_KERNEL } else { PERFEV_MISC_USER },
            event: self.evsel.event,
            part: self.evsel.part,
            fields: FIELDS,
            time,
            pid: self.pid_of_tid.get(&tid).copied().unwrap_or(tid),
            tid,
            cpu: auxtrace.cpu,
            ip: operation.pc,
            addr: operation.address,
            phys_addr: operation.physical_address,
            data_src: operation.data_src(is_known_core),
            weight: operation.latency,
            weight2: operation.issue_latency as u32,
            period: self.evsel.period.max(1),
            ..perfev_record::default()
        }
    }
}
