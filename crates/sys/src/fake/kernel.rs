//! A fake kernel, for what the test machine cannot show: other PMUs, old versions, multiplexing and refusals.
//!
//! Its events are real eventfds and its rings are real memory, so the code under test is the code that ships.

use super::drivers::{Accepted, Request, Sibling};
use super::machine::Machine;
use super::schedule::{self, Stay};
use crate::errno::SysResult;
use crate::kernel::{Helper, Ioctl, Kernel, PidCpu};
use crate::linux::Linux;
use crate::mapping::{Access, Mapping, WritableMapping};
use crate::process::page_bytes;
use crate::ring::WORD_BYTES;
use parking_lot::{Mutex, MutexGuard};
use perfev_core::Reading;
use perfev_core::uapi::{
    Attr, FORMAT_GROUP, FORMAT_ID, FORMAT_LOST, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING, SW_DUMMY,
    TYPE_SOFTWARE, page,
};
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};
use zerocopy::IntoBytes;

/// The id of the first event.
const FIRST_ID: u64 = 101;
/// Attaching a BPF program fails on this CPU, so that tests can see an attachment fail halfway.
const CPU_THAT_REFUSES_BPF: i32 = 1;

/// An open event of the fake kernel. A test sets its reading, and writes its records.
#[derive(Clone)]
pub struct FakeEvent {
    /// The attr that it was opened with.
    pub attr: Attr,
    /// The thread and CPU that it was opened on.
    pub target: PidCpu,
    /// Its group leader, unless it is one.
    pub leader: Option<RawFd>,
    /// Its id. A later event has a higher one.
    pub id: u64,
    /// What its driver made of it.
    pub accepted: Accepted,
    /// What a read gives.
    pub reading: Reading,
    /// Whether an ioctl has enabled it, and none has disabled it since.
    pub enabled: bool,
    /// The ring that it writes to: its own, or that of the event that it was redirected to.
    pub ring: Weak<Mapping>,
    /// Its AUX area, if that is mapped.
    pub aux: Weak<Mapping>,
}

impl FakeEvent {
    /// Appends to the event's ring. Returns false if the words do not fit.
    pub fn write(&self, words: &[u64]) -> bool {
        let ring = upgrade(&self.ring);
        let bytes = words.as_bytes();
        let head = ring.control().u64_at(page::DATA_HEAD).load(Acquire);
        let tail = ring.control().u64_at(page::DATA_TAIL).load(Acquire);
        let fits = (head - tail) as usize + bytes.len() < ring.len() - page_bytes();
        if fits {
            copy_to_ring(&ring, page_bytes(), head, bytes);
            ring.control().u64_at(page::DATA_HEAD).store(head + bytes.len() as u64, Release);
        }
        fits
    }

    /// Appends to the AUX area, and returns the data's offset.
    pub fn write_trace(&self, bytes: &[u8]) -> u64 {
        let ring = upgrade(&self.ring);
        let offset = ring.control().u64_at(page::AUX_HEAD).fetch_add(bytes.len() as u64, Release);
        let tail = ring.control().u64_at(page::AUX_TAIL).load(Acquire);
        assert_eq!(tail, offset, "earlier data was not given back");
        copy_to_ring(&upgrade(&self.aux), 0, offset, bytes);
        offset
    }

    fn is_dummy(&self) -> bool {
        self.attr.kind == TYPE_SOFTWARE && self.attr.config == SW_DUMMY
    }
}

/// The memory of a ring or an AUX area, which the library must still have mapped.
fn upgrade(mapping: &Weak<Mapping>) -> WritableMapping {
    WritableMapping::new(mapping.upgrade().expect("it is not mapped"))
}

/// Writes `bytes` at `position` of the ring that runs from `ring_start` to the mapping's end, wrapping around.
fn copy_to_ring(mapping: &WritableMapping, ring_start: usize, position: u64, bytes: &[u8]) {
    let ring_bytes = mapping.len() - ring_start;
    for (position, &byte) in (position..).zip(bytes) {
        let offset = ring_start + position as usize % ring_bytes;
        let index_in_word = offset % WORD_BYTES;
        // SAFETY: the word is aligned, and `range` checks that it is mapped. A `Ring` lends out no word past
        // the head, and every other reader uses atomic loads.
        let word = unsafe { AtomicU64::from_ptr(mapping.range(offset - index_in_word, WORD_BYTES).cast()) };
        let mut word_bytes = word.load(Relaxed).to_ne_bytes();
        word_bytes[index_in_word] = byte;
        word.store(u64::from_ne_bytes(word_bytes), Relaxed);
    }
}

/// A kernel whose events count and record only when a test tells them to.
#[derive(Default)]
pub struct Fake {
    events: Mutex<BTreeMap<RawFd, FakeEvent>>,
    /// Without one, every event opens, for the tests of records that no real PMU would write.
    machine: Mutex<Option<Machine>>,
    last_id: AtomicU64,
}

impl Fake {
    /// A kernel that takes every event.
    pub fn unchecked() -> Arc<Self> {
        Arc::default()
    }

    /// A kernel with the drivers of a machine.
    pub fn of(machine: &Machine) -> Arc<Self> {
        let fake = Self::unchecked();
        fake.set_machine(machine);
        fake
    }

    /// For when CPUs come online.
    pub fn set_machine(&self, machine: &Machine) {
        *self.machine.lock() = Some(machine.clone());
    }

