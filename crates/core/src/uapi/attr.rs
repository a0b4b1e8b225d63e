//! `struct perf_event_attr`, with room for the fields of kernels to come.

use super::{
    PMU_TYPE_SHIFT, SW_BPF_OUTPUT, SW_CPU_CLOCK, SW_DUMMY, SW_TASK_CLOCK, TYPE_HARDWARE, TYPE_HW_CACHE,
    TYPE_SOFTWARE,
};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// Bits of [`Attr::flags`].
pub mod flag {
    pub const DISABLED: u64 = 1 << 0;
    pub const INHERIT: u64 = 1 << 1;
    pub const PINNED: u64 = 1 << 2;
    pub const EXCLUSIVE: u64 = 1 << 3;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HV: u64 = 1 << 6;
    pub const EXCLUDE_IDLE: u64 = 1 << 7;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQ: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const PRECISE_IP: u64 = 3 << 15;
    pub const MMAP_DATA: u64 = 1 << 17;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_HOST: u64 = 1 << 19;
    pub const EXCLUDE_GUEST: u64 = 1 << 20;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const WRITE_BACKWARD: u64 = 1 << 27;
    pub const NAMESPACES: u64 = 1 << 28;
    pub const KSYMBOL: u64 = 1 << 29;
    pub const BPF_EVENT: u64 = 1 << 30;
    pub const AUX_OUTPUT: u64 = 1 << 31;
    pub const CGROUP: u64 = 1 << 32;
    pub const TEXT_POKE: u64 = 1 << 33;
    pub const BUILD_ID: u64 = 1 << 34;

    pub const EXCLUDE_MODES: u64 = EXCLUDE_USER | EXCLUDE_KERNEL | EXCLUDE_HV;
    pub const EXCLUDE_ANY: u64 = EXCLUDE_MODES | EXCLUDE_IDLE | EXCLUDE_HOST | EXCLUDE_GUEST;
    /// Everything that makes an event write records other than samples.
    pub const SIDE_BAND: u64 = MMAP
        | MMAP2
        | MMAP_DATA
        | COMM
        | TASK
        | CONTEXT_SWITCH
        | NAMESPACES
        | KSYMBOL
        | BPF_EVENT
        | CGROUP
        | TEXT_POKE;
}

#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Attr {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    /// A period, or a frequency under [`flag::FREQ`].
    pub rate: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    /// In bytes under [`flag::WATERMARK`], and otherwise in samples.
    pub wakeup: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub regs_user: u64,
    pub stack_user: u32,
    pub clockid: i32,
    pub regs_intr: u64,
    pub aux_watermark: u32,
    pub max_stack: u16,
    pub reserved: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
    pub unknown: [u64; 14],
}

impl Attr {
    pub const MIN_BYTES: usize = 64;
    const USUAL_BYTES: usize = 136;
    /// The sizes that kernels have had; tools refuse others.
    const KNOWN_SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];

    pub fn new(kind: u32, config: u64) -> Self {
        Self { kind, config, size: Self::USUAL_BYTES as u32, ..Self::new_zeroed() }
    }

    /// An event that counts nothing, and that needs as few rights as any.
    pub fn dummy() -> Self {
        let flags = flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        Self { flags, ..Self::new(TYPE_SOFTWARE, SW_DUMMY) }
    }

    /// Takes an attr of any age; `None` if it sets bytes beyond this struct.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (known, beyond) = bytes.split_at(bytes.len().min(size_of::<Self>()));
        let mut attr = Self::new_zeroed();
        attr.as_mut_bytes()[..known.len()].copy_from_slice(known);
        attr.fit_size();
        beyond.iter().all(|&byte| byte == 0).then_some(attr)
    }

    /// Makes `size` cover every field that is set.
    pub fn fit_size(&mut self) {
        let is_usual = self.unknown.iter().fold(self.config4, |all, word| all | word) == 0;
        self.size = if is_usual { Self::USUAL_BYTES } else { self.shortest_size() } as u32;
    }

    pub fn shortest_size(&self) -> usize {
        let (words, _) = self.as_bytes().as_chunks::<8>();
        let used = words.iter().rposition(|&word| word != [0; 8]).map_or(0, |last| 8 * (last + 1));
        Self::KNOWN_SIZES.into_iter().find(|&size| size >= used).unwrap_or(used)
    }

    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub fn set(&mut self, flags: u64, on: bool) {
        self.flags = if on { self.flags | flags } else { self.flags & !flags };
    }

    pub fn precise(&self) -> u8 {
        ((self.flags & flag::PRECISE_IP) >> flag::PRECISE_IP.trailing_zeros()) as u8
    }

    pub fn set_precise(&mut self, level: u8) {
        self.flags = self.flags & !flag::PRECISE_IP | u64::from(level) << flag::PRECISE_IP.trailing_zeros();
    }

    pub fn set_period(&mut self, period: u64) {
        self.rate = period;
        self.set(flag::FREQ, false);
    }

    pub fn set_freq(&mut self, freq: u64) {
        self.rate = freq;
        self.set(flag::FREQ, true);
    }

    pub fn fixed_period(&self) -> Option<u64> {
        (self.rate != 0 && !self.has(flag::FREQ)).then_some(self.rate)
    }

    /// `config` to `config4`, by number.
    pub fn config_word(&mut self, word: u8) -> &mut u64 {
        match word {
            0 => &mut self.config,
            1 => &mut self.config1,
            2 => &mut self.config2,
            3 => &mut self.config3,
            _ => &mut self.config4,
        }
    }

    /// Linux 6.12, among others, fills in one sample for all such events that a hit goes to, in any process.
    pub fn shares_its_samples(&self) -> bool {
        self.kind == TYPE_SOFTWARE
            && self.rate != 0
            && !self.is_clock()
            && ![SW_DUMMY, SW_BPF_OUTPUT].contains(&self.config)
    }

    pub fn is_clock(&self) -> bool {
        self.kind == TYPE_SOFTWARE && matches!(self.config, SW_CPU_CLOCK | SW_TASK_CLOCK)
    }

    pub fn is_generic_hardware(&self) -> bool {
        matches!(self.kind, TYPE_HARDWARE | TYPE_HW_CACHE)
    }

    /// `config` without the PMU that a generic event may name in it.
    pub fn plain_config(&self) -> u64 {
        if self.is_generic_hardware() { self.config & ((1 << PMU_TYPE_SHIFT) - 1) } else { self.config }
    }
}
