//! What becomes of results: printed, written to files, or compared with expected values.

use std::ffi::OsString;
use std::path::Path;

use clap::{Args, ValueEnum};
use halvik::{ElementType, Result, Tolerance, Value};
use halvik_base::{bail, ensure};
use os_str_bytes::OsStrBytesExt;
use serde_json::json;

use crate::inputs::{self, Input};
use crate::output_file::OutputFile;
use crate::print::{self, Format};
use crate::values::{describe, to_array, to_json};

#[derive(Clone, Copy, ValueEnum)]
enum EqualityMode {
    Approximate,
    Exact,
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct OutputFlags {
    /// Where a result goes: @x.npy, @x.npz, @raw.bin, +file to append, - to print, or empty to drop it
    /// [repeatable, in order; default: print all]
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true)]
    output: Vec<OsString>,
    /// What a result must be, written like an input, or (ignored) [repeatable, in order]
    #[arg(long, alias = "expected-output", value_name = "VALUE", allow_hyphen_values = true)]
    expected_output: Vec<OsString>,
    /// How to print results; JSON has every element
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// The most elements to print of each result, as text
    #[arg(long, value_name = "COUNT", default_value_t = 1024)]
    output_max_element_count: usize,
    /// Whether floats may differ from the expected ones by threshold + rtol * |expected|
    #[arg(long, value_enum, default_value = "approximate", hide_short_help = true)]
    equality_mode: EqualityMode,
    /// The threshold for f16 [default: 0.001]
    #[arg(long, value_name = "NUMBER", hide_short_help = true)]
    expected_f16_threshold: Option<f64>,
    /// The threshold for bf16 [default: 0.01]
    #[arg(long, value_name = "NUMBER", hide_short_help = true)]
    expected_bf16_threshold: Option<f64>,
    /// The threshold for f32 [default: 0.0001]
    #[arg(long, value_name = "NUMBER", hide_short_help = true)]
    expected_f32_threshold: Option<f64>,
    /// The threshold for f64 [default: 0.0001]
    #[arg(long, value_name = "NUMBER", hide_short_help = true)]
    expected_f64_threshold: Option<f64>,
    /// The relative tolerance for all floats [default: 0.00001]
    #[arg(long, value_name = "NUMBER", hide_short_help = true)]
    expected_rtol: Option<f64>,
}

enum Place {
    Nowhere,
    Terminal,
    /// An index into [`Outputs::files`].
    File(usize),
}

/// The flags, checked before the work so that a mistake in them doesn't waste it.
pub struct Outputs<'a> {
    flags: &'a OutputFlags,
    places: Vec<Place>,
    files: Vec<OutputFile>,
    expected: Vec<Input>,
    /// The name of each result, if they have names.
    names: Vec<String>,
}

impl OutputFlags {
    pub fn open(&self) -> Result<Outputs<'_>> {
        let (mut places, mut files) = (Vec::new(), Vec::<OutputFile>::new());
        for (index, value) in self.output.iter().enumerate() {
            let text = value.to_string_lossy();
            places.push(match text.split_at_checked(1) {
                _ if text.is_empty() => Place::Nowhere,
                Some(("-", "")) => Place::Terminal,
                Some((mode @ ("@" | "+"), path)) if !path.is_empty() => {
                    let file = OutputFile::new(Path::new(value.index(1..)), mode == "+")
                        .map_err(|error| error.context(format_args!("can't write {path}")))?;
                    match files.iter().position(|it| it.path() == file.path()) {
                        Some(earlier) if mode == "+" || file.is_device() => Place::File(earlier),
                        Some(_) => bail!(
                            InvalidArgument,
                            "output {index} would replace an earlier one in {path}; append with +{path}"
                        ),
                        None => {
                            files.push(file);
                            Place::File(files.len() - 1)
                        }
                    }
                }
                _ => bail!(
                    InvalidArgument,
                    "output {index} is {text:?}; expected @FILE, +FILE to append, - to print, or nothing"
                ),
            });
        }
        let expected = inputs::read("expected output", &self.expected_output)?;
        Ok(Outputs { flags: self, places, files, expected, names: Vec::new() })
    }

    fn tolerance(&self, element_type: ElementType) -> Tolerance {
        let EqualityMode::Approximate = self.equality_mode else { return Tolerance::EXACT };
        let threshold = match element_type {
            ElementType::F16 => self.expected_f16_threshold,
            ElementType::BF16 => self.expected_bf16_threshold,
            ElementType::F64 | ElementType::COMPLEX128 => self.expected_f64_threshold,
            _ => self.expected_f32_threshold,
        };
        let mut tolerance = Tolerance::of(element_type);
        tolerance.absolute = threshold.unwrap_or(tolerance.absolute);
        tolerance.relative = self.expected_rtol.unwrap_or(tolerance.relative);
        tolerance
    }
}

