//! Probes that share the runner's connection to DeviceAgent, one at a time.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::device::{DeviceLink, Heard};
use crate::dialect::DeviceMessage;
use crate::probe::{Brief, Interruption, Probe, ProbeReport, Trial};
use crate::runner::{CloudIntentWorkflowRunner, FIRST_CALL_ID};

pub struct Probing {
    brief: Brief,
    running: Option<Running>,
    waiting: VecDeque<(Option<Trial>, oneshot::Sender<ProbeReport>)>,
}

struct Running {
    probe: Probe,
    asker: oneshot::Sender<ProbeReport>,
    was_interrupted: bool,
}

impl Probing {
    pub fn new(brief: Brief) -> Self {
        Self { brief, running: None, waiting: VecDeque::new() }
    }

    pub fn ask(&mut self, trial: Option<Trial>, asker: oneshot::Sender<ProbeReport>) {
        self.waiting.push_back((trial, asker));
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn hear(&self, heard: Heard) {
        if let Some(running) = &self.running {
            running.probe.hear(heard);
        }
    }

    /// For what the runner hears too.
    pub fn overhear(&self, message: &DeviceMessage) {
        if self.running.is_some() {
            self.hear(Heard::Message(message.clone()));
        }
    }

    pub fn note_new_connection(&self) {
        if let Some(running) = &self.running {
            running.probe.interrupt(Interruption::Disconnected);
        }
    }

    /// A workflow comes first. So does a stop, which must not be followed by a probe's move.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        device: &mut DeviceLink,
        runner: &CloudIntentWorkflowRunner,
    ) {
        let has_work = runner.unfinished() > 0;
        loop {
            if self.running.is_none()
                && let Some((trial, asker)) = self.waiting.pop_front()
            {
                let brief = Brief {
                    known_echo: runner.has_seen_echo(),
                    mode: runner.mode(),
                    disabled: runner.disabled(),
                    ..self.brief.clone()
                };
                self.running = Some(Running {
                    probe: Probe::start(brief, trial),
                    asker,
                    was_interrupted: false,
                });
            }
            let Some(running) = &mut self.running else { return };
            if !running.was_interrupted && (has_work || running.asker.poll_closed(cx).is_ready()) {
                running.was_interrupted = true;
                let why = if has_work { Interruption::Workflow } else { Interruption::Operator };
                running.probe.give_way(why, device);
                // An active probe that waits its turn was confirmed before this came.
                self.waiting.retain(|(trial, _)| trial.is_none());
            }
            let Poll::Ready(report) = running.probe.poll(cx, device) else { return };
            self.brief.first_call_id = running.probe.last_call_id() % (FIRST_CALL_ID / 2);
            if let Some(done) = self.running.take() {
                let _ = done.asker.send(report);
            }
        }
    }
}
