//! Prints Halvik's `tracing` spans and events, if `HALVIK_LOG` asks for them.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, format::FmtSpan};
use tracing_subscriber::prelude::*;

/// Does nothing in a program that has a subscriber of its own, which gets them instead.
pub(crate) fn start() {
    let Some(text) = std::env::var_os("HALVIK_LOG").filter(|text| !text.is_empty()) else { return };
    match text.to_string_lossy().parse::<Targets>() {
        Ok(filter) => {
            let printer =
                fmt::layer().with_writer(std::io::stderr).with_span_events(FmtSpan::CLOSE);
            let _ = tracing_subscriber::registry().with(printer).with(filter).try_init();
        }
        Err(why) => eprintln!("warning: HALVIK_LOG is {text:?}, which is no filter: {why}"),
    }
}
