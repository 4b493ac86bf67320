//! The web page and the example plans, built into the binary.

use std::collections::BTreeMap;

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");
static PLANS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../examples/plans");

/// Nothing inline, nothing from elsewhere, and no other page around it.
const CONTENT_POLICY: &str = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) async fn file(uri: Uri) -> Response {
    let name = uri.path().trim_start_matches('/');
    let name = if name.is_empty() { "index.html" } else { name };
    let Some(file) = WEB.get_file(name) else { return StatusCode::NOT_FOUND.into_response() };
    let kind = mime_guess::from_path(name).first_or_octet_stream();
    let headers = [
        (header::CONTENT_TYPE, kind.as_ref()),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, file.contents()).into_response()
}

/// Each example's text, by name.
pub(crate) fn examples() -> BTreeMap<&'static str, &'static str> {
    let named = |file: &'static include_dir::File| {
        Some((file.path().to_str()?.strip_suffix(".json")?, file.contents_utf8()?))
    };
    PLANS.files().filter_map(named).collect()
}
