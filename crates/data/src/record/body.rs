//! The content of every record but a sample.

use super::{
    Cursor, Decoder, PERFEV_RECORD_AUX, PERFEV_RECORD_AUX_OUTPUT_HW_ID, PERFEV_RECORD_AUXTRACE,
    PERFEV_RECORD_BPF_EVENT, PERFEV_RECORD_CALLCHAIN_DEFERRED, PERFEV_RECORD_CGROUP, PERFEV_RECORD_COMM,
    PERFEV_RECORD_EXIT, PERFEV_RECORD_FORK, PERFEV_RECORD_ITRACE_START, PERFEV_RECORD_KSYMBOL,
    PERFEV_RECORD_LOST, PERFEV_RECORD_LOST_SAMPLES, PERFEV_RECORD_MMAP, PERFEV_RECORD_MMAP2,
    PERFEV_RECORD_NAMESPACES, PERFEV_RECORD_READ, PERFEV_RECORD_SWITCH, PERFEV_RECORD_SWITCH_CPU_WIDE,
    PERFEV_RECORD_TEXT_POKE, PERFEV_RECORD_THROTTLE, PERFEV_RECORD_UNTHROTTLE, PERFEV_SAMPLE_ADDR,
    PERFEV_SAMPLE_AUX, PERFEV_SAMPLE_CALLCHAIN, PERFEV_SAMPLE_CPU, PERFEV_SAMPLE_READ, PERFEV_SAMPLE_TID,
    halves, kind, misc, perfev_aux, perfev_bpf_event, perfev_cgroup, perfev_comm, perfev_ksymbol,
    perfev_lost, perfev_mmap, perfev_namespaces, perfev_switch, perfev_task, perfev_text_poke,
    perfev_throttle, size_field,
};
use perfev_core::uapi::{
    MISC_COMM_EXEC, MISC_MMAP_BUILD_ID, MISC_MMAP_DATA, MISC_SWITCH_OUT, MISC_SWITCH_PREEMPT,
};
use std::ffi::{c_char, c_void};
use std::ptr;
use zerocopy::IntoBytes;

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

/// A string and its length; `None` if it does not end within the record.
fn string(words: &[u64]) -> Option<(*const c_char, u32)> {
    let len = words.as_bytes().iter().position(|&byte| byte == 0)?;
    Some((words.as_ptr().cast(), len as u32))
}

fn has(head: u64, misc_bit: u32) -> u32 {
    u32::from(misc(head) & misc_bit != 0)
}

fn mapping(head: u64, content: &[u64]) -> Option<perfev_mmap> {
    const MAX_BUILD_ID_BYTES: u32 = 20;
    let (&[ids, addr, len, pgoff], mut rest) = content.split_first_chunk()?;
    let (pid, tid) = halves(ids);
    let prot =
        if has(head, MISC_MMAP_DATA) == 1 { libc::PROT_READ } else { libc::PROT_READ | libc::PROT_EXEC }
            as u32;
    let mut map = perfev_mmap {
        size: size_field::<perfev_mmap>(),
        prot,
        pid,
        tid,
        addr,
        len,
        pgoff,
        ..Default::default()
    };
    if kind(head) == PERFEV_RECORD_MMAP2 {
        let &[device, inode, generation, protection] = rest.first_chunk()?;
        if has(head, MISC_MMAP_BUILD_ID) == 1 {
            map.n_build_id = u32::from(device as u8).min(MAX_BUILD_ID_BYTES);
            map.build_id = rest.as_bytes()[4..].as_ptr();
        } else {
            (map.major, map.minor) = (device as u32, (device >> 32) as u32);
            (map.inode, map.inode_generation) = (inode, generation);
        }
        (map.prot, map.flags) = (protection as u32, (protection >> 32) as u32);
        rest = &rest[4..];
    }
    map.path = string(rest)?.0;
    Some(map)
}

fn text_poke(content: &[u64]) -> Option<perfev_text_poke> {
    let &[addr, lengths] = content.first_chunk()?;
    let (n_old, n_new) = (u32::from(lengths as u16), lengths as u32 >> 16);
    let (old, new) = content.as_bytes()[12..].get(..(n_old + n_new) as usize)?.split_at(n_old as usize);
    let (size, old_bytes, new_bytes) = (size_field::<perfev_text_poke>(), old.as_ptr(), new.as_ptr());
    Some(perfev_text_poke { size, reserved: 0, addr, n_old, n_new, old_bytes, new_bytes })
}

