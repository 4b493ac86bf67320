//! The development cloud: `a1_cloud`'s goals behind a WebSocket server, with a record.

mod exchange;
mod fleet;
mod hearing;
mod link;
mod robot;
mod server;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, Upstream};
use a1_cloud::{Catalogs, Incoming, Intent};
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use exchange::Exchange;
pub(crate) use exchange::digest;
use link::Link;
pub use robot::{Received, Robot};
pub use server::Listening;
pub(crate) use server::bind;

use crate::now_ms;
use crate::record::{Note, Origin, Record, RunSummary};
use crate::supervisor::Task;

/// A message from a bridge.
#[derive(Clone, Debug)]
pub struct Heard {
    pub device_id: String,
    pub message: Upstream,
}

/// The cloud that bridges connect to. Clones share it.
#[derive(Clone)]
pub struct Cloud(Arc<Mutex<Shared>>);

struct Shared {
    record: Record,
    catalogs: Catalogs,
    devices: BTreeMap<String, Device>,
    subscribers: Vec<mpsc::UnboundedSender<Heard>>,
    tasks: Option<mpsc::UnboundedSender<(String, Task)>>,
    /// Why the last message from a bridge could not be stored.
    storage_error: Option<String>,
}

#[derive(Default)]
struct Device {
    robot: Robot,
    link: Option<Link>,
    refused_until: Option<Instant>,
}

impl Cloud {
    pub fn in_memory(catalog: Arc<Catalog>) -> anyhow::Result<Self> {
        Self::open(Record::in_memory()?, catalog)
    }

    /// Goes on from where `record` ends.
    pub fn open(record: Record, catalog: Arc<Catalog>) -> anyhow::Result<Self> {
        let robots = record.robots()?.into_iter();
        let devices =
            robots.map(|(id, robot)| (id, Device { robot, ..Device::default() })).collect();
        let mut shared = Shared {
            record,
            catalogs: Catalogs::new(catalog),
            devices,
            subscribers: Vec::new(),
            tasks: None,
            storage_error: None,
        };
        for id in shared.devices.keys().cloned().collect::<Vec<_>>() {
            shared.exchange(&id, |it| it.note(Note::ConsoleRestarted))?;
        }
        Ok(Self(Arc::new(Mutex::new(shared))))
    }

    /// Everything that bridges send from now on, less repeats. The cloud acknowledges by itself.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Heard> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.lock().subscribers.push(sender);
        receiver
    }

    /// What the Supervisor has to do from now on, each with its robot.
    pub(crate) fn tasks(&self) -> mpsc::UnboundedReceiver<(String, Task)> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.lock().tasks = Some(sender);
        receiver
    }

    /// Sends a command until it has its receipt. The robot need not have connected yet.
    pub fn send(&self, id: &str, message: CloudMessage) -> anyhow::Result<()> {
        use CloudMessage::{CancelWorkflow, PauseWorkflow};

        let stop = matches!(message, CancelWorkflow(_) | PauseWorkflow(_)).then(|| message.clone());
        let outcome =
            self.exchange(id, |it| it.send(message, Intent::default(), Origin::Elsewhere));
        match stop {
            Some(stop) => outcome.map_err(|error| self.send_unrecorded(id, stop, error)),
            None => outcome,
        }
    }

    /// See [`Exchange::stop`].
    pub fn stop(&self, id: &str) -> anyhow::Result<String> {
        self.exchange(id, |it| it.stop()).map_err(|error| {
            self.send_unrecorded(id, exchange::safety_stops(&format!("stop_{:x}", now_ms())), error)
        })
    }

    /// Changes a robot's record, and then sends what that has made ready.
    pub fn exchange<T>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Exchange<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.lock().exchange(id, change)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.lock().record)
    }

    pub fn knows(&self, id: &str) -> bool {
        self.lock().devices.contains_key(id)
    }

    /// Reads each robot with its live runs, in the order of their ids.
    pub fn read_robots<T>(
        &self,
        read: impl Fn(&str, &Robot, Vec<RunSummary>) -> T,
    ) -> anyhow::Result<Vec<T>> {
        let Shared { record, devices, .. } = &*self.lock();
        let read = |(id, Device { robot, .. }): (&String, &Device)| {
            Ok(read(id, robot, exchange::live_runs(record, id, robot)?))
        };
        devices.iter().map(read).collect()
    }

    pub fn storage_error(&self) -> Option<String> {
        self.lock().storage_error.clone()
    }

    /// Cuts a robot's link, and turns it away for a while.
    pub fn drop_link(&self, id: &str, outage: Duration) {
        let mut shared = self.lock();
        if let Some(device) = shared.devices.get_mut(id) {
            device.refused_until = Some(Instant::now() + outage);
            shared.close_link(id);
        }
    }

    /// A full disk must not keep a stop from the robot.
    fn send_unrecorded(&self, id: &str, stop: CloudMessage, error: anyhow::Error) -> anyhow::Error {
        let shared = self.lock();
        match shared.devices.get(id).and_then(|device| device.link.as_ref()) {
            Some(link) if link.send(&stop) => {
                error.context("the stop was sent once, and not recorded")
            }
            _ => error.context("the stop was NOT sent"),
        }
    }

    fn hear(&self, id: &str, text: &str) {
        let message = match Incoming::parse(text) {
            Ok(message) => message,
            Err(error) => return log::warn!("{id:?} sent an unreadable message: {error}"),
        };
        let mut shared = self.lock();
        let outcome = shared.exchange(id, |it| it.hear(&message));
        // Only these are always written. The bridge sends them again.
        if outcome.is_err() || message.fingerprint().is_some() {
            shared.storage_error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        }
        if let (Ok(true), Incoming::Known(message)) = (outcome, message) {
            let heard = Heard { device_id: id.to_owned(), message };
            shared.subscribers.retain(|subscriber| subscriber.send(heard.clone()).is_ok());
        }
    }

    fn close_links(&self) {
        let mut shared = self.lock();
        for id in shared.devices.keys().cloned().collect::<Vec<_>>() {
            shared.close_link(&id);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared {
    fn exchange<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Exchange<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let Device { robot, link, .. } = self.devices.entry(id.to_owned()).or_default();
        let (record, catalogs) = (&self.record, &self.catalogs);
        let mut exchange = Exchange {
            id,
            robot,
            record,
            catalogs,
            now_ms: now_ms(),
            outgoing: Vec::new(),
            tasks: Vec::new(),
        };
        let outcome = record.atomically(|| change(&mut exchange))?;
        for task in exchange.tasks {
            if let Some(tasks) = &self.tasks {
                tasks.send((id.to_owned(), task)).ok();
            }
        }
        // A bridge that does not read loses its link.
        if link.as_ref().is_some_and(|link| !exchange.outgoing.iter().all(|it| link.send(it))) {
            self.close_link(id);
        }
        Ok(outcome)
    }

    /// For a change that nobody waits for.
    fn exchange_or_warn(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Exchange<'_>) -> anyhow::Result<()>,
    ) {
        if let Err(error) = self.exchange(id, change) {
            self.storage_error = Some(format!("{error:#}"));
        }
    }

    fn close_link(&mut self, id: &str) {
        if self.devices.get_mut(id).and_then(|device| device.link.take()).is_some() {
            self.exchange_or_warn(id, |it| it.disconnected());
        }
    }
}
