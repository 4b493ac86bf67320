//! One turn of the driver: inputs to the runner, then its outputs to the links and the disk.

use std::collections::BTreeMap;
use std::iter;
use std::task::{Context, Poll};

use tokio::sync::{mpsc, oneshot};

use super::handle::Request;
use super::keeper::Keeper;
use super::probing::{FIRST_RUNNER_ID, Probing};
use super::{Health, Observer, Status, Summary, now};
use crate::cloud::{CloudLink, LinkEvent};
use crate::contract::{DeviceLine, Receipt};
use crate::device::{DeviceInput, DeviceLink, Heard};
use crate::runner::Now;
use crate::settings::Settings;

/// Inputs taken from one source in a turn, so that a flood from one never starves another.
const SHARE: usize = 32;
/// How long DeviceAgent's events wait for the disk. After that, hearing of a stop matters more.
const CATCH_UP_MS: u64 = 1000;

pub struct Driver {
    pub keeper: Keeper,
    pub cloud: CloudLink,
    pub device: DeviceLink,
    pub is_stopping: bool,
    device_id: String,
    requests: mpsc::UnboundedReceiver<Request>,
    probing: Probing,
    hand_overs: BTreeMap<u64, oneshot::Sender<Receipt>>,
    tickets: u64,
    /// Added to the runner's call ids, so that replies to an earlier runner never reach it.
    id_offset: u64,
    highest_id: u64,
    behind_since: Option<u64>,
    /// While the disk is behind: until when DeviceAgent is left unread.
    catch_up_until: Option<u64>,
    observer: Option<Box<dyn Observer>>,
    summary: Option<Summary>,
}

impl Driver {
    pub fn new(
        settings: Settings,
        keeper: Keeper,
        requests: mpsc::UnboundedReceiver<Request>,
        observer: Option<Box<dyn Observer>>,
    ) -> Self {
        Self {
            keeper,
            cloud: CloudLink::new(settings.cloud, settings.device_id.clone()),
            device: DeviceLink::new(settings.device.clone()),
            is_stopping: false,
            device_id: settings.device_id,
            requests,
            probing: Probing::new(settings.device.call_timeout_ms),
            hand_overs: BTreeMap::new(),
            tickets: 0,
            id_offset: 0,
            highest_id: 0,
            behind_since: None,
            catch_up_until: None,
            observer,
            summary: None,
        }
    }

    /// Returns whether there is more to do at once. If not, `cx` is woken when there is.
    pub fn turn(&mut self, cx: &mut Context) -> bool {
        let now = now();
        let mut has_more = false;
        if !self.is_stopping {
            has_more |= self.take_cloud_input(cx, now);
            has_more |= self.take_requests(cx, now);
            has_more |= self.take_device_input(cx, now);
        }
        if self.keeper.poll(cx, now) {
            self.introduce_new_runner(now);
        }
        if self.is_stopping {
            self.keeper.runner.flush();
        }
        self.keeper.runner.advance(now, &self.keeper.reader);
        has_more |= self.make_calls(cx, now);
        has_more |= self.keeper.commit(now);
        has_more |= self.send_upstream(cx, now);
        self.tell_embedder(now);
        has_more
    }

