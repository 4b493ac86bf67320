use a1_bridge::contract::RecordingPart;
use a1_cloud::{BrokenDownload, Download};
use serde_json::json;

fn part(name: &str, offset: u64, text: &str, next_offset: Option<u64>) -> RecordingPart {
    let (name, text) = (name.to_owned(), text.to_owned());
    RecordingPart { request_id: None, name, offset, text, next_offset, saved: Vec::new() }
}

#[test]
fn parts_are_joined_and_one_that_does_not_fit_is_refused() {
    let mut download = Download::new(None);
    download.add(part("a", 0, "안방", Some(6))).unwrap();
    let question = json!({"type": "get_recording", "request_id": "r", "name": "a", "offset": 6});
    assert_eq!(json!(download.question("r")), question);
    for wrong in [part("b", 6, "!", None), part("a", 0, "!", None), part("a", 6, "", Some(6))] {
        assert_eq!(download.add(wrong), Err(BrokenDownload::WrongPart));
    }
    assert_eq!(
        download.add(part("a", 6, &"x".repeat(16 << 20), None)),
        Err(BrokenDownload::TooLarge)
    );
    download.add(part("a", 6, "!", None)).unwrap();
    assert_eq!((download.question("r"), download.text.as_str()), (None, "안방!"));
}
