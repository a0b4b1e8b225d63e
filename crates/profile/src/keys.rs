//! The keys that samples can be totalled by, and each one's value for a sample.

use crate::dsos::AddrLocation;
use crate::machine::Machine;
use crate::names::{Name, Names};
use perfev_core::abi::{PERFEV_CONTEXT_MIN, PERFEV_SAMPLE_CPU, perfev_record};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_data::mem::DataSource;
use perfev_events::Events;
use perfev_events::spec::did_you_mean;
use rustc_hash::FxHashMap;
use std::ffi::CString;

/// One sort key. [`KEYS`] has their names, which are perf's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Comm,
    Pid,
    Tid,
    Cpu,
    Event,
    Symbol,
    File,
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

const KEYS: [(&str, Key); 19] = [
    ("comm", Key::Comm),
    ("pid", Key::Pid),
    ("tid", Key::Tid),
    ("cpu", Key::Cpu),
    ("event", Key::Event),
    ("sym", Key::Symbol),
    ("symbol", Key::Symbol),
    ("dso", Key::File),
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
    /// This many values follow, innermost first.
    Frames(usize),
}

/// A report's keys, in the order in which they were given.
#[derive(Default)]
pub struct SortKeys {
    keys: Vec<Key>,
    /// The text of each memory key for each `data_src` seen.
    memory_texts: FxHashMap<(Key, u64), Name>,
    /// The values of the sample at hand, kept so that a sample allocates nothing.
    values: Vec<Value>,
}

fn key_named(word: &str) -> Result<Key> {
    if let Some(&(_, key)) = KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
        return Ok(key);
    }
    let known = KEYS.map(|(name, _)| name);
    let hint = did_you_mean(word, &known, &format!("the keys are {}", known.join(", ")));
    Err(Error::argument(format!("{} is not a sort key", quote(word))).with_hint(hint))
}

fn symbol_or(location: Option<AddrLocation>, otherwise: Value) -> Value {
    location.and_then(|location| location.symbol).map_or(otherwise, |(name, _)| Value::Text(name))
}

fn file_of(location: Option<AddrLocation>) -> Value {
    location.map_or(Value::Unknown, |location| Value::Text(location.short_name))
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
        let keys = text.split(',').map(|word| key_named(word.trim())).collect::<Result<_>>()?;
        Ok(Self { keys, ..Self::default() })
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// What the sample has for each key, and then its event: nanoseconds and faults do not add up.
    pub fn values_of(
        &mut self,
        sample: &perfev_record,
        callchain: &[u64],
        machine: &mut Machine,
    ) -> Result<&[Value]> {
        self.values.clear();
        let wants_symbol = self.keys.contains(&Key::Symbol);
        let wants_code = wants_symbol || self.keys.contains(&Key::File);
        let code = if wants_code { machine.locate_in(sample, sample.ip, wants_symbol)? } else { None };
        for &key in &self.keys {
            let value = match key {
                Key::Comm => thread_name(sample.tid, machine),
                Key::Pid => Value::Number(sample.pid.into()),
                Key::Tid => Value::Number(sample.tid.into()),
                Key::Cpu if sample.fields & PERFEV_SAMPLE_CPU == 0 => Value::Unknown,
                Key::Cpu => Value::Number(sample.cpu.into()),
                Key::Event => Value::Number(sample.event.into()),
                Key::File => file_of(code),
                Key::Symbol => {
                    symbol_or(code, Value::Address(code.map_or(sample.ip, |code| code.file_offset)))
                }
                Key::Stack => {
                    push_stack(sample, callchain, machine, &mut self.values)?;
                    continue;
                }
                Key::Weight => Value::Number(sample.weight as i64),
                Key::DataSymbol => {
                    symbol_or(machine.locate_in(sample, sample.addr, true)?, Value::Address(sample.addr))
                }
                Key::DataFile => file_of(machine.locate_in(sample, sample.addr, false)?),
                Key::PhysicalAddress => Value::Address(sample.phys_addr),
                Key::DataPageSize => Value::Number(sample.data_page_size as i64),
                Key::Level | Key::Snoop | Key::Tlb | Key::Locked | Key::Blocked => {
                    self.memory_texts.try_reserve(1).map_err(|_| Error::no_memory("the report's names"))?;
                    let text = self.memory_texts.entry((key, sample.data_src)).or_insert_with(|| {
                        machine.names.intern(memory_text(key, DataSource(sample.data_src)).as_bytes())
                    });
                    Value::Text(*text)
                }
            };
            self.values.push(value);
        }
        self.values.push(Value::Number(sample.event.into()));
        Ok(&self.values)
    }

    /// One string for each key, given what [`SortKeys::values_of`] returned.
    pub fn texts(&self, mut values: &[Value], names: &Names, events: &Events) -> Vec<CString> {
        let mut texts = Vec::new();
        for &key in &self.keys {
            let text = match values.split_off_first().copied().unwrap_or(Value::Unknown) {
                Value::Frames(count) => {
                    stack_text(values.split_off(..count).unwrap_or_default(), names, events)
                }
                value => value_text(key, value, names, events),
            };
            texts.push(CString::new(text).unwrap_or_default());
        }
        texts
    }
}

fn thread_name(tid: i32, machine: &mut Machine) -> Value {
    match machine.processes.thread_name(tid) {
        Some(name) => Value::Text(name),
        None if tid == 0 => Value::Text(machine.names.intern(b"swapper")),
        None => Value::Number(tid.into()),
    }
}

/// Appends [`Value::Frames`] and the frames. A sample without a call chain has its ip for the only one.
fn push_stack(
    sample: &perfev_record,
    callchain: &[u64],
    machine: &mut Machine,
    out: &mut Vec<Value>,
) -> Result<()> {
    let only_ip = [sample.ip];
    let entries =
        if callchain.iter().any(|&entry| entry < PERFEV_CONTEXT_MIN) { callchain } else { &only_ip };
    memory::reserve(out, entries.len() + MAX_KEYS + 1, "a call chain")?;
    let start = out.len();
    out.push(Value::Frames(0));
    let mut is_return_address = false;
    for &entry in entries {
        let is_address = entry < PERFEV_CONTEXT_MIN;
        if is_address {
            // A call may be its function's last instruction, and then returns into the next function.
            let location = machine.locate_in(sample, entry.wrapping_sub(is_return_address.into()), true)?;
            out.push(symbol_or(location, file_of(location)));
        }
        is_return_address = is_address;
    }
    out[start] = Value::Frames(out.len() - start - 1);
    Ok(())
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
        (Key::Comm, Value::Number(tid)) => format!(":{tid}"),
        (Key::DataPageSize, Value::Number(bytes)) => page_size_text(bytes),
        (_, Value::Number(number)) => number.to_string(),
        (_, Value::Address(address)) => format!("{address:#x}"),
        (_, Value::Unknown | Value::Frames(_)) => "[unknown]".to_owned(),
    };
    text.into_bytes()
}

/// The frames, outermost first, with semicolons.
fn stack_text(frames: &[Value], names: &Names, events: &Events) -> Vec<u8> {
    let mut text = Vec::new();
    for &frame in frames.iter().rev() {
        // A semicolon within a name would read as the start of another frame.
        let name = value_text(Key::Stack, frame, names, events);
        text.extend(name.into_iter().map(|byte| if byte == b';' { b':' } else { byte }));
        text.push(b';');
    }
    text.pop();
    text
}
