//! The development cloud's robots as a fleet: their configurations and recordings.

use std::sync::Arc;
use std::time::Duration;

use a1_bridge::Catalog;
use a1_bridge::contract::{RecordingPart, Upstream};
use a1_cloud::{Configuration, Download, FleetView, Member};
use anyhow::{Context, bail, ensure};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::{Cloud, Heard};

const PART_PATIENCE: Duration = Duration::from_secs(10);

impl Cloud {
    /// A robot need not have connected yet. If one of them cannot take this version, none is changed.
    pub fn configure(&self, ids: &[String], configuration: &Configuration) -> anyhow::Result<()> {
        let mut shared = self.lock();
        let stranger = Member::default();
        for id in ids {
            let member = shared.devices.get(id).map_or(&stranger, |it| &it.robot.member);
            member.check(configuration).with_context(|| id.clone())?;
        }
        ids.iter().try_for_each(|id| shared.exchange(id, |it| it.configure(configuration)))
    }

    pub fn fleet(&self) -> FleetView {
        let shared = self.lock();
        FleetView::of(shared.devices.iter().map(|(id, device)| {
            (id.as_str(), device.robot.connected_at_ms.is_some(), &device.robot.member)
        }))
    }

    /// The one that was last set for this robot.
    pub fn configuration(&self, id: &str) -> Option<Configuration> {
        self.lock().devices.get(id)?.robot.member.configuration().cloned()
    }

    /// With the vocabulary that the robot was taught.
    pub fn catalog(&self, id: Option<&str>) -> Arc<Catalog> {
        let shared = self.lock();
        match id.and_then(|id| shared.devices.get(id)) {
            Some(device) => shared.catalogs.of(&device.robot.member),
            None => shared.catalogs.provisioned().clone(),
        }
    }

    /// Without a `name`, the robot saves a new one. The record keeps nothing of it.
    pub async fn fetch_recording(
        &self,
        id: &str,
        name: Option<String>,
    ) -> anyhow::Result<Download> {
        ensure!(self.knows(id), "{id} has never connected to this console");
        let (mut download, mut heard) = (Download::new(name), self.subscribe());
        let request_id = self.exchange(id, |it| Ok(it.new_id("recording")))?;
        while let Some(question) = download.question(&request_id) {
            self.exchange(id, |it| {
                ensure!(it.robot.connected_at_ms.is_some(), "{id} is offline");
                it.outgoing.push(question);
                Ok(())
            })?;
            let part = timeout(PART_PATIENCE, next_part(&mut heard, id, &request_id)).await;
            download.add(part.ok().with_context(|| format!("{id} does not answer"))??)?;
        }
        Ok(download)
    }
}

async fn next_part(
    heard: &mut UnboundedReceiver<Heard>,
    id: &str,
    request_id: &str,
) -> anyhow::Result<RecordingPart> {
    let answers = |given: &Option<String>| given.as_deref() == Some(request_id);
    while let Some(Heard { device_id, message }) = heard.recv().await {
        match message {
            _ if device_id != id => {}
            Upstream::Recording(part) if answers(&part.request_id) => return Ok(part),
            Upstream::Receipt(receipt) if answers(&receipt.request_id) => {
                let code = receipt.reason_code.map(|code| format!("{code}: ")).unwrap_or_default();
                bail!("{id} refused. {code}{}", receipt.detail.unwrap_or_default());
            }
            _ => {}
        }
    }
    bail!("the cloud has stopped")
}
