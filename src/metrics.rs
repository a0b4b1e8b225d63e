//! The exports for metrics.

use crate::arena::Arena;
use crate::arguments::{self, array, read_struct, write_struct};
use crate::boundary::{count, on, pointer_from};
use crate::events::{EventsObject, ViewOf};
use crate::views;
use ::perfev_events::metrics::{Metric, Row, Times};
use perfev_core::abi::{
    PERFEV_METRICS_NO_GROUPS, PERFEV_VALUE_PAST_THRESHOLD, PERFEV_VALUE_WITHIN_THRESHOLD, perfev_count,
    perfev_events, perfev_metric, perfev_times, perfev_value, size_field,
};
use perfev_core::error::unknown_bits;
use perfev_core::memory;
use std::ffi::{c_char, c_int};
use std::time::Duration;

/// Every flag up to the last.
const ALL_FLAGS: u32 = (PERFEV_METRICS_NO_GROUPS << 1) - 1;

/// Since 1.1. Appends metrics, and the events that they need, and returns the index of the first new metric. spec is a
/// list with commas of metrics' names and metric groups, in any letter case, and of [NAME=]EXPRESSION. flags are
/// PERFEV_METRICS_*. A name gives one metric for each core type that defines it. On failure nothing is added.
/// Errors: those of perfev_events_add; PERFEV_REASON_HOST_FILE also for a cycle of metrics.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_add_metrics(
    events: *mut perfev_events,
    spec: *const c_char,
    flags: u32,
) -> c_int {
    on(events, |object: &EventsObject| {
        unknown_bits("flags", (flags & !ALL_FLAGS).into())?;
        // SAFETY: the header's convention for pointers.
        object
            .change(|list| list.add_metrics(unsafe { arguments::text(spec, "the list of metrics") }?, flags))
    })
}

/// Since 1.1. As perfev_events_discover, for the metrics whose names or groups match. They get no events and no value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_discover_metrics(
    events: *mut perfev_events,
    glob: *const c_char,
) -> c_int {
    on(events, |object: &EventsObject| {
        object.change(|list| {
            // SAFETY: the header's convention for pointers.
            list.discover_metrics(unsafe { arguments::optional_text(glob, "glob") }?.unwrap_or(""))
        })
    })
}

/// Since 1.1. How many metrics the list has.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_events_count_metrics(events: *const perfev_events) -> c_int {
    on(events, |object: &EventsObject| Ok(count(object.shared.lock().metrics.len())))
}

/// Since 1.1. A metric, valid until the list is closed; NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_events_get_metric(
    events: *const perfev_events,
    index: usize,
) -> *const perfev_metric {
    pointer_from(events, |object: &EventsObject| {
        object.view(ViewOf::Metric(index), |list, arena| Ok(view(list.metric(index)?, arena)))
    })
}

fn view(metric: &Metric, arena: &mut Arena) -> *const perfev_metric {
    let events: Vec<u32> = metric.events().into_iter().map(|index| index as u32).collect();
    let view = perfev_metric {
        size: size_field::<perfev_metric>(),
        n_events: events.len() as u32,
        name: arena.text(metric.name()),
        unit: arena.text(metric.unit()),
        description: arena.text(metric.description()),
        groups: arena.text(metric.groups()),
        expression: arena.text(metric.expression()),
        pmu: arena.text(&metric.pmu),
        events: arena.array(events),
        error: metric.error.as_ref().map_or(std::ptr::null(), |error| views::error(error, arena)),
    };
    arena.one(view)
}

/// Since 1.1. Fills in out, whose size the caller has set, with a metric's value for n rows of counts. The rows are
/// summed by event, so pass one CPU's or one thread's for its own value. Give the list of the monitor that they come
/// from, which knows what the open gave up. times may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_events_evaluate(
    events: *const perfev_events,
    metric: usize,
    counts: *const perfev_count,
    n: usize,
    times: *const perfev_times,
    out: *mut perfev_value,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    on(events, |object: &EventsObject| unsafe {
        write_struct(out, || {
            let perfev_times { elapsed_ns, user_ns, system_ns, .. } = read_struct(times)?;
            let elapsed = Duration::from_nanos(elapsed_ns);
            let [user, system] =
                [user_ns, system_ns].map(|ns| (user_ns | system_ns != 0).then(|| Duration::from_nanos(ns)));
            let row = |given: &perfev_count| Row {
                event: given.event as usize,
                value: given.value,
                status: given.status,
                was_enabled: given.enabled_ns != 0,
            };
            let rows = memory::collect(array(counts, n, "counts")?.iter().map(row), "a metric's counts")?;
            let list = object.shared.lock();
            let found = list.metric(metric)?.evaluate(&list.list, &rows, Times { elapsed, user, system });
            Ok(perfev_value {
                size: size_field::<perfev_value>(),
                status: found.status,
                value: found.value,
                compromises: found.compromises,
                flags: match found.is_past_threshold {
                    Some(true) => PERFEV_VALUE_PAST_THRESHOLD,
                    Some(false) => PERFEV_VALUE_WITHIN_THRESHOLD,
                    None => 0,
                },
                reserved: 0,
            })
        })
    })
}
