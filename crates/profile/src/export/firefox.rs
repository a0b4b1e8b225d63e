//! The Gecko profile format, version 24, which the Firefox Profiler reads and upgrades.

use super::{Moment, Profile, WHAT, printable, write_failed};
use crate::interner::Interner;
use crate::totals::call_tree::{NodeId, Root};
use perfev_core::error::Result;
use perfev_core::memory;
use serde_json::{Value, json};
use std::io::{self, Write};

const NS_PER_MS: f64 = 1e6;
// Indices into the categories.
const USER: u32 = 0;
const KERNEL: u32 = 1;

/// A sample, with the index of its root.
type Rooted = (u32, Moment);

/// Writes rows one at a time, so that a long table is never in memory as JSON.
fn put_rows(out: &mut impl Write, rows: impl Iterator<Item = Value>) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, row) in rows.enumerate() {
        write!(out, "{}{row}", if index == 0 { "" } else { "," })?;
    }
    out.write_all(b"]")
}

fn put_table(
    out: &mut impl Write,
    name: &str,
    columns: &[&str],
    rows: impl Iterator<Item = Value>,
) -> io::Result<()> {
    let schema: serde_json::Map<String, Value> =
        columns.iter().zip(0..).map(|(&name, at)| (name.into(), json!(at))).collect();
    write!(out, ",\"{name}\":{{\"schema\":{},\"data\":", Value::from(schema))?;
    put_rows(out, rows)?;
    out.write_all(b"}")
}

pub fn write(profile: &Profile<'_>, out: &mut impl Write) -> Result<()> {
    let tree = profile.tree;
    let mut root_of: Vec<u32> = Vec::new();
    for node in tree.nodes.iter() {
        let root = root_of.get(node.parent as usize).copied().unwrap_or(node.item);
        memory::push(&mut root_of, root, WHAT)?;
    }
    let moments = profile.timeline.moments.iter().map(|moment| (root_of[moment.node as usize], *moment));
    let mut samples = memory::collect(moments, WHAT)?;
    // Each event of a thread gets a track of its own.
    let track = |(root, moment): &Rooted| (moment.pid, moment.tid, tree.roots[*root as usize].event);
    samples.sort_unstable_by_key(|sample| (track(sample), sample.1.time));

    let mut gaps = memory::collect(
        samples
            .windows(2)
            .filter(|pair| track(&pair[0]) == track(&pair[1]))
            .map(|pair| pair[1].1.time - pair[0].1.time),
        WHAT,
    )?;
    gaps.sort_unstable();
    let usual_gap = gaps.get(gaps.len() / 2).map_or(1.0, |&gap| gap.max(1) as f64 / NS_PER_MS);
    let category =
        |name: &str, color: &str| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let meta = json!({
        "version": 24, "interval": usual_gap, "startTime": 0, "shutdownTime": null, "processType": 0,
        "product": "libperfev", "importedFrom": "libperfev", "stackwalk": 1, "debug": 0, "gcpoison": 0,
        "asyncstack": 0, "presymbolicated": true, "markerSchema": [],
        "categories": [category("User", "yellow"), category("Kernel", "orange"), category("Other", "grey")],
    });
    write!(out, "{{\"meta\":{meta},\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[")
        .map_err(write_failed)?;
    let has_several_events = profile.sampled_events()?.len() > 1;
    for (index, thread) in samples.chunk_by(|a, b| track(a) == track(b)).enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," }).map_err(write_failed)?;
        put_thread(profile, thread, has_several_events, out)?;
    }
    out.write_all(b"]}\n").map_err(write_failed)
}

fn put_thread(
    profile: &Profile<'_>,
    samples: &[Rooted],
    names_event: bool,
    out: &mut impl Write,
) -> Result<()> {
    let (tree, machine) = (profile.tree, &profile.places.machine);
    // Each stack is a prefix and a frame, and comes after its prefix.
    let mut stacks: Interner<NodeId, (Option<u32>, u32)> = Interner::default();
    let mut frames: Interner<u32, u32> = Interner::default();
    for (_, moment) in samples {
        let is_missing = |node: &NodeId| !tree.is_root(*node) && stacks.find(node).is_none();
        for node in
            memory::collect(tree.ancestry(moment.node).take_while(is_missing), WHAT)?.into_iter().rev()
        {
            let location = tree.get(node).item;
            stacks.add(
                node,
                (stacks.find(&tree.get(node).parent), frames.find_or_add(location, || location)?),
            )?;
        }
    }
    let locations = || frames.iter().map(|&location| &profile.places.locations[location as usize]);

    let Some(&(root, Moment { pid, tid, .. })) = samples.last() else { return Ok(()) };
    let Root { comm, event, .. } = tree.roots[root as usize];
    let comm = printable(machine.names.bytes(comm));
    let name =
        if names_event { format!("{comm} ({})", printable(profile.event(event).0.as_bytes())) } else { comm };
    // The profiler wants each track to have an id of its own.
    let tid = if names_event { json!(format!("{tid}.{event}")) } else { json!(tid) };
    let start = profile.timeline.span.unwrap_or_default().0;
    let mut write_all = || -> io::Result<()> {
        write!(
            out,
            "{{\"name\":{},\"pid\":{pid},\"tid\":{tid},\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null",
            json!(name)
        )?;
        put_table(
            out,
            "markers",
            &["name", "startTime", "endTime", "phase", "category", "data"],
            std::iter::empty(),
        )?;
        let rows = samples
            .iter()
            .map(|(_, at)| json!([stacks.find(&at.node), (at.time - start) as f64 / NS_PER_MS, 0]));
        put_table(out, "samples", &["stack", "time", "eventDelay"], rows)?;
        put_table(out, "stackTable", &["prefix", "frame"], stacks.iter().map(|stack| json!(stack)))?;
        let rows = locations().zip(0..).map(|(location, string)| {
            let is_kernel = location.dso.is_some_and(|dso| machine.dsos.get(dso).is_kernel());
            let line = Some(location.line).filter(|&line| line != 0);
            json!([string, false, 0, null, null, line, null, if is_kernel { KERNEL } else { USER }, 0])
        });
        let columns = [
            "location",
            "relevantForJS",
            "innerWindowID",
            "implementation",
            "optimizations",
            "line",
            "column",
            "category",
            "subcategory",
        ];
        put_table(out, "frameTable", &columns, rows)?;
        out.write_all(b",\"stringTable\":")?;
        // The profiler takes a function and its library from this spelling.
        let strings =
            locations().map(|location| match location.dso.filter(|_| !location.symbol.is_empty()) {
                Some(dso) => {
                    let file = printable(machine.names.bytes(machine.dsos.get(dso).short_name));
                    json!(format!("{} (in {file})", printable(profile.label(location))))
                }
                None => json!(printable(profile.label(location))),
            });
        put_rows(out, strings)?;
        out.write_all(b"}")
    };
    write_all().map_err(write_failed)
}
