//! The content and the sample_id of every record but a sample.
//!
//! Each function returns `None` if the record ends too early.

use super::cursor::Cursor;
use super::id_index::IdIndex;
use super::read_format::ReadFormat;
use super::sample::decode_counts;
use super::words::{halves, kind, misc};
use perfev_core::abi::{
    PERFEV_RECORD_AUX, PERFEV_RECORD_AUX_OUTPUT_HW_ID, PERFEV_RECORD_AUXTRACE, PERFEV_RECORD_BPF_EVENT,
    PERFEV_RECORD_CALLCHAIN_DEFERRED, PERFEV_RECORD_CGROUP, PERFEV_RECORD_COMM, PERFEV_RECORD_EXIT,
    PERFEV_RECORD_FORK, PERFEV_RECORD_ITRACE_START, PERFEV_RECORD_KSYMBOL, PERFEV_RECORD_LOST,
    PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2, PERFEV_RECORD_NAMESPACES,
    PERFEV_RECORD_SWITCH, PERFEV_RECORD_SWITCH_CPU_WIDE, PERFEV_RECORD_TEXT_POKE, PERFEV_RECORD_THROTTLE,
    PERFEV_RECORD_UNTHROTTLE, PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_CALLCHAIN,
    PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_ID, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_STREAM_ID, PERFEV_SAMPLE_TID,
    PERFEV_SAMPLE_TIME, perfev_aux, perfev_bpf_event, perfev_cgroup, perfev_comm, perfev_count,
    perfev_ksymbol, perfev_lost, perfev_mmap, perfev_namespaces, perfev_record, perfev_switch, perfev_task,
    perfev_text_poke, perfev_throttle, size_field,
};
use perfev_core::uapi::{
    MISC_COMM_EXEC, MISC_MMAP_BUILD_ID, MISC_MMAP_DATA, MISC_SWITCH_OUT, MISC_SWITCH_PREEMPT,
};
use std::ffi::{CStr, c_void};
use std::ptr;
use zerocopy::IntoBytes;

/// The struct of the C ABI that `perfev_record.body` points to.
pub(super) enum CBody {
    None,
    Mmap(perfev_mmap),
    Comm(perfev_comm),
    Task(perfev_task),
    Lost(perfev_lost),
    Throttle(perfev_throttle),
    Switch(perfev_switch),
    Aux(perfev_aux),
    Namespaces(perfev_namespaces),
    Ksymbol(perfev_ksymbol),
    Bpf(perfev_bpf_event),
    Cgroup(perfev_cgroup),
    TextPoke(perfev_text_poke),
}

impl CBody {
    /// The size of the struct that [`CBody::pointer`] points to.
    pub fn bytes(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Mmap(body) => size_of_val(body),
            Self::Comm(body) => size_of_val(body),
            Self::Task(body) => size_of_val(body),
            Self::Lost(body) => size_of_val(body),
            Self::Throttle(body) => size_of_val(body),
            Self::Switch(body) => size_of_val(body),
            Self::Aux(body) => size_of_val(body),
            Self::Namespaces(body) => size_of_val(body),
            Self::Ksymbol(body) => size_of_val(body),
            Self::Bpf(body) => size_of_val(body),
            Self::Cgroup(body) => size_of_val(body),
            Self::TextPoke(body) => size_of_val(body),
        }
    }

    /// For `perfev_record.body`.
    pub fn pointer(&self) -> *const c_void {
        fn erased<T>(body: &T) -> *const c_void {
            ptr::from_ref(body).cast()
        }
        match self {
            Self::None => ptr::null(),
            Self::Mmap(body) => erased(body),
            Self::Comm(body) => erased(body),
            Self::Task(body) => erased(body),
            Self::Lost(body) => erased(body),
            Self::Throttle(body) => erased(body),
            Self::Switch(body) => erased(body),
            Self::Aux(body) => erased(body),
            Self::Namespaces(body) => erased(body),
            Self::Ksymbol(body) => erased(body),
            Self::Bpf(body) => erased(body),
            Self::Cgroup(body) => erased(body),
            Self::TextPoke(body) => erased(body),
        }
    }
}

