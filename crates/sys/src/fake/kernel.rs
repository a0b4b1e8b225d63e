//! A kernel for what no real one here can show: other PMUs, old versions, multiplexing, and failures.
//!
//! Its events are real eventfds and its rings are real memory, so the code that is tested is the shipped one.

use super::*;
use parking_lot::{Mutex, MutexGuard};
use perfev_core::Reading;
use perfev_core::uapi::*;
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use zerocopy::IntoBytes;

#[derive(Clone)]
pub struct FakeEvent {
    pub attr: Attr,
    pub site: PidCpu,
    pub leader: Option<RawFd>,
    pub id: u64,
    pub reading: Reading,
    pub enabled: bool,
    pub ring: Weak<Mapping>,
    pub aux: Weak<Mapping>,
}

type Judge = Box<dyn Fn(&Attr, PidCpu) -> SysResult<()> + Send>;

/// Events by descriptor.
pub struct Fake(Mutex<BTreeMap<RawFd, FakeEvent>>, Mutex<Judge>);

impl Fake {
    /// `judge` says whether an open succeeds.
    pub fn new(judge: impl Fn(&Attr, PidCpu) -> SysResult<()> + Send + 'static) -> Arc<Self> {
        Arc::new(Self(Mutex::default(), Mutex::new(Box::new(judge))))
    }

    pub fn events(&self) -> MutexGuard<'_, BTreeMap<RawFd, FakeEvent>> {
        self.0.lock()
    }

    /// The open events but for dummies, in the order of opening.
    pub fn opened(&self) -> Vec<FakeEvent> {
        let is_dummy = |event: &FakeEvent| (event.attr.kind, event.attr.config) == (TYPE_SOFTWARE, SW_DUMMY);
        let mut events: Vec<FakeEvent> =
            self.events().values().filter(|event| !is_dummy(event)).cloned().collect();
        events.sort_by_key(|event| event.id);
        events
    }
}

fn fill(map: &Mapping, start: usize, from: u64, bytes: &[u8]) {
    for (offset, &byte) in (from..).zip(bytes) {
        // SAFETY: `range` checks the address, and the reader does not look past the head.
        unsafe { map.range(start + offset as usize % (map.len() - start), 1).write(byte) };
    }
}

impl FakeEvent {
    /// Appends to the event's ring, around its end. False if there is no room.
    pub fn write(&self, words: &[u64]) -> bool {
        let ring = self.ring.upgrade().unwrap();
        let (head, tail) = (
            ring.control().u64_at(page::DATA_HEAD).load(Acquire),
            ring.control().u64_at(page::DATA_TAIL).load(Acquire),
        );
        let fits = (head - tail) as usize + words.as_bytes().len() < ring.len() - process::page_bytes();
        if fits {
            fill(&ring, process::page_bytes(), head, words.as_bytes());
            ring.control().u64_at(page::DATA_HEAD).store(head + words.as_bytes().len() as u64, Release);
        }
        fits
    }

    /// Appends to the AUX area, and returns the data's offset.
    pub fn write_trace(&self, bytes: &[u8]) -> u64 {
        let ring = self.ring.upgrade().unwrap();
        let offset = ring.control().u64_at(page::AUX_HEAD).fetch_add(bytes.len() as u64, Release);
        assert_eq!(
            ring.control().u64_at(page::AUX_TAIL).load(Acquire),
            offset,
            "earlier data was not given back"
        );
        fill(&self.aux.upgrade().unwrap(), 0, offset, bytes);
        offset
    }
}

impl Kernel for Fake {
    fn open(&self, attr: &Attr, site: PidCpu, leader: Option<RawFd>) -> SysResult<RawFd> {
        self.1.lock()(attr, site)?;
        let (fd, mut events) = (Linux.create(Helper::EventFd)?, self.events());
        let id = events.values().map(|event| event.id).max().unwrap_or(100) + 1;
        let (reading, ring, aux) = Default::default();
        events.insert(fd, FakeEvent { attr: *attr, site, leader, id, reading, enabled: false, ring, aux });
        Ok(fd)
    }

    fn create(&self, helper: Helper) -> SysResult<RawFd> {
        Linux.create(helper)
    }

    fn close(&self, fd: RawFd) {
        self.events().remove(&fd);
        Linux.close(fd);
    }

