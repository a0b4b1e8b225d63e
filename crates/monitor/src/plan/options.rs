//! `perfev_opts`, owned and checked.

use perfev_core::abi::{
    PERFEV_CLOCK_DEFAULT, PERFEV_CLOCK_PERF, PERFEV_CLOCK_TAI, PERFEV_DEFER_CLOSE, PERFEV_INHERIT,
    PERFEV_NO_INHERIT, PERFEV_NO_RING, PERFEV_ON_EXEC, PERFEV_OVERWRITE, PERFEV_SAMPLE_WEIGHT,
    PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::error::{Error, Result, quote, unknown_bits};
use perfev_core::uapi::MAX_STACK_BYTES;
use perfev_events::host::CpuSet;

const KNOWN_FLAGS: u64 = (PERFEV_DEFER_CLOSE << 1) - 1;
const KNOWN_FIELDS: u64 = (PERFEV_SAMPLE_WEIGHT_STRUCT << 1) - 1;
const MAX_RING_BYTES: u32 = 1 << 30;
const DEFAULT_LATENCY_MS: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Thread,
    Process,
    System,
    Cgroup,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub scope: Scope,
    pub flags: u64,
    pub sample: u64,
    pub period: u64,
    pub freq: u64,
    pub branch: u64,
    pub regs_user: u64,
    pub regs_intr: u64,
    pub queue_bytes: u64,
    pub ring_bytes: u32,
    pub aux_bytes: u32,
    pub stack_bytes: u32,
    pub max_frames: u32,
    pub latency_ms: u32,
    pub hold_ms: u32,
    pub clock: u32,
    pub pids: Vec<i32>,
    pub cpus: Option<String>,
    pub cgroup: Option<String>,
}

impl Scope {
    pub fn from_abi(scope: u32) -> Result<Self> {
        let known = [Self::Thread, Self::Process, Self::System, Self::Cgroup].get(scope as usize).copied();
        known.ok_or_else(|| Error::argument(format!("scope {scope} is not a PERFEV_SCOPE_* value")))
    }

    pub fn is_cpu_wide(self) -> bool {
        matches!(self, Self::System | Self::Cgroup)
    }
}

impl Options {
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub fn inherits(&self) -> bool {
        match self.scope {
            Scope::Thread => self.has(PERFEV_INHERIT),
            Scope::Process => !self.has(PERFEV_NO_INHERIT),
            Scope::System | Scope::Cgroup => false,
        }
    }

    pub fn latency_ns(&self) -> u64 {
        u64::from(if self.latency_ms == 0 { DEFAULT_LATENCY_MS } else { self.latency_ms }) * 1_000_000
    }

    /// The CPUs that were listed; `None` if none were, or "all".
    pub fn listed_cpus(&self) -> Result<Option<CpuSet>> {
        let Some(text) = self.cpus.as_deref().filter(|text| !text.trim().eq_ignore_ascii_case("all")) else {
            return Ok(None);
        };
        let cpus = CpuSet::parse(text).filter(|cpus| !cpus.is_empty());
        cpus.map(Some).ok_or_else(|| {
            Error::argument(format!("{} is not a list of CPUs", quote(text))).with_hint("write 0-3,8 or all")
        })
    }

    pub fn lists(&self, cpu: i32) -> bool {
        self.listed_cpus().ok().flatten().is_none_or(|listed| listed.contains(cpu))
    }

    pub fn check(&self) -> Result<()> {
        unknown_bits("perfev_opts.flags", self.flags & !KNOWN_FLAGS)?;
        unknown_bits("perfev_opts.sample", self.sample & !KNOWN_FIELDS)?;
        let both = |a: u64, b: u64| self.has(a) && self.has(b);
        let weights = PERFEV_SAMPLE_WEIGHT | PERFEV_SAMPLE_WEIGHT_STRUCT;
        let faults = [
            (self.period != 0 && self.freq != 0, "give perfev_opts a period or a freq, not both"),
            (
                both(PERFEV_INHERIT, PERFEV_NO_INHERIT),
                "PERFEV_INHERIT and PERFEV_NO_INHERIT exclude each other",
            ),
            (
                self.has(PERFEV_ON_EXEC) && self.scope.is_cpu_wide(),
                "PERFEV_ON_EXEC needs threads or processes: for a CPU-wide scope, enable before starting the command",
            ),
            (
                (self.scope == Scope::Cgroup) != self.cgroup.is_some(),
                "PERFEV_SCOPE_CGROUP and perfev_opts.cgroup go together",
            ),
            (self.hold_ms != 0 && self.queue_bytes == 0, "hold_ms needs a queue: set queue_bytes"),
            (
                self.has(PERFEV_OVERWRITE | PERFEV_NO_RING) && self.queue_bytes != 0,
                "PERFEV_OVERWRITE and PERFEV_NO_RING exclude a queue",
            ),
            (
                both(PERFEV_OVERWRITE, PERFEV_NO_RING),
                "PERFEV_OVERWRITE and PERFEV_NO_RING exclude each other",
            ),
            (
                self.sample & weights == weights,
                "PERFEV_SAMPLE_WEIGHT and PERFEV_SAMPLE_WEIGHT_STRUCT exclude each other",
            ),
            (self.ring_bytes.max(self.aux_bytes) > MAX_RING_BYTES, "ring_bytes and aux_bytes go up to 1 GiB"),
            (self.stack_bytes > MAX_STACK_BYTES, "stack_bytes goes up to 65528"),
            (self.max_frames > u32::from(u16::MAX), "max_frames goes up to 65535"),
            (
                self.clock != PERFEV_CLOCK_DEFAULT
                    && !(PERFEV_CLOCK_PERF..=PERFEV_CLOCK_TAI).contains(&self.clock),
                "perfev_opts.clock takes a PERFEV_CLOCK_* value, and no clockid_t",
            ),
            (
                self.pids.iter().any(|&pid| pid < 0),
                "a pid is negative: for every thread, use PERFEV_SCOPE_SYSTEM",
            ),
        ];
        faults.iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(Error::argument(fault.1)))?;
        self.listed_cpus().map(drop)
    }
}
