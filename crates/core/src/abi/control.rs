//! Descriptors, targets and signal handlers (since 1.1)
//!
//! These serve tools that keep part of their event layer: docs/replacing-an-event-layer.md has a table for
//! each kind.

/// perfev_descriptor.flags: a ring is mapped from it.
pub const PERFEV_DESCRIPTOR_RING: u32 = 1u32 << 0;

/// For perfev_control: start or stop the group that the event leads. perfev_enable and perfev_disable
/// override it.
pub const PERFEV_CONTROL_ENABLE: u32 = 1;
pub const PERFEV_CONTROL_DISABLE: u32 = 2;
/// Set the period, or the frequency of an event that has one. Stop the event first for an exact first period.
pub const PERFEV_CONTROL_RATE: u32 = 3;
/// Start the group for value more overflows of each of its leader's descriptors, added to any that are left;
/// then the kernel stops it.
pub const PERFEV_CONTROL_SHOTS: u32 = 4;

/// A descriptor of an event. Its size is fixed, so that plain arrays work.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct perfev_descriptor {
    /// The kernel's id for the event, which its records carry.
    pub id: u64,
    pub fd: i32,
    /// The leader of its group in the kernel; a leader has its own fd here.
    pub leader_fd: i32,
    /// -1 for any.
    pub cpu: i32,
    /// -1 for any.
    pub tid: i32,
    /// The index of its event, and of the part within that.
    pub event: u32,
    pub part: u32,
    /// PERFEV_DESCRIPTOR_*.
    pub flags: u32,
    pub reserved: u32,
}