    /// Lets the measured thread run, and the enabled events count.
    pub fn run(&self, stays: &[Stay]) {
        let machine = self.machine.lock();
        for &stay in stays {
            schedule::run(machine.as_ref().expect("it has no machine"), &mut self.events(), stay);
        }
    }

    fn check_open(&self, attr: &Attr, target: PidCpu, leader: Option<RawFd>) -> SysResult<Accepted> {
        let Some(machine) = &*self.machine.lock() else { return Ok(Accepted::default()) };
        let events = self.events();
        let mut members: Vec<&FakeEvent> = events
            .iter()
            .filter(|(fd, event)| leader == Some(event.leader.unwrap_or(**fd)))
            .map(|(_, event)| event)
            .collect();
        members.sort_by_key(|member| member.id);
        let group: Vec<Sibling> =
            members.iter().map(|member| Sibling { attr: member.attr, accepted: member.accepted }).collect();
        Request { machine, attr: *attr, target, group: &group }.open()
    }

    /// The open events, by descriptor.
    pub fn events(&self) -> MutexGuard<'_, BTreeMap<RawFd, FakeEvent>> {
        self.events.lock()
    }

    /// Copies of the open events other than dummies, in the order of opening.
    pub fn opened(&self) -> Vec<FakeEvent> {
        let mut events: Vec<FakeEvent> =
            self.events().values().filter(|event| !event.is_dummy()).cloned().collect();
        events.sort_by_key(|event| event.id);
        events
    }

    /// What a read of `fd` gives, laid out by its `read_format`.
    fn read_format(&self, fd: RawFd) -> Vec<u64> {
        let events = self.events();
        let event = &events[&fd];
        let has = |format: u64| event.attr.read_format & format != 0;
        let mut members = vec![event];
        let mut words = Vec::new();
        if has(FORMAT_GROUP) {
            members.extend(events.values().filter(|other| other.leader == Some(fd)));
            members[1..].sort_by_key(|member| member.id);
            words.push(members.len() as u64);
        } else {
            words.push(event.reading.value);
        }
        if has(FORMAT_TIME_ENABLED) {
            words.push(event.reading.enabled);
        }
        if has(FORMAT_TIME_RUNNING) {
            words.push(event.reading.running);
        }
        for member in members {
            if has(FORMAT_GROUP) {
                words.push(member.reading.value);
            }
            if has(FORMAT_ID) {
                words.push(member.id);
            }
            if has(FORMAT_LOST) {
                words.push(member.reading.lost);
            }
        }
        words
    }
}

impl Kernel for Fake {
    fn open(&self, attr: &Attr, pid_cpu: PidCpu, leader: Option<RawFd>) -> SysResult<OwnedFd> {
        let accepted = self.check_open(attr, pid_cpu, leader)?;
        let fd = Linux.create(Helper::EventFd)?;
        let mut events = self.events();
        let event = FakeEvent {
            attr: *attr,
            target: pid_cpu,
            leader,
            id: FIRST_ID + self.last_id.fetch_add(1, Relaxed),
            accepted,
            reading: Reading::default(),
            enabled: false,
            ring: Weak::new(),
            aux: Weak::new(),
        };
        events.insert(fd.as_raw_fd(), event);
        Ok(fd)
    }

    fn create(&self, helper: Helper) -> SysResult<OwnedFd> {
        Linux.create(helper)
    }

    unsafe fn close(&self, fd: RawFd) {
        self.events().remove(&fd);
        // SAFETY: the caller owns the descriptor, and gives it up.
        unsafe { Linux.close(fd) };
    }

    fn read(&self, fd: RawFd, into: &mut [u8], _offset: Option<u64>) -> SysResult<usize> {
        let words = self.read_format(fd);
        let bytes = words.as_bytes();
        into.get_mut(..bytes.len()).ok_or(libc::ENOSPC)?.copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        Linux.write(fd, bytes, offset)
    }

    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        let mut events = self.events();
        if let Ioctl::SetOutput(to) = request {
            let ring = events[&to].ring.clone();
            events.get_mut(&fd).unwrap().ring = ring;
        }
        let event = events.get_mut(&fd).unwrap();
        match request {
            Ioctl::Enable => event.enabled = true,
            Ioctl::Disable => event.enabled = false,
            Ioctl::SetBpf(_) if event.target.cpu == CPU_THAT_REFUSES_BPF => return Err(libc::EINVAL),
            _ => {}
        }
        Ok(event.id)
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, access: Access) -> SysResult<Arc<Mapping>> {
        // The memory is always writable, since the fake kernel writes through this same mapping.
        let mapping = Arc::new(Mapping::anonymous(len)?);
        if access == Access::ReadOnly {
            // Offer user-space reads. `index` stays 0, so no real counter is ever read.
            let writable = WritableMapping::new(Arc::clone(&mapping));
            let capabilities = page::CAP_USER_RDPMC | page::CAP_USER_TIME;
            writable.control().u64_at(page::CAPABILITIES).store(capabilities, Release);
        }
        let mut events = self.events();
        let event = events.get_mut(&fd).unwrap();
        if offset == 0 {
            event.ring = Arc::downgrade(&mapping);
        } else {
            event.aux = Arc::downgrade(&mapping);
        }
        Ok(mapping)
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, events: i32, token: u64) -> SysResult<()> {
        Linux.watch(epoll, fd, events, token)
    }
}
