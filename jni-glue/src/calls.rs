//! Shares a fixed number of threads between calls that may never return.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::handles::lock;

/// Ordinary calls may hang in at most this many threads. The rest are for stops, so that a hung
/// `cancelTask` does not hold up the `stopMovement` that follows it.
const ORDINARY_THREADS: usize = 3;
pub const THREADS: usize = ORDINARY_THREADS + 3;

/// More than the core can be waiting for, so what overflows has long been timed out.
const CAPACITY: usize = 32_768;

pub struct CallQueue<C> {
    state: Mutex<State<C>>,
    changed: Condvar,
}

struct State<C> {
    stops: VecDeque<C>,
    ordinary: VecDeque<(u64, C)>,
    ordinary_running: Vec<u64>,
    closed: bool,
}

impl<C> CallQueue<C> {
    pub fn new() -> Self {
        let state = State {
            stops: VecDeque::new(),
            ordinary: VecDeque::new(),
            ordinary_running: Vec::new(),
            closed: false,
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn push(&self, id: u64, is_stop: bool, call: C) {
        let mut state = lock(&self.state);
        match (state.closed, is_stop) {
            (true, _) => return,
            (false, true) => push_bounded(&mut state.stops, call),
            (false, false) => push_bounded(&mut state.ordinary, (id, call)),
        }
        self.changed.notify_one();
    }

    /// Waits for a call, stops first. The caller owes a [`Self::finish`]. `None` once closed.
    pub fn take(&self) -> Option<C> {
        let mut state = lock(&self.state);
        while !state.closed {
            if let Some(call) = state.take_due() {
                return Some(call);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub fn finish(&self, id: u64) {
        let mut state = lock(&self.state);
        state.ordinary_running.retain(|&running| running != id);
        if !state.ordinary.is_empty() {
            self.changed.notify_one();
        }
    }

    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }
}

impl<C> State<C> {
    fn take_due(&mut self) -> Option<C> {
        if !self.stops.is_empty() || self.ordinary_running.len() == ORDINARY_THREADS {
            return self.stops.pop_front();
        }
        let (id, call) = self.ordinary.pop_front()?;
        self.ordinary_running.push(id);
        Some(call)
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == CAPACITY {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(queue: &CallQueue<u64>) -> Vec<u64> {
        std::iter::from_fn(|| lock(&queue.state).take_due()).collect()
    }

    #[test]
    fn hung_calls_hold_up_only_ordinary_ones() {
        let queue = CallQueue::new();
        (1..=5).for_each(|id| queue.push(id, false, id));
        assert_eq!(due(&queue), [1, 2, 3]);

        (6..=7).for_each(|id| queue.push(id, true, id));
        assert_eq!(due(&queue), [6, 7]);
        queue.finish(6);
        assert!(due(&queue).is_empty());

        queue.finish(2);
        queue.push(8, true, 8);
        assert_eq!(due(&queue), [8, 4]);
    }

    #[test]
    fn a_closed_queue_gives_out_nothing() {
        let queue = CallQueue::new();
        queue.push(1, true, 1);
        queue.close();
        assert_eq!(queue.take(), None);
    }

    #[test]
    fn overflow_drops_the_oldest() {
        let queue = CallQueue::new();
        (0..=CAPACITY as u64).for_each(|id| queue.push(id, false, id));
        assert_eq!(queue.take(), Some(1));
    }
}
