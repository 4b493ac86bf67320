//! Shares a fixed number of threads between calls that may never return.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::handles::lock;

/// In order of precedence. Each lane has threads of its own, so calls that hang in one never hold
/// up another: above all, not the `stopMovement` that follows a hung `cancelTask`.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Cancel,
    Stop,
    Ordinary,
}

const LANE_THREADS: [usize; 3] = [3, 2, 3];
pub const THREADS: usize = LANE_THREADS[0] + LANE_THREADS[1] + LANE_THREADS[2];

/// More than the core can be waiting for, so what overflows has long been timed out.
const CAPACITY: usize = 32_768;

pub struct CallQueue<C> {
    state: Mutex<State<C>>,
    changed: Condvar,
}

struct State<C> {
    waiting: [VecDeque<(u64, C)>; 3],
    running: [Vec<u64>; 3],
    closed: bool,
}

impl<C> CallQueue<C> {
    pub fn new() -> Self {
        let state =
            State { waiting: Default::default(), running: Default::default(), closed: false };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn push(&self, id: u64, lane: Lane, call: C) {
        let mut state = lock(&self.state);
        if !state.closed {
            push_bounded(&mut state.waiting[lane as usize], (id, call));
            self.changed.notify_one();
        }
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
        state.running.iter_mut().for_each(|lane| lane.retain(|&running| running != id));
        if state.waiting.iter().any(|lane| !lane.is_empty()) {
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
        let is_due = |lane: &usize| {
            !self.waiting[*lane].is_empty() && self.running[*lane].len() < LANE_THREADS[*lane]
        };
        let lane = (0..LANE_THREADS.len()).find(is_due)?;
        let (id, call) = self.waiting[lane].pop_front()?;
        self.running[lane].push(id);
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
        (1..=5).for_each(|id| queue.push(id, Lane::Ordinary, id));
        assert_eq!(due(&queue), [1, 2, 3]);

        (6..=7).for_each(|id| queue.push(id, Lane::Stop, id));
        assert_eq!(due(&queue), [6, 7]);
        queue.finish(6);
        assert!(due(&queue).is_empty());

        queue.finish(2);
        queue.push(8, Lane::Stop, 8);
        assert_eq!(due(&queue), [8, 4]);
    }

    #[test]
    fn hung_cancels_leave_a_thread_for_the_stop_method() {
        let queue = CallQueue::new();
        (1..=20).for_each(|id| queue.push(id, Lane::Cancel, id));
        (21..=40).for_each(|id| queue.push(id, Lane::Ordinary, id));
        assert!(due(&queue).len() < THREADS);
        queue.push(41, Lane::Stop, 41);
        assert_eq!(due(&queue), [41]);
    }

    #[test]
    fn a_closed_queue_gives_out_nothing() {
        let queue = CallQueue::new();
        queue.push(1, Lane::Stop, 1);
        queue.close();
        assert_eq!(queue.take(), None);
    }

    #[test]
    fn overflow_drops_the_oldest() {
        let queue = CallQueue::new();
        (0..=CAPACITY as u64).for_each(|id| queue.push(id, Lane::Ordinary, id));
        assert_eq!(queue.take(), Some(1));
    }
}
