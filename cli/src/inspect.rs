//! `halvik inspect`: describes a module without running its kernels.

use std::path::PathBuf;

use clap::Args;
use halvik::parameters::{self, Needed};
use halvik::vm::Export;
use halvik::{Module, Registry, Requirements, Result, Side, Target};
use serde_json::{Value, json};

use crate::devices::PluginFlags;
use crate::print::{self, Format};

/// So that the summary stays on one screen.
const MOST_FUNCTIONS: usize = 12;

#[derive(Args)]
#[command(after_help = "Examples:
  halvik inspect model.vmfb
  halvik inspect model.vmfb --disassemble")]
pub struct Flags {
    /// The compiled module (.vmfb)
    #[arg(value_name = "FILE")]
    module: PathBuf,
    #[command(flatten)]
    plugins: PluginFlags,
    /// Also print the bytecode
    #[arg(long)]
    disassemble: bool,
    /// How to print; JSON lists every function, import and parameter
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

struct Facts {
    module: Module,
    targets: Vec<Target>,
    parameters: Result<Vec<Needed>>,
    /// The devices that would be picked.
    runs_on: Result<Vec<String>>,
}

pub fn run(flags: &Flags) -> Result<()> {
    let module = Module::open(&flags.module)?;
    let facts = Facts {
        targets: Requirements::of(&module).targets().to_vec(),
        parameters: parameters::needed_by(&module),
        runs_on: devices_for(&flags.plugins.registry()?, &module),
        module,
    };
    let disassembly = flags.disassemble.then(|| facts.module.disassemble().to_string());
    match flags.format {
        Format::Json => print::json(&facts.json(disassembly)),
        Format::Text => [facts.text()].into_iter().chain(disassembly).try_for_each(print::line),
    }
}

fn devices_for(registry: &Registry, module: &Module) -> Result<Vec<String>> {
    halvik::check_imports(module)?;
    let devices = halvik::best_devices(registry, module)?;
    Ok(devices.iter().map(|device| format!("{} ({})", device.uri(), device.info().name)).collect())
}

impl Facts {
    fn constant_bytes(&self) -> u64 {
        self.module.rodata().map(|bytes| bytes.len() as u64).sum()
    }

    /// What the module records of a parameter.
    fn type_of(&self, it: &Needed) -> Option<&str> {
        self.module.attributes().get(&format!("halvik.parameter.{}::{}", it.scope, it.key))
    }

    fn text(&self) -> String {
        let module = &self.module;
        let (major, minor) = module.bytecode_version();
        let mut lines = vec![
            format!("module `{}`, bytecode {major}.{minor}", module.name()),
            format!(
                "size: {}, of which constants and kernels {}, bytecode {}",
                size(module.bytes().len() as u64),
                size(self.constant_bytes()),
                size(module.bytecode_size() as u64)
            ),
            "functions:".to_owned(),
        ];
        let functions: Vec<_> = halvik::entry_points(module).collect();
        let shown = functions.iter().take(MOST_FUNCTIONS);
        lines.extend(shown.map(|export| format!("  {}", halvik::declaration(module, export))));
        if functions.len() > MOST_FUNCTIONS {
            let more = functions.len() - MOST_FUNCTIONS;
            lines.push(format!("  and {more} more, which --format=json lists"));
        }
        lines.push(format!("devices:{}", if self.targets.is_empty() { " any" } else { "" }));
        for target in &self.targets {
            lines.push(format!("  {}: {target}", target.device_name));
            if !target.cpu_features.is_empty() {
                lines.push(format!("    CPU features: {}", target.cpu_features.join(" ")));
            }
        }
        match self.parameters.as_deref() {
            Err(error) => lines.push(format!("parameters: unknown: {error}")),
            Ok([]) => lines.push("parameters: none".to_owned()),
            Ok(all) => {
                lines.push("parameters:".to_owned());
                lines.extend(all.chunk_by(|a, b| a.scope == b.scope).map(|scope| {
                    let total = size(scope.iter().fold(0, |sum, it| it.size.saturating_add(sum)));
                    let (name, count, first) = (&scope[0].scope, scope.len(), &scope[0].key);
                    let kind =
                        self.type_of(&scope[0]).map(|it| format!(", {it}")).unwrap_or_default();
                    format!("  scope {name:?}: {count}, of {total} in all, such as {first:?}{kind}")
                }));
            }
        }
        lines.iter_mut().for_each(|line| *line = print::one_line(line));
        lines.push(match &self.runs_on {
            Ok(devices) => format!("runs here: yes, on {}", devices.join(" and ")),
            Err(error) => format!("runs here: no: {error}"),
        });
        lines.join("\n")
    }

    fn json(&self, disassembly: Option<String>) -> Value {
        let module = &self.module;
        let side = |side: Side, export: &Export| {
            let types = side.types(export);
            let names = side.names(export).into_iter().enumerate();
            Value::from_iter(names.map(|(at, name)| json!({"name": name, "type": types.get(at)})))
        };
        let function = |export: &Export| {
            json!({
                "name": export.name(), "declaration": halvik::declaration(module, export),
                "inputs": side(Side::Input, export), "outputs": side(Side::Output, export),
                "signature": export.signature().as_str(),
                "attributes": Value::from_iter(export.attributes().iter()),
            })
        };
        let imports = module.imports().iter().map(|it| {
            json!({"name": it.name(), "signature": it.signature().as_str(), "optional": it.is_optional()})
        });
        let dependencies = module.dependencies().iter().map(|it| {
            json!({"name": it.name(), "version": it.minimum_version(), "optional": it.is_optional()})
        });
        let devices = self.targets.iter().map(|it| {
            json!({
                "name": it.device_name, "device": it.device, "format": it.format,
                "cpu": it.cpu, "cpu_features": it.cpu_features,
            })
        });
        let parameter = |it: &Needed| {
            let mut record = json!({"scope": it.scope, "key": it.key, "size": it.size});
            self.type_of(it).into_iter().for_each(|kind| record["type"] = kind.into());
            record
        };
        let parameters = self.parameters.as_ref().ok();
        let parameters = parameters.map(|all| Value::from_iter(all.iter().map(parameter)));
        let (major, minor) = module.bytecode_version();
        json!({
            "name": module.name(), "version": module.version(),
            "bytecode_version": format!("{major}.{minor}"),
            "sizes": {
                "file": module.bytes().len(), "constants": self.constant_bytes(),
                "bytecode": module.bytecode_size(),
            },
            "functions": Value::from_iter(module.exports().iter().map(function)),
            "imports": Value::from_iter(imports), "dependencies": Value::from_iter(dependencies),
            "devices": Value::from_iter(devices), "parameters": parameters,
            "runs_here": self.runs_on.is_ok(), "runs_on": self.runs_on.as_ref().ok(),
            "problem": self.runs_on.as_ref().err().map(ToString::to_string),
            "disassembly": disassembly,
        })
    }
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}
