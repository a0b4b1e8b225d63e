//! The rings that exist, and the descriptor through which each wakes its reader.

use super::writers::{RingKey, Writers};
use crate::stream::{RingLost, ThreadRing};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_sys::{Fd, Poller, has_hung_up};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// One ring.
pub struct WatchedRing {
    /// The event that it is mapped from. It stays open even if its thread is removed, since later descriptors are
    /// redirected to it.
    pub owner: Arc<Fd>,
    pub lost: Arc<RingLost>,
    /// Only for a thread's own ring.
    pub of_thread: Option<Arc<ThreadRing>>,
    /// Every writer signals the ring's wake-ups, so only one is in the epoll set. `None` once all have hung up.
    polled: Option<Arc<Fd>>,
    /// The writers that can take its place.
    others: Vec<Weak<Fd>>,
}

/// The rings, by their epoll tokens.
#[derive(Default)]
pub struct Watch {
    rings: BTreeMap<u64, WatchedRing>,
    /// An adopted CPU or thread may have several rings.
    tokens: BTreeMap<RingKey, Vec<u64>>,
    next_token: u64,
}

impl Watch {
    pub fn len(&self) -> usize {
        self.rings.len()
    }

    /// The rings of a CPU or a thread, each with its token.
    pub fn rings_of(&self, key: RingKey) -> impl Iterator<Item = (u64, &WatchedRing)> {
        self.tokens.get(&key).into_iter().flatten().map(|token| (*token, &self.rings[token]))
    }

    /// Adds the ring that is mapped from the first of `writers`, and returns its token.
    pub fn insert(&mut self, writers: &Writers, of_thread: Option<Arc<ThreadRing>>) -> u64 {
        let token = self.next_token;
        self.next_token += 1;
        let owner = Arc::clone(&writers.fds[0]);
        let ring = WatchedRing {
            owner,
            lost: Arc::clone(&writers.lost),
            of_thread,
            polled: None,
            others: Vec::new(),
        };
        self.rings.insert(token, ring);
        self.tokens.entry(writers.key).or_default().push(token);
        token
    }

    /// Lets more descriptors wake a ring's reader.
    pub fn add_writers(&mut self, token: u64, fds: &[Arc<Fd>], poller: &Poller) -> Result<()> {
        let Some(ring) = self.rings.get_mut(&token) else { return Ok(()) };
        // Dropping the closed ones only when the list would grow keeps the cost for each thread constant.
        if ring.others.len() + fds.len() > ring.others.capacity() {
            ring.others.retain(|fd| fd.strong_count() != 0);
            let room = ring.others.len() + fds.len();
            memory::reserve(&mut ring.others, room, "a ring's writers")?;
        }
        // The last is polled first, and the ring's owner stays open anyway.
        ring.others.extend(fds.iter().rev().map(Arc::downgrade));
        if ring.polled.is_none() { self.poll_another(token, poller) } else { Ok(()) }
    }

    /// A descriptor whose thread has exited tells of nothing else, while the others still write to its ring.
    pub fn poll_another(&mut self, token: u64, poller: &Poller) -> Result<()> {
        let Some(ring) = self.rings.get_mut(&token) else { return Ok(()) };
        // With two sleepers, both may have been told of one hang-up.
        if ring.polled.as_deref().is_some_and(|polled| !has_hung_up(polled)) {
            return Ok(());
        }
        if let Some(hung_up) = ring.polled.take() {
            poller.remove(&hung_up);
        }
        while let Some(other) = ring.others.pop() {
            if let Some(open) = other.upgrade() {
                poller.add_event(&open, token)?;
                ring.polled = Some(open);
                break;
            }
        }
        Ok(())
    }

    /// Forgets a thread's own rings, and returns them with their tokens.
    pub fn remove_thread(&mut self, tid: i32, poller: &Poller) -> Vec<(u64, WatchedRing)> {
        let tokens = self.tokens.remove(&RingKey::Thread(tid)).unwrap_or_default();
        let removed: Vec<_> = tokens.iter().filter_map(|token| self.rings.remove_entry(token)).collect();
        for polled in removed.iter().filter_map(|(_, ring)| ring.polled.as_ref()) {
            poller.remove(polled);
        }
        removed
    }
}
