//! A rollout to 200 real bridges, each with its own simulator. `--nocapture` shows the times.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use a1_bridge::Catalog;
use a1_bridge::contract::{CloudMessage, ReasonCode, ReceiptStatus, Upstream};
use a1_cloud::{Configuration, GoalState, Standing};
use a1_console::cloud::Heard;
use a1_console::{Cloud, Listening, RobotSetup, SimulatedRobot, Uplink};
use a1_sim::Home;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

const ROBOTS: usize = 200;
const ONLINE_AT_FIRST: usize = ROBOTS * 4 / 5;
const VOCABULARY: &str =
    "[tokens.sk_bedroom]\ncapability = \"move\"\nparams = { position = \"안방\" }";
const BAD_VOCABULARY: &str = "[tokens.sk_bedroom]\ncapability = \"fly\"";
const PATIENCE: Duration = Duration::from_secs(180);

struct Rig {
    cloud: Cloud,
    ids: Vec<String>,
    robots: Vec<SimulatedRobot>,
    heard: UnboundedReceiver<Heard>,
    stage_began: Instant,
    _server: Listening,
}

impl Rig {
    async fn start() -> Self {
        rlimit::increase_nofile_limit(4096).unwrap();
        let cloud = Cloud::in_memory(Catalog::builtin()).unwrap();
        let server = Listening::on_loopback(&cloud, 0).unwrap();
        let setup = RobotSetup {
            uplink: Uplink { url: server.bridge_url(), ..Uplink::default() },
            home: Home::default(),
            speed: 20.0,
            catalog: None,
            state_dir: None,
            turn_timeout_ms: None,
        };
        let ids: Vec<_> = (1..=ROBOTS).map(|number| format!("a1-{number:04}")).collect();
        let (heard, stage_began, mut robots) = (cloud.subscribe(), Instant::now(), Vec::new());
        for id in &ids {
            robots.push(SimulatedRobot::start(id, setup.clone()).await.unwrap());
            tokio::task::yield_now().await;
        }
        Self { cloud, ids, robots, heard, stage_began, _server: server }
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            let standings = self.cloud.fleet().standings;
            assert!(self.stage_began.elapsed() < PATIENCE, "never: {what}; {standings:?}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        println!("{:>5.1} s  {what}", self.stage_began.elapsed().as_secs_f64());
        self.stage_began = Instant::now();
    }

    fn configure(&self, version: u64, vocabulary: &str) {
        let vocabulary = vocabulary.to_owned();
        let configuration = Configuration { version, vocabulary, ..Configuration::default() };
        self.cloud.configure(&self.ids, &configuration).unwrap();
    }

    fn send(&self, robots: usize, mut plan: Value, workflow: &str) {
        plan["cloud_workflow_id"] = workflow.into();
        let plan = a1_bridge::plan_message(&plan.to_string(), "").unwrap();
        for id in &self.ids[..robots] {
            self.cloud.send(id, CloudMessage::DeviceTaskRequests(plan.clone().into())).unwrap();
        }
    }

    fn in_state(&self, workflow: &str, state: GoalState) -> usize {
        let run = |id: &String| self.cloud.read(|record| record.summary(id, workflow)).unwrap();
        self.ids.iter().filter_map(run).filter(|run| run.state == state).count()
    }

    fn standing(&self, standing: Standing) -> usize {
        self.cloud.fleet().standings.get(&standing).map_or(0, |count| *count as usize)
    }

    fn online(&self) -> usize {
        self.cloud.fleet().robots.iter().filter(|it| it.connected && it.versions.is_some()).count()
    }

    fn arrivals(&self) -> usize {
        self.cloud.fleet().coverage.get("move").map_or(0, |it| it.physical as usize)
    }

    /// How many robots have each catalog.
    fn hashes(&self) -> BTreeMap<String, u64> {
        self.cloud.fleet().versions.catalog_hash
    }
}

#[tokio::test]
async fn a_vocabulary_reaches_every_robot_and_a_bad_one_reaches_none() {
    let mut rig = Rig::start().await;
    rig.until("200 robots are online", |it| it.online() == ROBOTS).await;
    for robot in &rig.robots[ONLINE_AT_FIRST..] {
        robot.stop().await;
    }
    rig.until("40 are offline", |it| it.online() == ONLINE_AT_FIRST).await;

    // The cloud step keeps each workflow unfinished until the rollout is over, on any machine.
    let steps = json!({"device_task_requests": [
        {"cloud_step_id": "out", "capability": "move", "params": {"position": "거실"}},
        {"cloud_step_id": "wait", "task_type": "cloud_step"},
        {"cloud_step_id": "on", "capability": "move", "params": {"position": "작은방"},
         "depends_on": ["out", "wait"]}]});
    rig.send(ONLINE_AT_FIRST, steps, "running");
    rig.configure(1, VOCABULARY);
    rig.until("160 have it", |it| it.standing(Standing::Current) == ONLINE_AT_FIRST).await;
    assert_eq!(rig.standing(Standing::Behind), ROBOTS - ONLINE_AT_FIRST);
    let goes_on = |it: &Rig| it.in_state("running", GoalState::Active) == ONLINE_AT_FIRST;
    rig.until("their workflows go on", goes_on).await;

    let result = json!({"device_task_requests": [], "step_results": {"wait": {}}});
    rig.send(ONLINE_AT_FIRST, result, "running");
    for robot in &rig.robots[ONLINE_AT_FIRST..] {
        robot.restart_bridge().await.unwrap();
    }
    let taught = Catalog::builtin().with_vocabulary(VOCABULARY).unwrap().hash();
    let all_taught = BTreeMap::from([(taught, ROBOTS as u64)]);
    rig.until("the other 40 are back and have it", |it| it.hashes() == all_taught).await;
    assert_eq!(rig.standing(Standing::Current), ROBOTS);
    let has_ended = |it: &Rig| it.in_state("running", GoalState::Completed) == ONLINE_AT_FIRST;
    rig.until("the 160 workflows have completed", has_ended).await;

    rig.configure(2, BAD_VOCABULARY);
    rig.until("200 have refused a bad one", |it| it.standing(Standing::Refused) == ROBOTS).await;

    let step = json!({"cloud_step_id": "go", "token_text": "<sk_bedroom>()<sk_end>"});
    rig.send(ROBOTS, json!({"device_task_requests": [step]}), "taught");
    let has_ended = |it: &Rig| it.in_state("taught", GoalState::Completed) == ROBOTS;
    rig.until("200 have run a plan with the new token", has_ended).await;
    let moves = 2 * ONLINE_AT_FIRST + ROBOTS;
    rig.until("every arrival is counted", |it| it.arrivals() >= moves).await;

    let fleet = rig.cloud.fleet();
    assert_eq!((rig.arrivals(), rig.hashes()), (moves, all_taught));
    assert_eq!(fleet.failures, BTreeMap::new());
    for (at, (view, robot)) in fleet.robots.iter().zip(&rig.robots).enumerate() {
        let cause = view.cause.as_ref().unwrap();
        assert_eq!((view.config_version, &cause.reason_code), (1, &ReasonCode::INVALID_MESSAGE));
        assert!(cause.detail.contains("fly"), "{}", cause.detail);
        let robot = robot.simulator().snapshot();
        let moves = robot.tasks.iter().filter(|it| it.task.method == "setMoveTo").count();
        assert_eq!(
            (moves, robot.room.as_str()),
            (if at < ONLINE_AT_FIRST { 3 } else { 1 }, "안방")
        );
    }
    // The cloud, too, knows what the token means: the goal needed an arrival.
    let run = rig.cloud.read(|record| record.run(&rig.ids[0], "taught")).unwrap().unwrap();
    let effects = json!(run.supervised.goal.view().effects);
    assert_eq!(
        (&effects[0]["evidence"], &effects[0]["proven"]),
        (&json!("physical"), &json!(true))
    );
    let mut accepted = Vec::new();
    while let Ok(Heard { message, .. }) = rig.heard.try_recv() {
        if let Upstream::Receipt(receipt) = message
            && receipt.status == ReceiptStatus::Accepted
        {
            accepted.extend(receipt.request_id.filter(|id| id.starts_with("configure")));
        }
    }
    assert_eq!(accepted, vec!["configure-1"; ROBOTS]);
    futures::future::join_all(rig.robots.iter().map(SimulatedRobot::stop)).await;
}
