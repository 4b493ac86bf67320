//! One turn of the driver: inputs to the runner, then its outputs to the links and the disk.

use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::askers::{Asker, Askers};
use super::handle::Request;
use super::probing::Probing;
use super::recordings::Recordings;
use super::stored_runner::StoredRunner;
use super::{Health, Observer, Status, Summary, now};
use crate::clock;
use crate::cloud::{CloudLink, LinkEvent};
use crate::contract::{CloudMessage, Decoded, Upstream, decode};
use crate::device::{DeviceInput, DeviceLink, Heard};
use crate::dialect::DeviceMessage;
use crate::probe::Brief;
use crate::runner::{CallId, FIRST_CALL_ID, Input, Now, Output, Turn};
use crate::settings::Settings;
use crate::voice::{Speech, Voice};

/// Inputs taken from one source in a turn, so that a flood from one never starves another.
const SHARE: usize = 32;
/// How long DeviceAgent's events wait for the disk. After that, hearing of a stop matters more.
const CATCH_UP_MS: u64 = 1000;

pub struct Driver {
    pub stored: StoredRunner,
    pub cloud: CloudLink,
    pub device: DeviceLink,
    pub recordings: Recordings,
    pub is_stopping: bool,
    device_id: String,
    requests: mpsc::UnboundedReceiver<Request>,
    /// What the runner has yet to hear.
    inputs: Vec<Input>,
    status_askers: Vec<oneshot::Sender<Status>>,
    probing: Probing,
    voice: Voice,
    askers: Askers,
    /// Added to the runner's call ids, so that replies to an earlier runner never reach it.
    id_offset: u64,
    highest_id: u64,
    behind_since: Option<u64>,
    /// While the disk is behind: until when DeviceAgent is left unread.
    catch_up_until: Option<u64>,
    observer: Option<Box<dyn Observer>>,
    summary: Option<Summary>,
    told_deadline: Option<u64>,
}

impl Driver {
    pub fn new(
        settings: Settings,
        stored: StoredRunner,
        requests: mpsc::UnboundedReceiver<Request>,
        observer: Option<Box<dyn Observer>>,
    ) -> Self {
        Self {
            probing: Probing::new(Brief::new(&settings, stored.catalog().clone())),
            cloud: CloudLink::new(&settings),
            recordings: Recordings::new(&settings),
            device: DeviceLink::new(settings.device, stored.catalog().clone()),
            voice: Voice::new(stored.config(), stored.catalog().clone(), clock::random()),
            stored,
            is_stopping: false,
            device_id: settings.device_id,
            requests,
            inputs: Vec::new(),
            status_askers: Vec::new(),
            askers: Askers::default(),
            id_offset: 0,
            highest_id: 0,
            behind_since: None,
            catch_up_until: None,
            observer,
            summary: None,
            told_deadline: None,
        }
    }

    /// Returns whether there is more to do at once. If not, `cx` is woken when there is.
    pub fn turn(&mut self, cx: &mut Context) -> bool {
        let now = now();
        if self.stored.poll(cx, now, &mut self.inputs) {
            self.introduce_new_runner(now);
        }
        let mut has_more = false;
        if !self.is_stopping {
            has_more |= self.take_cloud_input(cx, now);
            has_more |= self.take_requests(cx);
            has_more |= self.take_device_input(cx, now);
        }
        if self.is_stopping {
            self.inputs.push(Input::Shutdown);
        }
        let turn = Turn { now, inputs: mem::take(&mut self.inputs), link_room: self.cloud.room() };
        let recorder = Some(&mut self.recordings.recorder);
        let outputs = self.voice.turn(&mut self.stored.runner, recorder, turn, &self.stored.reader);
        let mut outputs = outputs.into_iter().peekable();
        // Calls are on the socket before anything else is done, since one of them may be a stop.
        while let Some(output) = outputs.next_if(Output::is_for_device) {
            self.carry_out(output);
        }
        self.probing.poll(cx, &mut self.device, &self.stored.runner);
        if !self.device.write(cx, now.boot_ms) {
            self.inputs.push(Input::DeviceDisconnected);
        }
        self.pass_speech_on();
        outputs.for_each(|output| self.carry_out(output));

        let was_full = self.cloud.room() == 0;
        self.cloud.write(cx, now.boot_ms);
        has_more |= self.see_to_files(cx, now);
        self.tell_embedder(now);
        has_more || !self.inputs.is_empty() || (was_full && self.cloud.room() > 0)
    }

