//! Ranks sentences by how near their meaning is to a query's, with the MiniLM encoder.
//!
//! `cargo run --release --manifest-path examples/search/Cargo.toml -- "a query" [FILE]`
//!
//! FILE has a sentence on each line.

mod setup;

use std::process::ExitCode;
use std::{env, fs};

use halvik::Function;
use ndarray::{Array1, Array2, Array3, Axis};
use tokenizers::{Tokenizer, TruncationParams};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SHOWN: usize = 5;

fn main() -> ExitCode {
    search()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn search() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let query = arguments.next().unwrap_or_else(|| "how do I make bread?".into());
    let text = match arguments.next() {
        Some(path) => fs::read_to_string(&path).map_err(|why| format!("{path}: {why}"))?,
        None => include_str!("../sentences.txt").into(),
    };

    let encoder = Encoder::new()?;
    let wanted = encoder.embed(&query)?;
    let mut ranked = Vec::new();
    for sentence in text.lines().filter(|line| !line.trim().is_empty()) {
        ranked.push((encoder.embed(sentence)?.dot(&wanted), sentence));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    println!("{query}");
    for (similarity, sentence) in ranked.iter().take(SHOWN) {
        println!("{similarity:7.3}  {sentence}");
    }
    Ok(())
}

struct Encoder {
    tokenizer: Tokenizer,
    model: Function,
}

impl Encoder {
    fn new() -> Result<Self> {
        let mut tokenizer = Tokenizer::from_file(setup::tokenizer()?)?;
        // The model takes any length up to 512, so nothing needs padding.
        tokenizer.with_padding(None).with_truncation(Some(TruncationParams::default()))?;
        Ok(Self { tokenizer, model: halvik::load(setup::model()?)?.only_function()? })
    }

    /// The mean of the vectors of its tokens, scaled to a length of 1.
    fn embed(&self, sentence: &str) -> Result<Array1<f32>> {
        let encoded = self.tokenizer.encode(sentence, true)?;
        let row = |values: &[u32]| {
            Array2::from_shape_fn((1, values.len()), |(_, at)| i64::from(values[at]))
        };
        let inputs =
            [encoded.get_ids(), encoded.get_attention_mask(), encoded.get_type_ids()].map(row);
        let vectors: Array3<f32> = self.model.prepare().inputs(&inputs).run()?;
        let sum = vectors.index_axis(Axis(0), 0).sum_axis(Axis(0));
        Ok(&sum / sum.dot(&sum).sqrt())
    }
}
