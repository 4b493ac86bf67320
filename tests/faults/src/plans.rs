//! Random workflows, and the commands that follow them.

use fastrand::Rng;

use crate::command::{Ask, Command, Condition, Speaker, Step, Work};
use crate::generate::{chance, pick};
use crate::scenario::Cue;

pub const ROOMS: [&str; 4] = ["거실", "주방", "작은방", "안방"];

pub struct Planner<'a> {
    rng: &'a mut Rng,
    steps_made: usize,
    pub script: Vec<(u64, Cue)>,
}

impl<'a> Planner<'a> {
    pub fn new(rng: &'a mut Rng) -> Self {
        Self { rng, steps_made: 0, script: Vec::new() }
    }

    /// Adds a workflow that starts at `at`, and gives the time at which the next one starts.
    pub fn workflow(&mut self, workflow: usize, start: u64) -> u64 {
        use Speaker::*;
        let speaker = pick(self.rng, &[Cloud, Cloud, Cloud, Owner, Owner, Owner, Stranger]);
        let mut at = start;
        let mut steps = self.plan(workflow, at, speaker, &[], false);
        while chance(self.rng, 42) {
            at += self.gap();
            let speaker = if chance(self.rng, 15) { Stranger } else { speaker };
            match self.rng.u8(..12) {
                0..3 => {
                    let compensate = self.rng.bool();
                    self.issue(workflow, at, speaker, Ask::Cancel { compensate });
                }
                3..6 => {
                    self.issue(workflow, at, speaker, Ask::Pause);
                    if chance(self.rng, 85) {
                        at += self.gap();
                        self.issue(workflow, at, speaker, Ask::Resume);
                    }
                }
                6 => self.issue(workflow, at, speaker, Ask::Resume),
                7 | 8 => steps = self.plan(workflow, at, speaker, &[], true),
                9 | 10 => steps = self.plan(workflow, at, speaker, &steps, false),
                _ => {
                    let speaker = pick(self.rng, &[Barred, Barred, Owner]);
                    self.issue(workflow, at, speaker, Ask::SpeakerUpdate);
                }
            }
        }
        start + self.gap() + pick(self.rng, &[0, 0, 10_000, 30_000])
    }

    /// Races are as likely as leisurely sequences.
    fn gap(&mut self) -> u64 {
        let longest = pick(self.rng, &[20, 100, 3_000, 10_000, 10_000, 30_000]);
        self.rng.u64(1..longest)
    }

    fn issue(&mut self, workflow: usize, at: u64, speaker: Speaker, ask: Ask) {
        self.script.push((
            at,
            Cue::Issue(Command { number: 0, workflow, speaker, ask, flaw: Default::default() }),
        ));
    }

    fn plan(
        &mut self,
        workflow: usize,
        at: u64,
        speaker: Speaker,
        earlier: &[Step],
        replan: bool,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        if chance(self.rng, 8) {
            let stop =
                pick(self.rng, &[Work::StopMovement, Work::StopMovement, Work::StopCleaning]);
            steps.push(self.plain(stop));
        } else {
            for _ in 0..pick(self.rng, &[1, 1, 1, 1, 2, 2, 2, 3, 3, 5]) {
                let step = self.step(if steps.is_empty() { earlier } else { &steps });
                steps.push(step);
            }
        }
        let mut all = steps.clone();
        for step in steps.iter().filter(|it| it.work == Work::Cloud) {
            if chance(self.rng, 85) {
                let answered_at = at + self.gap();
                self.issue(
                    workflow,
                    answered_at,
                    Speaker::Cloud,
                    Ask::Result { step: step.number },
                );
            }
        }
        while chance(self.rng, 15) {
            let work = pick(self.rng, &[Work::Return, Work::Setting, Work::StopCleaning]);
            all.push(Step { is_compensation: true, ..self.plain(work) });
        }
        let on_conflict = chance(self.rng, 15).then(|| pick(self.rng, &["replace", "reject"]));
        let speaker = if chance(self.rng, 2) { Speaker::Barred } else { speaker };
        self.issue(workflow, at, speaker, Ask::Plan { steps: all, replan, on_conflict });
        steps
    }

    fn plain(&mut self, work: Work) -> Step {
        self.steps_made += 1;
        Step::plain(self.steps_made, work)
    }

    fn work(&mut self, previous: Option<Work>) -> Work {
        let room = pick(self.rng, &ROOMS);
        match (previous, self.rng.u8(..32)) {
            (Some(Work::StartSecurity), 0..24) => Work::StopSecurity,
            (Some(Work::Clean(_)), 0..10) => Work::StopCleaning,
            (_, 0..7) => Work::Move(room),
            (_, 7..9) => Work::Return,
            (_, 9) => Work::Rotate,
            (_, 10..14) => Work::Clean(room),
            (_, 14) => Work::Interact,
            (_, 15) => Work::StartSecurity,
            (_, 16) => Work::StopSecurity,
            (_, 17) => Work::StopMovement,
            (_, 18..20) => Work::Speak,
            (_, 20..24) => Work::Setting,
            (_, 24..27) => Work::Read,
            (_, 27..29) => Work::Native { cleans: self.rng.bool() },
            (_, 29..31) => Work::Cloud,
            _ => Work::Wait,
        }
    }

    fn step(&mut self, earlier: &[Step]) -> Step {
        let work = self.work(earlier.last().map(|it| it.work));
        let mut step = self.plain(work);
        let rng = &mut *self.rng;
        for (back, it) in earlier.iter().rev().enumerate() {
            if it.work != Work::Speak && chance(rng, if back == 0 { 80 } else { 20 }) {
                step.depends_on.push(it.number);
            }
        }
        if work == Work::Wait || (work != Work::Cloud && chance(rng, 15)) {
            step.delay_ms = rng.u64(1..12_000);
        }
        step.opens_at_submission = chance(rng, 15);
        if step.needs_body() && chance(rng, 8) {
            step.timeout_ms = Some(rng.u64(1_000..20_000));
        }
        let is_schedulable = step.is_on_device() && !step.is_safety_stop();
        if is_schedulable && work != Work::StartSecurity && chance(rng, 7) {
            step.run_in_ms = Some(rng.u64(..60_000));
        } else if !matches!(work, Work::Native { .. }) && chance(rng, 15) {
            use Condition::*;
            step.condition = Some(pick(rng, &[Muted(false), Muted(true), Charged, Charged, Never]));
            step.optional = rng.bool();
        }
        step
    }
}