/// The string that `words` starts with; `None` if it does not end within the record.
fn c_string(words: &[u64]) -> Option<&CStr> {
    CStr::from_bytes_until_nul(words.as_bytes()).ok()
}

fn has_misc(head: u64, bit: u32) -> bool {
    misc(head) & bit != 0
}

/// Sets the record's thread from its content, unless its sample_id has named one.
fn default_thread(record: &mut perfev_record, pid: i32, tid: i32) {
    if record.fields & PERFEV_SAMPLE_TID == 0 {
        record.pid = pid;
        record.tid = tid;
        record.fields |= PERFEV_SAMPLE_TID;
    }
}

/// The sample_id that ends a record. `present` says which fields it has.
pub(super) fn decode_sample_id(record: &mut perfev_record, present: u64, words: &[u64]) -> Option<()> {
    let mut from = Cursor(words);
    record.n_trailer = size_of_val(words) as u32;
    (record.pid, record.tid) = halves(from.field(present & PERFEV_SAMPLE_TID)?);
    // The records that tools synthesize have a time of 0.
    let time = from.field(present & PERFEV_SAMPLE_TIME)?;
    if time != 0 {
        record.time = time;
    }
    record.id = from.field(present & PERFEV_SAMPLE_ID)?;
    record.stream_id = from.field(present & PERFEV_SAMPLE_STREAM_ID)?;
    record.cpu = from.field(present & PERFEV_SAMPLE_CPU)? as i32;
    if let Some(identifier) = from.word() {
        record.id = identifier;
    }
    Some(())
}

/// The content of a READ record.
pub(super) fn decode_read(
    record: &mut perfev_record,
    format: ReadFormat,
    id_index: &mut IdIndex,
    counts: &mut Vec<perfev_count>,
    content: &[u64],
) -> Option<CBody> {
    let (&pid_tid, values) = content.split_first()?;
    let (pid, tid) = halves(pid_tid);
    default_thread(record, pid, tid);
    decode_counts(record, format, id_index, counts, values)?;
    record.fields |= PERFEV_SAMPLE_READ;
    Some(CBody::None)
}

/// The content of any other record: the words between its header and its sample_id.
pub(super) fn decode(record: &mut perfev_record, head: u64, content: &[u64]) -> Option<CBody> {
    Some(match kind(head) {
        PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 => CBody::Mmap(mmap(record, head, content)?),
        PERFEV_RECORD_COMM => CBody::Comm(comm(record, head, content)?),
        PERFEV_RECORD_FORK | PERFEV_RECORD_EXIT => CBody::Task(task(record, content)?),
        PERFEV_RECORD_LOST => {
            let &[_id, count] = content.first_chunk()?;
            CBody::Lost(lost(count))
        }
        PERFEV_RECORD_LOST_SAMPLES => CBody::Lost(lost(*content.first()?)),
        PERFEV_RECORD_THROTTLE | PERFEV_RECORD_UNTHROTTLE => CBody::Throttle(throttle(content)?),
        PERFEV_RECORD_SWITCH => CBody::Switch(switch(head, -1, -1)),
        PERFEV_RECORD_SWITCH_CPU_WIDE => {
            let (other_pid, other_tid) = halves(*content.first()?);
            CBody::Switch(switch(head, other_pid, other_tid))
        }
        PERFEV_RECORD_ITRACE_START => {
            (record.pid, record.tid) = halves(*content.first()?);
            record.fields |= PERFEV_SAMPLE_TID;
            CBody::None
        }
        PERFEV_RECORD_AUX => {
            let &[offset, len, flags] = content.first_chunk()?;
            CBody::Aux(perfev_aux { offset, len, flags, ..empty_aux() })
        }
        PERFEV_RECORD_AUX_OUTPUT_HW_ID => CBody::Aux(perfev_aux { hw_id: *content.first()?, ..empty_aux() }),
        PERFEV_RECORD_AUXTRACE => CBody::Aux(auxtrace(record, content)?),
        PERFEV_RECORD_NAMESPACES => CBody::Namespaces(namespaces(record, content)?),
        PERFEV_RECORD_KSYMBOL => CBody::Ksymbol(ksymbol(content)?),
        PERFEV_RECORD_BPF_EVENT => CBody::Bpf(bpf_event(content)?),
        PERFEV_RECORD_CGROUP => CBody::Cgroup(cgroup(content)?),
        PERFEV_RECORD_TEXT_POKE => CBody::TextPoke(text_poke(content)?),
        PERFEV_RECORD_CALLCHAIN_DEFERRED => {
            let (&[cookie, count], frames) = content.split_first_chunk()?;
            record.callchain = Cursor(frames).words(count)?.as_ptr();
            record.n_callchain = count as u32;
            record.addr = cookie;
            record.fields |= PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_ADDR;
            CBody::None
        }
        _ => CBody::None,
    })
}

