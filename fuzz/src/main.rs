//! Feeds libFuzzer's input to the parser that `BERTH_FUZZ` names.
#![no_main]

static PARSER: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("BERTH_FUZZ").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| berth_fuzz::check(&PARSER, &String::from_utf8_lossy(bytes)));