    pub fn deadline(&self) -> Option<u64> {
        let deadlines = [
            self.stored.runner.deadline(),
            self.stored.deadline(),
            self.voice.deadline(),
            self.cloud.deadline(),
            self.recordings.deadline(),
            self.catch_up_deadline().or(self.device.deadline()),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn take_cloud_input(&mut self, cx: &mut Context, now: Now) -> bool {
        for _ in 0..SHARE {
            let Poll::Ready(event) = self.cloud.poll_event(cx, now.boot_ms) else { return false };
            match event {
                LinkEvent::Connected => {
                    self.inputs.extend(self.cloud.cloud_time_ms(now.boot_ms).map(Input::CloudTime));
                    self.inputs.push(Input::CloudConnected);
                }
                LinkEvent::Disconnected => self.inputs.push(Input::CloudDisconnected),
                LinkEvent::Text(text) => self.take_text(&text),
                LinkEvent::Acks(fingerprints) => self.inputs.push(Input::Acks(fingerprints)),
                LinkEvent::Unreadable(rejection) => {
                    self.inputs.push(Input::CloudUnreadable(rejection));
                    // The receipt goes out before the link is read again, which may end it.
                    break;
                }
                LinkEvent::Nothing => {}
            }
        }
        true
    }

    /// The runner gets no token, so none can reach the store or a recording.
    fn take_text(&mut self, text: &str) {
        // Most messages are neither, and should not be parsed twice. An escape may hide a name.
        let may_be_ours =
            ["rotate_token", "get_recording", "\\u005"].iter().any(|name| text.contains(name));
        let refusal = match (may_be_ours || self.cloud.tokens.is_in(text)).then(|| decode(text)) {
            Some(Decoded::Message(CloudMessage::RotateToken(command))) => {
                self.cloud.tokens.rotate(command)
            }
            Some(Decoded::Message(CloudMessage::GetRecording(query))) => {
                self.recordings.fetch(query)
            }
            Some(Decoded::GatewayError(_)) => {
                return self.inputs.push(Input::CloudText(self.cloud.tokens.hide_in(text)));
            }
            _ => return self.inputs.push(Input::CloudText(text.to_owned())),
        };
        self.inputs.extend(refusal.map(|answer| Input::Answered(Box::new(answer))));
    }

    /// Tokens and recordings, which come last in a turn. Returns whether there is more to do at once.
    fn see_to_files(&mut self, cx: &mut Context, now: Now) -> bool {
        let runner = &self.stored.runner;
        while let Poll::Ready(answer) = self.cloud.tokens.poll(cx) {
            self.inputs.push(Input::Answered(Box::new(answer)));
        }
        // A cancel must not find the link down because of a token, so that waits for a quiet moment.
        if self.inputs.is_empty()
            && runner.has_said_hello()
            && !runner.is_busy()
            && !self.voice.is_busy()
        {
            self.cloud.try_new_token();
        }
        if self.is_stopping {
            self.recordings.hurry();
        }
        let can_send = runner.has_said_hello() && self.cloud.room() > 0;
        let Poll::Ready(fetched) = self.recordings.poll(cx, runner, can_send, now) else {
            return false;
        };
        match fetched {
            Ok(part) if runner.has_said_hello() => {
                self.cloud.send(Upstream::Recording(part).to_json(), None)
            }
            Ok(_) => {}
            Err(answer) => self.inputs.push(Input::Answered(answer)),
        }
        true
    }

    fn take_requests(&mut self, cx: &mut Context) -> bool {
        for _ in 0..SHARE {
            let Poll::Ready(Some(request)) = self.requests.poll_recv(cx) else { return false };
            match request {
                Request::Stop => self.is_stopping = true,
                Request::NetworkChanged => self.cloud.reconnect(),
                Request::Status(answer) => self.status_askers.push(answer),
                Request::SaveRecording(answer) => self.recordings.save(answer),
                Request::Probe(trial, answer) => self.probing.ask(trial, answer),
                Request::HandOver(text, answer) => {
                    let ticket = self.askers.add(Asker::Receipt(answer));
                    self.inputs.push(Input::HandOver { ticket, text });
                }
                Request::Turn(said, answer) => {
                    self.voice.hear(self.askers.add(Asker::Outcome(answer)), said)
                }
                Request::VoiceContext(answer) => {
                    let ticket = self.askers.add(Asker::Context(answer));
                    self.inputs.push(Input::Describe { ticket });
                }
                Request::DeviceConnected(task_manager, heard) => {
                    self.device.attach(task_manager, heard);
                    self.probing.note_new_connection();
                    self.inputs.push(Input::DeviceConnected);
                }
                Request::DeviceUnavailable(reason) => {
                    if !self.device.is_connected() {
                        self.inputs.push(Input::DeviceDisconnected);
                    }
                    self.device.note_error(reason);
                }
            }
        }
        true
    }

    fn catch_up_deadline(&self) -> Option<u64> {
        let until = self.catch_up_until?;
        if self.stored.runner.is_behind() { Some(until) } else { Some(0) }
    }

    /// Whether to leave DeviceAgent unread, so that a burst is slowed down and not dropped.
    fn is_catching_up(&mut self, now: Now) -> bool {
        let is_behind = self.stored.runner.is_behind();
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
            match input {
                DeviceInput::Connected => {
                    self.probing.note_new_connection();
                    self.inputs.push(Input::DeviceConnected);
                }
                DeviceInput::Disconnected => {
                    self.probing.note_new_connection();
                    self.inputs.push(Input::DeviceDisconnected);
                }
                DeviceInput::Heard(heard) => self.route(heard),
            }
        }
        true
    }

    /// A reply goes to whoever made its call, and all else to the runner and a probe alike.
    fn route(&mut self, heard: Heard) {
        let runners_id = |id: u64| id.checked_sub(self.id_offset).filter(|id| *id >= FIRST_CALL_ID);
        let input = match heard {
            Heard::ReplyLost(id) | Heard::Message(DeviceMessage::Reply { id, .. })
                if id < FIRST_CALL_ID =>
            {
                return self.probing.hear(heard);
            }
            Heard::Unreadable(beginning) => Some(Input::DeviceUnreadable(beginning)),
            Heard::ReplyLost(id) => runners_id(id).map(|id| Input::ReplyLost(CallId(id))),
            Heard::Message(DeviceMessage::Reply { id, body }) => {
                runners_id(id).map(|id| Input::Device(DeviceMessage::Reply { id, body }))
            }
            Heard::Message(message) => {
                self.probing.overhear(&message);
                Some(Input::Device(message))
            }
        };
        self.inputs.extend(input);
    }

    fn introduce_new_runner(&mut self, now: Now) {
        self.inputs.clear();
        self.id_offset = self.highest_id;
        self.askers.forget_runner();
        self.voice.forget_runner();
        self.recordings.forget_runner();
        self.device.withdraw_all();
        self.inputs.extend(self.cloud.cloud_time_ms(now.boot_ms).map(Input::CloudTime));
        if self.cloud.is_connected() {
            self.inputs.push(Input::CloudConnected);
        }
        if self.device.is_connected() {
            self.inputs.push(Input::DeviceConnected);
        } else if self.device.last_error().is_some() {
            self.inputs.push(Input::DeviceDisconnected);
        }
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Withdraw(CallId(id)) => self.device.withdraw(id + self.id_offset),
            Output::Call(call) => {
                let id = call.id.0 + self.id_offset;
                self.highest_id = self.highest_id.max(id);
                self.device.call(id, &call.args, call.is_stop);
            }
            Output::Commit(batch) => self.stored.commit(batch, &mut self.inputs),
            Output::Upstream(message) => self.cloud.send(message.text, message.fingerprint),
            Output::HandOverReceipt { ticket, receipt } => {
                if let Some(Asker::Receipt(answer)) = self.askers.take(ticket) {
                    let _ = answer.send(*receipt);
                }
            }
            Output::Description { ticket, context, .. } => {
                if let Some(Asker::Context(answer)) = self.askers.take(ticket) {
                    let _ = answer.send(*context);
                }
            }
            // The voice has taken these.
            Output::ReplyReceipt { .. } => {}
            Output::Announce(json) => {
                self.observer.iter().for_each(|observer| observer.event(&json))
            }
        }
    }

