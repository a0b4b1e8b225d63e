//! Which samples a report counts.

use crate::machine::Machine;
use crate::names::Name;
use crate::options::ReportOptions;
use crate::places::Location;
use perfev_core::abi::perfev_record;
use perfev_core::error::{Error, Result, quote};
use std::collections::BTreeSet;

/// Each list is empty if it lets everything through.
pub struct Filter {
    comms: BTreeSet<Vec<u8>>,
    pids: BTreeSet<i32>,
    tids: BTreeSet<i32>,
    files: BTreeSet<Vec<u8>>,
    symbols: BTreeSet<Vec<u8>>,
}

/// The items of a list. A comma within brackets, as in `f(int, int)`, separates nothing.
fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut depth = 0usize;
    let separates = move |byte: &u8| {
        match byte {
            b'(' | b'<' => depth += 1,
            b')' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        *byte == b'\n' || *byte == b',' && depth == 0
    };
    list.split(separates).map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

fn ids(list: &[u8]) -> Result<BTreeSet<i32>> {
    let text = String::from_utf8_lossy(list);
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let refusal =
        |word: &str| Error::argument(format!("{} is not the id of a process or a thread", quote(word)));
    words.map(|word| word.parse().map_err(|_| refusal(word))).collect()
}

impl Filter {
    pub fn new(options: &ReportOptions<'_>) -> Result<Self> {
        let names = |list: &[u8]| items(list).map(<[u8]>::to_vec).collect();
        Ok(Self {
            comms: names(options.comms),
            pids: ids(options.pids)?,
            tids: ids(options.tids)?,
            files: names(options.files),
            symbols: names(options.symbols),
        })
    }

    /// Whether [`Filter::passes`] looks at the location.
    pub fn needs_location(&self) -> bool {
        !self.files.is_empty() || !self.symbols.is_empty()
    }

    pub fn passes(&self, sample: &perfev_record, comm: Name, at: &Location, machine: &Machine) -> bool {
        let text = |name: Name| machine.names.bytes(name);
        let is_in_files = |dso| {
            let dso = machine.dsos.get(dso);
            self.files.contains(text(dso.short_name)) || self.files.contains(text(dso.path))
        };
        // A C++ function is also known without its parameters, and any symbol without its version.
        let symbol = text(at.symbol);
        let bare_symbol = || symbol.split(|byte| b"(@".contains(byte)).next().unwrap_or(symbol);
        (self.pids.is_empty() || self.pids.contains(&sample.pid))
            && (self.tids.is_empty() || self.tids.contains(&sample.tid))
            && (self.comms.is_empty() || self.comms.contains(text(comm)))
            && (self.files.is_empty() || at.dso.is_some_and(is_in_files))
            && (self.symbols.is_empty()
                || self.symbols.contains(symbol)
                || self.symbols.contains(bare_symbol()))
    }
}
