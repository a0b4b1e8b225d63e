//! The call tree with its frames merged by their text, as folded stacks and flame graphs show it.

use super::{Profile, WHAT};
use crate::interner::Interner;
use crate::totals::call_tree::NO_NODE;
use crate::totals::rows::Sum;
use perfev_core::error::Result;
use perfev_core::memory;

/// One frame.
#[derive(Clone, Copy)]
pub struct Merged<'a> {
    pub label: &'a [u8],
    /// 0 for an event or a thread's name.
    pub depth: usize,
    pub own: Sum,
    pub total: Sum,
    #[cfg_attr(not(feature = "exports"), expect(dead_code, reason = "only flame graphs read it"))]
    pub is_kernel: bool,
    pub event: u32,
}

/// A frame while the tree is built.
struct Building<'a> {
    frame: Merged<'a>,
    parent: u32,
}

/// The frames depth first, each one's children in the order of their labels. A stack starts with its thread's name.
/// Several events get a root each before that, as their samples do not add up.
pub fn frames<'a>(profile: &'a Profile<'_>) -> Result<Vec<Merged<'a>>> {
    let has_several_events = profile.sampled_events()?.len() > 1;
    let machine = &profile.places.machine;
    let mut merged: Interner<(u32, &[u8]), Building<'_>> = Interner::default();
    let mut merged_of: Vec<u32> = Vec::new();
    for node in profile.tree.nodes.iter() {
        let mut child = |parent: u32, label: &'a [u8], is_kernel: bool, root_event: u32| {
            let above =
                merged.get(parent as usize).map(|parent| (parent.frame.depth + 1, parent.frame.event));
            let (depth, event) = above.unwrap_or((0, root_event));
            let frame = Merged { label, depth, own: Sum::default(), total: Sum::default(), is_kernel, event };
            merged.find_or_add((parent, label), || Building { frame, parent })
        };
        let index = if node.parent == NO_NODE {
            let root = &profile.tree.roots[node.item as usize];
            let name = profile.event(root.event).0.as_bytes();
            let event = if has_several_events { child(NO_NODE, name, false, root.event)? } else { NO_NODE };
            child(event, machine.names.bytes(root.comm), false, root.event)?
        } else {
            let location = &profile.places.locations[node.item as usize];
            let is_kernel = location.dso.is_some_and(|dso| machine.dsos.get(dso).is_kernel());
            child(merged_of[node.parent as usize], profile.label(location), is_kernel, 0)?
        };
        merged[index as usize].frame.own.add(node.own);
        memory::push(&mut merged_of, index, WHAT)?;
    }
    for index in (0..merged.len()).rev() {
        let Building { frame, parent } = &mut merged[index];
        frame.total.add(frame.own);
        let (total, parent) = (frame.total, *parent);
        if let Some(parent) = merged.get_mut(parent as usize) {
            parent.frame.total.add(total);
        }
    }

    let mut by_parent = memory::collect(0..merged.len() as u32, WHAT)?;
    by_parent
        .sort_unstable_by_key(|&index| (merged[index as usize].parent, merged[index as usize].frame.label));
    let merged = &merged;
    let children = |parent: u32| {
        let rest = &by_parent[by_parent.partition_point(|&index| merged[index as usize].parent < parent)..];
        rest.iter().take_while(move |&&index| merged[index as usize].parent == parent)
    };
    let mut frames = Vec::new();
    let mut to_visit = vec![children(NO_NODE)];
    while let Some(siblings) = to_visit.last_mut() {
        let Some(&index) = siblings.next() else {
            to_visit.pop();
            continue;
        };
        memory::push(&mut frames, merged[index as usize].frame, WHAT)?;
        memory::push(&mut to_visit, children(index), WHAT)?;
    }
    Ok(frames)
}
