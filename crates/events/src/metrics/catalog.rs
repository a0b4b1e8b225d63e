//! The definitions of metrics that a machine has: its tables', and the built-in ones.

use super::built_in;
use crate::host::pmu::{Pmu, PmuKind};
use crate::resolve::generic::is_hidden;
use crate::resolve::resolver::Resolver;
use crate::spec::suggest::did_you_mean;
use crate::tables::Files;
use crate::tables::entries::Definition;
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// A definition, and the core type that it is for.
#[derive(Clone)]
pub struct Candidate {
    pub definition: Arc<Definition>,
    /// `None` if it is for all, or for the uncore.
    pub core: Option<Rc<Pmu>>,
    /// Whether the user wrote its expression.
    pub is_users: bool,
}

impl Candidate {
    pub fn core_name(&self) -> Option<&str> {
        self.core.as_ref().map(|core| core.name.as_str())
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.definition.groups.split(';').any(|own| own.trim().eq_ignore_ascii_case(group))
    }
}

/// Every metric that this machine has a definition of.
pub struct Catalog {
    /// The tables' come first.
    pub all: Vec<Candidate>,
    /// Indices into `all`, by the name in lower case.
    by_name: BTreeMap<String, Vec<usize>>,
    pub is_hybrid: bool,
    pub has_tables: bool,
}

impl Catalog {
    pub fn read(resolver: &mut Resolver<'_>) -> Result<Self> {
        let pmus = match resolver.all_pmus() {
            Err(error) if is_hidden(&error) => Vec::new(),
            pmus => pmus?,
        };
        let (cores, others): (Vec<_>, Vec<_>) = pmus.into_iter().partition(|pmu| pmu.kind == PmuKind::Core);
        let mut catalog =
            Self { all: Vec::new(), by_name: BTreeMap::new(), is_hybrid: cores.len() > 1, has_tables: false };
        // Without a core PMU, the metrics are still known, and their errors say what is missing.
        let devices = others.iter().filter(|pmu| pmu.kind != PmuKind::Software).map(Some);
        for pmu in cores.iter().map(Some).chain(devices).chain(cores.is_empty().then_some(None)) {
            for file in resolver.tables_for(pmu.map(Rc::as_ref), Files::All)? {
                catalog.has_tables = true;
                let is_own = |found: &&Arc<Definition>| {
                    pmu.map_or(found.owner.is_core(), |pmu| found.owner.includes(pmu))
                };
                for definition in file.metrics.iter().filter(is_own) {
                    catalog.add(Arc::clone(definition), pmu.filter(|pmu| pmu.kind == PmuKind::Core))?;
                }
            }
        }
        for core in &cores {
            // A table's formulas have corrections for its CPU, so they win.
            if catalog
                .all
                .iter()
                .any(|known| known.is_in(built_in::TOP_DOWN_GROUP) && known.core_name() == Some(&core.name))
            {
                continue;
            }
            for definition in built_in::top_down(core, resolver.cpu_id(Some(core)).as_ref())? {
                catalog.add_built_in(definition, Some(core))?;
            }
        }
        built_in::generic().try_for_each(|definition| catalog.add_built_in(definition, None))?;
        Ok(catalog)
    }

    fn add(&mut self, definition: Arc<Definition>, core: Option<&Rc<Pmu>>) -> Result<()> {
        let candidate = Candidate { definition, core: core.cloned(), is_users: false };
        let namesakes = self.by_name.entry(candidate.definition.name.to_ascii_lowercase()).or_default();
        if namesakes.iter().any(|&known| self.all[known].core_name() == candidate.core_name()) {
            return Ok(());
        }
        namesakes.push(self.all.len());
        memory::push(&mut self.all, candidate, "the known metrics")
    }

    /// A table's metric of the same name takes its place, also in its groups.
    fn add_built_in(&mut self, definition: Definition, core: Option<&Rc<Pmu>>) -> Result<()> {
        let mut is_replaced = false;
        for &index in self.by_name.get(&definition.name).into_iter().flatten() {
            let known = &mut self.all[index];
            if core.is_none_or(|core| known.core_name() == Some(&core.name)) {
                Arc::make_mut(&mut known.definition).groups += &format!(";{}", definition.groups);
                is_replaced = true;
            }
        }
        if is_replaced { Ok(()) } else { self.add(Arc::new(definition), core) }
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Candidate> {
        self.by_name.get(&name.to_ascii_lowercase()).into_iter().flatten().map(|&index| &self.all[index])
    }

    /// The metric that a name in the expression of `from` means, if it means one.
    pub fn referred_to(&self, name: &str, from: &Candidate) -> Option<&Definition> {
        let on_same_core = self.named(name).find(|known| known.core_name() == from.core_name());
        let found = on_same_core
            .or_else(|| self.named(name).find(|known| known.core.is_none() || from.core.is_none()))?;
        // A table that names no metric of its own means an event.
        (from.definition.place.is_empty() || !found.definition.place.is_empty()).then_some(&*found.definition)
    }

    /// A hint with the nearest name of a metric or a group, if one is near.
    pub fn suggest(&self, name: &str) -> Option<String> {
        let definitions = self.all.iter().map(|known| &known.definition);
        let names: Vec<&str> =
            definitions.flat_map(|known| known.groups.split(';').chain([known.name.as_str()])).collect();
        Some(did_you_mean(name, &names, "")).filter(|hint| !hint.is_empty())
    }
}
