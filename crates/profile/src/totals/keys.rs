//! The keys that samples can be totalled by, and each one's value for a sample.

use crate::input::Mode;
use crate::interner::Interner;
use crate::machine::{AddrLocation, Machine};
use crate::names::{Name, Names, base_name};
use crate::places::Location;
use crate::symbolizer::Symbolizer;
use perfev_core::abi::{PERFEV_SAMPLE_CPU, perfev_record};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_data::mem::DataSource;
use perfev_events::Events;
use perfev_events::spec::did_you_mean;
use std::ffi::CString;

/// One sort key. [`KEYS`] has their names, which are perf's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Comm,
    Pid,
    Tid,
    Cpu,
    Event,
    Symbol,
    File,
    Line,
    Stack,
    Weight,
    Level,
    DataSymbol,
    DataFile,
    Snoop,
    Tlb,
    Locked,
    Blocked,
    PhysicalAddress,
    DataPageSize,
}

const KEYS: [(&str, Key); 20] = [
    ("comm", Key::Comm),
    ("pid", Key::Pid),
    ("tid", Key::Tid),
    ("cpu", Key::Cpu),
    ("event", Key::Event),
    ("sym", Key::Symbol),
    ("symbol", Key::Symbol),
    ("dso", Key::File),
    ("srcline", Key::Line),
    ("stack", Key::Stack),
    ("local_weight", Key::Weight),
    ("mem", Key::Level),
    ("symbol_daddr", Key::DataSymbol),
    ("dso_daddr", Key::DataFile),
    ("snoop", Key::Snoop),
    ("tlb", Key::Tlb),
    ("locked", Key::Locked),
    ("blocked", Key::Blocked),
    ("phys_daddr", Key::PhysicalAddress),
    ("data_page_size", Key::DataPageSize),
];
const MAX_KEYS: usize = 32;

/// What a sample has for one key. It is made into text only for the rows that are asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Text(Name),
    Number(i64),
    Address(u64),
    Unknown,
    /// A source file and a line.
    Line(Name, u32),
    /// An index into `SortKeys::stacks`.
    Stack(u32),
}

/// A report's keys, in the order in which they were given.
#[derive(Default)]
pub struct SortKeys {
    pub list: Vec<Key>,
    /// Those of the sample at hand, and then its event: nanoseconds and faults do not add up.
    pub values: Vec<Value>,
    /// The text of each memory key for each `data_src` seen.
    memory_texts: Interner<(Key, u64), Name>,
    /// Each stack is the one of its callers, and a frame's name.
    stacks: Interner<(Option<u32>, Name), (Option<u32>, Name)>,
}

fn key_named(word: &str) -> Result<Key> {
    if let Some(&(_, key)) = KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
        return Ok(key);
    }
    let known = KEYS.map(|(name, _)| name);
    let hint = did_you_mean(word, &known, &format!("the keys are {}", known.join(", ")));
    Err(Error::argument(format!("{} is not a sort key", quote(word))).with_hint(hint))
}

impl SortKeys {
    /// Takes a list with commas. An empty one has no keys.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        if text.split(',').nth(MAX_KEYS).is_some() {
            return Err(Error::limit(format!("a report takes at most {MAX_KEYS} keys")));
        }
        let list = text.split(',').map(|word| key_named(word.trim())).collect::<Result<_>>()?;
        Ok(Self { list, ..Self::default() })
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn needs_location(&self) -> bool {
        self.list.iter().any(|key| matches!(key, Key::Symbol | Key::File | Key::Line))
    }

    pub fn needs_lines(&self) -> bool {
        self.list.contains(&Key::Line)
    }

    pub fn needs_stack(&self) -> bool {
        self.list.contains(&Key::Stack)
    }

    /// Sets the values that do not depend on where the sample's code is. The symbolizer has the sample's stack.
    pub fn start(&mut self, sample: &perfev_record, comm: Name, symbolizer: &mut Symbolizer) -> Result<()> {
        self.values.clear();
        for &key in &self.list {
            let machine = &mut symbolizer.places.machine;
            let value = match key {
                Key::Symbol | Key::File | Key::Line => Value::Unknown,
                Key::Comm => Value::Text(comm),
                Key::Pid => Value::Number(sample.pid.into()),
                Key::Tid => Value::Number(sample.tid.into()),
                Key::Cpu if sample.fields & PERFEV_SAMPLE_CPU == 0 => Value::Unknown,
                Key::Cpu => Value::Number(sample.cpu.into()),
                Key::Event => Value::Number(sample.event.into()),
                Key::Stack => {
                    let mut stack = None;
                    for name in symbolizer.labels_from_the_root() {
                        stack = Some(self.stacks.find_or_add((stack, name), || (stack, name))?);
                    }
                    stack.map_or(Value::Unknown, Value::Stack)
                }
                Key::Weight => Value::Number(sample.weight as i64),
                Key::DataSymbol => {
                    let symbol = locate_data(sample, machine)?.map_or(Ok(None), |at| machine.symbol(&at))?;
                    symbol.map_or(Value::Address(sample.addr), |(name, _)| Value::Text(name))
                }
                Key::DataFile => locate_data(sample, machine)?
                    .map_or(Value::Unknown, |at| Value::Text(machine.dsos.get(at.dso).short_name)),
                Key::PhysicalAddress => Value::Address(sample.phys_addr),
                Key::DataPageSize => Value::Number(sample.data_page_size as i64),
                Key::Level | Key::Snoop | Key::Tlb | Key::Locked | Key::Blocked => {
                    let index = match self.memory_texts.find(&(key, sample.data_src)) {
                        Some(index) => index,
                        None => {
                            let text = machine
                                .names
                                .intern(memory_text(key, DataSource(sample.data_src)).as_bytes())?;
                            self.memory_texts.add((key, sample.data_src), text)?
                        }
                    };
                    Value::Text(self.memory_texts[index as usize])
                }
            };
            self.values.push(value);
        }
        self.values.push(Value::Number(sample.event.into()));
        Ok(())
    }

    /// Sets the other values, and returns them all.
    pub fn finish(&mut self, at: &Location, machine: &Machine) -> &[Value] {
        set_code(&self.list, &mut self.values, at, machine);
        &self.values
    }

    /// One string for each key.
    pub fn texts(&self, values: &[Value], names: &Names, events: &Events) -> Result<Vec<CString>> {
        let text = |(&key, &value): (&Key, &Value)| {
            let text = if let Value::Stack(stack) = value {
                self.stack_text(stack, names)?
            } else {
                value_text(key, value, names, events)
            };
            Ok(CString::new(text).unwrap_or_default())
        };
        self.list.iter().zip(values).map(text).collect()
    }

    /// The frames, outermost first, with semicolons.
    fn stack_text(&self, stack: u32, names: &Names) -> Result<Vec<u8>> {
        const WHAT: &str = "a row's text";
        let frame = |stack: u32| self.stacks[stack as usize];
        let frames = memory::collect(
            std::iter::successors(Some(frame(stack)), |(callers, _)| callers.map(frame)),
            WHAT,
        )?;
        let mut text = Vec::new();
        for (_, name) in frames.into_iter().rev() {
            let name = if name.is_empty() { b"[unknown]" } else { names.bytes(name) };
            memory::reserve(&mut text, name.len() + 1, WHAT)?;
            // A semicolon within a name would read as the start of another frame.
            text.extend(name.iter().map(|&byte| if byte == b';' { b':' } else { byte }));
            text.push(b';');
        }
        text.pop();
        Ok(text)
    }
}

