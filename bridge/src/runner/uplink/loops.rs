//! A cloud may answer each message of the bridge's with something that the bridge would answer in
//! turn. Each round is a billed call, so receipts that may be part of such a loop are rationed.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contract::{ReasonCode, Receipt, ReceiptStatus};
use crate::digest::digest;
use crate::time::BootMs;

const A_MINUTE: usize = 5;
const MINUTE_MS: u64 = 60_000;
const REMEMBERED_RECEIPTS: usize = 16;

/// For one connection.
#[derive(Default, Serialize, Deserialize)]
pub struct LoopGuard {
    /// Digests of the latest receipts that changed nothing.
    recent: VecDeque<u64>,
    rationed_at: VecDeque<BootMs>,
}

impl LoopGuard {
    pub fn allows(&mut self, receipt: &Receipt, now: BootMs) -> bool {
        let is_anonymous = receipt.request_id.is_none() && receipt.cloud_workflow_id.is_none();
        let changed_nothing = receipt.status != ReceiptStatus::Accepted
            && (receipt.request_id.is_none()
                || receipt.reason_code == Some(ReasonCode::INVALID_MESSAGE));
        let may_loop = is_anonymous || (changed_nothing && self.is_repeat(receipt));
        if !may_loop {
            return true;
        }
        self.rationed_at.retain(|at| now < *at + MINUTE_MS);
        let has_room = self.rationed_at.len() < A_MINUTE;
        self.rationed_at.extend(has_room.then_some(now));
        has_room
    }

    fn is_repeat(&mut self, receipt: &Receipt) -> bool {
        let same = digest(&json!([receipt.request_id, receipt.cloud_workflow_id, receipt.detail]));
        let is_repeat = self.recent.contains(&same);
        if !is_repeat {
            self.recent.truncate(REMEMBERED_RECEIPTS - 1);
            self.recent.push_front(same);
        }
        is_repeat
    }
}
