//! Many robots: what each is configured with, which token it may show, and what they have counted.

mod catalogs;
mod configuration;
mod credentials;
mod download;
mod member;
mod rollout;
mod tally;
mod view;

pub use catalogs::Catalogs;
pub use configuration::{Configuration, Misconfigured};
pub use credentials::{Admitted, Credentials, Rotation};
pub use download::{BrokenDownload, Download};
pub use member::{Member, Versions};
pub use rollout::{Cause, Standing};
pub use view::{Coverage, FleetView, MemberView, VersionCounts};

use a1_bridge::contract::ReasonCode;

/// Whether the same command may be accepted later.
fn is_transient(code: &ReasonCode) -> bool {
    [ReasonCode::STORAGE_UNAVAILABLE, ReasonCode::BUSY].contains(code)
}