impl Outputs<'_> {
    pub fn named(self, names: &[&str]) -> Self {
        Self { names: names.iter().map(|it| it.to_string()).collect(), ..self }
    }

    /// How many results the flags speak of, if they speak of any.
    pub fn count(&self) -> Option<usize> {
        [self.places.len(), self.expected.len()].into_iter().find(|&count| count > 0)
    }

    /// Refuses flags that aren't one for each result. `source` says where those come from.
    pub fn check_count(&self, results: usize, source: impl Fn() -> String) -> Result<()> {
        for (flag, given) in
            [("output", self.places.len()), ("expected_output", self.expected.len())]
        {
            ensure!(
                given == 0 || given == results,
                InvalidArgument,
                "expected {results} --{flag} flag{}, but got {given}: {}",
                if results == 1 { "" } else { "s" },
                source()
            );
        }
        Ok(())
    }

    /// Prints, writes and compares results, of which there are as many as were checked for.
    pub fn finish(mut self, results: &[Value]) -> Result<()> {
        let print_all = self.count().is_none();
        let usual = if print_all { &Place::Terminal } else { &Place::Nowhere };
        let mut records = vec![json!(null); results.len()];
        for (index, result) in results.iter().enumerate() {
            match (self.places.get(index).unwrap_or(usual), self.flags.format) {
                (Place::Nowhere, _) => {}
                (Place::Terminal, Format::Json) => records[index] = to_json(result)?,
                (Place::Terminal, Format::Text) => {
                    let text = describe(result, self.flags.output_max_element_count)?;
                    print::line(format_args!("result[{index}]: {text}"))?;
                }
                (Place::File(file), _) => to_array(result)
                    .and_then(|array| self.files[*file].write(array, self.names.get(index)))
                    .map_err(|error| error.context(format_args!("output {index}")))?,
            }
        }
        self.files.iter_mut().try_for_each(OutputFile::complete)?;
        std::mem::take(&mut self.files).into_iter().try_for_each(OutputFile::commit)?;
        let compared = self.compare(results);
        let matched = (!self.expected.is_empty()).then_some(compared.is_ok());
        match self.flags.format {
            Format::Json => print::line(json!({"results": records, "matched": matched}))?,
            Format::Text if matched == Some(true) => {
                print::line("[SUCCESS] all function outputs matched their expected values.")?
            }
            Format::Text => {}
        }
        compared
    }

    fn compare(&self, results: &[Value]) -> Result<()> {
        let mut differences = String::new();
        for (index, (result, expected)) in results.iter().zip(&self.expected).enumerate() {
            if expected.is_ignored() {
                continue;
            }
            let found = to_array(result)?;
            let expected = expected.to_expected(found.element_type())?;
            if let Err(error) =
                found.check_matches(&expected, self.flags.tolerance(found.element_type()))
            {
                differences += &format!("\n  result[{index}]: {error}");
            }
        }
        ensure!(differences.is_empty(), FailedPrecondition, "results don't match:{differences}");
        Ok(())
    }
}
