//! The flags that describe a call of a module's function, and setting that call up.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use halvik::compile::Python;
use halvik::{Device, Function, Result, Value};
use halvik_base::ensure;

use crate::inputs;
use crate::setup::SetupFlags;

#[derive(Args)]
pub struct CallFlags {
    /// A compiled module (.vmfb), an ONNX or MLIR file to compile first, or - for standard input [repeatable: each may call earlier ones]
    #[arg(long, value_name = "FILE", required = true)]
    module: Vec<PathBuf>,
    #[command(flatten)]
    setup: SetupFlags,
    /// The function to call [default: the only one]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// An argument: 5, '2x2xf32=1 2 3 4', @x.npy, @x.npz:name or 4xf32=@raw.bin [repeatable, in order or by name]
    #[arg(long, value_name = "[NAME=]VALUE", allow_hyphen_values = true)]
    input: Vec<OsString>,
}

/// A call that is ready to be made.
pub struct Call {
    pub devices: Vec<Device>,
    pub function: Function,
    pub arguments: Vec<Value>,
}

impl CallFlags {
    pub fn prepare(&self, python: Option<&Python>) -> Result<Call> {
        let context = self.setup.open(&self.module, python)?.builder().build()?;
        let devices = context.devices().to_vec();
        let function = match &self.function {
            Some(name) => context.function(name.trim_start_matches('@'))?,
            None => context.only_function()?,
        };

        let (parameters, given) = (function.parameters(), inputs::read_arguments(&self.input)?);
        let has_names = !function.input_names().is_empty();
        let given = given.iter().map(|it| (it.name(has_names), it)).collect();
        let given = halvik::arrange(function.export(), given)?;
        ensure!(
            parameters.len() == given.len(),
            InvalidArgument,
            "`{}` takes {} input{}, but got {}; it is {}",
            function.name(),
            parameters.len(),
            if parameters.len() == 1 { "" } else { "s" },
            given.len(),
            function.declaration()
        );
        let arguments =
            given.iter().zip(parameters).map(|(it, kind)| it.to_value(kind, &devices[0]));
        let arguments = arguments.collect::<Result<_>>()?;
        Ok(Call { devices, function, arguments })
    }
}
