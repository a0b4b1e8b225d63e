//! Trial opens, which tell apart the many causes of one errno.

use perfev_core::uapi::{Attr, flag};
use perfev_events::host::Host;
use perfev_sys::{Descriptors, PidCpu, SysResult};
use std::sync::Arc;

/// The two sources of a diagnosis: the kernel's answers, and the machine's files.
#[derive(Clone, Copy)]
pub struct Trials<'a> {
    pub descriptors: &'a Arc<Descriptors>,
    pub host: &'a Host,
}

impl Trials<'_> {
    /// Opens an attr alone and disabled, and closes it again.
    pub fn open(self, mut attr: Attr, target: PidCpu) -> SysResult<()> {
        attr.set(flag::DISABLED, true);
        self.descriptors.open(&attr, target, None).map(drop)
    }

    /// Whether this kernel lacks what `add` asks for. It is tried on a dummy, so that nothing else can be refused.
    pub fn kernel_lacks(self, add: impl FnOnce(&mut Attr)) -> bool {
        let mut attr = Attr::dummy();
        add(&mut attr);
        matches!(self.open(attr, PidCpu::THIS_THREAD), Err(libc::EINVAL | libc::E2BIG))
    }

    /// The kernel's limit on frequencies, if `attr` is above it. The kernel lowers that limit by itself.
    pub fn rate_limit_passed(self, attr: &Attr) -> Option<u64> {
        if attr.has(flag::FREQ) { self.host.max_freq().filter(|&limit| attr.rate > limit) } else { None }
    }
}