    pub fn deadline(&self) -> Option<u64> {
        let deadlines = [
            self.keeper.runner.deadline(),
            self.keeper.deadline(),
            self.cloud.deadline(),
            self.probing.deadline(),
            self.catch_up_deadline().or(self.device.deadline()),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn take_cloud_input(&mut self, cx: &mut Context, now: Now) -> bool {
        let Keeper { runner, reader, .. } = &mut self.keeper;
        for _ in 0..SHARE {
            let Poll::Ready(event) = self.cloud.poll_event(cx, now.boot_ms) else { return false };
            match event {
                LinkEvent::Connected => runner.handle_cloud_connected(now),
                LinkEvent::Disconnected => runner.handle_cloud_disconnected(),
                LinkEvent::Text(text) => runner.handle_cloud_text(&text, now, reader),
                LinkEvent::Acks(fingerprints) => runner.handle_acks(&fingerprints, now, reader),
                LinkEvent::Unreadable(rejection) => {
                    runner.handle_cloud_refusal(rejection);
                    // The receipt goes out before the link is read again, which may end it.
                    break;
                }
                LinkEvent::Nothing => {}
            }
        }
        true
    }

    fn take_requests(&mut self, cx: &mut Context, now: Now) -> bool {
        for _ in 0..SHARE {
            let Poll::Ready(Some(request)) = self.requests.poll_recv(cx) else { return false };
            match request {
                Request::Stop => self.is_stopping = true,
                Request::NetworkChanged => self.cloud.reconnect(),
                Request::Status(answer) => drop(answer.send(self.status())),
                Request::Probe(answer) => self.probing.ask(answer, &mut self.device, now.boot_ms),
                Request::HandOver(text, answer) => {
                    self.tickets += 1;
                    self.hand_overs.insert(self.tickets, answer);
                    let Keeper { runner, reader, .. } = &mut self.keeper;
                    runner.handle_hand_over(self.tickets, &text, now, reader);
                }
                Request::DeviceConnected(task_manager, heard) => {
                    if self.device.is_connected() {
                        self.keeper.runner.handle_device_disconnected(now);
                    }
                    self.device.attach(task_manager, heard);
                    self.keeper.runner.handle_device_connected(now);
                }
                Request::DeviceUnavailable(reason) => {
                    if !self.device.is_connected() {
                        self.keeper.runner.handle_device_disconnected(now);
                    }
                    self.device.note_error(reason);
                }
            }
        }
        true
    }

    fn catch_up_deadline(&self) -> Option<u64> {
        let until = self.catch_up_until?;
        if self.keeper.runner.is_behind() { Some(until) } else { Some(0) }
    }

    /// Whether to leave DeviceAgent unread, so that a burst is slowed down and not dropped.
    fn is_catching_up(&mut self, now: Now) -> bool {
        let is_behind = self.keeper.runner.is_behind();
        let since = *self.behind_since.get_or_insert(now.boot_ms);
        self.behind_since = is_behind.then_some(since);
        self.catch_up_until =
            Some(since + CATCH_UP_MS).filter(|until| is_behind && now.boot_ms < *until);
        self.catch_up_until.is_some()
    }

    fn take_device_input(&mut self, cx: &mut Context, now: Now) -> bool {
        if self.is_catching_up(now) {
            return false;
        }
        for _ in 0..SHARE {
            let Poll::Ready(input) = self.device.poll_input(cx, now.boot_ms) else { return false };
            let runner = &mut self.keeper.runner;
            let runners =
                |id: u64| id.checked_sub(self.id_offset).filter(|id| *id >= FIRST_RUNNER_ID);
            match input {
                DeviceInput::Connected => runner.handle_device_connected(now),
                DeviceInput::Disconnected => runner.handle_device_disconnected(now),
                DeviceInput::Heard(Heard::Unreadable) => runner.handle_device_unreadable(),
                DeviceInput::Heard(Heard::ReplyLost(id)) => {
                    if let Some(id) = runners(id) {
                        runner.handle_reply_lost(id, now);
                    }
                }
                DeviceInput::Heard(Heard::Line(line)) => match line.id.map(runners) {
                    Some(None) => self.probing.hear(line),
                    id => runner.handle_device_line(DeviceLine { id: id.flatten(), ..line }, now),
                },
            }
        }
        true
    }

    fn introduce_new_runner(&mut self, now: Now) {
        self.id_offset = self.highest_id;
        self.hand_overs.clear();
        self.device.withdraw_all();
        if self.cloud.is_connected() {
            self.keeper.runner.handle_cloud_connected(now);
        }
        if self.device.is_connected() {
            self.keeper.runner.handle_device_connected(now);
        } else if self.device.last_error().is_some() {
            self.keeper.runner.handle_device_disconnected(now);
        }
    }

    fn make_calls(&mut self, cx: &mut Context, now: Now) -> bool {
        let runner = &mut self.keeper.runner;
        let calls: Vec<_> = iter::from_fn(|| runner.poll_call()).collect();
        // Withdrawn first, or another thread could send a submission after its stop.
        let withdrawn: Vec<_> = iter::from_fn(|| runner.poll_withdrawn()).collect();
        withdrawn.iter().for_each(|id| self.device.withdraw(id + self.id_offset));
        for call in calls {
            let id = call.id + self.id_offset;
            self.highest_id = self.highest_id.max(id);
            self.device.call(id, call.args, call.is_stop, withdrawn.contains(&call.id));
        }
        let has_ended = !self.device.write(cx, now.boot_ms);
        if has_ended {
            runner.handle_device_disconnected(now);
        }
        has_ended
    }

    fn send_upstream(&mut self, cx: &mut Context, now: Now) -> bool {
        let Keeper { runner, reader, .. } = &mut self.keeper;
        while self.cloud.has_room()
            && let Some(outgoing) = runner.poll_upstream(now, reader)
        {
            self.cloud.send(outgoing.text, outgoing.fingerprint);
        }
        let was_full = !self.cloud.has_room();
        self.cloud.write(cx, now.boot_ms);
        was_full && self.cloud.has_room()
    }

    fn tell_embedder(&mut self, now: Now) {
        self.probing.report_if_done(self.keeper.catalog(), now.boot_ms);
        let runner = &mut self.keeper.runner;
        while let Some((ticket, receipt)) = runner.poll_hand_over() {
            if let Some(answer) = self.hand_overs.remove(&ticket) {
                let _ = answer.send(receipt);
            }
        }
        while let Some(json) = runner.poll_announced() {
            self.observer.iter().for_each(|observer| observer.event(&json));
        }
        let Some(observer) = &self.observer else { return };
        let summary = Summary {
            cloud_connected: self.cloud.is_connected(),
            device_connected: self.device.is_connected(),
            busy: runner.is_busy(),
            workflows: runner.unfinished(),
        };
        if self.summary.replace(summary) != Some(summary) {
            observer.changed(summary);
        }
    }

    fn status(&self) -> Status {
        let health = |up, error: Option<&str>| Health { up, last_error: error.map(str::to_owned) };
        let overview = self.keeper.runner.overview();
        Status {
            device_id: self.device_id.clone(),
            bridge_version: env!("CARGO_PKG_VERSION"),
            cloud: health(self.cloud.is_connected(), self.cloud.last_error()),
            device: health(self.device.is_connected(), self.device.last_error()),
            storage: self.keeper.health(overview.storage_error.is_some()),
            overview,
        }
    }
}