    fn pass_speech_on(&mut self) {
        for speech in self.voice.take_speech() {
            match speech {
                Speech::Outcome(ticket, outcome) => {
                    if let Some(Asker::Outcome(answer)) = self.askers.take(ticket) {
                        let _ = answer.send(outcome);
                    }
                }
                Speech::Unprompted(speech) => {
                    if !self.observer.as_ref().is_some_and(|observer| observer.speak(&speech)) {
                        self.voice.speak(&speech.say);
                    }
                }
            }
        }
    }

    fn tell_embedder(&mut self, now: Now) {
        for answer in mem::take(&mut self.status_askers) {
            let _ = answer.send(self.status());
        }
        let runner = &self.stored.runner;
        let Some(observer) = &self.observer else { return };
        let summary = Summary {
            cloud_connected: self.cloud.is_connected(),
            device_connected: self.device.is_connected(),
            busy: runner.is_busy()
                || runner.has_events_to_pass_on()
                || self.probing.is_running()
                || self.voice.is_busy(),
            workflows: runner.unfinished(),
        };
        if self.summary.replace(summary) != Some(summary) {
            observer.changed(summary);
        }
        let deadline = if summary.busy { None } else { self.deadline() };
        if let Some(at) = deadline.filter(|at| self.told_deadline != Some(*at)) {
            observer.wake_in(Duration::from_millis(at.saturating_sub(now.boot_ms)));
        }
        self.told_deadline = deadline;
    }

    fn status(&self) -> Status {
        let health = |up, error: Option<&str>| Health { up, last_error: error.map(str::to_owned) };
        let overview = self.stored.runner.overview();
        Status {
            device_id: self.device_id.clone(),
            bridge_version: env!("CARGO_PKG_VERSION"),
            cloud: health(self.cloud.is_connected(), self.cloud.last_error()),
            device: health(self.device.is_connected(), self.device.last_error()),
            storage: self.stored.health(overview.storage_error.is_some()),
            overview,
        }
    }
}
