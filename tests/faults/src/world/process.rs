//! The bridge's process: gives the runner its turns, and may die between any two inputs or outputs.

use std::collections::VecDeque;

use a1_bridge::DeviceMessage;
use a1_bridge::recording::Recorder;
use a1_bridge::runner::{Boot, CloudIntentWorkflowRunner, Config, Input, Now, Output, Turn};
use a1_bridge::store::{Batch, StoreError};
use a1_sim::Happening;

use super::{Arrival, Due, EPOCH_MS, World};
use crate::oracle::{Checked, Invariant, Violation};

pub struct Process {
    pub runner: CloudIntentWorkflowRunner,
    recorder: Option<Recorder>,
    inbox: VecDeque<Arrival>,
    commit: Option<Batch>,
    /// The connections that it believes to be open.
    cloud_link: Option<u64>,
    device_link: Option<u64>,
    asleep_until: Option<u64>,
}

impl Process {
    pub fn hear(&mut self, input: Arrival) {
        self.inbox.push_back(input);
    }

    /// On the boot clock.
    pub fn deadline(&self) -> Option<u64> {
        self.runner.deadline().filter(|_| self.asleep_until.is_none())
    }
}

pub struct Recordings {
    pub buffer_bytes: usize,
    pub every_turns: u64,
    pub turns: u64,
    pub saved: Vec<String>,
}

impl Recordings {
    pub fn save(&mut self, process: &Process) {
        let Some(recorder) = &process.recorder else { return };
        let mut file = Vec::new();
        recorder.recording(&process.runner, None, 0).write_to(&mut file).expect("it is in memory");
        self.saved.push(String::from_utf8(file).expect("a recording is text"));
    }
}

/// Why a turn ended early.
enum Cut {
    Crash { power_loss: bool, down_ms: u64 },
    Broken(Violation),
}

impl From<Violation> for Cut {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}

