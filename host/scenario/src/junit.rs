//! The JUnit XML report: a suite for each file, and a test case for each scenario.

use std::{fs, path::Path};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::summary::{FileSummary, ScenarioSummary, Verdict};

pub(crate) fn write(path: &Path, files: &[FileSummary]) -> anyhow::Result<()> {
    let mut report = Report::new("a1-bridge scenario");
    report
        .set_time(files.iter().map(|file| file.time).sum())
        .add_test_suites(files.iter().map(suite));
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, report.to_string()?)?)
}

fn suite(file: &FileSummary) -> TestSuite {
    let path = visible(&file.path.to_string_lossy());
    let mut cases = match &file.scenarios {
        Ok(scenarios) => scenarios.iter().map(test_case).collect(),
        Err(error) => {
            let status = TestCaseStatus::non_success(NonSuccessKind::Error);
            vec![TestCase::new(
                &path,
                explained(status, error.lines().next().unwrap_or_default(), error),
            )]
        }
    };
    // Jenkins reads what stands before the last dot as the package.
    let class = path.trim_end_matches(".toml");
    cases.iter_mut().for_each(|case| _ = case.set_classname(class));
    let mut suite = TestSuite::new(&path);
    suite.set_time(file.time).add_test_cases(cases);
    suite
}

fn test_case(scenario: &ScenarioSummary) -> TestCase {
    let status = match &scenario.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed(differences) => explained(
            TestCaseStatus::non_success(NonSuccessKind::Failure),
            differences.first().map_or("", String::as_str),
            &differences.join("\n"),
        ),
        Verdict::LeftOut(obstacle) => explained(TestCaseStatus::skipped(), obstacle, obstacle),
    };
    let mut case = TestCase::new(visible(&scenario.name), status);
    case.set_time(scenario.time).set_system_out(visible(&scenario.printed));
    case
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
