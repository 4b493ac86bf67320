//! What the console has seen, in SQLite. Each value is JSON; the other columns are for finding it.

mod entry;
mod run;
mod turn;

use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use entry::{Entry, Fault, Note};
pub use run::{Origin, Run, RunSummary};
pub use turn::{Occasion, Turn};

const FORMAT: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE robots (id TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, robot TEXT NOT NULL, workflow TEXT NOT NULL,
        is_open INTEGER NOT NULL, due_at_ms INTEGER, summary TEXT NOT NULL, value TEXT NOT NULL,
        UNIQUE (robot, workflow));
    CREATE INDEX runs_in_order ON runs (robot, number);
    CREATE INDEX open_runs ON runs (robot, number) WHERE is_open;
    CREATE INDEX due_runs ON runs (robot, due_at_ms) WHERE due_at_ms IS NOT NULL;
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, robot TEXT NOT NULL, workflow TEXT, value TEXT NOT NULL);
    CREATE INDEX timelines ON entries (robot, workflow, number);
    CREATE TABLE turns (
        number INTEGER PRIMARY KEY, robot TEXT NOT NULL, id TEXT NOT NULL, value TEXT NOT NULL,
        UNIQUE (robot, id));
    CREATE INDEX conversations ON turns (robot, number);
    CREATE TABLE seen (robot TEXT, key TEXT, PRIMARY KEY (robot, key)) WITHOUT ROWID;
    CREATE TABLE documents (name TEXT PRIMARY KEY, value TEXT NOT NULL);";

pub struct Record(Connection);

