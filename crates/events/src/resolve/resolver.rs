//! The cache of a machine's PMUs that resolving works from.

use crate::host::machine::Host;
use crate::host::pmu::{Pmu, PmuKind};
use crate::tables::cpu_id::CpuId;
use crate::tables::entries::TableFile;
use crate::tables::{Files, Tables};
use perfev_core::abi::{PERFEV_HOST_MOBILE_NAMES, PERFEV_HOST_PFM_NAMES};
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// A machine, and the PMUs that have been read from it. It lasts one call, as a machine can change between calls.
pub struct Resolver<'h> {
    pub host: &'h Host,
    /// `None` records that there is no PMU of that name.
    pmus: BTreeMap<String, Option<Rc<Pmu>>>,
    pmu_names: Option<Rc<[String]>>,
    cores: Option<Rc<[Rc<Pmu>]>>,
    /// By the name of a core PMU, and the empty name for all others.
    cpu_ids: BTreeMap<String, Option<CpuId>>,
    tables: &'h mut Tables,
}

impl<'h> Resolver<'h> {
    /// Reads nothing yet.
    pub fn new(host: &'h Host, tables: &'h mut Tables) -> Self {
        Self { host, pmus: BTreeMap::new(), pmu_names: None, cores: None, cpu_ids: BTreeMap::new(), tables }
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

    /// The identity of a core PMU's own CPUs, and for any other PMU or none that of the first CPU.
    pub fn cpu_id(&mut self, pmu: Option<&Pmu>) -> Option<CpuId> {
        let core = pmu.filter(|pmu| pmu.kind == PmuKind::Core);
        let known = self.cpu_ids.entry(core.map(|core| core.name.clone()).unwrap_or_default());
        known.or_insert_with(|| CpuId::of(self.host, core.and_then(|core| core.cpus.as_ref()))).clone()
    }

    /// The tables of a type of CPU.
    pub fn tables_of(&mut self, id: Option<&CpuId>, which: Files) -> Result<Vec<Arc<TableFile>>> {
        if id.is_none() { Ok(Vec::new()) } else { self.tables.of(self.host, id, which) }
    }

    /// The tables that may have entries for a PMU.
    pub fn tables_for(&mut self, pmu: Option<&Pmu>, which: Files) -> Result<Vec<Arc<TableFile>>> {
        let id = self.cpu_id(pmu);
        let mut files = self.tables_of(id.as_ref(), which)?;
        if which == Files::All
            && pmu.is_some_and(|pmu| pmu.kind != PmuKind::Core && pmu.identifier().is_some())
        {
            files.extend(self.tables.of(self.host, None, which)?);
        }
        Ok(files)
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
