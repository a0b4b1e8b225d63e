//! Records that the library synthesizes, in the kernel's layout.

use super::layout::{Layout, SAMPLE_ID_FIELDS};
use super::words::{AUXTRACE_WORDS, MAX_RECORD_BYTES, halves, header, misc, pair};
use perfev_core::abi::{
    PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_COMM, PERFEV_RECORD_KSYMBOL,
    PERFEV_RECORD_LOST, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_READ,
    perfev_record,
};
use perfev_core::uapi::MISC_MMAP_DATA;
use perfev_events::host::Region;
use zerocopy::IntoBytes;

/// The record type of a sample that was decoded from trace packets. It never leaves the library.
pub const TRACE_SAMPLE: u32 = 0x7fff_fff0;
/// The length of such a sample.
pub const TRACE_SAMPLE_WORDS: usize = 12;
/// The index of its time among its words.
pub const TRACE_SAMPLE_TIME: usize = 1;
/// The index of the word whose low half is its CPU.
pub const TRACE_SAMPLE_CPU: usize = 5;

/// The sample_id that ends a synthesized record. Each method appends one whole record to `out`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleId {
    /// Which fields it has, as `PERFEV_SAMPLE_*` bits.
    pub fields: u64,
    /// For the id, the stream id and the identifier alike.
    pub id: u64,
    /// The CPU.
    pub cpu: i32,
    /// In nanoseconds.
    pub time: u64,
}

/// All of a record but its sample_id.
struct Content<'a> {
    kind: u32,
    misc: u32,
    words: &'a [u64],
    /// A string that follows the words.
    text: Option<&'a [u8]>,
}

/// Appends bytes, padded with zeros to a whole number of words. With `terminated`, at least one zero follows.
pub fn push_bytes(out: &mut Vec<u64>, bytes: &[u8], terminated: bool) {
    let start = out.len();
    out.resize(start + (bytes.len() + usize::from(terminated)).div_ceil(8), 0);
    out[start..].as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
}

impl SampleId {
    fn push(&self, out: &mut Vec<u64>, pid_tid: u64, content: Content<'_>) {
        let start = out.len();
        // The header is filled in once the size is known.
        out.push(0);
        out.extend_from_slice(content.words);
        if let Some(text) = content.text {
            push_bytes(out, &text[..text.len().min(libc::PATH_MAX as usize)], true);
        }
        let values = [pid_tid, self.time, self.id, self.id, pair(self.cpu, 0), self.id];
        for (field, value) in SAMPLE_ID_FIELDS.into_iter().zip(values) {
            if self.fields & field != 0 {
                out.push(value);
            }
        }
        out[start] = header(content.kind, content.misc, 8 * (out.len() - start));
    }

    /// A LOST record. Its pid and tid are -1.
    pub fn lost(&self, out: &mut Vec<u64>, count: u64) {
        let content = Content { kind: PERFEV_RECORD_LOST, misc: 0, words: &[self.id, count], text: None };
        self.push(out, pair(-1, -1), content);
    }

    /// A COMM record.
    pub fn comm(&self, out: &mut Vec<u64>, pid: i32, tid: i32, name: &[u8]) {
        let pid_tid = pair(pid, tid);
        self.push(
            out,
            pid_tid,
            Content { kind: PERFEV_RECORD_COMM, misc: 0, words: &[pid_tid], text: Some(name) },
        );
    }

    /// An MMAP2 record for a mapping of a process.
    pub fn mapping(&self, out: &mut Vec<u64>, pid: i32, region: &Region<'_>) {
        let misc = PERFEV_MISC_USER | if region.prot & libc::PROT_EXEC == 0 { MISC_MMAP_DATA } else { 0 };
        let pid_tid = pair(pid, pid);
        let (major, minor) = region.device;
        let inode_generation = 0;
        let flags = if region.shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        let words = &[
            pid_tid,
            region.start,
            region.len,
            region.offset,
            pair(major, minor),
            region.inode,
            inode_generation,
            pair(region.prot, flags),
        ];
        self.push(out, pid_tid, Content { kind: PERFEV_RECORD_MMAP2, misc, words, text: Some(region.path) });
    }

    /// A KSYMBOL record for a BPF program.
    pub fn bpf_symbol(&self, out: &mut Vec<u64>, start: u64, len: u32, name: &[u8]) {
        const TYPE_BPF: i32 = 1;
        let words = &[start, pair(len as i32, TYPE_BPF)];
        self.push(
            out,
            pair(-1, 0),
            Content { kind: PERFEV_RECORD_KSYMBOL, misc: 0, words, text: Some(name) },
        );
    }

