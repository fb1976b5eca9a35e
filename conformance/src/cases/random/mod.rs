//! Seeded random graphs of queue operations, checked against a model in host memory.

mod graph;
mod play;

use graph::{Graph, Kind};

use super::dispatch::stride;
use super::prelude::*;

const GRAPHS: u64 = 12;
const TRANSFERS: &[Kind] = &[Kind::Fill, Kind::Update, Kind::Copy];

/// Checks some graphs of these kinds of operation; with `failures`, some operations' waits fail.
fn agrees(t: &Rig, kinds: &[Kind], failures: bool) -> Outcome {
    t.needs_room(graph::SIZE)?;
    for number in 0..GRAPHS {
        let mut random = fastrand::Rng::with_seed(t.seed.wrapping_mul(GRAPHS).wrapping_add(number));
        let graph = Graph::random(&mut random, kinds, failures);
        if let Err(Stop::Failed(message)) = play::play(t, &graph) {
            let (length, (graph, message)) = (graph.nodes.len(), shrink(t, graph, message));
            return Err(Stop::Failed(format!(
                "{message}\nin graph {number} of seed {}, shrunk from {length} operations to:\n{graph}",
                t.seed
            )));
        }
    }
    Ok(())
}

/// Takes out operations and commands for as long as the graph still fails.
fn shrink(t: &Rig, mut graph: Graph, mut message: String) -> (Graph, String) {
    // A race needn't show every time. The budget keeps this inside the case's time limit.
    let began = Instant::now();
    let failure = |graph: &Graph| {
        (0..3).take_while(|_| began.elapsed() < Duration::from_secs(4)).find_map(|_| {
            match play::play(t, graph) {
                Err(Stop::Failed(message)) => Some(message),
                _ => None,
            }
        })
    };
    while let Some(found) = graph.simpler().into_iter().find_map(|it| Some((failure(&it)?, it))) {
        (message, graph) = found;
    }
    (graph, message)
}

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("graphs of transfers agree with the model", |t| agrees(t, TRANSFERS, false));
    s.case("graphs of command buffers agree with the model", |t| {
        agrees(t, &[Kind::Execute], false)
    });
    s.case("graphs with files, host calls and transients agree with the model", |t| {
        agrees(t, graph::EVERY_KIND, false)
    });
    s.case("failures in graphs stop exactly the work that is downstream", |t| {
        agrees(t, graph::EVERY_KIND, true)
    });
}

pub(super) fn dispatches(s: &mut Topic<'_>) {
    s.case("graphs with dispatches agree with the model", |t| {
        let fits = stride(&t.kernel("churn")?) <= graph::BINDING_ALIGNMENT as u64;
        needs(fits, "the device aligns bindings more widely than the graphs do")?;
        agrees(t, &[graph::EVERY_KIND, &[Kind::Dispatch; 4]].concat(), false)
    });
}