impl World<'_> {
    fn clocks(&self) -> Now {
        Now { boot_ms: self.now - self.booted_at, wall_ms: self.robot.wall_ms() }
    }

    pub(super) fn start(&mut self) -> Checked {
        self.note(|| "bridge   starts".to_owned());
        let boot = Boot {
            boot_id: self.boots.to_string(),
            nonce: self.rng.u64(..),
            state_lost: false,
            store_is_behind: self.store_is_behind,
        };
        self.oracle.started(self.mode, self.store_is_behind);
        self.oracle.has_heard_echo = self.disk.knows_of_echo();
        let (config, now) =
            (Config { mode: self.mode, ..self.scenario.config.clone() }, self.clocks());
        let opened = CloudIntentWorkflowRunner::open(
            config,
            self.scenario.catalog(),
            boot,
            now,
            &self.disk.visible,
        );
        let runner = opened.or_else(|error| {
            Invariant::Durable.broken("the store does not open", error.to_string())
        })?;
        self.process = Some(Process {
            runner,
            recorder: self.recordings.as_ref().map(|it| Recorder::with_size(it.buffer_bytes)),
            inbox: VecDeque::new(),
            commit: None,
            cloud_link: None,
            device_link: None,
            asleep_until: None,
        });
        for input in [Arrival::ConnectDevice, Arrival::ConnectCloud] {
            let at = self.soon();
            self.plan(at, Due::ToBridge(input));
        }
        Ok(())
    }

    pub(super) fn suspend(&mut self, for_ms: u64) {
        let Some(process) = &mut self.process else { return };
        process.asleep_until = Some(self.now + for_ms);
        self.plan(self.now + for_ms, Due::Wake);
        self.fault("suspends");
    }

    pub(super) fn turn(&mut self) -> Checked {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        let has_woken = process.asleep_until.take_if(|until| *until <= self.now).is_some();
        let is_due = process.deadline().is_some_and(|it| it <= self.clocks().boot_ms);
        let mut outcome = Ok(());
        if process.asleep_until.is_none() && (is_due || !process.inbox.is_empty()) {
            // After a suspend, the timer may fire before what has queued up is read.
            if has_woken && self.rng.bool() {
                outcome = self.act(&mut process, Vec::new());
            }
            outcome = outcome.and_then(|()| {
                let inputs = self.listen(&mut process)?;
                self.act(&mut process, inputs)
            });
        }
        match outcome {
            Ok(()) => self.process = Some(process),
            Err(Cut::Crash { power_loss, down_ms }) => self.crash(process, power_loss, down_ms)?,
            Err(Cut::Broken(violation)) => return Err(violation),
        }
        Ok(())
    }

    /// A point at which the process may die.
    fn point(&mut self) -> Result<(), Cut> {
        match &mut self.fuse {
            Some((0, power_loss, down_ms)) => {
                return Err(Cut::Crash { power_loss: *power_loss, down_ms: *down_ms });
            }
            Some((points, ..)) => *points -= 1,
            None => {}
        }
        Ok(())
    }

    fn listen(&mut self, process: &mut Process) -> Result<Vec<Input>, Cut> {
        let mut inputs = Vec::new();
        while let Some(arrival) = process.inbox.pop_front() {
            self.point()?;
            self.take(process, arrival, &mut inputs)?;
        }
        Ok(inputs)
    }

    fn take(
        &mut self,
        process: &mut Process,
        arrival: Arrival,
        inputs: &mut Vec<Input>,
    ) -> Checked {
        match arrival {
            Arrival::ConnectCloud if self.cloud.link.is_none() => {
                inputs.push(Input::CloudDisconnected);
                process.cloud_link = (self.now >= self.cloud.away_until).then_some(self.planned);
                self.cloud.link = process.cloud_link;
                match process.cloud_link {
                    Some(_) => {
                        let date = (EPOCH_MS + self.now) / 1000 * 1000;
                        inputs.extend(self.scenario.tells_time.then_some(Input::CloudTime(date)));
                        inputs.push(Input::CloudConnected);
                    }
                    None => self.plan(self.cloud.away_until, Due::ToBridge(Arrival::ConnectCloud)),
                }
                self.planned += 1;
            }
            Arrival::ConnectDevice if process.device_link.is_none() => {
                if self.now < self.device_away_until {
                    inputs.push(Input::DeviceDisconnected);
                    self.plan(self.device_away_until, Due::ToBridge(Arrival::ConnectDevice));
                    return Ok(());
                }
                self.note(|| "bridge   connects to DeviceAgent".to_owned());
                (process.device_link, self.device_link) = (Some(self.planned), Some(self.planned));
                self.planned += 1;
                inputs.push(Input::DeviceConnected);
                self.robot.connect();
                self.hear_robot()?;
            }
            Arrival::DeviceGone(link) if process.device_link == Some(link) => {
                self.fault("device links dropped");
                process.device_link = None;
                inputs.push(Input::DeviceDisconnected);
                let at = self.now + self.lateness() / 4;
                self.plan(at, Due::ToBridge(Arrival::ConnectDevice));
            }
            Arrival::Command(link, command) if process.cloud_link == Some(link) => {
                self.note(|| format!("bridge   gets r{command}"));
                self.oracle.delivered(command);
                inputs.push(Input::CloudText(self.cloud.texts[&command].to_string()));
            }
            Arrival::Ack(link, fingerprint) if process.cloud_link == Some(link) => {
                inputs.push(Input::Acks(vec![fingerprint]));
            }
            Arrival::Line(link, line) if process.device_link == Some(link) => {
                self.note(|| match &*line {
                    DeviceMessage::Event(event) => {
                        format!("bridge   hears {:.200}", event.to_string())
                    }
                    DeviceMessage::Reply { id, body } => {
                        format!("bridge   hears {} {:.160}", id % 1000, body.to_string())
                    }
                    DeviceMessage::Context(_) => "bridge   hears a context".to_owned(),
                });
                self.oracle.has_had_context |= match &*line {
                    DeviceMessage::Reply { body, .. } => body["ok"].get("battery").is_some(),
                    other => matches!(other, DeviceMessage::Context(_)),
                };
                self.oracle.has_heard_echo |= matches!(&*line, DeviceMessage::Event(event) if event["request_id"].is_string());
                inputs.push(Input::Device(*line));
            }
            Arrival::CommitIsWritten
                if self.now >= self.disk_fails_until && process.commit.is_some() =>
            {
                self.note(|| "disk     has written, and syncs".to_owned());
                self.disk.awaiting_sync.clone_from(&process.commit);
                inputs.push(Input::Written);
                self.strike_before_sync();
            }
            Arrival::CommitEnds => inputs.extend(self.end_commit(process)),
            _ => {}
        }
        Ok(())
    }

    /// A sync is over too soon for the script's faults to meet it often.
    fn strike_before_sync(&mut self) {
        match self.rng.u32(..if self.is_healed { 1 } else { 12 }) {
            1 | 2 => self.fuse = Some((self.rng.u32(..8), true, 1_000)),
            3 => self.fuse = Some((self.rng.u32(..8), false, 100)),
            4 => self.disk_fails_until = self.now + 50,
            5 => {
                (self.disk_fails_until, self.fuse) =
                    (self.now + 50, Some((self.rng.u32(4..16), false, 100)))
            }
            _ => {}
        }
    }

    fn end_commit(&mut self, process: &mut Process) -> Option<Input> {
        let batch = process.commit.take()?;
        // A record whose sync fails stays in the journal, unless the kernel or a checkpoint drops it.
        let stays = self.now < self.disk_fails_until
            && self.disk.awaiting_sync.is_some()
            && self.rng.bool();
        self.disk.awaiting_sync.take_if(|_| !stays);
        let outcome = if self.now < self.disk_fails_until {
            self.fault("commits failed");
            self.oracle.commit_failed();
            Err(StoreError::Unavailable("the disk is full".to_owned()))
        } else {
            self.note(|| format!("disk     commits, sync {}", batch.sync));
            self.oracle.commit_written(batch.sync);
            self.disk.write(batch);
            Ok(())
        };
        self.store_is_behind = outcome.is_err();
        Some(Input::Committed(outcome))
    }

    fn give_turn(&mut self, process: &mut Process, inputs: Vec<Input>) -> Vec<Output> {
        let (turn, storage) = (Turn::new(self.clocks(), inputs), &self.disk.visible);
        let (Some(recorder), Some(recordings)) = (&mut process.recorder, &mut self.recordings)
        else {
            return process.runner.turn(turn, storage);
        };
        let outputs = recorder.turn(&mut process.runner, turn, storage);
        recorder.tidy(&process.runner);
        recordings.turns += 1;
        if recordings.turns.is_multiple_of(recordings.every_turns) {
            recordings.save(process);
        }
        outputs
    }

    fn act(&mut self, process: &mut Process, inputs: Vec<Input>) -> Result<(), Cut> {
        self.point()?;
        for output in self.give_turn(process, inputs) {
            match output {
                Output::Withdraw(id) => self.withdraw(id),
                Output::Call(call) => {
                    self.send_call(process.device_link.unwrap_or(u64::MAX), call)?
                }
                Output::Commit(batch) => {
                    self.oracle.commit_begun();
                    let mut at = self.soon().max(self.disk_stalls_until);
                    if batch.tells_of_write {
                        self.plan(at, Due::ToBridge(Arrival::CommitIsWritten));
                        at += self.rng.u64(..60);
                    }
                    process.commit = Some(batch);
                    self.plan(at, Due::ToBridge(Arrival::CommitEnds));
                }
                Output::Upstream(message) => {
                    self.send_upstream(process.cloud_link.unwrap_or(u64::MAX), message)?;
                }
                Output::Announce(text) => self.announce(&text)?,
                Output::HandOverReceipt { .. }
                | Output::ReplyReceipt { .. }
                | Output::Description { .. } => {}
            }
            self.point()?;
        }
        if process.commit.is_none() {
            self.oracle.disk_is_idle();
        }
        match process.runner.damage() {
            Some(cause) => Ok(Invariant::Durable.broken("a record is damaged", cause.to_owned())?),
            None => Ok(()),
        }
    }

    fn crash(&mut self, process: Process, power_loss: bool, down_ms: u64) -> Checked {
        self.fault(if power_loss { "power cuts" } else { "crashes" });
        self.recordings.iter_mut().for_each(|recordings| recordings.save(&process));
        if let Some(batch) = self.disk.awaiting_sync.take() {
            self.fault(if power_loss {
                "power cuts before a sync"
            } else {
                "crashes before a sync"
            });
            // After a mere crash, the next start syncs it.
            self.disk.write(Batch { sync: !power_loss, ..batch });
        } else if let Some(batch) = process.commit {
            if self.now >= self.disk_fails_until && self.rng.bool() {
                self.fault("commits in flight written");
                self.disk.write(batch);
            } else {
                self.fault("commits in flight not written");
            }
        }
        if self.store_is_behind {
            self.fault("crashes on a full disk");
        }
        self.oracle.crashed(power_loss);
        self.close_device_link()?;
        if power_loss {
            if self.disk.lose_power(&mut self.rng) {
                self.fault("unsynced commits undone");
            }
            self.inject(Happening::RestartAgent {})?;
            (self.boots, self.booted_at) = (self.boots + 1, self.now + down_ms / 2);
        }
        self.agenda.retain(|_, due| !matches!(due, Due::ToBridge(_)));
        (self.fuse, self.cloud.link) = (None, None);
        self.plan(self.now + down_ms, Due::Start);
        if power_loss || self.store_is_behind {
            let wait_ms = self.rng.u64(..8_000);
            self.plan(self.now + down_ms + wait_ms, Due::ResumeAll);
        }
        Ok(())
    }
}