fn mmap(record: &mut perfev_record, head: u64, content: &[u64]) -> Option<perfev_mmap> {
    const MAX_BUILD_ID_BYTES: u32 = 20;
    /// The build id follows its one-byte size and three reserved bytes.
    const BUILD_ID_OFFSET: usize = 4;
    let (&[pid_tid, addr, len, pgoff], mut rest) = content.split_first_chunk()?;
    let (pid, tid) = halves(pid_tid);
    default_thread(record, pid, tid);
    let prot =
        if has_misc(head, MISC_MMAP_DATA) { libc::PROT_READ } else { libc::PROT_READ | libc::PROT_EXEC };
    let mut map = perfev_mmap {
        size: size_field::<perfev_mmap>(),
        prot: prot as u32,
        pid,
        tid,
        addr,
        len,
        pgoff,
        ..Default::default()
    };
    if kind(head) == PERFEV_RECORD_MMAP2 {
        let (&[device, inode, generation, prot_flags], path) = rest.split_first_chunk()?;
        if has_misc(head, MISC_MMAP_BUILD_ID) {
            // The build id takes the place of the device, the inode and its generation.
            map.n_build_id = u32::from(device as u8).min(MAX_BUILD_ID_BYTES);
            map.build_id = rest.as_bytes()[BUILD_ID_OFFSET..].as_ptr();
        } else {
            map.major = device as u32;
            map.minor = (device >> 32) as u32;
            map.inode = inode;
            map.inode_generation = generation;
        }
        map.prot = prot_flags as u32;
        map.flags = (prot_flags >> 32) as u32;
        rest = path;
    }
    map.path = c_string(rest)?.as_ptr();
    Some(map)
}

fn comm(record: &mut perfev_record, head: u64, content: &[u64]) -> Option<perfev_comm> {
    let (&pid_tid, name) = content.split_first()?;
    let (pid, tid) = halves(pid_tid);
    default_thread(record, pid, tid);
    Some(perfev_comm {
        size: size_field::<perfev_comm>(),
        exec: has_misc(head, MISC_COMM_EXEC).into(),
        pid,
        tid,
        name: c_string(name)?.as_ptr(),
    })
}

fn task(record: &mut perfev_record, content: &[u64]) -> Option<perfev_task> {
    let &[pid_ppid, tid_ptid] = content.first_chunk()?;
    let (pid, ppid) = halves(pid_ppid);
    let (tid, ptid) = halves(tid_ptid);
    default_thread(record, pid, tid);
    Some(perfev_task { size: size_field::<perfev_task>(), reserved: 0, pid, tid, ppid, ptid })
}

fn lost(count: u64) -> perfev_lost {
    perfev_lost { size: size_field::<perfev_lost>(), reserved: 0, lost: count }
}

fn throttle(content: &[u64]) -> Option<perfev_throttle> {
    let &[_time, id, stream_id] = content.first_chunk()?;
    Some(perfev_throttle { size: size_field::<perfev_throttle>(), reserved: 0, id, stream_id })
}

