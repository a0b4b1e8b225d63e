//! The exports for lists of events.

use crate::arena::{Arena, Lent};
use crate::arguments::{self, create, null};
use crate::boundary::{close, count, guarded, on, pointer_from, valid_ref};
use crate::handles::{Kind, Object};
use crate::views;
use ::perfev_events::{Events, SharedEvents};
use perfev_core::abi::{PERFEV_REASON_ARGUMENT, perf_event_attr, perfev_event, perfev_events, perfev_host};
use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_core::uapi::Attr;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{c_char, c_int};
use std::sync::Arc;

/// What a `perfev_events` stands for.
pub(super) struct EventsObject {
    pub shared: Arc<SharedEvents>,
    /// It is a monitor's, which the caller may only read.
    is_borrowed: bool,
    views: Mutex<Views>,
}

/// What a struct for C describes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ViewOf {
    Event(usize),
    Metric(usize),
}

/// Each struct for C is made when it is first asked for, and is kept until the close.
#[derive(Default)]
struct Views {
    arena: Arena,
    /// The number is the list's version.
    made: BTreeMap<(u64, ViewOf), Lent>,
}

// SAFETY: no other type has this kind.
unsafe impl Object for EventsObject {
    const KIND: Kind = Kind::Events;
    const NAME: &'static str = "perfev_events";
    type Handle = perfev_events;
}

impl EventsObject {
    pub fn new(shared: Arc<SharedEvents>, is_borrowed: bool) -> Self {
        Self { shared, is_borrowed, views: Mutex::default() }
    }

    fn check_own(&self) -> Result<()> {
        if self.is_borrowed {
            Err(Error::state(libc::EPERM, "this list belongs to its monitor"))
        } else {
            Ok(())
        }
    }

    /// The struct that was made before, or else the one that `make` gives.
    pub fn view<T>(
        &self,
        of: ViewOf,
        make: impl FnOnce(&Events, &mut Arena) -> Result<*const T>,
    ) -> Result<*const T> {
        let Views { arena, made } = &mut *self.views.lock();
        let events = self.shared.lock();
        let version = if self.is_borrowed { self.shared.version() } else { 0 };
        match made.entry((version, of)) {
            Entry::Occupied(known) => Ok(known.get().pointer()),
            Entry::Vacant(new) => {
                arena.reserve()?;
                Ok(new.insert(Lent::new(make(&events, arena)?)).pointer())
            }
        }
    }

    pub fn change(&self, change: impl FnOnce(&mut Events) -> Result<usize>) -> Result<c_int> {
        self.check_own()?;
        self.shared.update(change).map(count)
    }
}

/// Makes an empty list for a machine. Close it with perfev_events_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_new(host: *const perfev_host, out: *mut *mut perfev_events) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            Ok(EventsObject::new(Arc::new(SharedEvents::new(Events::new(arguments::host(host)?))), false))
        })
    })
}

/// Resolves an event string, which is UTF-8, appends its events, and returns the first new index. On
/// failure nothing is added, and the error's offset and length point into spec.
/// Errors: PERFEV_REASON_SYNTAX, _UNKNOWN_EVENT, _TERM, _RATE, _ABSENT_EVENT, _NO_PMU, _NO_TRACEFS,
/// _TRACEFS_PERMISSION, _HOST_FILE and _LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_add(events: *mut perfev_events, spec: *const c_char) -> c_int {
    on(events, |list: &EventsObject| {
        // SAFETY: the header's convention for pointers.
        list.change(|list| list.add(unsafe { arguments::text(spec, "the event string") }?, false))
    })
}

