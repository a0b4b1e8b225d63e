//! The machine's CPUs, read from sysfs only if a plan needs them.

use perfev_core::abi::PERFEV_REASON_TARGET;
use perfev_core::error::{Error, Result};
use perfev_events::host::{CpuSet, Host};
use std::cell::OnceCell;

/// The CPUs that the caller listed, and those that the machine has.
pub struct Cpus<'a> {
    pub host: &'a Host,
    /// `None` is all.
    pub listed: Option<CpuSet>,
    online: OnceCell<CpuSet>,
    present: OnceCell<CpuSet>,
}

impl<'a> Cpus<'a> {
    /// Refuses a list with a CPU that the machine does not have.
    pub fn new(host: &'a Host, listed: Option<CpuSet>) -> Result<Self> {
        let cpus = Self { host, listed, online: OnceCell::new(), present: OnceCell::new() };
        if let Some(listed) = &cpus.listed {
            let unknown = listed.filtered(|cpu| !cpus.present().contains(cpu));
            if let Some(&first) = unknown.as_slice().first() {
                return Err(Error::new(
                    PERFEV_REASON_TARGET,
                    libc::ENODEV,
                    format!("this machine has no CPU {unknown}"),
                )
                .with_hint(format!("its CPUs are {}", cpus.present()))
                .on(first, -1));
            }
        }
        Ok(cpus)
    }

    pub fn online(&self) -> &CpuSet {
        self.online.get_or_init(|| self.host.online_cpus())
    }

    pub fn present(&self) -> &CpuSet {
        self.present.get_or_init(|| self.host.present_cpus())
    }

    /// Offline CPUs are included, since they may come back.
    pub fn in_scope(&self) -> CpuSet {
        self.present().within(self.listed.as_ref())
    }
}
