//! Sets of CPUs, in the kernel's list format: `0-3,8`.

use super::files;
use perfev_core::error::Result;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

/// Eight times what any kernel can be built for.
const MAX_CPUS: usize = 65536;

/// A set of CPU numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuSet {
    /// Sorted, and without repeats.
    cpus: Vec<i32>,
}

fn parse_cpu(digits: &str) -> Option<i32> {
    let cpu: usize = digits.trim().parse().ok()?;
    (cpu < MAX_CPUS).then_some(cpu as i32)
}

/// `0-3` or `8`.
fn parse_range(text: &str) -> Option<RangeInclusive<i32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = parse_cpu(first)?..=parse_cpu(last)?;
    if range.is_empty() { None } else { Some(range) }
}

impl CpuSet {
    /// Parses a list whose ranges may overlap, in any order. Blank text is the empty set.
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return Some(Self::default());
        }
        let mut ranges = text.split(',').map(parse_range).collect::<Option<Vec<_>>>()?;
        ranges.sort_unstable_by_key(|range| *range.start());
        let mut cpus: Vec<i32> = Vec::new();
        for range in ranges {
            let first_new = cpus.last().map_or(0, |last| last + 1);
            cpus.extend(first_new.max(*range.start())..=*range.end());
        }
        Some(Self { cpus })
    }

    /// The list in a file; `None` if there is no such file.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = files::optional_value(path)? else { return Ok(None) };
        let cpus = Self::parse(&text).ok_or_else(|| files::malformed(path, &text, "a list of CPUs"))?;
        Ok(Some(cpus))
    }

    /// The CPUs from 0 up to, but not including, `count`.
    pub(super) fn first(count: i32) -> Self {
        Self { cpus: (0..count).collect() }
    }

    /// The CPUs in rising order.
    pub fn as_slice(&self) -> &[i32] {
        &self.cpus
    }

    /// Whether it has no CPU.
    pub fn is_empty(&self) -> bool {
        self.cpus.is_empty()
    }

    /// Whether it has this CPU.
    pub fn contains(&self, cpu: i32) -> bool {
        self.cpus.binary_search(&cpu).is_ok()
    }

    /// Adds a CPU, unless it is there.
    pub fn insert(&mut self, cpu: i32) {
        if let Err(at) = self.cpus.binary_search(&cpu) {
            self.cpus.insert(at, cpu);
        }
    }

    /// Takes a CPU away, if it is there.
    pub fn remove(&mut self, cpu: i32) {
        self.cpus.retain(|&other| other != cpu);
    }

    /// Those for which `keep` is true. It is asked in rising order.
    pub fn filtered(&self, mut keep: impl FnMut(i32) -> bool) -> Self {
        Self { cpus: self.cpus.iter().copied().filter(|&cpu| keep(cpu)).collect() }
    }

    /// Those that are also in `limit`; `None` is no limit.
    pub fn within(&self, limit: Option<&Self>) -> Self {
        self.filtered(|cpu| limit.is_none_or(|limit| limit.contains(cpu)))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.cpus.chunk_by(|a, b| a + 1 == *b).enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            write!(f, "{}", run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}
