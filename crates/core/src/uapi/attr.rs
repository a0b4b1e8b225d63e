//! `struct perf_event_attr`, with spare bytes for the fields of future kernels.

use super::constants::{
    PMU_TYPE_SHIFT, SW_BPF_OUTPUT, SW_CPU_CLOCK, SW_DUMMY, SW_TASK_CLOCK, TYPE_HARDWARE, TYPE_HW_CACHE,
    TYPE_SOFTWARE,
};
use super::flag;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// `struct perf_event_attr`. Each union is one field, and the bit-fields are one word.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Attr {
    /// `type`: a `TYPE_*` constant, or a PMU's number from sysfs.
    pub kind: u32,
    /// How many bytes of the struct the kernel reads.
    pub size: u32,
    /// Which event of the PMU it is.
    pub config: u64,
    /// `sample_period`, or `sample_freq` under [`flag::FREQ`].
    pub rate: u64,
    /// The `PERF_SAMPLE_*` fields that a sample has.
    pub sample_type: u64,
    /// The `FORMAT_*` fields that a read gives.
    pub read_format: u64,
    /// The bit-fields; see [`flag`].
    pub flags: u64,
    /// `wakeup_events` in samples, or `wakeup_watermark` in bytes under [`flag::WATERMARK`].
    pub wakeup: u32,
    /// A breakpoint's `BREAK_ON_*` bits.
    pub bp_type: u32,
    /// Also `bp_addr`, `kprobe_func` and `uprobe_path`.
    pub config1: u64,
    /// Also `bp_len`, `kprobe_addr` and `probe_offset`.
    pub config2: u64,
    /// The `BRANCH_*` bits that choose which branches are recorded.
    pub branch_sample_type: u64,
    /// `sample_regs_user`: a mask of registers.
    pub regs_user: u64,
    /// `sample_stack_user`: how many bytes of the stack a sample copies.
    pub stack_user: u32,
    /// The clock of the records, under [`flag::USE_CLOCKID`].
    pub clockid: i32,
    /// `sample_regs_intr`: a mask of registers.
    pub regs_intr: u64,
    /// How many bytes in the AUX area wake the reader.
    pub aux_watermark: u32,
    /// `sample_max_stack`: the most frames in a callchain.
    pub max_stack: u16,
    /// Must be 0.
    pub reserved: u16,
    /// How many bytes of the AUX area a sample copies.
    pub aux_sample_size: u32,
    /// The bits that pause and resume an AUX trace.
    pub aux_action: u32,
    /// What a SIGTRAP from the event carries.
    pub sig_data: u64,
    /// More configuration, for PMUs that need it.
    pub config3: u64,
    /// More configuration, for PMUs that need it.
    pub config4: u64,
    /// The fields of future kernels, which are passed on unchanged.
    pub unknown: [u64; 14],
}

impl Attr {
    /// `PERF_ATTR_SIZE_VER0`, the size of the first attr.
    pub const MIN_BYTES: usize = 64;
    /// `PERF_ATTR_SIZE_VER8`, which ends with `config3`. An attr has this size unless it sets a later field.
    const USUAL_BYTES: usize = 136;
    /// Each `PERF_ATTR_SIZE_VER*`. Tools that read perf.data refuse other sizes.
    const KNOWN_SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];

    /// An attr with every other field 0.
    pub fn new(kind: u32, config: u64) -> Self {
        Self { kind, config, size: Self::USUAL_BYTES as u32, ..Self::new_zeroed() }
    }

    /// An event that counts nothing, and needs the least privilege.
    pub fn dummy() -> Self {
        let flags = flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        Self { flags, ..Self::new(TYPE_SOFTWARE, SW_DUMMY) }
    }

    /// Copies an attr of any version. `None` if it sets bytes beyond this struct.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (known, beyond) = bytes.split_at(bytes.len().min(size_of::<Self>()));
        if beyond.iter().any(|&byte| byte != 0) {
            return None;
        }
        let mut attr = Self::new_zeroed();
        attr.as_mut_bytes()[..known.len()].copy_from_slice(known);
        attr.fit_size();
        Some(attr)
    }

    /// Makes `size` cover every field that is set.
    pub fn fit_size(&mut self) {
        let is_usual = self.config4 == 0 && self.unknown.iter().all(|&word| word == 0);
        let size = if is_usual { Self::USUAL_BYTES } else { self.shortest_size() };
        self.size = size as u32;
    }

    /// The smallest known size that covers every field that is set, or else the end of the last such word.
    pub fn shortest_size(&self) -> usize {
        const WORD_BYTES: usize = size_of::<u64>();
        let (words, _) = self.as_bytes().as_chunks::<WORD_BYTES>();
        let last_set = words.iter().rposition(|&word| word != [0; WORD_BYTES]);
        let used = last_set.map_or(0, |index| WORD_BYTES * (index + 1));
        Self::KNOWN_SIZES.into_iter().find(|&size| size >= used).unwrap_or(used)
    }

    /// Whether any of these [`flag`] bits is set.
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Sets or clears these [`flag`] bits.
    pub fn set(&mut self, flags: u64, on: bool) {
        self.flags = if on { self.flags | flags } else { self.flags & !flags };
    }

    /// `precise_ip`, from 0 to 3.
    pub fn precise(&self) -> u8 {
        ((self.flags & flag::PRECISE_IP) >> flag::PRECISE_IP.trailing_zeros()) as u8
    }

    /// Sets `precise_ip`. `level` must be from 0 to 3.
    pub fn set_precise(&mut self, level: u8) {
        self.flags = self.flags & !flag::PRECISE_IP | u64::from(level) << flag::PRECISE_IP.trailing_zeros();
    }

    /// Samples once in every `period` events.
    pub fn set_period(&mut self, period: u64) {
        self.rate = period;
        self.set(flag::FREQ, false);
    }

    /// Samples `freq` times a second.
    pub fn set_freq(&mut self, freq: u64) {
        self.rate = freq;
        self.set(flag::FREQ, true);
    }

    /// `sample_period`, unless the event samples by frequency or not at all.
    pub fn fixed_period(&self) -> Option<u64> {
        if self.rate == 0 || self.has(flag::FREQ) { None } else { Some(self.rate) }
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

    /// Whether its samples may carry another event's id and fields. When a software event fires, some kernels,
    /// 6.12 among them, fill in one sample for all events that sample it, even those of other processes.
    pub fn shares_its_samples(&self) -> bool {
        self.kind == TYPE_SOFTWARE
            && self.rate != 0
            && !self.is_clock()
            && ![SW_DUMMY, SW_BPF_OUTPUT].contains(&self.config)
    }

    /// Whether it is `cpu-clock` or `task-clock`.
    pub fn is_clock(&self) -> bool {
        self.kind == TYPE_SOFTWARE && matches!(self.config, SW_CPU_CLOCK | SW_TASK_CLOCK)
    }

    /// Whether it is one of the hardware or cache events that the kernel names for every CPU.
    pub fn is_generic_hardware(&self) -> bool {
        matches!(self.kind, TYPE_HARDWARE | TYPE_HW_CACHE)
    }

    /// `config` without the PMU that a generic event may name in it.
    pub fn plain_config(&self) -> u64 {
        if self.is_generic_hardware() { self.config & ((1 << PMU_TYPE_SHIFT) - 1) } else { self.config }
    }
}
