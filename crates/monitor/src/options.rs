//! How a monitor is opened. `perfev.h` describes each option at length, under the same name.

use bitflags::bitflags;
use perfev_core::abi;
use perfev_core::error::{Error, Result, quote, unknown_bits};
use perfev_core::memory;
use perfev_core::uapi::MAX_STACK_BYTES;
use perfev_events::host::CpuSet;
use perfev_sys::OpenFn;

const MAX_RING_BYTES: u32 = 1 << 30;
const DEFAULT_LATENCY_MS: u32 = 100;
const LAST_SIGNAL: i32 = 64;

/// What a monitor measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The threads in [`Options::pids`]; none means the calling thread.
    #[default]
    Thread,
    /// Every thread of the processes in [`Options::pids`], and what they start; none means this process.
    Process,
    /// Everything that runs on [`Options::cpus`].
    System,
    /// The same, but only within [`Options::cgroup`].
    Cgroup,
}

impl Scope {
    pub(crate) fn is_cpu_wide(self) -> bool {
        matches!(self, Self::System | Self::Cgroup)
    }
}

/// The clock of the records' times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// [`Clock::Monotonic`], but [`Clock::Perf`] if an event is precise or has an AUX area.
    #[default]
    Default,
    /// The kernel's own, which no system call reads.
    Perf,
    /// `CLOCK_MONOTONIC`.
    Monotonic,
    /// `CLOCK_MONOTONIC_RAW`.
    MonotonicRaw,
    /// `CLOCK_REALTIME`. Hardware PMUs refuse it, and the next two.
    Realtime,
    /// `CLOCK_BOOTTIME`.
    Boottime,
    /// `CLOCK_TAI`.
    Tai,
}

