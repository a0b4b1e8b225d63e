//! The interleavings of the two hand-made protocols, checked by loom on the shipped files.

#![allow(dead_code, reason = "the files have more than the models use")]

#[path = "../crates/monitor/src/stream/handoff.rs"]
mod handoff;
#[path = "../src/slot.rs"]
mod slot;

mod sync {
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::AtomicU64;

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

/// A spin loop makes the full search endless; nearly every race shows within three preemptions.
fn model(test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(test);
}

#[test]
fn a_handle_is_freed_once_after_its_last_user_and_never_by_a_signal_handler() {
    model(|| {
        let (state, object) = (Arc::new(slot::State::default()), Arc::new(UnsafeCell::new(())));
        let generation = state.open(1);
        // Loom fails the model if this write is not ordered after every read.
        let leave = |state: &slot::State, object: &UnsafeCell<()>| {
            usize::from(state.unpin().then(|| object.with_mut(|_| ())).is_some())
        };
        let call = |closes: bool| {
            let (state, object) = (state.clone(), object.clone());
            move || {
                let is_pinned =
                    !closes && state.pin_if_sound(generation, 1) || state.pin(generation, 1).is_some();
                is_pinned.then_some(()).map_or(0, |()| {
                    object.with(|_| assert!(!closes || state.close()));
                    leave(&state, &object)
                })
            }
        };
        let (closer, caller) = (thread::spawn(call(true)), thread::spawn(call(false)));
        if state.pin_in_signal(generation, 1).is_some() {
            object.with(|_| ());
            state.unpin_in_signal();
        }
        assert_eq!(closer.join().unwrap() + caller.join().unwrap(), 1);
        assert!(
            state.pin(generation, 1).is_none()
                && state.open(1) != generation
                && !state.pin_if_sound(generation, 1)
                && state.pin(generation, 1).is_none()
        );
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
                    chunk.words.reserve_exact(2); // so that some words join the last chunk, and some start one
                    chunk.words.push(word);
                    queue.put(&mut chunk);
                    queue.release(word + 1);
                }
            }
        });
        let (mut taken, mut chunk) = (Vec::new(), handoff::Chunk::default());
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