    /// An MMAP record for the kernel or one of its modules.
    pub fn kernel_mapping(&self, out: &mut Vec<u64>, region: &Region<'_>) {
        let pid_tid = pair(-1, 0);
        let words = &[pid_tid, region.start, region.len, region.offset];
        let content =
            Content { kind: PERFEV_RECORD_MMAP, misc: PERFEV_MISC_KERNEL, words, text: Some(region.path) };
        self.push(out, pid_tid, content);
    }
}

/// An AUXTRACE record without its payload. `bytes` of data, a multiple of 8, must follow.
pub fn auxtrace(bytes: usize, offset: u64, time: u64, ring: usize, cpu: i32) -> [u64; AUXTRACE_WORDS] {
    let head = header(PERFEV_RECORD_AUXTRACE, 0, 8 * AUXTRACE_WORDS);
    let tid = -1;
    [head, bytes as u64, offset, time, pair(ring as i32, tid), pair(cpu, 0)]
}

/// Appends a sample whose user stack, which starts at word `stack`, is cut to `keep` bytes, a multiple of 8.
pub fn with_stack_cut(out: &mut Vec<u64>, sample: &[u64], stack: usize, keep: usize) {
    let start = out.len();
    // The stack lies between its `size` and its `dyn_size`, which is absent if `size` is 0.
    let size_at = stack - 1;
    let dyn_size_at = stack + sample[size_at].div_ceil(8) as usize;
    out.extend_from_slice(&sample[..stack + keep / 8]);
    out[start + size_at] = keep as u64;
    if keep != 0 {
        out.push(sample[dyn_size_at].min(keep as u64));
    }
    out.extend_from_slice(&sample[dyn_size_at + 1..]);
    out[start] = header(PERFEV_RECORD_SAMPLE, misc(sample[0]), 8 * (out.len() - start));
}

/// Appends a sample with another call chain, and without its user registers and stack. It must have all three, and
/// `decoded` must point into it.
pub fn with_callchain(
    out: &mut Vec<u64>,
    sample: &[u64],
    decoded: &perfev_record,
    layout: &Layout,
    chain: &[u64],
) {
    let index_of = |pointer: usize| (pointer - sample.as_ptr().addr()) / 8;
    let has_counts = layout.following & PERFEV_SAMPLE_READ != 0;
    let count_words = if has_counts { layout.read_format.words(decoded.n_counts as usize) } else { 0 };
    let chain_at = 1 + layout.leading.count_ones() as usize + count_words;
    let stack_at = index_of(decoded.stack.addr());
    // The stack's size is the word before it, and the registers' ABI the word before them.
    let regs_at = index_of(decoded.regs.addr()) - 1;
    let server_pids = &sample[regs_at + 1 + decoded.n_regs as usize..stack_at - 1];
    let between = &sample[chain_at + 1 + decoded.n_callchain as usize..regs_at];
    let after = &sample[stack_at + sample[stack_at - 1].div_ceil(8) as usize + 1..];
    let room =
        (MAX_RECORD_BYTES / 8).saturating_sub(chain_at + between.len() + server_pids.len() + after.len() + 3);
    let chain = &chain[..chain.len().min(room)];

    let start = out.len();
    for part in [&sample[..chain_at], &[chain.len() as u64], chain, between, &[0], server_pids, &[0], after] {
        out.extend_from_slice(part);
    }
    out[start] = header(PERFEV_RECORD_SAMPLE, misc(sample[0]), 8 * (out.len() - start));
}

/// Encodes a sample as a [`TRACE_SAMPLE`] record, so that it can wait among other records.
pub fn trace_sample(from: &perfev_record) -> [u64; TRACE_SAMPLE_WORDS] {
    [
        header(TRACE_SAMPLE, from.misc, 8 * TRACE_SAMPLE_WORDS),
        from.time,
        from.fields,
        pair(from.event as i32, from.part as i32),
        pair(from.pid, from.tid),
        pair(from.cpu, from.weight2 as i32),
        from.ip,
        from.addr,
        from.phys_addr,
        from.data_src,
        from.weight,
        from.period,
    ]
}

/// The inverse of [`trace_sample`].
pub(super) fn decode_trace_sample(words: &[u64], to: &mut perfev_record) -> Option<()> {
    let &[
        head,
        time,
        fields,
        event_part,
        pid_tid,
        cpu_weight2,
        ip,
        addr,
        phys_addr,
        data_src,
        weight,
        period,
    ] = words
    else {
        return None;
    };
    to.r#type = PERFEV_RECORD_SAMPLE;
    to.misc = misc(head);
    to.time = time;
    to.fields = fields;
    to.event = event_part as u32;
    to.part = (event_part >> 32) as u32;
    (to.pid, to.tid) = halves(pid_tid);
    to.cpu = cpu_weight2 as i32;
    to.weight2 = (cpu_weight2 >> 32) as u32;
    to.ip = ip;
    to.addr = addr;
    to.phys_addr = phys_addr;
    to.data_src = data_src;
    to.weight = weight;
    to.period = period;
    Some(())
}