/// Sets the values that depend on where the code is.
pub fn set_code(keys: &[Key], values: &mut [Value], at: &Location, machine: &Machine) {
    for (key, value) in keys.iter().zip(values) {
        *value = match (key, at.dso) {
            (Key::Line, _) if at.line != 0 => Value::Line(at.source, at.line),
            (Key::Symbol | Key::Line, _) if !at.symbol.is_empty() => Value::Text(at.symbol),
            (Key::Symbol | Key::Line, Some(dso)) => Value::Address(machine.file_offset(dso, at.position)),
            (Key::Symbol | Key::Line, None) => Value::Address(at.position),
            (Key::File, dso) => {
                dso.map_or(Value::Unknown, |dso| Value::Text(machine.dsos.get(dso).short_name))
            }
            _ => continue,
        };
    }
}

/// A guest's addresses mean nothing in the host's mappings.
fn locate_data(sample: &perfev_record, machine: &mut Machine) -> Result<Option<AddrLocation>> {
    if Mode::of(sample.misc) == Mode::Guest {
        Ok(None)
    } else {
        machine.locate_anywhere(sample.pid, sample.addr)
    }
}

/// A thread without a name has perf's stand-in for one.
pub fn thread_name(tid: i32, machine: &mut Machine) -> Result<Name> {
    match machine.processes.thread_name(tid) {
        Some(name) => Ok(name),
        None if tid == 0 => machine.names.intern(b"swapper"),
        None => machine.names.intern(format!(":{tid}").as_bytes()),
    }
}

fn memory_text(key: Key, source: DataSource) -> String {
    match key {
        Key::Level => source.level_text(),
        Key::Snoop => source.snoop_text(),
        Key::Tlb => source.tlb_text(),
        Key::Locked => source.lock_text().to_owned(),
        _ => source.block_text().to_owned(),
    }
}

fn page_size_text(bytes: i64) -> String {
    let unit = [(30, "G"), (20, "M"), (10, "K")].into_iter().find(|(shift, _)| bytes >> shift > 0);
    unit.map_or("N/A".to_owned(), |(shift, letter)| format!("{}{letter}", bytes >> shift))
}

fn value_text(key: Key, value: Value, names: &Names, events: &Events) -> Vec<u8> {
    let text = match (key, value) {
        (_, Value::Text(name)) => return names.get(name).to_bytes().to_vec(),
        (Key::Event, Value::Number(index)) => {
            events.list.get(index as usize).map_or("[unknown]".to_owned(), |event| event.name.clone())
        }
        (_, Value::Line(source, line)) => {
            return [base_name(names.bytes(source)), format!(":{line}").as_bytes()].concat();
        }
        (Key::DataPageSize, Value::Number(bytes)) => page_size_text(bytes),
        (_, Value::Number(number)) => number.to_string(),
        (_, Value::Address(address)) => format!("{address:#x}"),
        (_, Value::Unknown | Value::Stack(_)) => "[unknown]".to_owned(),
    };
    text.into_bytes()
}
