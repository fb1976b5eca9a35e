//! Cuts what the compiler prints, which can be megabytes, down to its cause and its place.

use halvik_base::{Error, error};

/// The file name in the locations that the Python package writes. A line's number is a subject's.
const SUBJECT: &str = "halvik-subject:";
const MOST_CHARACTERS: usize = 300;

/// `subjects` are what the locations stand for, such as nodes.
pub(crate) fn summarise(log: &str, subjects: &[String]) -> Error {
    let Some((place, cause)) = log.lines().find_map(|line| line.split_once("error: ")) else {
        let frames = log.lines().filter(|line| line.trim_start().starts_with('#'));
        let mut passes =
            frames.filter_map(|it| it.split_once("Pass::runOnOperation")?.0.rsplit(':').next());
        return match (passes.next(), log.lines().rfind(|it| !it.trim().is_empty())) {
            (Some(pass), _) => error!(Internal, "the compiler crashed, in its pass {pass}"),
            (_, Some(last)) => error!(Internal, "the compiler failed: {}", cut(last)),
            _ => error!(Internal, "the compiler was killed, perhaps for want of memory"),
        };
    };
    let subject = log
        .split(SUBJECT)
        .skip(1)
        .find_map(|rest| subjects.get(rest.split(':').next()?.parse::<usize>().ok()?));
    let cause = cut(cause.split(" for backend #hal").next().unwrap_or(cause));
    let mut numbers = place.trim_end_matches([':', ' ']).rsplit(':').map(str::parse::<u32>);
    match (subject, numbers.next(), numbers.next()) {
        (Some(subject), ..) => error!(Unimplemented, "{subject}: the compiler refuses it: {cause}"),
        (_, Some(Ok(column)), Some(Ok(line))) if subjects.is_empty() && line > 0 => {
            error!(Unimplemented, "line {line}, column {column}: the compiler refuses it: {cause}")
        }
        _ => error!(Unimplemented, "the compiler refuses it: {cause}"),
    }
}

pub(crate) fn cut(text: &str) -> String {
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_names_its_node_and_the_rest_is_dropped() {
        let log = format!("halvik-subject:1:0: error: 'a.b' op is bad\n{}", "%0 = x\n".repeat(999));
        let error = summarise(&log, &["the model".into(), "node `n` (Conv)".into()]);
        assert_eq!(error.message(), "node `n` (Conv): the compiler refuses it: 'a.b' op is bad");
    }

    #[test]
    fn a_crash_names_its_pass() {
        let log = "Please report issues\n #3 0x1 mlir::unroll(int)\n #4 0x2 a::b::CopyPass::runOnOperation()";
        assert_eq!(summarise(log, &[]).message(), "the compiler crashed, in its pass Copy");
    }
}
