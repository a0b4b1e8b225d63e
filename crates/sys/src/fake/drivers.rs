//! Which events the kernel and its PMU drivers take. Each rule names the function of Linux 6.12 that it comes from.
//!
//! A driver answers ENOENT for an event that is not its own, and the kernel then asks the next.

use super::machine::{Driver, Machine, ModelPmu};
use crate::errno::SysResult;
use crate::kernel::PidCpu;
use perfev_core::abi::{
    PERFEV_SAMPLE_BRANCH_STACK, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_CGROUP, PERFEV_SAMPLE_DATA_SRC,
    PERFEV_SAMPLE_PHYS_ADDR, PERFEV_SAMPLE_RAW, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_STACK_USER,
    PERFEV_SAMPLE_WEIGHT_STRUCT,
};
use perfev_core::uapi::{
    Attr, FORMAT_LOST, PMU_TYPE_SHIFT, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, flag,
};

/// `PERF_COUNT_HW_MAX`.
const GENERIC_EVENTS: u64 = 10;
const INTEL_SLOTS: u64 = 0x400;

/// What the driver has made of an event that it took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accepted {
    /// An index into the machine's PMUs; `None` for a software event.
    pub pmu: Option<usize>,
    /// The core does not implement it, so it counts 0.
    pub is_unimplemented: bool,
    /// It is read from another counter's register, and takes none of its own.
    pub is_metric: bool,
    /// The CPU keeps its samples until its buffer fills or the thread leaves.
    pub is_batched: bool,
    /// The fixed period that is really used.
    pub period: u64,
}

/// An event that is open in the group that a new one is to join.
#[derive(Clone, Copy)]
pub struct Sibling {
    pub attr: Attr,
    pub accepted: Accepted,
}

/// One call of `perf_event_open`.
pub struct Request<'a> {
    pub machine: &'a Machine,
    pub attr: Attr,
    pub target: PidCpu,
    /// Leader first; empty for a new group.
    pub group: &'a [Sibling],
}

fn refuse_if(is_refused: bool, errno: i32) -> SysResult<()> {
    if is_refused { Err(errno) } else { Ok(()) }
}

