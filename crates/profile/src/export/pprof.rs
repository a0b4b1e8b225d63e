//! pprof's `profile.proto`, compressed with gzip. A message's fields may come in any order, so it is streamed.

use super::{Profile, WHAT, printable, write_failed};
use crate::interner::Interner;
use crate::places::Location;
use crate::totals::call_tree::NodeId;
use flate2::Compression;
use flate2::write::GzEncoder;
use perfev_core::error::Result;
use perfev_core::memory;
use quick_protobuf::Writer;
use std::collections::BTreeSet;
use std::io::Write;

// The fields of `Profile`.
const SAMPLE_TYPE: u32 = 1;
const SAMPLE: u32 = 2;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING_TABLE: u32 = 6;
const DURATION_NANOS: u32 = 10;
const DEFAULT_SAMPLE_TYPE: u32 = 14;

/// A field's value.
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}
use Field::{Bytes, Number};

/// The bytes of a message with these fields, by their numbers.
fn message<'a>(fields: impl IntoIterator<Item = (u32, Field<'a>)>) -> Vec<u8> {
    const LENGTH_DELIMITED: u32 = 2;
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    for (number, field) in fields {
        // Writing to a vector cannot fail.
        let _ = match field {
            Number(value) => writer.write_with_tag(number << 3, |writer| writer.write_uint64(value)),
            Bytes(value) => {
                writer.write_with_tag(number << 3 | LENGTH_DELIMITED, |writer| writer.write_bytes(value))
            }
        };
    }
    bytes
}

/// The `Profile` message, as far as it is written.
struct Stream<'a, Out: Write> {
    out: GzEncoder<Out>,
    strings: Interner<&'a [u8], ()>,
}

impl<'a, Out: Write> Stream<'a, Out> {
    fn put(&mut self, number: u32, field: Field<'_>) -> Result<()> {
        memory::check_shortage(WHAT)?;
        self.out.write_all(&message([(number, field)])).map_err(write_failed)
    }

    /// A string's index in the table, to which it is added if it is new.
    fn string(&mut self, text: &'a [u8]) -> Result<Field<'static>> {
        if self.strings.find(&text).is_none() {
            self.put(STRING_TABLE, Bytes(printable(text).as_bytes()))?;
        }
        Ok(Number(self.strings.find_or_add(text, || ())?.into()))
    }
}

pub fn write(profile: &Profile<'_>, out: &mut impl Write) -> Result<()> {
    let events = profile.sampled_events()?;
    let count_names =
        memory::collect(events.iter().map(|&event| format!("{}_samples", profile.event(event).0)), WHAT)?;
    memory::probe(1 << 20, WHAT)?;
    let mut stream =
        Stream { out: GzEncoder::new(out, Compression::default()), strings: Interner::default() };
    stream.string(b"")?;
    // Each event has two values: its samples, and the sum of its periods.
    for (&event, count_name) in events.iter().zip(&count_names) {
        let (name, label) = profile.event(event);
        let is_alone = events.len() == 1;
        // Stores know CPU time by this name.
        let is_cpu_time = is_alone && (name.starts_with("cpu-clock") || name.starts_with("task-clock"));
        let unit = if label.is_some_and(|label| label.is_time) { "nanoseconds" } else { "count" };
        let types = [
            (if is_alone { "samples" } else { count_name }, "count"),
            (if is_cpu_time { "cpu" } else { name }, unit),
        ];
        for (name, unit) in types {
            let value_type =
                message([(1, stream.string(name.as_bytes())?), (2, stream.string(unit.as_bytes())?)]);
            stream.put(SAMPLE_TYPE, Bytes(&value_type))?;
        }
        if event == events[0] {
            let name = stream.string(types[1].0.as_bytes())?;
            stream.put(DEFAULT_SAMPLE_TYPE, name)?;
        }
    }
    let (first, last) = profile.timeline.span.unwrap_or_default();
    stream.put(DURATION_NANOS, Number(last - first))?;
    put_locations(profile, &mut stream)?;
    put_samples(profile, &events, &mut stream)?;
    stream.out.finish().map(drop).map_err(write_failed)
}

/// A location, its function and its mapping each have their index plus 1 for an id.
fn put_locations<'a>(profile: &'a Profile<'_>, stream: &mut Stream<'a, impl Write>) -> Result<()> {
    let machine = &profile.places.machine;
    let mut mappings = BTreeSet::new();
    let mut functions: Interner<Location, ()> = Interner::default();
    for (id, location) in (1..).zip(profile.places.locations.iter()) {
        let mapping_id = location.dso.map_or(0, |dso| u64::from(dso) + 1);
        if let Some(dso) = location.dso.filter(|&dso| mappings.insert(dso)) {
            let path = stream.string(machine.names.bytes(machine.dsos.get(dso).path))?;
            // `has_functions` and the three like it keep a reader from naming the addresses again.
            let fields = [(1, Number(mapping_id)), (3, Number(u64::MAX)), (5, path)];
            stream.put(
                MAPPING,
                Bytes(&message(fields.into_iter().chain((7..=10).map(|flag| (flag, Number(1)))))),
            )?;
        }
        let function = Location { line: 0, position: 0, is_inlined: false, ..*location };
        let is_new = functions.find(&function).is_none();
        let function_id = u64::from(functions.find_or_add(function, || ())?) + 1;
        if is_new {
            let (name, source) = (
                stream.string(profile.label(location))?,
                stream.string(machine.names.bytes(location.source))?,
            );
            stream.put(FUNCTION, Bytes(&message([(1, Number(function_id)), (2, name), (4, source)])))?;
        }
        let line = message([(1, Number(function_id)), (2, Number(location.line.into()))]);
        let fields =
            [(1, Number(id)), (2, Number(mapping_id)), (3, Number(location.position)), (4, Bytes(&line))];
        stream.put(LOCATION, Bytes(&message(fields)))?;
    }
    Ok(())
}

fn put_samples<'a>(
    profile: &'a Profile<'_>,
    events: &[u32],
    stream: &mut Stream<'a, impl Write>,
) -> Result<()> {
    let tree = profile.tree;
    for (leaf, node) in (0..).zip(tree.nodes.iter()).filter(|(_, node)| node.own.samples != 0) {
        let root_node: NodeId = tree.ancestry(leaf).last().unwrap_or(leaf);
        let root = &tree.roots[tree.get(root_node).item as usize];
        let comm = profile.places.machine.names.bytes(root.comm);
        let label = message([(1, stream.string(b"comm")?), (2, stream.string(comm)?)]);
        let frames = tree.ancestry(leaf).filter(|&node| node != root_node);
        let locations = frames.map(|node| (1, Number(u64::from(tree.get(node).item) + 1)));
        let own = [node.own.samples, node.own.period.min(i64::MAX as u64)];
        let values = events.iter().flat_map(|&event| if event == root.event { own } else { [0; 2] });
        let fields = locations.chain(values.map(|value| (2, Number(value)))).chain([(3, Bytes(&label))]);
        stream.put(SAMPLE, Bytes(&message(fields)))?;
    }
    Ok(())
}
