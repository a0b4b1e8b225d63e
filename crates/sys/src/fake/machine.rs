//! The machines that the fake kernel can stand for, after real ones, and the files that their kernels show.

use std::fmt::Write;
use std::ops::Range;

/// A driver that `drivers.rs` has a model of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    /// Intel's Golden Cove: the P-cores of Alder Lake, and Sapphire Rapids.
    IntelCore,
    /// Intel's Gracemont: the E-cores of Alder Lake.
    IntelAtom,
    /// AMD's core counters.
    Amd,
    /// AMD's Instruction-Based Sampling of operations.
    Ibs,
    /// Arm's PMUv3.
    Arm {
        /// The bits of PMCEID0 and PMCEID1: which of the events 0 to 63 the core implements.
        events: u64,
        /// The part number in MIDR_EL1.
        part: u32,
    },
    /// Arm's Statistical Profiling Extension.
    Spe,
}

/// One hardware PMU.
#[derive(Clone, Debug)]
pub struct ModelPmu {
    /// Its folder in sysfs.
    pub name: &'static str,
    /// The attr's `type` for its own events.
    pub type_number: u32,
    /// How it takes events.
    pub driver: Driver,
    /// Its CPUs, online or not.
    pub cpus: Range<i32>,
    /// How many events it can count at once.
    pub counters: usize,
}

impl ModelPmu {
    /// Whether it has a core's counters.
    pub fn is_core(&self) -> bool {
        !matches!(self.driver, Driver::Ibs | Driver::Spe)
    }
}

/// A machine, and the kernel that runs on it.
#[derive(Clone, Debug)]
pub struct Machine {
    /// In the order of their registration.
    pub pmus: Vec<ModelPmu>,
    /// The CPUs that are present, but offline.
    pub offline: Range<i32>,
    /// The kernel's major and minor version.
    pub linux: (u32, u32),
    /// `kernel.perf_event_paranoid`. The caller has no capability.
    pub paranoid: i32,
    /// Whether the CPU's last branch records reach this kernel. In most virtual machines they do not.
    pub has_lbr: bool,
    /// How many of each core's counters another user has pinned, as the NMI watchdog does.
    pub taken_counters: usize,
}

const fn bits(numbers: &[u32]) -> u64 {
    match numbers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | bits(rest),
    }
}

/// The common events of every core here.
const ARM_EVENTS: u64 =
    bits(&[1, 2, 3, 4, 5, 8, 0x10, 0x11, 0x12, 0x13, 0x14, 0x16, 0x17, 0x1d, 0x21, 0x23, 0x24]);
/// LD_RETIRED and ST_RETIRED, which only the in-order cores have.
const ARM_IN_ORDER_EVENTS: u64 = ARM_EVENTS | bits(&[6, 7]);

fn pmu(name: &'static str, type_number: u32, driver: Driver, cpus: Range<i32>, counters: usize) -> ModelPmu {
    ModelPmu { name, type_number, driver, cpus, counters }
}

impl Machine {
    fn of(pmus: Vec<ModelPmu>) -> Self {
        Self { pmus, offline: 0..0, linux: (6, 12), paranoid: -1, has_lbr: true, taken_counters: 0 }
    }

    /// A phone with three clusters: Tensor G3.
    pub fn phone() -> Self {
        Self::of(vec![
            pmu("armv9_cortex_a510", 8, Driver::Arm { events: ARM_IN_ORDER_EVENTS, part: 0xd46 }, 0..4, 6),
            pmu("armv9_cortex_a715", 9, Driver::Arm { events: ARM_EVENTS, part: 0xd4d }, 4..8, 6),
            pmu("armv9_cortex_x3", 10, Driver::Arm { events: ARM_EVENTS, part: 0xd4e }, 8..9, 20),
        ])
    }

    /// A board with two clusters: RK3588.
    pub fn big_little() -> Self {
        Self::of(vec![
            pmu("armv8_cortex_a55", 7, Driver::Arm { events: ARM_IN_ORDER_EVENTS, part: 0xd05 }, 0..4, 6),
            pmu("armv8_cortex_a76", 8, Driver::Arm { events: ARM_EVENTS, part: 0xd0b }, 4..8, 6),
        ])
    }

    /// Four cores of an Arm server with SPE: Neoverse N1.
    pub fn neoverse() -> Self {
        Self::of(vec![
            pmu("armv8_pmuv3_0", 8, Driver::Arm { events: ARM_EVENTS, part: 0xd0c }, 0..4, 6),
            pmu("arm_spe_0", 12, Driver::Spe, 0..4, 1),
        ])
    }

    /// A hybrid laptop: Core i7-1255U, of Alder Lake.
    pub fn alder_lake() -> Self {
        Self::of(vec![
            pmu("cpu_core", 4, Driver::IntelCore, 0..4, 8),
            pmu("cpu_atom", 10, Driver::IntelAtom, 4..12, 6),
        ])
    }

