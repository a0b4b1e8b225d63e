//! The cache of a machine's PMUs that resolving works from.

use crate::host::machine::Host;
use crate::host::pmu::Pmu;
use perfev_core::abi::{PERFEV_HOST_MOBILE_NAMES, PERFEV_HOST_PFM_NAMES};
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A machine, and the PMUs that have been read from it. It lasts one call, as a machine can change between calls.
pub struct Resolver<'h> {
    pub host: &'h Host,
    /// `None` records that there is no PMU of that name.
    pmus: BTreeMap<String, Option<Rc<Pmu>>>,
    pmu_names: Option<Rc<[String]>>,
    cores: Option<Rc<[Rc<Pmu>]>>,
}

impl<'h> Resolver<'h> {
    /// Reads nothing yet.
    pub fn new(host: &'h Host) -> Self {
        Self { host, pmus: BTreeMap::new(), pmu_names: None, cores: None }
    }

    /// Whether the caller asked for the spellings of hiperf and simpleperf that perf refuses.
    pub fn takes_mobile_names(&self) -> bool {
        self.host.flags & PERFEV_HOST_MOBILE_NAMES != 0
    }

    /// Whether the caller asked for libpfm4's spellings.
    pub fn takes_pfm_names(&self) -> bool {
        self.host.flags & PERFEV_HOST_PFM_NAMES != 0
    }

    /// The PMU with exactly this name.
    pub fn pmu(&mut self, name: &str) -> Result<Option<Rc<Pmu>>> {
        if let Some(cached) = self.pmus.get(name) {
            return Ok(cached.clone());
        }
        let pmu = self.host.pmu(name)?.map(Rc::new);
        self.pmus.insert(name.to_owned(), pmu.clone());
        Ok(pmu)
    }

    /// Every PMU.
    pub fn all_pmus(&mut self) -> Result<Vec<Rc<Pmu>>> {
        self.pmus_where(|_| true)
    }

    /// The PMUs whose names are wanted. The others are not read.
    pub fn pmus_where(&mut self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Rc<Pmu>>> {
        let names = self.pmu_names()?;
        self.pmus_named(names.iter().filter(|name| wanted(name)))
    }

    /// The core PMUs: one for each core type, and none in most virtual machines.
    pub fn cores(&mut self) -> Result<Rc<[Rc<Pmu>]>> {
        if let Some(cores) = &self.cores {
            return Ok(Rc::clone(cores));
        }
        let names = self.host.core_pmu_names()?;
        let cores = self.pmus_named(names.iter())?;
        Ok(Rc::clone(self.cores.insert(cores.into())))
    }

    fn pmu_names(&mut self) -> Result<Rc<[String]>> {
        if let Some(names) = &self.pmu_names {
            return Ok(Rc::clone(names));
        }
        let names = self.host.pmu_names()?;
        Ok(Rc::clone(self.pmu_names.insert(names.into())))
    }

    fn pmus_named<'n>(&mut self, names: impl Iterator<Item = &'n String>) -> Result<Vec<Rc<Pmu>>> {
        let mut pmus = Vec::new();
        for name in names {
            if let Some(pmu) = self.pmu(name)? {
                memory::push(&mut pmus, pmu, "the list of PMUs")?;
            }
        }
        Ok(pmus)
    }
}