impl Request<'_> {
    /// `sys_perf_event_open`, with `perf_copy_attr` and `perf_allow_*`.
    pub fn open(&mut self) -> SysResult<Accepted> {
        let Self { machine, attr, target, .. } = *self;
        refuse_if(machine.linux < (6, 3) && attr.config3 != 0, libc::E2BIG)?;
        refuse_if(machine.linux < (5, 11) && attr.sample_type > 2 * PERFEV_SAMPLE_CGROUP - 1, libc::EINVAL)?;
        refuse_if(machine.linux < (6, 0) && attr.read_format & FORMAT_LOST != 0, libc::EINVAL)?;
        refuse_if(
            machine.linux < (5, 12) && attr.sample_type & PERFEV_SAMPLE_WEIGHT_STRUCT != 0,
            libc::EINVAL,
        )?;
        let sees_kernel = !attr.has(flag::EXCLUDE_KERNEL) || attr.sample_type & PERFEV_SAMPLE_PHYS_ADDR != 0;
        refuse_if(machine.paranoid > 2 || machine.paranoid > 1 && sees_kernel, libc::EACCES)?;
        refuse_if(target.cpu >= machine.cpu_count(), libc::EINVAL)?;
        let accepted = self.find_pmu()?;
        refuse_if(target.tid == -1 && machine.paranoid > 0, libc::EACCES)?;
        refuse_if(target.tid == -1 && machine.offline.contains(&target.cpu), libc::ENODEV)?;
        // A group has one hardware PMU.
        let mut group_pmus = self.group.iter().filter_map(|sibling| sibling.accepted.pmu);
        refuse_if(accepted.pmu.is_some_and(|own| group_pmus.any(|other| other != own)), libc::EINVAL)?;
        Ok(accepted)
    }

    /// `perf_init_event`.
    fn find_pmu(&mut self) -> SysResult<Accepted> {
        let machine = self.machine;
        if self.attr.kind == TYPE_SOFTWARE {
            // `perf_swevent_init`.
            refuse_if(self.attr.sample_type & PERFEV_SAMPLE_BRANCH_STACK != 0, libc::EOPNOTSUPP)?;
            return Ok(Accepted { period: self.attr.rate, ..Accepted::default() });
        }
        let of_type = |kind: u32| machine.pmus.iter().position(|pmu| pmu.type_number == kind);
        let tied_type = (self.attr.config >> PMU_TYPE_SHIFT) as u32;
        // Older kernels leave those bits of `config` to the drivers.
        if self.attr.is_generic_hardware() && tied_type != 0 && machine.linux >= (5, 13) {
            self.attr.config = self.attr.plain_config();
            // `PERF_PMU_CAP_EXTENDED_HW_TYPE`, which Arm's driver has had since 6.6.
            let may_be_tied = |index: &usize| match machine.pmus[*index].driver {
                Driver::Arm { .. } => machine.linux >= (6, 6),
                _ => machine.pmus[*index].is_core(),
            };
            return self.init(of_type(tied_type).filter(may_be_tied).ok_or(libc::ENOENT)?);
        }
        let own_type = if self.attr.is_generic_hardware() { TYPE_RAW } else { self.attr.kind };
        if let Some(index) = of_type(own_type) {
            let outcome = self.init(index);
            // A driver may have passed the event on, by changing its type.
            if !matches!(outcome, Err(libc::ENOENT)) || self.attr.kind == own_type {
                return outcome;
            }
        }
        // The first PMU to take it keeps it, wherever the thread then runs.
        let mut outcomes = (0..machine.pmus.len()).map(|index| self.init(index));
        outcomes.find(|outcome| !matches!(outcome, Err(libc::ENOENT))).unwrap_or(Err(libc::ENOENT))
    }

    /// `perf_try_init_event`.
    fn init(&mut self, index: usize) -> SysResult<Accepted> {
        let pmu = &self.machine.pmus[index];
        let mut accepted = Accepted { pmu: Some(index), period: self.attr.rate, ..Accepted::default() };
        let is_own_type = self.attr.kind == pmu.type_number;
        let is_for_cores = pmu.is_core() && self.attr.is_generic_hardware();
        let is_raw_for_arm = matches!(pmu.driver, Driver::Arm { .. }) && self.attr.kind == TYPE_RAW;
        refuse_if(!is_own_type && !is_for_cores && !is_raw_for_arm, libc::ENOENT)?;
        match pmu.driver {
            Driver::Arm { events, .. } => self.arm(pmu, events, &mut accepted)?,
            Driver::IntelCore | Driver::IntelAtom | Driver::Amd => self.x86(pmu, &mut accepted)?,
            Driver::Ibs => self.ibs(&mut accepted)?,
            Driver::Spe => self.spe()?,
        }
        Ok(accepted)
    }

    /// How many counters the group takes with the new event, if `counts` says that a sibling takes one.
    fn counters_needed(&self, counts: impl Fn(usize, &Sibling) -> bool) -> usize {
        let takes_counter = |sibling: &Sibling| sibling.accepted.pmu.is_some() && !sibling.accepted.is_metric;
        1 + self
            .group
            .iter()
            .enumerate()
            .filter(|(position, sibling)| takes_counter(sibling) && counts(*position, sibling))
            .count()
    }

    /// `armpmu_event_init`.
    fn arm(&self, pmu: &ModelPmu, events: u64, accepted: &mut Accepted) -> SysResult<()> {
        /// `armv8_pmuv3_perf_map`, by generic number. 0 is none.
        const GENERIC: [u64; GENERIC_EVENTS as usize] = [0x11, 8, 4, 3, 0x21, 0x10, 0x1d, 0x23, 0x24, 0];
        /// `armv8_pmuv3_perf_cache_map`: each cache's read accesses and read misses.
        const CACHE_READS: [[u64; 2]; 7] =
            [[4, 3], [0x14, 1], [0x36, 0x37], [0x25, 5], [0x26, 2], [0x12, 0x10], [0, 0]];
        let attr = &self.attr;
        refuse_if(self.target.cpu != -1 && !pmu.cpus.contains(&self.target.cpu), libc::ENOENT)?;
        refuse_if(attr.sample_type & PERFEV_SAMPLE_BRANCH_STACK != 0, libc::EOPNOTSUPP)?;
        let implements = |number: u64| number != 0 && events >> number & 1 == 1;
        match attr.kind {
            // `armpmu_map_hw_event` looks at all 64 bits.
            TYPE_HARDWARE if attr.config >= GENERIC_EVENTS => return Err(libc::EINVAL),
            TYPE_HARDWARE => refuse_if(!implements(GENERIC[attr.config as usize]), libc::ENOENT)?,
            // `armpmu_map_cache_event` looks at 24.
            TYPE_HW_CACHE => {
                let [cache, operation, result, ..] = attr.config.to_le_bytes().map(usize::from);
                let number =
                    *CACHE_READS.get(cache).and_then(|reads| reads.get(result)).ok_or(libc::EINVAL)?;
                refuse_if(operation != 0 || !implements(number), libc::ENOENT)?;
            }
            // `armpmu_map_raw_event` takes any number.
            _ => accepted.is_unimplemented = attr.config < 64 && !implements(attr.config),
        }
        // `armv8pmu_set_event_filter`.
        refuse_if(attr.has(flag::EXCLUDE_IDLE), libc::EOPNOTSUPP)?;
        // `validate_event` leaves out a leader that is disabled, unless it waits for an exec.
        let is_validated = |position: usize, sibling: &Sibling| {
            position != 0 || !sibling.attr.has(flag::DISABLED) || sibling.attr.has(flag::ENABLE_ON_EXEC)
        };
        refuse_if(self.counters_needed(is_validated) > pmu.counters, libc::EINVAL)
    }

    /// `x86_pmu_event_init`.
    fn x86(&mut self, pmu: &ModelPmu, accepted: &mut Accepted) -> SysResult<()> {
        const L1D_READ_MISS: u64 = 0x1_0000;
        const L1I_READ: u64 = 1;
        const STALLED_CYCLES: [u64; 2] = [7, 8];
        let online = self.machine.online(pmu.cpus.clone());
        let is_hybrid = pmu.name != "cpu";
        refuse_if(is_hybrid && self.target.cpu != -1 && !online.contains(&self.target.cpu), libc::ENOENT)?;
        if pmu.driver == Driver::Amd {
            self.amd()?
        } else {
            self.intel(pmu, accepted)?
        }
        let config = self.attr.config;
        match (self.attr.kind, pmu.driver) {
            // `x86_setup_perfctr`.
            (TYPE_HARDWARE, _) if config >= GENERIC_EVENTS => return Err(libc::EINVAL),
            (TYPE_HARDWARE, _) => refuse_if(STALLED_CYCLES.contains(&config), libc::ENOENT)?,
            // `set_ext_hw_attr`, as far as `glp_hw_cache_event_ids` and `glc_hw_cache_event_ids` differ.
            (TYPE_HW_CACHE, Driver::IntelAtom) => refuse_if(config == L1D_READ_MISS, libc::ENOENT)?,
            (TYPE_HW_CACHE, Driver::IntelCore) => refuse_if(config == L1I_READ, libc::ENOENT)?,
            _ => {}
        }
        // `allocate_fake_cpuc`, and then `validate_group`.
        refuse_if(online.is_empty(), libc::ENOMEM)?;
        refuse_if(!accepted.is_metric && self.counters_needed(|_, _| true) > pmu.counters, libc::EINVAL)
    }

    /// `intel_pmu_hw_config`.
    fn intel(&self, pmu: &ModelPmu, accepted: &mut Accepted) -> SysResult<()> {
        const LOADS: u64 = 0x1cd;
        const LOADS_AUX: u64 = 0x8203;
        const ANY_THREAD: u64 = 1 << 21;
        /// Some of the fields outside `LARGE_PEBS_FLAGS`.
        const UNBATCHABLE: u64 =
            PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_READ | PERFEV_SAMPLE_RAW | PERFEV_SAMPLE_STACK_USER;
        let attr = &self.attr;
        // `x86_pmu_hw_config`.
        refuse_if(attr.precise() != 0 && attr.rate == 0, libc::EINVAL)?;
        // `needs_branch_stack` asks only the mask.
        refuse_if(attr.branch_sample_type != 0 && !self.machine.has_lbr, libc::EOPNOTSUPP)?;
        // `intel_pmu_large_pebs_flags` also excludes a time by another clock.
        accepted.is_batched = attr.precise() != 0
            && !attr.has(flag::FREQ | flag::USE_CLOCKID)
            && (attr.has(flag::WATERMARK) || attr.wakeup == 0)
            && attr.sample_type & UNBATCHABLE == 0;
        if attr.is_generic_hardware() {
            return Ok(());
        }
        let is_led_by = |config: u64| {
            self.group
                .first()
                .is_some_and(|leader| leader.attr.kind == pmu.type_number && leader.attr.config == config)
        };
        if pmu.driver == Driver::IntelCore {
            accepted.is_metric = attr.config & 0xf8ff == 0x8000;
            refuse_if(accepted.is_metric && (attr.rate != 0 || !is_led_by(INTEL_SLOTS)), libc::EINVAL)?;
            let wants_source = attr.config == LOADS && attr.sample_type & PERFEV_SAMPLE_DATA_SRC != 0;
            refuse_if(wants_source && !is_led_by(LOADS_AUX), libc::ENODATA)?;
            // `glc_get_event_constraints`: the highest precision needs counter 0, which loads cannot have.
            refuse_if(attr.config == LOADS && attr.precise() == 3, libc::EINVAL)?;
        }
        refuse_if(attr.config & ANY_THREAD != 0 && self.machine.paranoid > 0, libc::EACCES)
    }

    /// `amd_pmu_hw_config` and `forward_event_to_ibs`: precision exists only as IBS, for cycles and micro-ops.
    fn amd(&mut self) -> SysResult<()> {
        const CYCLES_AND_MICRO_OPS: [u64; 2] = [0x76, 0xc1];
        if self.attr.precise() == 0 {
            return Ok(());
        }
        refuse_if(self.attr.precise() > 2, libc::EOPNOTSUPP)?;
        let is_forwarded = match self.attr.kind {
            TYPE_HARDWARE => self.attr.config == 0,
            _ => CYCLES_AND_MICRO_OPS.contains(&self.attr.config),
        };
        if let Some(ibs) = self.machine.pmus.iter().find(|pmu| is_forwarded && pmu.driver == Driver::Ibs) {
            self.attr.kind = ibs.type_number;
            self.attr.config = 0;
        }
        Err(libc::ENOENT)
    }

    /// `perf_ibs_init`.
    fn ibs(&self, accepted: &mut Accepted) -> SysResult<()> {
        let attr = &self.attr;
        refuse_if(attr.sample_type & PERFEV_SAMPLE_BRANCH_STACK != 0, libc::EOPNOTSUPP)?;
        // `PERF_PMU_CAP_NO_EXCLUDE`, and the `validate_group` of its one counter.
        refuse_if(
            attr.rate == 0 || attr.has(flag::EXCLUDE_ANY) || self.counters_needed(|_, _| true) > 1,
            libc::EINVAL,
        )?;
        // It had `perf_invalid_context`, which `perf_event_alloc` and `find_get_context` refuse for a thread.
        refuse_if(self.machine.linux < (6, 2) && self.target.tid != -1, libc::EINVAL)?;
        accepted.period = attr.fixed_period().map_or(0, |period| (period & !0xf).max(0x10));
        Ok(())
    }

    /// `arm_spe_pmu_event_init`.
    fn spe(&self) -> SysResult<()> {
        const PHYSICAL_ADDRESS_OR_TIME: u64 = 0b110;
        refuse_if(self.attr.has(flag::FREQ), libc::EINVAL)?;
        refuse_if(self.attr.config & PHYSICAL_ADDRESS_OR_TIME != 0 && self.machine.paranoid > 1, libc::EACCES)
    }
}
