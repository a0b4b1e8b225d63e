//! Loom models of the library's two own synchronization protocols: a handle's state, and the queue's handoff.
//!
//! The library's source files are included by path, and compiled against loom's primitives.

#![allow(dead_code, reason = "the files have more than the models use")]

#[path = "../crates/monitor/src/stream/handoff.rs"]
mod handoff;
#[path = "../src/slot.rs"]
mod slot;

/// What the included files import as `super::sync`.
mod sync {
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::AtomicU64;

    /// Loom's mutex with the interface of the library's, whose `lock` cannot fail.
    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

/// Runs `test` in every interleaving with up to three preemptions, within which nearly every race shows. A spin
/// loop would make the full search endless.
fn model(test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(test);
}

/// The kind of the handle in the model. Any but 0, which marks a free slot, would do.
const KIND: u64 = 1;

/// Unpins, and frees the object if this was its last user. Returns how many times it freed it.
fn unpin(state: &slot::State, object: &UnsafeCell<()>) -> usize {
    if !state.unpin() {
        return 0;
    }
    // This write stands for the free. Loom fails the model unless it is ordered after every read.
    object.with_mut(|_| ());
    1
}

#[test]
fn a_handle_is_freed_once_after_its_last_user_and_never_by_a_signal_handler() {
    model(|| {
        let state = Arc::new(slot::State::default());
        let object = Arc::new(UnsafeCell::new(()));
        let generation = state.open(KIND);
        let closer = thread::spawn({
            let state = state.clone();
            let object = object.clone();
            move || {
                if state.pin(generation, KIND).is_none() {
                    return 0;
                }
                object.with(|_| assert!(state.close()));
                unpin(&state, &object)
            }
        });
        let caller = thread::spawn({
            let state = state.clone();
            let object = object.clone();
            move || {
                let is_pinned = state.pin_if_valid(generation, KIND) || state.pin(generation, KIND).is_some();
                if !is_pinned {
                    return 0;
                }
                object.with(|_| ());
                unpin(&state, &object)
            }
        });
        // This thread is the signal handler.
        if state.pin_in_signal(generation, KIND).is_some() {
            object.with(|_| ());
            state.unpin_in_signal();
        }
        assert_eq!(closer.join().unwrap() + caller.join().unwrap(), 1);

        // The handle stays invalid, even when its slot is reused.
        assert!(state.pin(generation, KIND).is_none());
        assert_ne!(state.open(KIND), generation);
        assert!(!state.pin_if_valid(generation, KIND));
        assert!(state.pin(generation, KIND).is_none());
    });
}

#[test]
fn the_queue_hands_over_every_released_word_once_and_in_order() {
    model(|| {
        let queue = Arc::new(handoff::Handoff::default());
        let producer = thread::spawn({
            let queue = queue.clone();
            move || {
                let mut chunk = handoff::Chunk::default();
                for word in 0..3 {
                    // With space for two, some words are appended to the last chunk, and some start a new one.
                    chunk.words.reserve_exact(2);
                    chunk.words.push(word);
                    queue.put(&mut chunk);
                    queue.release(word + 1);
                }
            }
        });
        let mut taken = Vec::new();
        let mut chunk = handoff::Chunk::default();
        let mut consume = || {
            while (taken.len() as u64) < queue.released() {
                queue.take(&mut chunk);
                assert!(!chunk.words.is_empty(), "words were released before they were put");
                taken.extend_from_slice(&chunk.words);
            }
        };
        consume();
        producer.join().unwrap();
        consume();
        assert_eq!(taken, [0, 1, 2]);
    });
}