bitflags! {
    /// For [`Options::flags`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u64 {
        /// The kernel enables the events when the target execs.
        const ON_EXEC = abi::PERFEV_ON_EXEC;
        /// With [`Scope::Thread`]: follow the threads and children that the targets start.
        const INHERIT = abi::PERFEV_INHERIT;
        /// With [`Scope::Process`]: do not.
        const NO_INHERIT = abi::PERFEV_NO_INHERIT;
        /// Settle for user mode, a software event or a lower rate rather than fail.
        const FALLBACK = abi::PERFEV_FALLBACK;
        /// Go on without the events that cannot open, if at least one can.
        const PARTIAL = abi::PERFEV_PARTIAL;
        /// Read hardware counters without a system call, where that is right and allowed.
        const USER_READ = abi::PERFEV_USER_READ;
        /// Deliver ring by ring and at once, not in time order.
        const UNORDERED = abi::PERFEV_UNORDERED;
        /// The kernel overwrites the oldest records, and a drain delivers what is left.
        const OVERWRITE = abi::PERFEV_OVERWRITE;
        /// Wake the consumer for every record.
        const WAKE_EACH = abi::PERFEV_WAKE_EACH;
        /// Record COMM, FORK and EXIT.
        const TASKS = abi::PERFEV_TASKS;
        /// Record executable mappings.
        const MAPS = abi::PERFEV_MAPS;
        /// Record the other mappings.
        const DATA_MAPS = abi::PERFEV_DATA_MAPS;
        /// Record context switches.
        const SWITCHES = abi::PERFEV_SWITCHES;
        /// Begin with records for the names and mappings that exist at the first enable.
        const SYNTHESIZE = abi::PERFEV_SYNTHESIZE;
        /// Events fire, for a BPF program or a signal, and nothing is recorded.
        const NO_RING = abi::PERFEV_NO_RING;
        /// Reopen CPU-wide events when a CPU comes online.
        const FOLLOW_CPUS = abi::PERFEV_FOLLOW_CPUS;
        /// Leave closing the descriptors to a library thread.
        const DEFER_CLOSE = abi::PERFEV_DEFER_CLOSE;
        /// Open once for each thread, on any CPU, with a ring of its own.
        const RING_PER_THREAD = abi::PERFEV_RING_PER_THREAD;
        /// With [`Flags::FALLBACK`]: never settle for another event.
        const NO_SUBSTITUTE = abi::PERFEV_NO_SUBSTITUTE;
        /// An attr of the caller's keeps its own rate, fields, clock, inherit and wake-up.
        const KEEP_ATTR = abi::PERFEV_KEEP_ATTR;
        /// Record the kernel code that comes and goes, such as BPF programs.
        const KERNEL_SYMBOLS = abi::PERFEV_KERNEL_SYMBOLS;
        /// Call chains have only their kernel part, as the user part is unwound from the stack.
        const KERNEL_CHAINS = abi::PERFEV_KERNEL_CHAINS;
        /// Deliver Arm SPE data as AUXTRACE records, and not as samples.
        const RAW_TRACE = abi::PERFEV_RAW_TRACE;
        /// Deliver a FINISHED_ROUND record after the last record that a flush has released.
        const MARK_FLUSH = abi::PERFEV_MARK_FLUSH;
        /// With a queue: a consumer that keeps up empties the rings itself.
        const QUEUE_ON_DEMAND = abi::PERFEV_QUEUE_ON_DEMAND;
        /// Hold records back for time order only while they need no copy.
        const ORDER_IN_PLACE = abi::PERFEV_ORDER_IN_PLACE;
    }

    /// For [`Options::sample`]: the kernel's `PERF_SAMPLE_*` bits. Those without a name here come from
    /// [`SampleFields::from_bits_retain`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SampleFields: u64 {
        /// The data address.
        const ADDR = abi::PERFEV_SAMPLE_ADDR;
        /// The call chain, by frame pointers.
        const CALLCHAIN = abi::PERFEV_SAMPLE_CALLCHAIN;
        /// A tracepoint's payload.
        const RAW = abi::PERFEV_SAMPLE_RAW;
        /// The last branches taken.
        const BRANCH_STACK = abi::PERFEV_SAMPLE_BRANCH_STACK;
        /// The user registers.
        const REGS_USER = abi::PERFEV_SAMPLE_REGS_USER;
        /// A copy of the user stack.
        const STACK_USER = abi::PERFEV_SAMPLE_STACK_USER;
        /// A memory access's latency.
        const WEIGHT = abi::PERFEV_SAMPLE_WEIGHT;
        /// Where a memory access was served from.
        const DATA_SRC = abi::PERFEV_SAMPLE_DATA_SRC;
        /// The physical data address.
        const PHYS_ADDR = abi::PERFEV_SAMPLE_PHYS_ADDR;
    }

    /// For [`crate::Monitor::read`]: what gets rows of its own. All else is summed.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ReadBy: u32 {
        /// One row for each event.
        const TOTAL = abi::PERFEV_TOTAL;
        /// Each CPU.
        const CPU = abi::PERFEV_BY_CPU;
        /// Each thread.
        const THREAD = abi::PERFEV_BY_THREAD;
        /// Each core type or uncore box.
        const PART = abi::PERFEV_BY_PART;
        /// Start the next interval at this very read, if all rows fit.
        const AND_RESET = abi::PERFEV_AND_RESET;
    }
}