fn switch(head: u64, other_pid: i32, other_tid: i32) -> perfev_switch {
    perfev_switch {
        size: size_field::<perfev_switch>(),
        out: has_misc(head, MISC_SWITCH_OUT).into(),
        preempted: has_misc(head, MISC_SWITCH_PREEMPT).into(),
        reserved: 0,
        other_pid,
        other_tid,
    }
}

fn empty_aux() -> perfev_aux {
    perfev_aux { size: size_field::<perfev_aux>(), ..Default::default() }
}

fn auxtrace(record: &mut perfev_record, content: &[u64]) -> Option<perfev_aux> {
    let (&[len, offset, _reference, index_tid, cpu], data) = content.split_first_chunk()?;
    let data = data.as_bytes().get(..usize::try_from(len).ok()?)?;
    let (_index, tid) = halves(index_tid);
    record.aux = data.as_ptr().cast();
    record.n_aux = data.len() as u32;
    record.tid = tid;
    record.cpu = cpu as i32;
    record.fields |= PERFEV_SAMPLE_AUX | PERFEV_SAMPLE_CPU;
    Some(perfev_aux { offset, len, ..empty_aux() })
}

fn namespaces(record: &mut perfev_record, content: &[u64]) -> Option<perfev_namespaces> {
    /// A device and an inode.
    const LINK_WORDS: u64 = 2;
    let (&[pid_tid, count], links) = content.split_first_chunk()?;
    let (pid, tid) = halves(pid_tid);
    default_thread(record, pid, tid);
    let links = Cursor(links).words(count.checked_mul(LINK_WORDS)?)?.as_ptr();
    Some(perfev_namespaces {
        size: size_field::<perfev_namespaces>(),
        n_links: count as u32,
        pid,
        tid,
        links,
    })
}

fn ksymbol(content: &[u64]) -> Option<perfev_ksymbol> {
    let (&[addr, len_kind_flags], name) = content.split_first_chunk()?;
    Some(perfev_ksymbol {
        size: size_field::<perfev_ksymbol>(),
        len: len_kind_flags as u32,
        addr,
        kind: u32::from((len_kind_flags >> 32) as u16),
        flags: u32::from((len_kind_flags >> 48) as u16),
        name: c_string(name)?.as_ptr(),
        reserved: ptr::null(),
    })
}

fn bpf_event(content: &[u64]) -> Option<perfev_bpf_event> {
    let &[kind_flags_id, tag] = content.first_chunk()?;
    Some(perfev_bpf_event {
        size: size_field::<perfev_bpf_event>(),
        kind: u32::from(kind_flags_id as u16),
        flags: u32::from((kind_flags_id >> 16) as u16),
        id: (kind_flags_id >> 32) as u32,
        tag: tag.to_ne_bytes(),
    })
}

fn cgroup(content: &[u64]) -> Option<perfev_cgroup> {
    let (&id, path) = content.split_first()?;
    let path = c_string(path)?;
    Some(perfev_cgroup {
        size: size_field::<perfev_cgroup>(),
        n_path: path.count_bytes() as u32,
        id,
        path: path.as_ptr(),
        reserved: ptr::null(),
    })
}

fn text_poke(content: &[u64]) -> Option<perfev_text_poke> {
    /// The old and the new bytes follow the address and their two 16-bit lengths.
    const BYTES_OFFSET: usize = 12;
    let &[addr, lengths] = content.first_chunk()?;
    let n_old = u32::from(lengths as u16);
    let n_new = u32::from((lengths >> 16) as u16);
    let bytes = content.as_bytes()[BYTES_OFFSET..].get(..(n_old + n_new) as usize)?;
    let (old, new) = bytes.split_at(n_old as usize);
    Some(perfev_text_poke {
        size: size_field::<perfev_text_poke>(),
        reserved: 0,
        addr,
        n_old,
        n_new,
        old_bytes: old.as_ptr(),
        new_bytes: new.as_ptr(),
    })
}
