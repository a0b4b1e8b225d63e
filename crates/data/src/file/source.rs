//! The description of a monitor's records.

use super::features::Features;
use perfev_core::uapi::flag;
use perfev_events::SharedEvents;
use perfev_sys::TimeConversion;
use std::sync::Arc;

/// What a writer or a report needs to know about a monitor's records.
#[derive(Clone)]
pub struct Source {
    /// The monitor's events.
    pub events: Arc<SharedEvents>,
    /// `None` for a live monitor.
    pub features: Option<Arc<Features>>,
    /// From the timestamps in a live monitor's trace data to nanoseconds.
    pub conversion: Option<TimeConversion>,
}

impl Source {
    /// Whether the records come from this machine's kernel, now.
    pub fn is_live(&self) -> bool {
        self.features.is_none()
    }

    /// The `clockid_t` of the records' times; `None` is the kernel's own clock.
    pub fn clock(&self) -> Option<i32> {
        let events = self.events.lock();
        let mut attrs = events.list.iter().flat_map(|event| &event.parts).map(|part| &part.attr);
        attrs.find(|attr| attr.has(flag::USE_CLOCKID)).map(|attr| attr.clockid)
    }
}