    fn read(&self, fd: RawFd, into: &mut [u8], _offset: Option<u64>) -> SysResult<usize> {
        let events = self.events();
        let (format, own) = (events[&fd].attr.read_format, &events[&fd]);
        let mut members: Vec<&FakeEvent> =
            events.values().filter(|event| event.leader == Some(fd) && format & FORMAT_GROUP != 0).collect();
        members.sort_by_key(|event| event.id);
        members.insert(0, own);
        let wanted = |fields: [(u64, u64); 2]| {
            fields.into_iter().filter(move |field| format & field.0 != 0).map(|field| field.1)
        };
        let mut words =
            vec![if format & FORMAT_GROUP != 0 { members.len() as u64 } else { own.reading.value }];
        words.extend(wanted([
            (FORMAT_TIME_ENABLED, own.reading.enabled),
            (FORMAT_TIME_RUNNING, own.reading.running),
        ]));
        for member in members {
            words.extend((format & FORMAT_GROUP != 0).then_some(member.reading.value));
            words.extend(wanted([(FORMAT_ID, member.id), (FORMAT_LOST, member.reading.lost)]));
        }
        into.get_mut(..8 * words.len()).ok_or(libc::ENOSPC)?.copy_from_slice(words.as_bytes());
        Ok(8 * words.len())
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        Linux.write(fd, bytes, offset)
    }

    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        let mut events = self.events();
        let target = if let Ioctl::SetOutput(to) = request { events[&to].ring.clone() } else { Weak::new() };
        let event = events.get_mut(&fd).unwrap();
        match request {
            Ioctl::Enable | Ioctl::Disable => event.enabled = matches!(request, Ioctl::Enable),
            Ioctl::SetOutput(_) => event.ring = target,
            Ioctl::SetBpf(_) if event.site.cpu == 1 => return Err(libc::EINVAL),
            _ => {}
        }
        Ok(event.id)
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, writable: bool) -> SysResult<Arc<Mapping>> {
        let (map, mut events) = (Arc::new(Mapping::new(None, 0, len, true)?), self.events());
        let event = events.get_mut(&fd).unwrap();
        if !writable {
            map.control()
                .u64_at(page::CAPABILITIES)
                .store(page::CAP_USER_RDPMC | page::CAP_USER_TIME, Release);
        }
        *(if offset == 0 { &mut event.ring } else { &mut event.aux }) = Arc::downgrade(&map);
        Ok(map)
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, token: u64) -> SysResult<()> {
        Linux.watch(epoll, fd, token)
    }
}

/// The real kernel, but for one call that fails. It keeps the books on descriptors and mappings.
#[derive(Default)]
pub struct Faulty(pub Mutex<Faults>);

#[derive(Default)]
pub struct Faults {
    /// Which call fails, and with which of the errnos that it can give.
    pub plan: (usize, usize),
    pub calls: usize,
    pub injected: Option<i32>,
    pub open_fds: isize,
    pub mappings: Vec<Weak<Mapping>>,
}

impl Faulty {
    fn call<T>(&self, errnos: &[i32], real: impl FnOnce() -> SysResult<T>) -> SysResult<T> {
        let mut faults = self.0.lock();
        faults.calls += 1;
        let Some(&errno) = errnos.get(faults.plan.1).filter(|_| faults.calls - 1 == faults.plan.0) else {
            return (drop(faults), real()).1;
        };
        faults.injected = Some(errno);
        Err(errno)
    }

    fn counted(&self, fd: SysResult<RawFd>) -> SysResult<RawFd> {
        fd.inspect(|_| self.0.lock().open_fds += 1)
    }
}

impl Kernel for Faulty {
    fn open(&self, attr: &Attr, site: PidCpu, leader: Option<RawFd>) -> SysResult<RawFd> {
        use libc::*;
        let errnos = [
            EMFILE, ENFILE, ENOMEM, EACCES, EPERM, EINVAL, ENOENT, ENODEV, ESRCH, E2BIG, EOPNOTSUPP, EBUSY,
            ENOSPC, EOVERFLOW, EBADF, EFAULT, ENOSYS,
        ];
        self.counted(self.call(&errnos, || Linux.open(attr, site, leader)))
    }

    fn create(&self, helper: Helper) -> SysResult<RawFd> {
        self.counted(
            self.call(&[libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ENODEV], || Linux.create(helper)),
        )
    }

    fn close(&self, fd: RawFd) {
        self.0.lock().open_fds -= 1;
        Linux.close(fd);
    }

    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        self.call(&[libc::EIO, libc::ENOMEM, libc::EACCES, libc::ECHILD], || Linux.read(fd, into, offset))
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        self.call(&[libc::ENOSPC, libc::EIO, libc::EDQUOT, libc::EPIPE], || Linux.write(fd, bytes, offset))
    }

    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        self.call(&[libc::EINVAL, libc::EACCES, libc::ENODEV], || Linux.ioctl(fd, request))
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, writable: bool) -> SysResult<Arc<Mapping>> {
        let map =
            self.call(&[libc::EPERM, libc::ENOMEM, libc::EINVAL], || Linux.map(fd, offset, len, writable));
        map.inspect(|map| self.0.lock().mappings.push(Arc::downgrade(map)))
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, token: u64) -> SysResult<()> {
        self.call(&[libc::ENOMEM, libc::ENOSPC], || Linux.watch(epoll, fd, token))
    }
}

thread_local! {
    static ALLOCATIONS: std::cell::Cell<(usize, usize)> = const { std::cell::Cell::new((0, 0)) };
}

/// The global allocator of a test program that calls [`allocations_in`].
pub struct CountingAllocator;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl std::alloc::GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set((ALLOCATIONS.get().0 + 1, ALLOCATIONS.get().1.saturating_add(layout.size())));
        // SAFETY: the caller's promises are the same.
        unsafe { std::alloc::System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: as above.
        unsafe { std::alloc::System.dealloc(start, layout) }
    }
}

/// How many allocations `work` makes on this thread, and their bytes.
pub fn allocations_in(work: impl FnOnce()) -> (usize, usize) {
    ALLOCATIONS.set((0, 0));
    work();
    ALLOCATIONS.get()
}
