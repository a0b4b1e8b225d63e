//! Records that the library makes itself, in the kernel's layout.

use super::layout::TRAILER;
use super::{
    AUXTRACE_WORDS, PERFEV_MISC_KERNEL, PERFEV_MISC_USER, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_COMM,
    PERFEV_RECORD_LOST, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_RECORD_SAMPLE, halves, header, misc,
    pair, perfev_record,
};
use perfev_core::uapi::MISC_MMAP_DATA;
use perfev_events::host::Region;
use zerocopy::IntoBytes;

/// A sample that was decoded from trace packets. The type never leaves the library.
pub const TRACE_SAMPLE: u32 = 0x7fff_fff0;

/// What a made record's trailer says.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleId {
    /// Which fields the trailer has.
    pub fields: u64,
    pub id: u64,
    pub cpu: i32,
    pub time: u64,
}

/// Appends bytes, padded with zeros to a whole number of words.
pub fn push_bytes(out: &mut Vec<u64>, bytes: &[u8], terminated: bool) {
    let start = out.len();
    out.resize(start + (bytes.len() + usize::from(terminated)).div_ceil(8), 0);
    out[start..].as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
}

impl SampleId {
    fn push(
        &self,
        out: &mut Vec<u64>,
        (kind, misc): (u32, u32),
        ids: u64,
        words: &[u64],
        text: Option<&[u8]>,
    ) {
        let start = out.len();
        out.push(0);
        out.extend_from_slice(words);
        if let Some(text) = text {
            push_bytes(out, &text[..text.len().min(libc::PATH_MAX as usize)], true);
        }
        let values = [ids, self.time, self.id, self.id, pair(self.cpu, 0), self.id];
        out.extend(
            TRAILER.iter().zip(values).filter(|(field, _)| self.fields & *field != 0).map(|(_, value)| value),
        );
        out[start] = header(kind, misc, 8 * (out.len() - start));
    }

    pub fn lost(&self, out: &mut Vec<u64>, count: u64) {
        self.push(out, (PERFEV_RECORD_LOST, 0), pair(-1, -1), &[self.id, count], None);
    }

    pub fn comm(&self, out: &mut Vec<u64>, pid: i32, tid: i32, name: &[u8]) {
        self.push(out, (PERFEV_RECORD_COMM, 0), pair(pid, tid), &[pair(pid, tid)], Some(name));
    }

    pub fn mapping(&self, out: &mut Vec<u64>, pid: i32, region: &Region<'_>) {
        let misc = PERFEV_MISC_USER | if region.prot & libc::PROT_EXEC == 0 { MISC_MMAP_DATA } else { 0 };
        let (ids, device) = (pair(pid, pid), pair(region.device.0, region.device.1));
        let protection = pair(region.prot, if region.shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE });
        let words = [ids, region.start, region.len, region.offset, device, region.inode, 0, protection];
        self.push(out, (PERFEV_RECORD_MMAP2, misc), ids, &words, Some(region.path));
    }

    pub fn kernel_mapping(&self, out: &mut Vec<u64>, region: &Region<'_>) {
        let words = [pair(-1, 0), region.start, region.len, region.offset];
        self.push(out, (PERFEV_RECORD_MMAP, PERFEV_MISC_KERNEL), words[0], &words, Some(region.path));
    }
}

/// The head of an AUXTRACE record; `bytes` of data, a multiple of 8, must follow.
pub fn auxtrace(bytes: usize, offset: u64, time: u64, ring: usize, cpu: i32) -> [u64; AUXTRACE_WORDS] {
    let head = header(PERFEV_RECORD_AUXTRACE, 0, 8 * AUXTRACE_WORDS);
    [head, bytes as u64, offset, time, pair(ring as i32, -1), pair(cpu, 0)]
}

/// Appends a sample whose stack, at word `stack`, is cut to `keep` bytes, a multiple of 8.
pub fn with_stack_cut(out: &mut Vec<u64>, sample: &[u64], stack: usize, keep: usize) {
    let start = out.len();
    let after = stack + sample[stack - 1].div_ceil(8) as usize;
    out.extend_from_slice(&sample[..stack + keep / 8]);
    out[start + stack - 1] = keep as u64;
    if keep != 0 {
        out.push(sample[after].min(keep as u64));
    }
    out.extend_from_slice(&sample[after + 1..]);
    out[start] = header(PERFEV_RECORD_SAMPLE, misc(sample[0]), 8 * (out.len() - start));
}

pub const TRACE_SAMPLE_WORDS: usize = 12;
/// Where a trace sample has its time and its CPU, among its words.
pub const TRACE_SAMPLE_TIME: usize = 1;
pub const TRACE_SAMPLE_CPU: usize = 5;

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

pub(super) fn decode_trace_sample(words: &[u64], to: &mut perfev_record) -> Option<()> {
    let &[head, time, fields, evsel, ids, cpu, ip, addr, phys_addr, data_src, weight, period] = words else {
        return None;
    };
    (to.r#type, to.misc, to.time, to.fields) = (PERFEV_RECORD_SAMPLE, misc(head), time, fields);
    (to.event, to.part) = (evsel as u32, (evsel >> 32) as u32);
    (to.pid, to.tid) = halves(ids);
    (to.cpu, to.weight2) = (cpu as i32, (cpu >> 32) as u32);
    (to.ip, to.addr, to.phys_addr, to.data_src, to.weight, to.period) =
        (ip, addr, phys_addr, data_src, weight, period);
    Some(())
}
