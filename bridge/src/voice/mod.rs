//! Spoken turns. It is pure, like the runner, and stands in front of it: the runner gets a reply's
//! commands, and never an utterance, so none can reach the store, the log or a recording.

mod outcome;
mod reply;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use serde_json::{Value, json};

pub use outcome::{TurnOutcome, TurnStatus, Utterance};
use reply::{ReadReply, policy_of};

use crate::catalog::Catalog;
use crate::contract::{Receipt, SpeakerContext, SpokenTurn, Upstream, VoiceContext};
use crate::recording::Recorder;
use crate::runner::{CloudIntentWorkflowRunner, Config, Input, Outgoing, Output, Turn, Validity};
use crate::store::Storage;

const REMEMBERED: usize = 16;
/// No caller's ticket is this large.
const OWN_TICKET: u64 = u64::MAX;

/// Something for the voice agent.
#[derive(Debug)]
pub enum Speech {
    /// The end of the turn that was begun with this ticket.
    Outcome(u64, TurnOutcome),
    /// The cloud spoke first. If nobody listens, give it to [`Voice::speak`].
    Unprompted(TurnOutcome),
}

/// One robot's conversation.
pub struct Voice {
    catalog: Arc<Catalog>,
    timeout_ms: u64,
    requires_policy: bool,
    nonce: u64,
    ids_made: u64,
    replies_read: u64,
    is_linked: bool,
    /// What it has yet to take in.
    heard: Vec<(u64, Utterance)>,
    inputs: Vec<Input>,
    open: Option<OpenTurn>,
    replies: Vec<AwaitingReceipts>,
    /// The speakers of the latest turns, by id: a late stop is still theirs.
    speakers: VecDeque<(String, Option<SpeakerContext>)>,
    said_first: VecDeque<String>,
    session_state: Option<Value>,
    speech: Vec<Speech>,
}

/// The one turn that a reply may still answer.
struct OpenTurn {
    ticket: u64,
    id: String,
    deadline_ms: u64,
    stage: Stage,
}

enum Stage {
    AwaitsContext(Utterance),
    /// Nothing goes ahead of `hello`.
    AwaitsHello(Box<SpokenTurn>, u64),
    /// With the number of stops that the runner had seen.
    Sent(u64),
}

/// A reply whose commands are with the runner.
struct AwaitingReceipts {
    /// Absent if the cloud spoke first.
    ticket: Option<u64>,
    outcome: TurnOutcome,
    reply: u64,
    receipts: Vec<Option<Receipt>>,
}

impl Voice {
    /// `nonce` is random, so that no turn's id is ever used twice.
    pub fn new(config: &Config, catalog: Arc<Catalog>, nonce: u64) -> Self {
        Self {
            catalog,
            timeout_ms: config.turn_timeout_ms,
            requires_policy: config.require_speaker_policy,
            nonce,
            ids_made: 0,
            replies_read: 0,
            is_linked: false,
            heard: Vec::new(),
            inputs: Vec::new(),
            open: None,
            replies: Vec::new(),
            speakers: VecDeque::new(),
            said_first: VecDeque::new(),
            session_state: None,
            speech: Vec::new(),
        }
    }

    /// Begins a turn at the next [`Self::turn`]. `ticket` is unique among the runner's tickets too.
    pub fn hear(&mut self, ticket: u64, utterance: Utterance) {
        self.heard.push((ticket, utterance));
    }

    /// Has DeviceAgent say it, as a workflow of one step, at the next [`Self::turn`].
    pub fn speak(&mut self, text: &str) {
        if !text.trim().is_empty() {
            let plan = json!({
                "cloud_workflow_id": self.new_id("say_"),
                "speaker_policy": policy_of(None, false),
                "device_task_requests": [{"cloud_step_id": "say", "capability": "speak", "params": {"text": text}}],
            });
            self.inputs.push(Input::HandOver { ticket: OWN_TICKET, text: plan.to_string() });
        }
    }

