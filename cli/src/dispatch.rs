//! `halvik dispatch`: runs a WGSL kernel once.

use std::path::PathBuf;

use clap::Args;
use halvik::hal::{BindingAccess, ElementKind, Timeout};
use halvik::{Array, Constant, ElementType, Kernel, Result, Tensor, Value, ValueType};
use halvik_base::{ensure, error};

use crate::devices::{PluginFlags, announce};
use crate::outputs::OutputFlags;
use crate::profile::ProfileFlags;
use crate::{inputs, text_file};

/// Far more than any `var<immediate>` holds.
const MAX_CONSTANT_BYTES: usize = 1 << 16;

#[derive(Args)]
#[command(
    after_help = "The results are the bindings that the kernel can write, in order. With an \
--output for every binding, they are all the bindings.

Example:
  halvik dispatch add.wgsl --input=@a.npy --input=@b.npy --input=1024xf32 --workgroups=16 --output=@sum.npy"
)]
pub struct Flags {
    /// The WGSL source
    #[arg(value_name = "FILE")]
    source: PathBuf,
    /// The device, such as gl or vulkan://1 [default: the best]
    #[arg(long, value_name = "URI")]
    device: Option<String>,
    #[command(flatten)]
    plugins: PluginFlags,
    /// The entry point [default: the only one]
    #[arg(long = "entry_point", aliases = ["entry-point", "entry", "function"], value_name = "NAME")]
    entry_point: Option<String>,
    /// How many workgroups to run; y and z are 1 if left out
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_workgroups)]
    workgroups: [u32; 3],
    /// A binding: '2x2xf32=1 2 3 4', @x.npy, 4xf32=@raw.bin, or 4xf32 for zeros
    /// [repeatable, in the order of group and binding]
    #[arg(long, value_name = "TENSOR")]
    input: Vec<std::ffi::OsString>,
    /// The next numbers of the var<immediate>, such as 7 or '0.5 2', or its bytes: '4xui8=0 0 0 64'
    /// [repeatable]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    constant: Vec<String>,
    /// The value of an override [repeatable]
    #[arg(long = "override", value_name = "NAME=VALUE")]
    overrides: Vec<String>,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    profile: ProfileFlags,
}

pub fn run(flags: &Flags) -> Result<()> {
    let label = flags.source.display().to_string();
    let source = text_file::read(&flags.source)
        .map_err(|error| error.context(format_args!("can't read {label} as WGSL")))?;
    let mut builder = Kernel::builder(&source).label(&label);
    if let Some(name) = &flags.entry_point {
        builder = builder.entry_point(name);
    }
    for text in &flags.overrides {
        let (name, value) = text.split_once('=').ok_or_else(|| {
            error!(InvalidArgument, "override {text:?} has no value; expected NAME=VALUE")
        })?;
        builder = builder.set_override(name.trim(), value.trim());
    }
    let registry = flags.plugins.registry()?;
    let device = match &flags.device {
        Some(uri) => registry.open(uri)?,
        None => halvik::best_device_for_format(&registry, "wgsl").inspect(announce)?,
    };
    let kernel = builder.build(&device)?;

    let (info, inputs) = (kernel.info(), inputs::read("input", &flags.input)?);
    ensure!(
        inputs.len() == info.bindings.len(),
        InvalidArgument,
        "`{}` has {} bindings, but got {}; give an --input for each, such as 64xf32 for one that \
         it only writes",
        info.name,
        info.bindings.len(),
        inputs.len()
    );
    let values = inputs.iter().map(|input| input.to_value(ValueType::Ref, &device));
    let values = values.collect::<Result<Vec<_>>>()?;
    let tensors: Vec<&Tensor> = values.iter().map(Value::as_tensor).collect::<Result<_>>()?;

    let outputs = flags.outputs.open()?;
    let wants_all = outputs.count() == Some(values.len());
    let results = values.iter().zip(&info.bindings);
    let results = results.filter(|(_, binding)| wants_all || binding.access != BindingAccess::Read);
    let results: Vec<_> = results.map(|(value, _)| value.clone()).collect();
    outputs
        .check_count(results.len(), || "one for each binding that the kernel can write".into())?;

    let constants = constant_words(&kernel, &flags.constant)?;
    flags.profile.around(std::slice::from_ref(&device), flags.outputs.format, || {
        kernel.dispatch(flags.workgroups, &constants, &tensors)?.wait(Timeout::Never)
    })?;
    outputs.finish(&results)
}

fn parse_workgroups(text: &str) -> Result<[u32; 3], String> {
    let counts = text
        .trim()
        .trim_matches(['[', ']', '(', ')'])
        .split([',', 'x', 'X'])
        .map(|count| count.trim().parse::<u32>());
    match counts.collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[x]) => Ok([x, 1, 1]),
        Ok(&[x, y]) => Ok([x, y, 1]),
        Ok(&[x, y, z]) => Ok([x, y, z]),
        _ => Err("expected one to three counts, such as 64 or 8,8,1".to_owned()),
    }
}

/// The words of the `var<immediate>`. Bytes are taken as they are, and numbers by their values.
fn constant_words(kernel: &Kernel, texts: &[String]) -> Result<Vec<u32>> {
    let (mut numbers, mut bytes, mut is_raw) = (Vec::new(), Vec::new(), !texts.is_empty());
    for (index, text) in texts.iter().enumerate() {
        if !text.contains('=') {
            let parts = text.split([' ', ',']).filter(|part| !part.is_empty());
            numbers.extend(parts.map(|part| Constant { text: part.to_owned(), is_word: false }));
            is_raw = false;
            continue;
        }
        let array = text.parse::<Array>();
        let array = array.map_err(|error| error.context(format_args!("constant {index}")))?;
        let (element, size) = (array.element_type(), array.bytes().len());
        ensure!(
            size <= MAX_CONSTANT_BYTES,
            InvalidArgument,
            "constant {index} has {size} bytes, far more than a var<immediate> holds"
        );
        is_raw &= element.kind() == ElementKind::Opaque || ElementType::UI8.accepts(element);
        bytes.extend(array.bytes());
        let is_word = ElementType::UI32.accepts(element);
        numbers.extend(array.element_texts().map(|text| Constant { text, is_word }));
    }
    // One byte is a number, such as `i1=1`.
    if !is_raw || !bytes.len().is_multiple_of(4) {
        return kernel.pack(&numbers);
    }
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}