/// How to open. Start from `Options::default()`; zero means the default everywhere.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What is measured.
    pub scope: Scope,
    /// How it is measured.
    pub flags: Flags,
    /// A sample's fields beyond ip, pid, tid, time, cpu and period.
    pub sample: SampleFields,
    /// One sample in this many occurrences, for events with no rate of their own.
    pub period: u64,
    /// Or this many samples a second.
    pub freq: u64,
    /// The kernel's `PERF_SAMPLE_BRANCH_*` mask.
    pub branch: u64,
    /// The kernel's mask of user registers.
    pub regs_user: u64,
    /// The kernel's mask of registers at the interrupt.
    pub regs_intr: u64,
    /// If not 0, a library thread empties the rings into a queue of up to this many bytes.
    pub queue_bytes: u64,
    /// The size of each ring, rounded up to a power of two.
    pub ring_bytes: u32,
    /// The size of each AUX area.
    pub aux_bytes: u32,
    /// How much user stack a sample copies.
    pub stack_bytes: u32,
    /// The deepest call chain.
    pub max_frames: u32,
    /// The longest that a record waits before it can be drained. Default: 100.
    pub latency_ms: u32,
    /// With a queue: a record is deliverable only once it is this old, or flushed.
    pub hold_ms: u32,
    /// The clock of the records' times.
    pub clock: Clock,
    /// Thread or process ids, by scope; 0 is the caller. The monitor ends when all have exited.
    pub pids: Vec<i32>,
    /// "0-3,8" or "all".
    pub cpus: Option<String>,
    /// For [`Scope::Cgroup`]: its folder, or its name below the cgroup mount.
    pub cgroup: Option<String>,
    /// Sent to the measured thread at each overflow. It needs [`Flags::RING_PER_THREAD`], and your handler.
    pub signal: i32,
    /// Stands in for `perf_event_open`, as when a privileged helper opens the events.
    pub open_fn: Option<OpenFn>,
}