    /// The runner's turn, with replies taken out of its inputs and turns added to its outputs.
    pub fn turn(
        &mut self,
        runner: &mut CloudIntentWorkflowRunner,
        recorder: Option<&mut Recorder>,
        turn: Turn,
        storage: &dyn Storage,
    ) -> Vec<Output> {
        let now_ms = turn.now.boot_ms;
        // A `configure` may have changed the failure texts.
        self.catalog.clone_from(runner.catalog());
        if self.open.as_ref().is_some_and(|open| open.deadline_ms <= now_ms) {
            self.end_open_turn(TurnStatus::Timeout);
        }
        // A newer turn outranks a reply that came at the same moment.
        if self.heard.iter().any(|(_, utterance)| utterance.is_fit()) {
            self.end_open_turn(TurnStatus::Superseded);
        }
        turn.inputs.into_iter().for_each(|input| self.take_input(input));
        for (ticket, utterance) in mem::take(&mut self.heard) {
            self.begin(ticket, utterance, now_ms);
        }
        let turn = Turn { inputs: mem::take(&mut self.inputs), ..turn };
        let mut outputs = match recorder {
            Some(recorder) => recorder.turn(runner, turn, storage),
            None => runner.turn(turn, storage),
        };
        outputs = outputs.into_iter().filter_map(|output| self.take_output(output)).collect();
        if runner.has_said_hello() {
            outputs.extend(self.send_open_turn(now_ms));
        }
        self.finish_replies();
        outputs
    }

    /// What the last turn has brought.
    pub fn take_speech(&mut self) -> Vec<Speech> {
        mem::take(&mut self.speech)
    }

    /// When the next turn is needed even if nothing happens.
    pub fn deadline(&self) -> Option<u64> {
        let has_work = !self.inputs.is_empty() || !self.heard.is_empty();
        has_work.then_some(0).or(self.open.as_ref().map(|open| open.deadline_ms))
    }

    /// Someone waits for an answer.
    pub fn is_busy(&self) -> bool {
        self.open.is_some() || !self.replies.is_empty()
    }

    /// The runner was replaced, and will answer nothing that it was asked.
    pub fn forget_runner(&mut self) {
        self.end_open_turn(TurnStatus::Timeout);
        for reply in mem::take(&mut self.replies) {
            if let Some(ticket) = reply.ticket {
                self.end(ticket, reply.outcome.turn_id, TurnStatus::Timeout);
            }
        }
    }

    fn begin(&mut self, ticket: u64, utterance: Utterance, now_ms: u64) {
        if !utterance.is_fit() {
            return self.end(ticket, None, TurnStatus::Rejected);
        }
        if !self.is_linked {
            return self.end(ticket, None, TurnStatus::Offline);
        }
        self.end_open_turn(TurnStatus::Superseded);
        let id = self.new_id("t");
        self.speakers.truncate(REMEMBERED - 1);
        self.speakers.push_front((id.clone(), utterance.speaker_context.clone()));
        self.inputs.push(Input::Describe { ticket });
        let (deadline_ms, stage) = (now_ms + self.timeout_ms, Stage::AwaitsContext(utterance));
        self.open = Some(OpenTurn { ticket, id, deadline_ms, stage });
    }

    fn take_input(&mut self, input: Input) {
        match &input {
            Input::CloudText(text) if let Some(reply) = ReadReply::of(text) => {
                return self.take_reply(&reply);
            }
            Input::CloudConnected | Input::CloudDisconnected => {
                self.is_linked = matches!(input, Input::CloudConnected);
                self.end_open_turn(TurnStatus::Offline);
            }
            _ => {}
        }
        self.inputs.push(input);
    }

    fn take_reply(&mut self, reply: &ReadReply) {
        let number = self.new_number();
        let Some(turn_id) = reply.turn_id() else {
            let is_new = self.is_new_speech(reply.request_id());
            let commands = reply.commands(None, !is_new);
            if is_new {
                self.await_receipts(None, reply, number, commands.len());
            }
            let validity = if is_new { Validity::Always } else { Validity::Late };
            return self.inputs.push(Input::Reply { number, commands, validity });
        };
        let is_answered =
            |open: &mut OpenTurn| open.id == turn_id && matches!(open.stage, Stage::Sent(_));
        let (mut validity, mut ticket) = (Validity::Late, None);
        match self.open.take_if(is_answered) {
            Some(open) if reply.is_too_large => {
                self.end(open.ticket, Some(open.id), TurnStatus::Rejected)
            }
            Some(OpenTurn { ticket: caller, stage: Stage::Sent(stops_seen), .. }) => {
                (validity, ticket) = (Validity::UnlessStopped { stops_seen }, Some(caller));
            }
            _ => {}
        }
        let speaker =
            self.speakers.iter().find(|(id, _)| *id == turn_id).and_then(|(_, it)| it.as_ref());
        let commands =
            reply.commands(Some(&policy_of(speaker, self.requires_policy)), ticket.is_none());
        if ticket.is_some() {
            self.await_receipts(ticket, reply, number, commands.len());
        }
        self.inputs.push(Input::Reply { number, commands, validity });
    }

