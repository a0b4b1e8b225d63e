//! Keeps a slow close, such as a tracepoint's, off the caller's thread.

use perfev_sys::Fd;
use std::sync::Arc;

/// Closes descriptors, from the last to the first, on a thread of their own if one can be had.
#[derive(Default)]
pub struct LateClose(pub Vec<Arc<Fd>>);

impl Drop for LateClose {
    fn drop(&mut self) {
        let mut descriptors = std::mem::take(&mut self.0);
        descriptors.reverse();
        if !descriptors.is_empty() {
            perfev_sys::spawn_thread("perfev-close", move || drop(descriptors)).ok();
        }
    }
}