    /// Four cores of an Intel server: Sapphire Rapids.
    pub fn sapphire_rapids() -> Self {
        Self::of(vec![pmu("cpu", 4, Driver::IntelCore, 0..4, 8)])
    }

    /// Four cores of an AMD server: Zen 4.
    pub fn zen4() -> Self {
        Self::of(vec![pmu("cpu", 4, Driver::Amd, 0..4, 6), pmu("ibs_op", 11, Driver::Ibs, 0..4, 1)])
    }

    /// How many CPUs are present.
    pub fn cpu_count(&self) -> i32 {
        self.pmus.iter().map(|pmu| pmu.cpus.end).max().unwrap_or(1)
    }

    /// Those of some CPUs that are online.
    pub fn online(&self, cpus: Range<i32>) -> Vec<i32> {
        cpus.filter(|cpu| !self.offline.contains(cpu)).collect()
    }

    /// Its sysfs and procfs, one `path content` a line. A relative path starts at the folder of PMUs.
    pub fn files(&self) -> String {
        let list = |cpus: Vec<i32>| cpus.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
        let mut files = String::new();
        let mut put = |path: &str, content: &str| writeln!(files, "{path} {content}").unwrap();
        put("/sys/devices/system/cpu/present", &list((0..self.cpu_count()).collect()));
        put("/sys/devices/system/cpu/online", &list(self.online(0..self.cpu_count())));
        put("/proc/sys/kernel/osrelease", &format!("{}.{}.0", self.linux.0, self.linux.1));
        put("/proc/sys/kernel/perf_event_paranoid", &self.paranoid.to_string());
        for pmu in &self.pmus {
            let mut put_own = |file: &str, content: &str| put(&format!("{}/{file}", pmu.name), content);
            put_own("type", &pmu.type_number.to_string());
            for (file, content) in fixed_files(pmu.driver) {
                put_own(file, content);
            }
            match pmu.driver {
                // `intel_hybrid_get_attr_cpus` lists the online CPUs only.
                Driver::IntelCore | Driver::IntelAtom if pmu.name != "cpu" => {
                    put_own("cpus", &list(self.online(pmu.cpus.clone())))
                }
                Driver::Spe => put_own("cpumask", &list(pmu.cpus.clone().collect())),
                Driver::Arm { events, part } => {
                    put_own("cpus", &list(pmu.cpus.clone().collect()));
                    // `armv8pmu_event_attr_is_visible` hides what the core lacks. The names do not matter here.
                    for number in (0..64).filter(|number| events >> number & 1 == 1) {
                        put_own(&format!("events/common_{number}"), &format!("event={number:#06x}"));
                    }
                    put("/proc/cpuinfo", "CPU implementer : 0x41");
                    for cpu in pmu.cpus.clone() {
                        let path = format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1");
                        put(&path, &format!("0x00000000410f{part:x}0"));
                    }
                }
                _ => {}
            }
        }
        files
    }
}

/// The formats, aliases and capabilities that the tests use.
fn fixed_files(driver: Driver) -> &'static [(&'static str, &'static str)] {
    match driver {
        Driver::IntelCore => &[
            ("format/event", "config:0-7"),
            ("format/umask", "config:8-15"),
            ("format/any", "config:21"),
            ("format/ldlat", "config1:0-15"),
            ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("events/mem-loads-aux", "event=0x03,umask=0x82"),
            ("events/mem-stores", "event=0xcd,umask=0x2"),
            ("events/slots", "event=0x00,umask=0x4"),
            ("events/topdown-retiring", "event=0x00,umask=0x80"),
            ("events/topdown-bad-spec", "event=0x00,umask=0x81"),
            ("events/topdown-fe-bound", "event=0x00,umask=0x82"),
            ("events/topdown-be-bound", "event=0x00,umask=0x83"),
        ],
        Driver::IntelAtom => &[
            ("format/event", "config:0-7"),
            ("format/umask", "config:8-15"),
            ("events/topdown-retiring", "event=0xc2,umask=0x0"),
            ("events/topdown-bad-spec", "event=0x73,umask=0x0"),
            ("events/topdown-fe-bound", "event=0x71,umask=0x0"),
            ("events/topdown-be-bound", "event=0x74,umask=0x0"),
        ],
        Driver::Amd => &[("format/event", "config:0-7,32-35"), ("format/umask", "config:8-15")],
        Driver::Ibs => &[("format/cnt_ctl", "config:19")],
        Driver::Arm { .. } => &[("format/event", "config:0-15")],
        Driver::Spe => &[
            ("caps/min_interval", "1024"),
            ("format/ts_enable", "config:0"),
            ("format/pa_enable", "config:1"),
            ("format/pct_enable", "config:2"),
            ("format/load_filter", "config:33"),
            ("format/store_filter", "config:34"),
            ("format/min_latency", "config2:0-11"),
        ],
    }
}
