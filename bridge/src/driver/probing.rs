//! Probes that share the runner's connection to DeviceAgent.

use tokio::sync::oneshot;

use crate::catalog::Catalog;
use crate::contract::DeviceLine;
use crate::device::{DeviceLink, Probe, ProbeReport};
use crate::runner::FIRST_CALL_ID;

pub struct Probing {
    patience_ms: u64,
    next_id: u64,
    /// With its deadline. All who ask while it runs share it.
    running: Option<(Probe, u64)>,
    askers: Vec<oneshot::Sender<ProbeReport>>,
}

impl Probing {
    pub fn new(patience_ms: u64) -> Self {
        Self { patience_ms, next_id: 0, running: None, askers: Vec::new() }
    }

    pub fn ask(
        &mut self,
        asker: oneshot::Sender<ProbeReport>,
        device: &mut DeviceLink,
        now_ms: u64,
    ) {
        self.askers.push(asker);
        if self.running.is_none() {
            let probe = Probe::new(1 + self.next_id);
            self.next_id = (self.next_id + Probe::CALLS as u64) % (FIRST_CALL_ID / 2);
            probe.calls().for_each(|(id, args)| device.call(id, args, false));
            let patience_ms = if device.is_connected() { self.patience_ms } else { 0 };
            self.running = Some((probe, now_ms + patience_ms));
        }
    }

    pub fn hear(&mut self, line: DeviceLine) {
        if let Some((probe, _)) = &mut self.running {
            probe.hear(line);
        }
    }

    pub fn report_if_done(&mut self, catalog: &Catalog, now_ms: u64) {
        let done = self.running.take_if(|(probe, until)| probe.is_answered() || now_ms >= *until);
        if let Some((probe, _)) = done {
            let report = probe.report(catalog);
            for asker in self.askers.drain(..) {
                let _ = asker.send(report.clone());
            }
        }
    }

    pub fn deadline(&self) -> Option<u64> {
        self.running.as_ref().map(|(_, until)| *until)
    }
}
