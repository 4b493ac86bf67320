#![no_main]

a1_fuzz::fuzz_target!(|text: &str| a1_fuzz::check_message(text));
