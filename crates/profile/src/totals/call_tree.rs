//! All stacks as one tree, in which equal beginnings are stored once.

use super::keys::Value;
use super::rows::Sum;
use crate::interner::Interner;
use crate::names::Name;
use crate::places::LocationId;
use perfev_core::error::Result;
use std::sync::Arc;

/// An index into [`CallTree::nodes`]. A parent's is lower than its children's.
pub type NodeId = u32;
/// In place of a [`NodeId`].
pub const NO_NODE: NodeId = u32::MAX;

/// One frame below a parent, or a root.
#[derive(Clone, Copy)]
pub struct Node {
    pub parent: NodeId,
    /// A [`LocationId`]. For a root, an index into [`CallTree::roots`].
    pub item: u32,
    /// The samples whose stack ends here.
    pub own: Sum,
}

/// What the samples below a root have in common.
pub struct Root {
    /// The values of the keys that do not depend on the code, and last the event.
    pub values: Arc<[Value]>,
    pub event: u32,
    pub comm: Name,
}

/// The tree.
#[derive(Default)]
pub struct CallTree {
    pub nodes: Interner<(NodeId, u32), Node>,
    /// By their values, followed by the comm.
    pub roots: Interner<Arc<[Value]>, Root>,
    key: Vec<Value>,
}

impl CallTree {
    pub fn root(&mut self, values: &[Value], event: u32, comm: Name) -> Result<NodeId> {
        self.key.clear();
        self.key.extend(values.iter().copied().chain([Value::Text(comm)]));
        let root = match self.roots.find(self.key.as_slice()) {
            Some(root) => root,
            None => {
                self.roots.add(self.key.as_slice().into(), Root { values: values.into(), event, comm })?
            }
        };
        self.child(NO_NODE, root)
    }

    #[inline]
    pub fn child(&mut self, parent: NodeId, location: LocationId) -> Result<NodeId> {
        self.nodes.find_or_add((parent, location), || Node { parent, item: location, own: Sum::default() })
    }

    pub fn get(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }

    /// A node, its parent and so on, up to its root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let unless_none = |node: NodeId| Some(node).filter(|&node| node != NO_NODE);
        std::iter::successors(unless_none(node), move |&node| unless_none(self.get(node).parent))
    }

    pub fn is_root(&self, node: NodeId) -> bool {
        self.get(node).parent == NO_NODE
    }
}
