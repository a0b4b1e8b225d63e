//! The keys that samples can be totalled by, and each one's value for a sample.

use super::names::{Name, Names};
use super::symbols::Place;
use super::*;
use crate::error::{Error, quote};
use crate::events::Events;
use crate::mem::DataSource;
use crate::spec::did_you_mean;
use std::ffi::CString;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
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

/// Made into text only for the rows that are asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Text(Name),
    Number(i64),
    Address(u64),
    Unknown,
    /// This many values follow, innermost first.
    Frames(usize),
}

pub fn parse(text: &str) -> Result<Vec<Key>> {
    let words: Vec<&str> =
        text.split(',').map(str::trim).filter(|_| !text.trim().is_empty()).take(MAX_KEYS + 1).collect();
    if words.len() > MAX_KEYS {
        return Err(Error::limit(format!("a report takes at most {MAX_KEYS} keys")));
    }
    let key = |word: &&str| {
        KEYS.iter().find(|key| key.0.eq_ignore_ascii_case(word)).map(|key| key.1).ok_or_else(|| {
            let known = KEYS.map(|key| key.0);
            Error::argument(format!("{} is not a sort key", quote(word))).hint(did_you_mean(
                word,
                &known,
                &format!("the keys are {}", known.join(", ")),
            ))
        })
    };
    words.iter().map(key).collect()
}

fn symbol_of(place: Option<Place>, address: u64) -> Value {
    place.and_then(|place| place.symbol).map_or(Value::Address(address), |(name, _)| Value::Text(name))
}

fn file_of(place: Option<Place>) -> Value {
    place.map_or(Value::Unknown, |place| Value::Text(place.short_name))
}

impl Report {
    /// `code` keeps the place of the sample's ip from one key to the next.
    pub(super) fn push_value(
        &mut self,
        key: Key,
        sample: &perfev_record,
        callchain: &[u64],
        code: &mut Option<Option<Place>>,
        out: &mut Vec<Value>,
    ) {
        let value = match key {
            Key::Comm => self.thread_name(sample.tid),
            Key::Pid => Value::Number(sample.pid.into()),
            Key::Tid => Value::Number(sample.tid.into()),
            Key::Cpu if sample.fields & PERFEV_SAMPLE_CPU == 0 => Value::Unknown,
            Key::Cpu => Value::Number(sample.cpu.into()),
            Key::Event => Value::Number(sample.event.into()),
            Key::Symbol | Key::File => {
                let wants_symbol = self.keys.contains(&Key::Symbol);
                let place = *code.get_or_insert_with(|| self.place(sample.pid, sample.ip, wants_symbol));
                if key == Key::File {
                    file_of(place)
                } else {
                    symbol_of(place, place.map_or(sample.ip, |place| place.file_offset))
                }
            }
            Key::Stack => return self.push_stack(sample, callchain, out),
            Key::Weight => Value::Number(sample.weight as i64),
            Key::DataSymbol => symbol_of(self.place(sample.pid, sample.addr, true), sample.addr),
            Key::DataFile => file_of(self.place(sample.pid, sample.addr, false)),
            Key::PhysicalAddress => Value::Address(sample.phys_addr),
            Key::DataPageSize => Value::Number(sample.data_page_size as i64),
            Key::Level | Key::Snoop | Key::Tlb | Key::Locked | Key::Blocked => {
                Value::Text(self.memory_text(key, sample.data_src))
            }
        };
        out.push(value);
    }

    fn thread_name(&mut self, tid: i32) -> Value {
        match self.processes.thread_name(tid) {
            Some(name) => Value::Text(name),
            None if tid == 0 => Value::Text(self.names.intern(b"swapper")),
            None => Value::Number(tid.into()),
        }
    }

    fn push_stack(&mut self, sample: &perfev_record, callchain: &[u64], out: &mut Vec<Value>) {
        let start = out.len();
        out.push(Value::Frames(0));
        let own = [sample.ip];
        let mut is_return_address = false;
        for &address in
            if callchain.iter().any(|&entry| entry < PERFEV_CONTEXT_MIN) { callchain } else { &own }
        {
            if address < PERFEV_CONTEXT_MIN {
                // A call may be its function's last instruction, and then returns into the next function.
                let place = self.place(sample.pid, address.wrapping_sub(is_return_address.into()), true);
                out.push(
                    place
                        .and_then(|place| place.symbol)
                        .map_or(file_of(place), |(name, _)| Value::Text(name)),
                );
            }
            is_return_address = address < PERFEV_CONTEXT_MIN;
        }
        out[start] = Value::Frames(out.len() - start - 1);
    }

    fn memory_text(&mut self, key: Key, data_src: u64) -> Name {
        *self.memory_texts.entry((key, data_src)).or_insert_with(|| {
            let source = DataSource(data_src);
            let text = match key {
                Key::Level => source.level_text(),
                Key::Snoop => source.snoop_text(),
                Key::Tlb => source.tlb_text(),
                Key::Locked => source.lock_text().to_owned(),
                _ => source.block_text().to_owned(),
            };
            self.names.intern(text.as_bytes())
        })
    }
}

fn page_size_text(bytes: i64) -> String {
    let units = [(30, "G"), (20, "M"), (10, "K")];
    units
        .iter()
        .find(|unit| bytes >> unit.0 > 0)
        .map_or("N/A".to_owned(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

/// One string for each key.
pub fn texts(keys: &[Key], mut values: &[Value], names: &Names, events: &Events) -> Vec<CString> {
    let plain = |key: Key, value: Value| -> Vec<u8> {
        match (key, value) {
            (_, Value::Text(name)) => return names.get(name).to_bytes().to_vec(),
            (Key::Event, Value::Number(index)) => {
                events.list.get(index as usize).map_or("[unknown]".to_owned(), |event| event.name.clone())
            }
            (Key::Comm, Value::Number(tid)) => format!(":{tid}"),
            (Key::DataPageSize, Value::Number(bytes)) => page_size_text(bytes),
            (_, Value::Number(number)) => number.to_string(),
            (_, Value::Address(address)) => format!("{address:#x}"),
            (_, Value::Unknown | Value::Frames(_)) => "[unknown]".to_owned(),
        }
        .into_bytes()
    };
    let text = |&key: &Key| {
        let value = values.split_off_first().copied().unwrap_or(Value::Unknown);
        let Value::Frames(count) = value else { return plain(key, value) };
        // A semicolon within a name would read as the start of another frame.
        let frame = |&value: &Value| {
            plain(key, value)
                .into_iter()
                .map(|byte| if byte == b';' { b':' } else { byte })
                .collect::<Vec<u8>>()
        };
        values.split_off(..count).unwrap_or_default().iter().rev().map(frame).collect::<Vec<_>>().join(&b';')
    };
    keys.iter().map(text).map(|bytes| CString::new(bytes).unwrap_or_default()).collect()
}
