//! From the rings to a consumer: time order, loss, the queue, and the callbacks.
//!
//! A *pass* takes what is in the rings at that moment, and gives it to a [`Sink`]:
//!
//! ```text
//!          in time order (order, merge)                  +-> Delivery or SpanDelivery -> the callback
//! Rings -> ring by ring (walk)          -> Dispatcher -> |        ^
//!          as a snapshot (snapshot)                      +-> QueueSink -> Handoff -> QueueReader
//! ```
//!
//! A record is a slice of 64-bit words. A *position* in a ring counts words, and wraps at 2^32. A *run* is a slice
//! of records that are adjacent in memory. Start at `rings` for a pass, and at `order` for how records are sorted.

mod aux_copier;
mod backlog;
mod delivery;
mod dispatcher;
mod fetch;
mod handoff;
mod lost_tracker;
mod merge;
mod order;
mod ordered_ring;
mod queue_reader;
mod queue_sink;
mod queue_state;
mod queue_writer;
mod rings;
mod sample_filter;
mod snapshot;
mod span_delivery;
mod spill;
mod thread_ring;
mod walk;

pub use delivery::DecodeState;
pub use handoff::Handoff;
pub use lost_tracker::RingLost;
pub use order::Order;
pub use queue_reader::QueueReader;
pub use queue_sink::QueueSink;
pub use queue_writer::QueueWriter;
pub use rings::{CountLosses, MappedRing, NewRing, Rings};
pub use snapshot::SnapshotRing;
pub use span_delivery::{SpanDelivery, SpanFn};
pub use thread_ring::ThreadRing;

/// The primitives that `handoff` uses. `tests/models.rs` puts loom's in their place.
mod sync {
    pub use perfev_core::lock::Mutex;
    pub use std::sync::atomic::AtomicU64;
}
