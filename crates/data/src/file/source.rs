//! The description of a monitor's records.

use super::features::Features;
use perfev_events::SharedEvents;
use perfev_sys::TimeConversion;
use std::sync::Arc;

/// What a writer or a report needs to know about a monitor's records.
pub struct Source {
    /// The monitor's events.
    pub events: Arc<SharedEvents>,
    /// `None` for a live monitor.
    pub features: Option<Arc<Features>>,
    /// From the timestamps in a live monitor's trace data to nanoseconds.
    pub conversion: Option<TimeConversion>,
}

impl Source {
    pub(super) fn is_live(&self) -> bool {
        self.features.is_none()
    }
}
