#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| a1_fuzz::check_token(text));
