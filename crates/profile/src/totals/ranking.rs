//! The rows in the order in which they are shown, with what their callees add.

use super::call_tree::{CallTree, NO_NODE, NodeId};
use super::keys::{SortKeys, Value, set_code};
use super::rows::{Row, RowTable, Sum, Totals, row_of};
use crate::interner::Interner;
use crate::places::Places;
use perfev_core::error::Result;
use perfev_core::memory;
use std::cmp::Reverse;
use std::sync::Arc;

const WHAT: &str = "the report's rows";

/// One row in its place.
pub struct Ranked {
    pub row: Row,
    pub values: Arc<[Value]>,
    /// The start of its list of nodes.
    pub first_node: NodeId,
}

/// What a ranking knows of each node of the call tree.
#[derive(Clone, Copy)]
pub struct NodeLinks {
    /// With all that is below it.
    pub total: Sum,
    pub first_child: NodeId,
    pub next_sibling: NodeId,
    /// The next node of its row. With callees counted, a row's nodes are its outermost frames, so that recursion
    /// counts once. Otherwise they are the nodes at which its samples end.
    pub next_of_row: NodeId,
}

/// The rows, and an index of the call tree.
#[derive(Default)]
pub struct Ranking {
    pub rows: Vec<Ranked>,
    pub links: Vec<NodeLinks>,
}

impl Ranking {
    /// With `counts_callees`, every frame of a stack has a row. The rows are not sorted yet.
    pub fn new(
        totals: &Totals,
        tree: &CallTree,
        keys: &SortKeys,
        places: &Places,
        counts_callees: bool,
    ) -> Result<Self> {
        let mut table = RowTable::default();
        for (values, row) in totals.rows.iter() {
            let total = if counts_callees { Sum::default() } else { row.own };
            table.add(Arc::clone(values), (Arc::clone(values), Row { total, ..*row }))?;
        }
        let mut ranking = Self { rows: Vec::new(), links: link(tree)? };
        let first_nodes = ranking.find_rows_nodes(tree, keys, places, counts_callees, &mut table)?;
        let ranked = table.iter().enumerate().map(|(index, (values, row))| Ranked {
            row: Row {
                share: totals.share_of(row.event, row.own),
                total_share: totals.share_of(row.event, row.total),
                ..*row
            },
            values: Arc::clone(values),
            first_node: first_nodes.get(index).copied().unwrap_or(NO_NODE),
        });
        ranking.rows = memory::collect(ranked, WHAT)?;
        Ok(ranking)
    }

    /// Event by event, each from its largest share down. With `by_change`, from its largest change.
    pub fn sort(&mut self, by_change: bool) {
        // The bits of numbers that are not negative are in the numbers' order.
        let change =
            |row: &Row| if by_change { (row.total_share - row.baseline_share).abs().to_bits() } else { 0 };
        let key = |row: &Row| (row.event, Reverse((change(row), row.total.amount, row.own.amount)));
        self.rows.sort_unstable_by(|a, b| (key(&a.row), &a.values).cmp(&(key(&b.row), &b.values)));
    }

    /// Walks the tree once, and returns the first node of each row.
    fn find_rows_nodes(
        &mut self,
        tree: &CallTree,
        keys: &SortKeys,
        places: &Places,
        counts_callees: bool,
        table: &mut RowTable,
    ) -> Result<Vec<NodeId>> {
        let mut first_nodes = Vec::new();
        // Whether each row has a frame among the ancestors of the node at hand.
        let mut is_open: Vec<bool> = Vec::new();
        let mut values = Vec::new();
        for root_node in (0..tree.nodes.len() as NodeId).filter(|&node| tree.is_root(node)) {
            let root = &tree.roots[tree.get(root_node).item as usize];
            let mut row_by_location: Interner<u32, usize> = Interner::default();
            // A node to visit, and a row to close before that.
            let mut to_visit = vec![(self.links[root_node as usize].first_child, None)];
            while let Some((node, closed_row)) = to_visit.pop() {
                if let Some(row) = closed_row {
                    is_open[row] = false;
                }
                let Some(links) = self.links.get_mut(node as usize) else { continue };
                let (location, mut opened_row) = (tree.get(node).item, None);
                if counts_callees || tree.get(node).own.samples != 0 {
                    let known = match row_by_location.find(&location) {
                        Some(known) => known,
                        None => {
                            values.clear();
                            values.extend_from_slice(&root.values);
                            set_code(
                                &keys.list,
                                &mut values,
                                &places.locations[location as usize],
                                &places.machine,
                            );
                            row_by_location.add(location, row_of(table, &values, root.event)?)?
                        }
                    };
                    let row = row_by_location[known as usize];
                    while first_nodes.len() <= row {
                        memory::push(&mut first_nodes, NO_NODE, WHAT)?;
                        memory::push(&mut is_open, false, WHAT)?;
                    }
                    if !is_open[row] {
                        links.next_of_row = std::mem::replace(&mut first_nodes[row], node);
                    }
                    if !is_open[row] && counts_callees {
                        table[row].1.total.add(links.total);
                        is_open[row] = true;
                        opened_row = Some(row);
                    }
                }
                memory::push(&mut to_visit, (links.next_sibling, opened_row), WHAT)?;
                memory::push(&mut to_visit, (links.first_child, None), WHAT)?;
            }
        }
        Ok(first_nodes)
    }
}

fn link(tree: &CallTree) -> Result<Vec<NodeLinks>> {
    let unlinked =
        |total: Sum| NodeLinks { total, first_child: NO_NODE, next_sibling: NO_NODE, next_of_row: NO_NODE };
    let mut links = memory::collect(tree.nodes.iter().map(|node| unlinked(node.own)), WHAT)?;
    for (index, node) in tree.nodes.iter().enumerate().rev().filter(|(_, node)| node.parent != NO_NODE) {
        let total = links[index].total;
        let parent = &mut links[node.parent as usize];
        parent.total.add(total);
        links[index].next_sibling = std::mem::replace(&mut parent.first_child, index as NodeId);
    }
    Ok(links)
}
