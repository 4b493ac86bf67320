//! A cloud that repeats each command until its receipt, and acknowledges each event.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use a1_bridge::runner::Outgoing;

use super::{Arrival, Due, EPOCH_MS, World};
use crate::command::Command;
use crate::oracle::{Checked, Receipt};

const RESEND_MS: u64 = 4_000;

#[derive(Default)]
pub struct Cloud {
    pub link: Option<u64>,
    pub away_until: u64,
    pub texts: BTreeMap<usize, Rc<str>>,
    unanswered: BTreeSet<usize>,
    last_issued_at: u64,
}

impl Cloud {
    pub fn unanswered(&self) -> Option<usize> {
        self.unanswered.first().copied()
    }
}

impl World<'_> {
    pub(super) fn issue(&mut self, command: &Command) {
        self.cloud.last_issued_at = (self.cloud.last_issued_at + 1).max(EPOCH_MS + self.now);
        let text = command.to_json(self.cloud.last_issued_at);
        self.note(|| format!("cloud    issues {text}"));
        self.oracle.issued(command);
        self.cloud.texts.insert(command.number, text.into());
        self.cloud.unanswered.insert(command.number);
        self.resend(command.number);
    }

    pub(super) fn resend(&mut self, command: usize) {
        if self.cloud.unanswered.contains(&command) {
            self.send_command(command);
            self.plan(self.now + RESEND_MS, Due::Resend(command));
        }
    }

    pub(super) fn send_command(&mut self, command: usize) {
        if let Some(link) = self.cloud.link.filter(|_| self.cloud.texts.contains_key(&command)) {
            self.cross_cloud_link(Due::ToBridge(Arrival::Command(link, command)));
        }
    }

    pub(super) fn send_upstream(&mut self, link: u64, message: Outgoing) -> Checked {
        if message.fingerprint.is_some() {
            self.announce(&message.text)?;
        } else if let Some(receipt) = Receipt::parse(&message.text) {
            self.note(|| format!("bridge   {receipt:?}"));
            self.oracle.receipt(&receipt)?;
        } else {
            return Ok(());
        }
        self.cross_cloud_link(Due::ToCloud(link, Rc::new(message)));
        Ok(())
    }

    pub(super) fn announce(&mut self, text: &str) -> Checked {
        let Some(event) = self.oracle.first_sight(text)? else { return Ok(()) };
        self.note(|| format!("bridge   reports {event}"));
        self.oracle.event(&event)
    }

    pub(super) fn reach_cloud(&mut self, link: u64, message: &Outgoing) {
        if self.cloud.link != Some(link) {
            return;
        }
        if let Some(fingerprint) = &message.fingerprint {
            self.oracle.reached_cloud(fingerprint);
            self.cross_cloud_link(Due::ToBridge(Arrival::Ack(link, fingerprint.clone())));
        } else if let Some(command) = Receipt::parse(&message.text).and_then(|it| it.command()) {
            self.cloud.unanswered.remove(&command);
        }
    }

    pub(super) fn drop_cloud(&mut self, for_ms: u64) {
        self.fault("cloud links dropped");
        (self.cloud.link, self.cloud.away_until) = (None, self.now + for_ms);
        self.plan(self.now, Due::ToBridge(Arrival::ConnectCloud));
    }

    /// Messages of one instant share their delay, so that the bridge gets several in one turn.
    fn cross_cloud_link(&mut self, message: Due) {
        let at = self.now + 1 + self.now % 17;
        self.transmit(self.scenario.cloud_noise, at, message);
    }
}
