//! The core's log, in logcat.

use std::sync::Once;

use android_logger::{Config, FilterBuilder};
use log::LevelFilter;

pub fn init() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Our own crates only: tungstenite logs the token's header and whole messages.
        let ours = FilterBuilder::new().filter_module("a1_bridge", LevelFilter::Info).build();
        android_logger::init_once(
            Config::default()
                .with_tag("A1Bridge")
                .with_max_level(LevelFilter::Info)
                .with_filter(ours),
        );
        // Android discards standard error. A panic's message may quote data, so only its place is told.
        #[cfg(target_os = "android")]
        std::panic::set_hook(Box::new(|panic| match panic.location() {
            Some(place) => log::error!("panic at {place}"),
            None => log::error!("panic"),
        }));
    });
}
