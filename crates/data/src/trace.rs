//! Arm SPE trace data to ordinary samples: each operation gets its time, its thread and its event.

use crate::Stats;
use crate::mem::spe::{self, Operation};
use crate::record::{AUXTRACE_WORDS, Evsel, synthesize};
use perfev_core::abi::{
    PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_ITRACE_START,
    PERFEV_RECORD_SWITCH, PERFEV_RECORD_SWITCH_CPU_WIDE, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_CPU,
    PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_IP, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_PHYS_ADDR,
    PERFEV_SAMPLE_TID, PERFEV_SAMPLE_TIME, PERFEV_SAMPLE_WEIGHT, perfev_record,
};
use perfev_core::uapi::MISC_SWITCH_OUT;
use perfev_sys::TimeConversion;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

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

pub struct TraceSamples {
    evsel: Evsel,
    pub conversion: Option<TimeConversion>,
    /// For each CPU: since when which thread has run there.
    arrivals: BTreeMap<i32, VecDeque<(u64, i32)>>,
    process_of: BTreeMap<i32, i32>,
    /// Live trace data arrives after the records of its time, and is then counted as late.
    counts_late: bool,
}

impl TraceSamples {
    pub fn new(evsel: Evsel, conversion: Option<TimeConversion>, counts_late: bool) -> Self {
        Self { evsel, conversion, arrivals: BTreeMap::new(), process_of: BTreeMap::new(), counts_late }
    }

    /// Learns from a decoded record. If it is trace data, appends its samples to `out` and returns true.
    pub fn absorb(
        &mut self,
        record: &perfev_record,
        words: &[u64],
        out: &mut Vec<u64>,
        stats: &Stats,
    ) -> bool {
        if record.r#type == PERFEV_RECORD_AUXTRACE {
            let data = &words[AUXTRACE_WORDS..].as_bytes()[..record.n_aux as usize];
            let skipped = spe::decode(data, |operation| {
                let sample = self.sample(operation, record);
                stats.late.fetch_add(u64::from(self.counts_late && sample.time < record.time), Relaxed);
                out.extend_from_slice(&synthesize::trace_sample(&sample));
            });
            stats.lost_aux_bytes.fetch_add(skipped as u64, Relaxed);
            return true;
        }
        if record.fields & PERFEV_SAMPLE_TID != 0 {
            self.process_of.insert(record.tid, record.pid);
        }
        let is_switch = matches!(record.r#type, PERFEV_RECORD_SWITCH | PERFEV_RECORD_SWITCH_CPU_WIDE);
        if record.r#type == PERFEV_RECORD_ITRACE_START || is_switch && record.misc & MISC_SWITCH_OUT == 0 {
            let arrivals = self.arrivals.entry(record.cpu).or_default();
            if arrivals.len() == MAX_SWITCHES {
                arrivals.pop_front();
            }
            arrivals.push_back((record.time, record.tid));
        }
        false
    }

    fn sample(&self, operation: &Operation, data: &perfev_record) -> perfev_record {
        let time = operation
            .timestamp
            .map_or(data.time, |ticks| self.conversion.map_or(ticks, |to| to.nanoseconds(ticks)));
        let running_then = || {
            let arrivals = self.arrivals.get(&data.cpu)?;
            Some(arrivals[arrivals.partition_point(|arrival| arrival.0 <= time).checked_sub(1)?].1)
        };
        let tid = operation.context.map(|id| id as i32).or_else(running_then).unwrap_or(data.tid);
        perfev_record {
            misc: if operation.in_kernel { PERFEV_MISC_KERNEL } else { PERFEV_MISC_USER },
            event: self.evsel.event,
            part: self.evsel.part,
            fields: FIELDS,
            time,
            pid: self.process_of.get(&tid).copied().unwrap_or(tid),
            tid,
            cpu: data.cpu,
            ip: operation.pc,
            addr: operation.address,
            phys_addr: operation.physical_address,
            data_src: operation.data_src(),
            weight: operation.latency,
            weight2: operation.issue_latency as u32,
            period: self.evsel.period.max(1),
            ..perfev_record::default()
        }
    }
}
