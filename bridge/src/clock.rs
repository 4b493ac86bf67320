//! Time and chance, which the pure modules are given from outside.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Milliseconds since boot. Unlike `Instant`, this counts through suspend.
pub fn boot_ms() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// Milliseconds since 1970, by a clock that may jump.
pub fn wall_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A number that differs at each call and in each process. Not for secrets.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Wakes its task at a [`boot_ms`] time, which tokio's timers would miss by the length of a suspend.
pub struct Alarm {
    timer: AsyncFd<OwnedFd>,
    set_for: Option<u64>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Boottime, flags)?;
        #[allow(unsafe_code)]
        // SAFETY: an `OwnedFd` gives the same open descriptor until it is dropped.
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
        Ok(Self { timer, set_for: None })
    }

    /// Ready once `deadline` has passed; never, without one.
    pub fn poll(&mut self, cx: &mut Context, deadline: Option<u64>) -> Poll<io::Result<()>> {
        if deadline.is_some_and(|deadline| deadline <= boot_ms()) {
            return Poll::Ready(Ok(()));
        }
        if deadline != self.set_for {
            // A time of zero disarms it.
            let ms = deadline.unwrap_or(0);
            let it_value =
                Timespec { tv_sec: (ms / 1000) as _, tv_nsec: (ms % 1000 * 1_000_000) as _ };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)?;
            self.set_for = deadline;
        }
        self.timer.poll_read_ready(cx).map_ok(|mut ready| ready.clear_ready())
    }
}

/// Waits that double, each with up to as much again added at random.
pub struct Backoff {
    policy: ExponentialBuilder,
    waits: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first_ms: u64, longest_ms: u64) -> Self {
        let policy = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(first_ms))
            .with_max_delay(Duration::from_millis(longest_ms))
            .without_max_times()
            .with_jitter();
        Self { policy, waits: policy.with_jitter_seed(random()).build() }
    }

    pub fn next_ms(&mut self) -> u64 {
        self.waits.next().unwrap_or_default().as_millis() as u64
    }

    pub fn reset(&mut self) {
        self.waits = self.policy.with_jitter_seed(random()).build();
    }
}
