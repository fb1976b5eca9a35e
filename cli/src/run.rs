//! `halvik run`: calls a function once.

use clap::Args;
use halvik::Result;
use halvik::compile::Python;

use crate::call::{Call, CallFlags};
use crate::outputs::OutputFlags;
use crate::profile::ProfileFlags;
use crate::ranks;

#[derive(Args)]
#[command(after_help = "Examples:
  halvik run --module=model.onnx --input=input_ids=@ids.npy --input=attention_mask=@mask.npy
  halvik run --module=add.vmfb --input='2x2xf32=1 2 3 4' --input=2x2xf32=10
  halvik run --module=model.vmfb --device=vulkan --input=@image.npy --output=@logits.npy
  halvik run --module=llm.vmfb --parameters=model=weights.gguf --input='*inputs.npz' --format=json
  halvik run --flagfile=model.flags --expected_output=@logits.npy")]
pub struct Flags {
    #[command(flatten)]
    call: CallFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    profile: ProfileFlags,
}

pub fn run(flags: &Flags, python: Option<&Python>) -> Result<()> {
    // Loading waits for every rank, so each then sees the files as they were before any wrote them.
    let early = ranks::among_others()?.map(|_| flags.outputs.open()).transpose()?;
    let Call { devices, function, arguments } = flags.call.prepare(python)?;
    let outputs = early.map_or_else(|| flags.outputs.open(), Ok)?.named(&function.output_names());
    outputs.check_count(function.results().len(), || {
        format!("one for each result of {}", function.declaration())
    })?;
    outputs.finish(
        &flags.profile.around(&devices, flags.outputs.format, || function.call(&arguments))?,
    )
}
