//! The JUnit XML report: one test case for each file.

use std::{fs, path::Path};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{
    play::indented,
    summary::{FileSummary, ScenarioSummary, Verdict},
};

const SUITE: &str = "a1-bridge scenario";
/// Jenkins reads what stands before the last dot as the package.
const CLASS: &str = "a1-bridge.scenario";

pub(crate) fn write(path: &Path, files: &[FileSummary]) -> anyhow::Result<()> {
    let time = files.iter().map(|file| file.time).sum();
    let mut suite = TestSuite::new(SUITE);
    suite.set_time(time).add_test_cases(files.iter().map(test_case));
    let mut report = Report::new(SUITE);
    report.set_time(time).add_test_suite(suite);
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, report.to_string()?)?)
}

fn test_case(file: &FileSummary) -> TestCase {
    let status = match &file.scenarios {
        Ok(scenarios) => status_of(scenarios),
        Err(error) => {
            let status = TestCaseStatus::non_success(NonSuccessKind::Error);
            explained(status, error.lines().next().unwrap_or_default(), error)
        }
    };
    let mut case = TestCase::new(visible(&file.path.to_string_lossy()), status);
    case.set_classname(CLASS).set_time(file.time);
    if let Ok(scenarios) = &file.scenarios {
        let printed: String = scenarios.iter().map(|it| it.printed.as_str()).collect();
        case.set_system_out(visible(&printed));
    }
    case
}

fn status_of(scenarios: &[ScenarioSummary]) -> TestCaseStatus {
    let (mut passed, mut failures, mut obstacles) = (0, Vec::new(), Vec::new());
    for ScenarioSummary { name, verdict, .. } in scenarios {
        match verdict {
            Verdict::Passed => passed += 1,
            Verdict::Failed(differences) => {
                failures.push(format!("{name}\n{}", indented(differences)))
            }
            Verdict::LeftOut(obstacle) => obstacles.push(format!("{name}: {obstacle}\n")),
        }
    }
    if !failures.is_empty() {
        let message = format!("{} of {} scenarios failed", failures.len(), failures.len() + passed);
        explained(
            TestCaseStatus::non_success(NonSuccessKind::Failure),
            &message,
            &failures.concat(),
        )
    } else if passed == 0 {
        explained(
            TestCaseStatus::skipped(),
            "none of its scenarios was played",
            &obstacles.concat(),
        )
    } else {
        TestCaseStatus::success()
    }
}

fn explained(mut status: TestCaseStatus, message: &str, description: &str) -> TestCaseStatus {
    status.set_message(visible(message)).set_description(visible(description));
    status
}

/// XML cannot hold these characters, and the library would drop most of them without a trace.
fn visible(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars() {
        if (letter.is_control() && letter != '\n') || matches!(letter, '\u{fffe}' | '\u{ffff}') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}
