//! The last step of a close: the descriptors, and then the probes that they used.

use crate::open::probes::ProbeDefinition;
use perfev_sys::Fd;
use std::sync::Arc;

/// What must outlast every other holder of the monitor's descriptors.
#[derive(Default)]
pub struct LateClose {
    /// Under `PERFEV_DEFER_CLOSE`: descriptors to close on a thread of their own, if one can be had. That keeps a
    /// slow close, such as a tracepoint's, off the caller's thread.
    pub deferred: Vec<Arc<Fd>>,
    /// The kernel removes a probe only once no event uses it.
    pub probes: Vec<ProbeDefinition>,
}

impl Drop for LateClose {
    fn drop(&mut self) {
        if self.deferred.is_empty() {
            return;
        }
        // Members close before their leaders.
        self.deferred.reverse();
        let in_order = (std::mem::take(&mut self.deferred), std::mem::take(&mut self.probes));
        perfev_sys::spawn_thread("perfev-close", move || drop(in_order)).ok();
    }
}