impl Decoder<'_> {
    /// Names the record's thread from its content, if it has no trailer to do so.
    fn thread(&mut self, (pid, tid): (i32, i32)) -> (i32, i32) {
        if self.record.fields & PERFEV_SAMPLE_TID == 0 {
            (self.record.pid, self.record.tid) = (pid, tid);
            self.record.fields |= PERFEV_SAMPLE_TID;
        }
        (pid, tid)
    }

    pub(super) fn decode_body(&mut self, head: u64, content: &[u64]) -> Option<CBody> {
        let mut from = Cursor(content);
        let aux = perfev_aux { size: size_field::<perfev_aux>(), ..Default::default() };
        Some(match kind(head) {
            PERFEV_RECORD_MMAP | PERFEV_RECORD_MMAP2 => {
                self.thread(halves(from.word()?));
                CBody::Mmap(mapping(head, content)?)
            }
            PERFEV_RECORD_COMM => {
                let (pid, tid) = self.thread(halves(from.word()?));
                let (size, exec) = (size_field::<perfev_comm>(), has(head, MISC_COMM_EXEC));
                CBody::Comm(perfev_comm { size, exec, pid, tid, name: string(from.0)?.0 })
            }
            PERFEV_RECORD_FORK | PERFEV_RECORD_EXIT => {
                let ((pid, ppid), (tid, ptid)) = (halves(from.word()?), halves(from.word()?));
                self.thread((pid, tid));
                CBody::Task(perfev_task {
                    size: size_field::<perfev_task>(),
                    reserved: 0,
                    pid,
                    tid,
                    ppid,
                    ptid,
                })
            }
            PERFEV_RECORD_LOST | PERFEV_RECORD_LOST_SAMPLES => {
                let lost = *content.get(usize::from(kind(head) == PERFEV_RECORD_LOST))?;
                CBody::Lost(perfev_lost { size: size_field::<perfev_lost>(), reserved: 0, lost })
            }
            PERFEV_RECORD_THROTTLE | PERFEV_RECORD_UNTHROTTLE => {
                let &[_time, id, stream_id] = content.first_chunk()?;
                CBody::Throttle(perfev_throttle {
                    size: size_field::<perfev_throttle>(),
                    reserved: 0,
                    id,
                    stream_id,
                })
            }
            PERFEV_RECORD_SWITCH | PERFEV_RECORD_SWITCH_CPU_WIDE => {
                let (other_pid, other_tid) =
                    if kind(head) == PERFEV_RECORD_SWITCH { (-1, -1) } else { halves(from.word()?) };
                let (out, preempted) = (has(head, MISC_SWITCH_OUT), has(head, MISC_SWITCH_PREEMPT));
                let size = size_field::<perfev_switch>();
                CBody::Switch(perfev_switch { size, out, preempted, reserved: 0, other_pid, other_tid })
            }
            PERFEV_RECORD_READ => {
                self.thread(halves(from.word()?));
                self.decode_counts(from.0)?;
                self.record.fields |= PERFEV_SAMPLE_READ;
                CBody::None
            }
            PERFEV_RECORD_ITRACE_START => {
                (self.record.pid, self.record.tid) = self.thread(halves(from.word()?));
                CBody::None
            }
            PERFEV_RECORD_AUX => {
                let &[offset, len, flags] = content.first_chunk()?;
                CBody::Aux(perfev_aux { offset, len, flags, ..aux })
            }
            PERFEV_RECORD_AUX_OUTPUT_HW_ID => CBody::Aux(perfev_aux { hw_id: from.word()?, ..aux }),
            PERFEV_RECORD_AUXTRACE => {
                let (&[len, offset, _reference, index_and_tid, cpu], data) = content.split_first_chunk()?;
                let data = data.as_bytes().get(..usize::try_from(len).ok()?)?;
                (self.record.aux, self.record.n_aux) = (data.as_ptr().cast(), data.len() as u32);
                (self.record.tid, self.record.cpu) = (halves(index_and_tid).1, cpu as i32);
                self.record.fields |= PERFEV_SAMPLE_AUX | PERFEV_SAMPLE_CPU;
                CBody::Aux(perfev_aux { offset, len, ..aux })
            }
            PERFEV_RECORD_NAMESPACES => {
                let ((pid, tid), count) = (self.thread(halves(from.word()?)), from.word()?);
                let (size, links) =
                    (size_field::<perfev_namespaces>(), from.words(count.checked_mul(2)?)?.as_ptr());
                CBody::Namespaces(perfev_namespaces { size, n_links: count as u32, pid, tid, links })
            }
            PERFEV_RECORD_KSYMBOL => {
                let (addr, packed) = (from.word()?, from.word()?);
                let (len, kind, flags) =
                    (packed as u32, (packed >> 32) as u32 & 0xffff, (packed >> 48) as u32);
                let (size, name) = (size_field::<perfev_ksymbol>(), string(from.0)?.0);
                CBody::Ksymbol(perfev_ksymbol { size, len, addr, kind, flags, name, reserved: ptr::null() })
            }
            PERFEV_RECORD_BPF_EVENT => {
                let (packed, tag) = (from.word()?, from.word()?.to_ne_bytes());
                let (kind, flags, id) = (packed as u32 & 0xffff, packed as u32 >> 16, (packed >> 32) as u32);
                CBody::Bpf(perfev_bpf_event { size: size_field::<perfev_bpf_event>(), kind, flags, id, tag })
            }
            PERFEV_RECORD_CGROUP => {
                let (id, (path, n_path)) = (from.word()?, string(from.0)?);
                CBody::Cgroup(perfev_cgroup {
                    size: size_field::<perfev_cgroup>(),
                    n_path,
                    id,
                    path,
                    reserved: ptr::null(),
                })
            }
            PERFEV_RECORD_TEXT_POKE => CBody::TextPoke(text_poke(content)?),
            PERFEV_RECORD_CALLCHAIN_DEFERRED => {
                let (cookie, count) = (from.word()?, from.word()?);
                (self.record.callchain, self.record.n_callchain) =
                    (from.words(count)?.as_ptr(), count as u32);
                self.record.addr = cookie;
                self.record.fields |= PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_ADDR;
                CBody::None
            }
            _ => CBody::None,
        })
    }
}