/// Appends an event with the caller's own attr, of attr->size bytes, and returns its index. name may be
/// NULL. leader is the index of an event that leads its group, or -1 for a new group.
///
/// The attr is kept as it is, unknown bits included. An open adds what perfev_opts asks for, and by itself
/// sets only disabled, inherit, enable_on_exec and, without PERF_SAMPLE_READ, read_format; and if anything
/// is recorded, the clock, the wake-up, sample_id_all, PERF_SAMPLE_IDENTIFIER and PERF_SAMPLE_TIME. A
/// generic or raw event that names no core type gets a part for each. Where that replaces something that the attr
/// had set, the event gets PERFEV_EVENT_ATTR_CHANGED; see also PERFEV_KEEP_ATTR. A probe's path is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_add_attr(
    events: *mut perfev_events,
    name: *const c_char,
    attr: *const perf_event_attr,
    leader: c_int,
) -> c_int {
    on(events, |list: &EventsObject| {
        // SAFETY: the header's convention for pointers.
        let name = unsafe { arguments::optional_text(name, "name") }?;
        // SAFETY: as above.
        let attr = unsafe { read_attr(attr) }?;
        let leader = (leader != -1)
            .then(|| usize::try_from(leader))
            .transpose()
            .map_err(|_| Error::argument("leader is below -1"))?;
        list.change(|list| list.add_attr(name, attr, leader))
    })
}

/// # Safety
/// `attr` is NULL, or has as many bytes as its `size` says, where 0 means the first version's.
unsafe fn read_attr(attr: *const perf_event_attr) -> Result<Attr> {
    const MAX_BYTES: usize = 4096;
    if attr.is_null() {
        return Err(null("attr"));
    }
    // SAFETY: the caller's promise; `size` is the second `u32`.
    let size = match unsafe { attr.cast::<u32>().add(1).read_unaligned() } as usize {
        0 => Attr::MIN_BYTES,
        size @ Attr::MIN_BYTES..=MAX_BYTES => size,
        size => {
            return Err(Error::new(
                PERFEV_REASON_ARGUMENT,
                if size > MAX_BYTES { libc::E2BIG } else { libc::EINVAL },
                format!("attr->size is {size}"),
            ));
        }
    };
    // SAFETY: the caller's promise.
    Attr::from_bytes(unsafe { std::slice::from_raw_parts(attr.cast(), size) }).ok_or_else(|| {
        Error::new(
            PERFEV_REASON_ARGUMENT,
            libc::E2BIG,
            format!("the attr sets bytes past the first {}", size_of::<Attr>()),
        )
    })
}

/// Appends every known event whose name matches a shell pattern, in any letter case, and returns how many.
/// NULL means all. An alias also matches without its PMU, and a tracepoint without its subsystem. Whether
/// an event opens here is not checked. Without tracefs there are no tracepoints, which is an error only
/// for a pattern with a colon. "*WORD*" also looks in the descriptions of the vendors' events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_discover(events: *mut perfev_events, glob: *const c_char) -> c_int {
    on(events, |list: &EventsObject| {
        // SAFETY: the header's convention for pointers.
        list.change(|list| list.discover(unsafe { arguments::optional_text(glob, "glob") }?.unwrap_or("")))
    })
}

/// How many events the list has.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_events_count(events: *const perfev_events) -> c_int {
    on(events, |list: &EventsObject| Ok(count(list.shared.lock().list.len())))
}

/// An event, valid until the list is closed; NULL on failure. A monitor's events can change, when a target
/// is added, a CPU comes back or a pipe describes more: ask again to see that.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_events_get(events: *const perfev_events, index: usize) -> *const perfev_event {
    pointer_from(events, |object: &EventsObject| {
        object.view(ViewOf::Event(index), |events, arena| {
            let event = events.list.get(index).ok_or_else(|| {
                Error::argument(format!("there is no event {index}: the list has {}", events.list.len()))
            })?;
            Ok(views::event(event, &events.host, arena))
        })
    })
}

/// Frees a list. Monitors that were opened from it are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_events_close(events: *mut perfev_events) -> c_int {
    match valid_ref::<EventsObject>(events).ok().map(|pin| pin.object().check_own()) {
        Some(Err(error)) => guarded(|| Err(error)),
        _ => close::<EventsObject>(events),
    }
}