    fn is_new_speech(&mut self, request_id: Option<String>) -> bool {
        let Some(id) = request_id else { return true };
        let is_new = !self.said_first.contains(&id);
        if is_new {
            self.said_first.truncate(REMEMBERED - 1);
            self.said_first.push_front(id);
        }
        is_new
    }

    fn await_receipts(
        &mut self,
        ticket: Option<u64>,
        reply: &ReadReply,
        number: u64,
        commands: usize,
    ) {
        self.session_state = reply.session_state().or(self.session_state.take());
        let outcome = TurnOutcome {
            turn_id: reply.turn_id(),
            status: TurnStatus::Answered,
            say: reply.say(),
            expect_reply: reply.expects_reply(),
            receipts: Vec::new(),
        };
        self.replies.push(AwaitingReceipts {
            ticket,
            outcome,
            reply: number,
            receipts: vec![None; commands],
        });
    }

    /// Gives back what is not for the voice.
    fn take_output(&mut self, output: Output) -> Option<Output> {
        match output {
            Output::ReplyReceipt { reply, place, receipt } => {
                let awaiting = self.replies.iter_mut().find(|it| it.reply == reply)?;
                awaiting.receipts[place] = Some(*receipt);
                None
            }
            Output::Description { ticket, context, stops_seen }
                if self.open.as_ref().is_some_and(|open| open.ticket == ticket) =>
            {
                self.note_context(*context, stops_seen);
                None
            }
            other => Some(other),
        }
    }

    fn note_context(&mut self, voice_context: VoiceContext, stops_seen: u64) {
        let Some(OpenTurn { id, stage, .. }) = &mut self.open else { return };
        let Stage::AwaitsContext(said) = stage else { return };
        let Utterance { utterance, speaker_context } = mem::take(said);
        let turn = SpokenTurn {
            turn_id: id.clone(),
            utterance,
            speaker_context,
            voice_context,
            ..SpokenTurn::default()
        };
        *stage = Stage::AwaitsHello(Box::new(turn), stops_seen);
    }

    fn send_open_turn(&mut self, now_ms: u64) -> Option<Output> {
        let open = self.open.as_mut()?;
        let Stage::AwaitsHello(turn, stops_seen) = &mut open.stage else { return None };
        turn.session_state.clone_from(&self.session_state);
        turn.timeout_ms = Some(open.deadline_ms - now_ms);
        let text = Upstream::Turn(mem::take(turn)).to_json();
        open.stage = Stage::Sent(*stops_seen);
        Some(Output::Upstream(Outgoing { text, fingerprint: None }))
    }

    fn finish_replies(&mut self) {
        let is_complete = |reply: &mut AwaitingReceipts| reply.receipts.iter().all(Option::is_some);
        for reply in self.replies.extract_if(.., is_complete) {
            let receipts = reply.receipts.into_iter().flatten().collect();
            let outcome = reply.outcome.with_receipts(receipts, &self.catalog);
            match reply.ticket {
                Some(ticket) => self.speech.push(Speech::Outcome(ticket, outcome)),
                None if outcome.say.is_empty() => {}
                None => self.speech.push(Speech::Unprompted(outcome)),
            }
        }
    }

    fn end_open_turn(&mut self, status: TurnStatus) {
        if let Some(open) = self.open.take() {
            self.end(open.ticket, Some(open.id), status);
        }
    }

    fn end(&mut self, ticket: u64, turn_id: Option<String>, status: TurnStatus) {
        self.speech
            .push(Speech::Outcome(ticket, TurnOutcome::unanswered(turn_id, status, &self.catalog)));
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.ids_made += 1;
        format!("{prefix}{:x}-{}", self.nonce, self.ids_made)
    }

    fn new_number(&mut self) -> u64 {
        self.replies_read += 1;
        self.replies_read
    }
}