impl Record {
    pub fn in_memory() -> anyhow::Result<Self> {
        Self::prepare(Connection::open_in_memory()?)
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let record = Connection::open(path).map_err(Into::into).and_then(Self::prepare);
        record.map_err(|error| {
            match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
                Some(ErrorCode::DatabaseBusy) => anyhow::anyhow!("another console is using it"),
                _ => error,
            }
        })
    }

    fn prepare(connection: Connection) -> anyhow::Result<Self> {
        connection.busy_timeout(std::time::Duration::ZERO)?;
        // Two consoles on one record would both send its commands. A write outlives the process
        // at once, and waits for no disk.
        connection.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
        )?;
        let record = Self(connection);
        record.atomically(|| {
            let format: u32 =
                record.0.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(format <= FORMAT, "a newer release wrote it, in format {format}");
            if format == 0 {
                record.0.execute_batch(SCHEMA)?;
            }
            Ok(record.0.pragma_update(None, "user_version", FORMAT)?)
        })?;
        Ok(record)
    }

    /// All that `change` writes is kept, or none of it.
    pub fn atomically<T>(&self, change: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let transaction = self.0.unchecked_transaction()?;
        let outcome = change()?;
        transaction.commit()?;
        Ok(outcome)
    }

    pub fn robots<T: DeserializeOwned>(&self) -> anyhow::Result<Vec<(String, T)>> {
        self.values("SELECT json_array(id, json(value)) FROM robots", [])
    }

    pub fn put_robot(&self, id: &str, robot: &impl Serialize) -> anyhow::Result<()> {
        self.write("REPLACE INTO robots VALUES (?, ?)", params![id, json(robot)?]).map(drop)
    }

    pub fn run(&self, robot: &str, workflow: &str) -> anyhow::Result<Option<Run>> {
        self.value("SELECT value FROM runs WHERE robot = ? AND workflow = ?", [robot, workflow])
    }

    pub fn put_run(&self, robot: &str, run: &Run) -> anyhow::Result<()> {
        let (goal, summary) = (&run.supervised.goal, run.summary());
        let due_at_ms = run.due_at_ms().map(u64::cast_signed);
        self.write(
            "INSERT INTO runs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
             SET is_open = ?3, due_at_ms = ?4, summary = ?5, value = ?6 WHERE value != ?6",
            params![
                robot,
                goal.workflow_id(),
                summary.is_open,
                due_at_ms,
                json(&summary)?,
                json(run)?
            ],
        )
        .map(drop)
    }

    pub fn summary(&self, robot: &str, workflow: &str) -> anyhow::Result<Option<RunSummary>> {
        self.value("SELECT summary FROM runs WHERE robot = ? AND workflow = ?", [robot, workflow])
    }

    /// Newest first.
    pub fn newest_runs(&self, robot: &str, most: u32) -> anyhow::Result<Vec<RunSummary>> {
        let query = "SELECT summary FROM runs WHERE robot = ? ORDER BY number DESC LIMIT ?";
        self.values(query, params![robot, most])
    }

    /// Oldest first.
    pub fn open_runs(&self, robot: &str) -> anyhow::Result<Vec<RunSummary>> {
        let query = "SELECT summary FROM runs INDEXED BY open_runs
                     WHERE robot = ? AND is_open ORDER BY number";
        self.values(query, [robot])
    }

    /// Oldest first, which is the order in which their commands were given.
    pub fn due_runs(&self, robot: &str, now_ms: u64) -> anyhow::Result<Vec<Run>> {
        let query = "SELECT value FROM runs INDEXED BY due_runs
                     WHERE robot = ? AND due_at_ms <= ? ORDER BY number";
        self.values(query, params![robot, now_ms.cast_signed()])
    }

    /// To a run's timeline, or with no `workflow` to the robot's own.
    pub fn append(&self, robot: &str, workflow: Option<&str>, entry: &Entry) -> anyhow::Result<()> {
        let statement = "INSERT INTO entries VALUES (NULL, ?, ?, ?)";
        self.write(statement, params![robot, workflow, json(entry)?]).map(drop)
    }

    /// Its last entries, oldest first.
    pub fn timeline(
        &self,
        robot: &str,
        workflow: Option<&str>,
        most: u32,
    ) -> anyhow::Result<Vec<Entry>> {
        let query = "SELECT value FROM entries WHERE robot = ? AND workflow IS ?
                     ORDER BY number DESC LIMIT ?";
        let mut entries = self.values(query, params![robot, workflow, most])?;
        entries.reverse();
        Ok(entries)
    }

    pub fn turn(&self, robot: &str, id: &str) -> anyhow::Result<Option<Turn>> {
        self.value("SELECT value FROM turns WHERE robot = ? AND id = ?", [robot, id])
    }

    pub fn put_turn(&self, robot: &str, turn: &Turn) -> anyhow::Result<()> {
        let statement =
            "INSERT INTO turns VALUES (NULL, ?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3";
        self.write(statement, params![robot, turn.id, json(turn)?]).map(drop)
    }

    /// The last of them, oldest first.
    pub fn newest_turns(&self, robot: &str, most: u32) -> anyhow::Result<Vec<Turn>> {
        let query = "SELECT value FROM turns WHERE robot = ? ORDER BY number DESC LIMIT ?";
        let mut turns = self.values(query, params![robot, most])?;
        turns.reverse();
        Ok(turns)
    }

    /// True only the first time for each key.
    pub fn is_new(&self, robot: &str, key: &str) -> anyhow::Result<bool> {
        Ok(self.write("INSERT OR IGNORE INTO seen VALUES (?, ?)", [robot, key])? > 0)
    }

    pub fn document<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<T>> {
        self.value("SELECT value FROM documents WHERE name = ?", [name])
    }

    pub fn put_document(&self, name: &str, value: &impl Serialize) -> anyhow::Result<()> {
        let statement = "INSERT INTO documents VALUES (?1, ?2)
                         ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        self.write(statement, params![name, json(value)?]).map(drop)
    }

    fn write(&self, statement: &str, params: impl Params) -> anyhow::Result<usize> {
        Ok(self.0.prepare_cached(statement)?.execute(params)?)
    }

    fn value<T: DeserializeOwned>(
        &self,
        query: &str,
        params: impl Params,
    ) -> anyhow::Result<Option<T>> {
        let text = self.0.prepare_cached(query)?.query_row(params, |row| row.get(0)).optional()?;
        text.map(parse).transpose()
    }

    fn values<T: DeserializeOwned>(
        &self,
        query: &str,
        params: impl Params,
    ) -> anyhow::Result<Vec<T>> {
        let mut query = self.0.prepare_cached(query)?;
        query.query_map(params, |row| row.get(0))?.map(|text| parse(text?)).collect()
    }
}

fn json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value)
}

fn parse<T: DeserializeOwned>(text: String) -> anyhow::Result<T> {
    serde_json::from_str(&text).context("the console's record is damaged")
}
