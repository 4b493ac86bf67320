//! What is kept of each file once it has been played.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;

pub(crate) struct FileSummary {
    pub path: PathBuf,
    pub time: Duration,
    /// Those that `--only` chose, or why the file could not be used.
    pub scenarios: Result<Vec<ScenarioSummary>, String>,
}

pub(crate) struct ScenarioSummary {
    pub name: String,
    pub verdict: Verdict,
    pub time: Duration,
    /// The report for people.
    pub printed: String,
}

pub(crate) enum Verdict {
    Passed,
    Failed(Vec<String>),
    LeftOut(String),
}

impl FileSummary {
    pub fn has_fault(&self) -> bool {
        let has_failed = |it: &ScenarioSummary| matches!(it.verdict, Verdict::Failed(_));
        self.scenarios.as_ref().map_or(true, |scenarios| scenarios.iter().any(has_failed))
    }
}

/// The closing line of a good run. Any other run is an error.
pub(crate) fn conclude(files: &[FileSummary]) -> anyhow::Result<String> {
    let (mut passed, mut failed, mut left_out) = (0, 0, 0);
    let mut faults = Vec::new();
    for file in files {
        for scenario in file.scenarios.iter().flatten() {
            match scenario.verdict {
                Verdict::Passed => passed += 1,
                Verdict::Failed(_) => failed += 1,
                Verdict::LeftOut(_) => left_out += 1,
            }
        }
        if let Err(error) = &file.scenarios {
            faults.push(format!("{}: {}", file.path.display(), error.trim_end()));
        }
    }
    if failed > 0 {
        faults.push(format!("{failed} of {} scenarios failed", passed + failed));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    ensure!(passed + left_out > 0, "no scenarios were found");
    ensure!(passed > 0, "each scenario needs what this DeviceAgent lacks");
    let rest = if left_out > 0 { format!(", and {left_out} were left out") } else { String::new() };
    Ok(format!("{passed} of {passed} scenarios passed against the simulator{rest}"))
}
