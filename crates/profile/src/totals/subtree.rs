//! The callers or the callees of one row, merged by function.

use super::call_tree::{CallTree, NO_NODE, NodeId};
use super::ranking::Ranking;
use super::rows::Sum;
use crate::places::{Location, Places};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const WHAT: &str = "a call tree";

/// Which way a row's tree leads.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// From the row down to what it calls.
    Callees,
    /// From the row up to the roots.
    Callers,
    /// From the roots down to the row.
    FromRoots,
}

/// One function of the merged tree, which is listed depth first.
pub struct Branch {
    pub depth: u32,
    pub function: Location,
    pub sum: Sum,
}

/// A node of the call tree, with the samples that lead through it.
#[derive(Clone, Copy)]
struct Reached {
    node: NodeId,
    sum: Sum,
}

/// What a row's tree is made from.
pub struct Subtree<'a> {
    pub tree: &'a CallTree,
    pub ranking: &'a Ranking,
    pub places: &'a Places,
    pub counts_callees: bool,
    pub direction: Direction,
}

impl Subtree<'_> {
    /// `first_node` is the row's. A branch that is not worth showing is left out, with all below it.
    pub fn branches(
        &self,
        first_node: NodeId,
        is_worth_showing: impl Fn(Sum) -> bool,
    ) -> Result<Vec<Branch>> {
        let links = &self.ranking.links;
        let sum_of = |node: NodeId| {
            if self.counts_callees { links[node as usize].total } else { self.tree.get(node).own }
        };
        let own_nodes = list(first_node, |node| links[node as usize].next_of_row);
        let mut start = memory::collect(own_nodes.map(|node| Reached { node, sum: sum_of(node) }), WHAT)?;
        let mut below = FxHashMap::default();
        if self.direction == Direction::FromRoots {
            below = self.paths_to(&start)?;
            start = below.remove(&NO_NODE).unwrap_or_default();
        }

        let mut branches = Vec::new();
        let mut to_visit = Vec::new();
        self.push_groups(start, 0, &is_worth_showing, &mut to_visit)?;
        while let Some((branch, members)) = to_visit.pop() {
            let mut next = Vec::new();
            for Reached { node, sum } in members {
                let parent = self.tree.get(node).parent;
                let children =
                    list(links[node as usize].first_child, |child| links[child as usize].next_sibling);
                let mut add = |reached: Reached| memory::push(&mut next, reached, WHAT);
                match self.direction {
                    Direction::Callers if !self.tree.is_root(parent) => add(Reached { node: parent, sum })?,
                    Direction::Callees if self.counts_callees => {
                        children.map(|node| Reached { node, sum: sum_of(node) }).try_for_each(add)?;
                    }
                    Direction::FromRoots => below.remove(&node).into_iter().flatten().try_for_each(add)?,
                    _ => {}
                }
            }
            self.push_groups(next, branch.depth + 1, &is_worth_showing, &mut to_visit)?;
            memory::push(&mut branches, branch, WHAT)?;
        }
        Ok(branches)
    }

    /// The children of each node that lead to the targets. The outermost frames are listed under [`NO_NODE`].
    fn paths_to(&self, targets: &[Reached]) -> Result<FxHashMap<NodeId, Vec<Reached>>> {
        let no_memory = |_| Error::no_memory(WHAT);
        let mut sums: FxHashMap<NodeId, Sum> = FxHashMap::default();
        for target in targets {
            for node in self.tree.ancestry(target.node).filter(|&node| !self.tree.is_root(node)) {
                sums.try_reserve(1).map_err(no_memory)?;
                sums.entry(node).or_default().add(target.sum);
            }
        }
        let mut below: FxHashMap<NodeId, Vec<Reached>> = FxHashMap::default();
        for (node, sum) in sums {
            let parent = Some(self.tree.get(node).parent).filter(|&parent| !self.tree.is_root(parent));
            below.try_reserve(1).map_err(no_memory)?;
            memory::push(below.entry(parent.unwrap_or(NO_NODE)).or_default(), Reached { node, sum }, WHAT)?;
        }
        Ok(below)
    }

    /// Groups nodes by function, and pushes the groups so that the largest is popped first.
    fn push_groups(
        &self,
        mut nodes: Vec<Reached>,
        depth: u32,
        is_worth_showing: &impl Fn(Sum) -> bool,
        to_visit: &mut Vec<(Branch, Vec<Reached>)>,
    ) -> Result<()> {
        let function =
            |reached: &Reached| self.places.locations[self.tree.get(reached.node).item as usize].function();
        let key = |at: Location| (at.symbol, at.dso, at.position, at.is_inlined);
        nodes.sort_unstable_by_key(|reached| key(function(reached)));
        let first = to_visit.len();
        for members in nodes.chunk_by(|a, b| function(a) == function(b)) {
            let mut sum = Sum::default();
            members.iter().for_each(|member| sum.add(member.sum));
            if is_worth_showing(sum) {
                let branch = Branch { depth, function: function(&members[0]), sum };
                memory::push(to_visit, (branch, memory::collect(members.iter().copied(), WHAT)?), WHAT)?;
            }
        }
        to_visit[first..]
            .sort_unstable_by_key(|(branch, _)| (branch.sum.amount, Reverse(key(branch.function))));
        Ok(())
    }
}

/// The nodes of a linked list.
fn list(first: NodeId, next: impl Fn(NodeId) -> NodeId) -> impl Iterator<Item = NodeId> {
    let unless_none = |node: NodeId| Some(node).filter(|&node| node != NO_NODE);
    std::iter::successors(unless_none(first), move |&node| unless_none(next(node)))
}