impl Options {
    /// As `clone`, but it fails when there is no memory for the pids.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(Self {
            pids: memory::collect(self.pids.iter().copied(), "the list of targets")?,
            cpus: self.cpus.clone(),
            cgroup: self.cgroup.clone(),
            open_fn: self.open_fn.clone(),
            ..*self
        })
    }

    /// Whether any of these flags is set.
    pub(crate) fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether the events follow new threads and children.
    pub(crate) fn inherits(&self) -> bool {
        match self.scope {
            Scope::Thread => self.has(Flags::INHERIT),
            Scope::Process => !self.has(Flags::NO_INHERIT),
            Scope::System | Scope::Cgroup => false,
        }
    }

    /// Whether a software event may take the place of one that the hardware lacks.
    pub(crate) fn may_substitute(&self) -> bool {
        self.has(Flags::FALLBACK) && !self.has(Flags::NO_SUBSTITUTE)
    }

    pub(crate) fn latency_ns(&self) -> u64 {
        let latency_ms = if self.latency_ms == 0 { DEFAULT_LATENCY_MS } else { self.latency_ms };
        u64::from(latency_ms) * 1_000_000
    }

    /// The CPUs that were listed; `None` if none were, or "all".
    pub(crate) fn listed_cpus(&self) -> Result<Option<CpuSet>> {
        let Some(text) = self.cpus.as_deref().filter(|text| !text.trim().eq_ignore_ascii_case("all")) else {
            return Ok(None);
        };
        match CpuSet::parse(text) {
            Some(cpus) if !cpus.is_empty() => Ok(Some(cpus)),
            _ => Err(Error::argument(format!("{} is not a list of CPUs", quote(text)))
                .with_hint("write 0-3,8 or all")),
        }
    }

    /// Refuses what is out of range, unknown, or at odds with another option.
    pub(crate) fn check(&self) -> Result<()> {
        const BOTH_WEIGHTS: u64 = abi::PERFEV_SAMPLE_WEIGHT | abi::PERFEV_SAMPLE_WEIGHT_STRUCT;
        unknown_bits("perfev_opts.flags", self.flags.bits() & !Flags::all().bits())?;
        unknown_bits("perfev_opts.sample", self.sample.bits() & !perfev_core::uapi::KNOWN_SAMPLE_FIELDS)?;
        let refuse_if = |is_wrong: bool, message: &'static str| {
            if is_wrong { Err(Error::argument(message)) } else { Ok(()) }
        };
        let per_thread = self.has(Flags::RING_PER_THREAD);

        refuse_if(self.period != 0 && self.freq != 0, "give perfev_opts a period or a freq, not both")?;
        refuse_if(
            self.flags.contains(Flags::INHERIT | Flags::NO_INHERIT),
            "PERFEV_INHERIT and PERFEV_NO_INHERIT exclude each other",
        )?;
        refuse_if(
            self.has(Flags::ON_EXEC) && self.scope.is_cpu_wide(),
            "PERFEV_ON_EXEC needs threads or processes: for a CPU-wide scope, enable before starting the command",
        )?;
        refuse_if(
            (self.scope == Scope::Cgroup) != self.cgroup.is_some(),
            "PERFEV_SCOPE_CGROUP and perfev_opts.cgroup go together",
        )?;
        refuse_if(self.hold_ms != 0 && self.queue_bytes == 0, "hold_ms needs a queue: set queue_bytes")?;
        refuse_if(
            self.has(Flags::QUEUE_ON_DEMAND) && (self.queue_bytes == 0 || self.ring_bytes == 0),
            "PERFEV_QUEUE_ON_DEMAND needs a queue, and rings that cannot shrink: set queue_bytes and ring_bytes",
        )?;
        refuse_if(
            self.has(Flags::QUEUE_ON_DEMAND) && self.hold_ms != 0,
            "PERFEV_QUEUE_ON_DEMAND and hold_ms exclude each other",
        )?;
        refuse_if(
            self.flags.contains(Flags::UNORDERED | Flags::ORDER_IN_PLACE),
            "PERFEV_UNORDERED and PERFEV_ORDER_IN_PLACE exclude each other",
        )?;
        refuse_if(
            self.has(Flags::OVERWRITE | Flags::NO_RING) && self.queue_bytes != 0,
            "PERFEV_OVERWRITE and PERFEV_NO_RING exclude a queue",
        )?;
        refuse_if(
            self.flags.contains(Flags::OVERWRITE | Flags::NO_RING),
            "PERFEV_OVERWRITE and PERFEV_NO_RING exclude each other",
        )?;
        refuse_if(
            self.sample.bits() & BOTH_WEIGHTS == BOTH_WEIGHTS,
            "PERFEV_SAMPLE_WEIGHT and PERFEV_SAMPLE_WEIGHT_STRUCT exclude each other",
        )?;
        refuse_if(
            self.ring_bytes.max(self.aux_bytes) > MAX_RING_BYTES,
            "ring_bytes and aux_bytes go up to 1 GiB",
        )?;
        refuse_if(self.stack_bytes > MAX_STACK_BYTES, "stack_bytes goes up to 65528")?;
        refuse_if(self.max_frames > u32::from(u16::MAX), "max_frames goes up to 65535")?;
        refuse_if(
            self.pids.iter().any(|&pid| pid < 0),
            "a pid is negative: for every thread, use PERFEV_SCOPE_SYSTEM",
        )?;
        refuse_if(
            per_thread && (self.scope.is_cpu_wide() || self.cpus.is_some()),
            "PERFEV_RING_PER_THREAD follows threads on any CPU, so it excludes a CPU-wide scope and cpus",
        )?;
        refuse_if(
            per_thread && self.inherits(),
            "PERFEV_RING_PER_THREAD excludes inheritance: leave PERFEV_INHERIT out, or for a process give \
             PERFEV_NO_INHERIT, and call perfev_add_target for each new thread",
        )?;
        refuse_if(
            per_thread && self.has(Flags::OVERWRITE),
            "PERFEV_RING_PER_THREAD excludes PERFEV_OVERWRITE",
        )?;
        refuse_if(!(0..=LAST_SIGNAL).contains(&self.signal), "perfev_opts.signal is not a signal's number")?;
        refuse_if(self.signal != 0 && !per_thread, "perfev_opts.signal needs PERFEV_RING_PER_THREAD")?;
        self.listed_cpus().map(drop)
    }
}
