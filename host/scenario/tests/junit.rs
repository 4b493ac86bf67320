//! `--junit`, read back by an XML parser.

use std::{fs, path::Path};

use roxmltree::{Document, Node};

mod command;

const PASSES: &str = "[[scenario]]\nname = 'quiet'\n[[scenario.then]]\nwait_s = 1\n";

/// The command's error, and the report.
fn run_in(folder: &Path, options: &[&str]) -> (Option<String>, String) {
    let report = folder.join("new folder/report.xml");
    let (_, error) =
        command::run(folder, &[&["--junit", report.to_str().unwrap()], options].concat());
    (error, fs::read_to_string(report).unwrap())
}

fn all<'a>(xml: &'a Document, tag: &str) -> Vec<Node<'a, 'a>> {
    xml.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

#[test]
fn each_scenario_is_a_test_case_with_its_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let fails = format!("{PASSES}{PASSES}did = ['one']\n[[scenario.then]]\ndid = ['two']");
    let left_out = PASSES.replace("name", "needs = ['echo']\nname");
    // The report's times are in milliseconds, so one scenario has to take longer than that.
    let long = PASSES.to_owned() + &"[[scenario.then]]\nwait_s = 1\n".repeat(10_000);
    for (name, text) in [("a", "wait ="), ("b", &fails), ("c", &left_out), ("d", &long)] {
        fs::write(folder.path().join(format!("{name}.toml")), text).unwrap();
    }
    let (error, report) = run_in(folder.path(), &["--dialect", "sources"]);
    let error = error.unwrap();
    assert!(error.contains("a.toml") && error.ends_with("1 of 3 scenarios failed"), "{error}");

    let xml = Document::parse(&report).unwrap();
    let counts = ["tests", "errors", "failures", "skipped"].map(|it| {
        all(&xml, "testsuite")
            .iter()
            .map(|suite| suite.attribute(it).unwrap().parse::<u32>().unwrap())
            .sum::<u32>()
    });
    assert_eq!(counts, [5, 1, 1, 1], "{report}");
    for (tag, file, parts) in [
        ("error", "a.toml", &["line 1"][..]),
        ("failure", "b.toml", &["then 1: did: expected `one`", "then 2: did: expected `two`"]),
        ("skipped", "c.toml", &["it needs echo"]),
    ] {
        let node = all(&xml, tag)[0];
        assert!(
            node.parent().unwrap().parent().unwrap().attribute("name").unwrap().ends_with(file),
            "{report}"
        );
        assert!(parts.iter().all(|part| node.text().unwrap().contains(part)), "{report}");
    }
    let seconds = |case: &Node| case.attribute("time").unwrap_or("0").parse::<f64>().unwrap();
    assert!(all(&xml, "testcase").iter().map(seconds).sum::<f64>() > 0.0, "{report}");
}

#[test]
fn any_text_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let name = r#""안방 <b> & ]]> \u0000 \u001b[31m \t \uFFFF 끝""#;
    let text = PASSES.replace("'quiet'", name) + "did = ['</failure>']";
    fs::write(folder.path().join("거실 <&>.toml"), text).unwrap();
    let report = run_in(folder.path(), &[]).1;
    let xml = Document::parse(&report).unwrap();
    let failure = all(&xml, "failure")[0].text().unwrap();
    let name = all(&xml, "testcase")[0].attribute("name");
    assert_eq!(name, Some(r"안방 <b> & ]]> \u{0} \u{1b}[31m \t \u{ffff} 끝"));
    assert!(failure.contains("`</failure>`"), "{failure}");
    assert!(all(&xml, "testsuite")[0].attribute("name").unwrap().ends_with("거실 <&>.toml"));
}

#[test]
fn a_run_that_plays_nothing_replaces_a_good_report_with_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), PASSES).unwrap();
    for options in [["--only", "no such name"], ["--catalog", "no such file"]] {
        assert_eq!(run_in(folder.path(), &[]).0, None);
        let (error, report) = run_in(folder.path(), &options);
        let xml = Document::parse(&report).unwrap();
        assert_eq!(all(&xml, "error")[0].text(), error.as_deref());
    }
}

#[test]
fn the_report_never_replaces_a_scenario_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    fs::write(&file, PASSES).unwrap();
    let (_, error) = command::run(folder.path(), &["--junit", file.to_str().unwrap()]);
    assert!(error.unwrap().contains("report.xml"));
    assert_eq!(fs::read_to_string(file).unwrap(), PASSES);
}
