//! Sets of CPUs, in the kernel's list format: `0-3,8`.

use super::{Host, files};
use perfev_core::error::Result;
use perfev_sys::process;
use std::fmt;
use std::path::Path;

/// Eight times what any kernel can be built for.
const MAX_CPUS: usize = 65536;

/// Sorted, and without repeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuSet(Vec<i32>);

impl CpuSet {
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| digits.trim().parse::<usize>().ok().filter(|&cpu| cpu < MAX_CPUS);
        let mut ranges = Vec::new();
        for range in text.split(',').filter(|_| !text.trim().is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            ranges.push(Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last)?);
        }
        ranges.sort_unstable();
        let mut cpus: Vec<i32> = Vec::new();
        for (first, last) in ranges {
            cpus.extend((first as i32).max(cpus.last().map_or(0, |seen| seen + 1))..=last as i32);
        }
        Some(Self(cpus))
    }

    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let parse =
            |text: String| Self::parse(&text).ok_or_else(|| files::malformed(path, &text, "a list of CPUs"));
        files::optional_value(path)?.map(parse).transpose()
    }

    pub fn as_slice(&self) -> &[i32] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, cpu: i32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    pub fn filtered(&self, mut keep: impl FnMut(i32) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|&cpu| keep(cpu)).collect())
    }

    /// Those that are also in `limit`; `None` is no limit.
    pub fn within(&self, limit: Option<&Self>) -> Self {
        self.filtered(|cpu| limit.is_none_or(|limit| limit.contains(cpu)))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

impl Host {
    fn cpu_list(&self, name: &str) -> Option<CpuSet> {
        CpuSet::read(&self.path(&format!("/sys/devices/system/cpu/{name}"))).ok().flatten()
    }

    /// Where sysfs is hidden, every CPU that the C library knows of.
    pub fn online_cpus(&self) -> CpuSet {
        self.cpu_list("online").unwrap_or_else(|| CpuSet((0..process::configured_cpus() as i32).collect()))
    }

    pub fn present_cpus(&self) -> CpuSet {
        self.cpu_list("present").unwrap_or_else(|| self.online_cpus())
    }

    /// The first CPU of each package and die.
    pub fn one_per_package(&self, cpus: &CpuSet) -> CpuSet {
        let mut seen = Vec::new();
        cpus.filtered(|cpu| {
            let place = ["physical_package_id", "die_id"]
                .map(|id| self.value(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/{id}")));
            let first = place[0].is_none() || !seen.contains(&place);
            seen.push(place);
            first
        })
    }
}
