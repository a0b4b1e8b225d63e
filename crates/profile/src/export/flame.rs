//! A flame graph as one SVG file, which needs no network. `flame.js` adds zoom and search.
//!
//! Each frame is an `svg` element of its own, which clips its label. So the picture is whole without the script.

use super::merged::{self, Merged};
use super::{Profile, printable, write_failed};
use perfev_core::error::Result;
use std::hash::BuildHasher;
use std::io::{self, Write};

const ROW_PIXELS: usize = 17;
const TOP_PIXELS: usize = 40;
const BOTTOM_PIXELS: usize = 28;
/// A frame with less of the width than this is left out, so that the file stays small enough for a browser.
const LEAST_WIDTH: f64 = 0.000_05;

const STYLE: &str = "text{font:12px sans-serif}#frames svg{cursor:pointer}#frames rect{stroke:#fff;stroke-width:.5}\
    #frames .match rect{fill:#d58cf0}#frames .above{opacity:.5}#frames .hidden{display:none}\
    input{font:12px sans-serif;width:100%;box-sizing:border-box}#reset{cursor:pointer;fill:#05c}";

fn escaped(text: &[u8]) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A function keeps its colour from graph to graph: warm for user code, and blue for the kernel's.
fn colour(frame: &Merged<'_>) -> String {
    let hash = rustc_hash::FxBuildHasher.hash_one(frame.label);
    let (hue, lightness) = (hash % 40, 62 + (hash >> 16) % 12);
    format!("hsl({},85%,{lightness}%)", hue + if frame.is_kernel { 180 } else { 12 })
}

pub fn write(profile: &Profile<'_>, out: &mut impl Write) -> Result<()> {
    let frames = merged::frames(profile)?;
    let events = profile.sampled_events()?;
    // Each event gets the same width, since their units differ.
    let mut wholes = vec![0.0; events.len()];
    for root in frames.iter().filter(|frame| frame.depth == 0) {
        wholes[events.partition_point(|&event| event < root.event)] += root.total.period as f64;
    }
    let share_of = |frame: &Merged<'_>| {
        frame.total.period as f64 / wholes[events.partition_point(|&event| event < frame.event)]
    };
    let width_of = |frame: &Merged<'_>| share_of(frame) / events.len() as f64;
    let rows = frames
        .iter()
        .filter(|frame| width_of(frame) >= LEAST_WIDTH)
        .map(|frame| frame.depth + 1)
        .max()
        .unwrap_or(0);
    let height = TOP_PIXELS + rows * ROW_PIXELS + BOTTOM_PIXELS;
    let samples: u64 = frames.iter().map(|frame| frame.own.samples).sum();
    let title = match events[..] {
        [event] => format!("{samples} samples of {}", escaped(profile.event(event).0.as_bytes())),
        _ => format!("{samples} samples"),
    };

    let mut write_all = || -> io::Result<()> {
        writeln!(
            out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='100%' height='{height}'><title>Flame graph</title>\n\
             <style>{STYLE}</style><rect width='100%' height='100%' fill='#fff'/>\n\
             <text x='50%' y='24' text-anchor='middle' style='font-size:16px'>{title}</text>\n\
             <text id='reset' x='1%' y='24'></text><text id='status' x='1%' y='{}'></text>\n\
             <svg id='frames' x='1%' width='98%'>",
            height - 9
        )?;
        // Where the next frame of each row starts.
        let mut next_start = vec![0.0];
        for frame in &frames {
            let (start, width) = (next_start[frame.depth], width_of(frame));
            next_start.truncate(frame.depth);
            next_start.extend([start + width, start]);
            if width >= LEAST_WIDTH {
                let label = escaped(frame.label);
                writeln!(
                    out,
                    "<svg x='{:.5}%' y='{}' width='{:.5}%' height='{ROW_PIXELS}'><title>{label} ({} samples, {:.2}%)</title>\
                     <rect width='100%' height='100%' fill='{}'/><text x='3' y='12.5'>{label}</text></svg>",
                    100.0 * start,
                    TOP_PIXELS + (rows - 1 - frame.depth) * ROW_PIXELS,
                    100.0 * width,
                    frame.total.samples,
                    100.0 * share_of(frame),
                    colour(frame),
                )?;
            }
        }
        writeln!(out, "</svg>\n<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flame.js"))
    };
    write_all().map_err(write_failed)
}
