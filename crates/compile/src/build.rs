//! Prepares, compiles and checks a model, in each way in turn until one gives a module that is right.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use halvik_base::{Code, Result, error};
use halvik_hal::Device;
use halvik_vm::Module;
use serde_json::{Value, json};

use crate::diagnostics;
use crate::flags::{self, Attempt};
use crate::options::{Example, Options, Portable};
use crate::progress::Progress;
use crate::source::{Kind, Source};
use crate::target::Targets;
use crate::worker::{self, Worker, strings};

const MODULE: &str = "module.vmfb";
const PLAIN: &str = "plain.vmfb";
/// The scope of the weights that stay out of the module.
const PARAMETERS: &str = "model";
const MOST_LOG_BYTES: u64 = 4 << 20;

pub(crate) struct Build<'a> {
    pub(crate) source: &'a Source,
    pub(crate) devices: &'a [Device],
    pub(crate) options: &'a Options,
    /// For all its files.
    pub(crate) folder: &'a Path,
    /// The module in the cache, which takes the first attempt's place and is checked again.
    pub(crate) earlier: Option<Module>,
    /// Where our own kernels are timed, unless the module is for other machines.
    pub(crate) tuning: Option<Value>,
}

pub(crate) struct Built {
    pub(crate) module: PathBuf,
    pub(crate) weights: Option<PathBuf>,
    pub(crate) checks: Vec<String>,
}

impl Build<'_> {
    pub(crate) fn run(
        &self,
        targets: &Targets,
        worker: &mut Worker,
        progress: &mut Progress,
    ) -> Result<Built> {
        let stand_in = targets.stand_in().filter(|_| self.options.check);
        let mut twins = stand_in.iter().flat_map(|it| flags::attempts(self.source.kind, it));
        if let Some(module) = &self.earlier {
            fs::write(self.folder.join(MODULE), module.bytes())?;
        }
        let mut failure = None;
        for attempt in flags::attempts(self.source.kind, targets) {
            progress.enter(if failure.is_some() {
                "preparing it in a simpler way"
            } else {
                "preparing"
            });
            let twin = twins.next();
            let prepared = match worker.ask(&self.preparation(&attempt, targets)?, progress) {
                // Our own kernels have limits that the compiler's don't. Any other error comes again.
                Err(error) if error.code() != Code::Cancelled && attempt.has_own_kernels() => {
                    tracing::info!(%error, "an attempt failed");
                    continue;
                }
                outcome => outcome?,
            };
            let is_covered = prepared["is_runnable"] == true && prepared["is_static"] == true;
            if attempt.is_risky() && !(self.options.check && is_covered) {
                continue;
            }
            let error = match self.attempt(&attempt, twin, &prepared, worker, progress) {
                Ok(built) => return Ok(built),
                Err(error) => error,
            };
            if !matches!(error.code(), Code::Unimplemented | Code::Internal | Code::DataLoss) {
                return Err(error);
            }
            tracing::info!(%error, "an attempt failed");
            let _ = fs::remove_file(self.folder.join(MODULE));
            // The last is the simplest, so its error is the nearest to the cause; a crash names none.
            failure = Some(match failure {
                Some(earlier) if error.code() == Code::Internal => earlier,
                _ => error,
            });
        }
        Err(failure.expect("there is always an attempt"))
    }

    fn preparation(&self, attempt: &Attempt, targets: &Targets) -> Result<Value> {
        let write = |side: &str, examples: &[Example]| {
            let one = |(index, it): (usize, &Example)| {
                let file = self.folder.join(format!("{side}{index}.bin"));
                fs::write(&file, &it.bytes)?;
                let (file, kind) = (worker::path(&file), it.element_type.to_string());
                Ok(json!({"name": it.name, "type": kind, "shape": it.shape, "file": file}))
            };
            examples.iter().enumerate().map(one).collect::<Result<Vec<_>>>()
        };
        Ok(json!({
            "step": "prepare",
            "source": worker::path(&self.source.for_parser(self.folder)?),
            "folder": worker::path(self.folder),
            "kind": self.source.kind.name(),
            "is_cpu": targets.gpu.is_none(),
            "style": attempt.style,
            "flags": attempt.flags,
            "tuning": self.tuning,
            "shapes": self.options.shapes,
            "separate_weights": self.options.separate_weights,
            "keep_cache": self.options.keep_cache,
            "inputs": write("input", &self.options.inputs)?,
            "expected": write("expected", &self.options.expected)?,
        }))
    }

    /// `twin` is the same attempt for this machine, which is checked in place of one for another.
    fn attempt(
        &self,
        attempt: &Attempt,
        twin: Option<Attempt>,
        prepared: &Value,
        worker: &mut Worker,
        progress: &mut Progress,
    ) -> Result<Built> {
        let mut compile = |flags: &[String], output: &str, stage: &str| {
            progress.enter(stage);
            self.compile(flags, output, prepared, worker, progress)
        };
        if !self.folder.join(MODULE).exists() {
            compile(&attempt.flags, MODULE, "compiling")?;
        }
        let weights = prepared["weights"][PARAMETERS].as_str().map(|it| self.folder.join(it));
        let mut built = Built { module: self.folder.join(MODULE), weights, checks: Vec::new() };
        if !self.options.check || prepared["is_runnable"] != true {
            return Ok(built);
        }
        let checked = if twin.is_some() { "twin.vmfb" } else { MODULE };
        twin.iter()
            .try_for_each(|it| compile(&it.flags, checked, "compiling it for this machine"))?;
        let needs_plain = self.source.kind == Kind::Mlir && self.options.expected.is_empty();
        if needs_plain && !self.folder.join(PLAIN).exists() {
            match compile(&flags::plain(), PLAIN, "compiling a reference") {
                Err(error) if error.code() != Code::Cancelled && !attempt.is_risky() => {
                    return Ok(built);
                }
                outcome => outcome?,
            }
        }
        progress.enter("checking");
        let are_targets = self.options.portable.iter().all(|it| *it == Portable::LikeDevices);
        let devices = self.devices.iter().filter(|_| are_targets).map(Device::uri);
        let request = json!({
            "step": "check",
            "folder": worker::path(self.folder),
            "module": checked,
            "plain": needs_plain.then_some(PLAIN),
            "devices": Value::from_iter(devices),
            "plugins": Value::from_iter(self.options.plugins.iter().map(|it| worker::path(it))),
        });
        built.checks = strings(&worker.ask(&request, progress).map_err(|it| match it.code() {
            Code::Internal => error!(
                Internal,
                "{it}\nif it needs particular inputs, give it some to be checked on"
            ),
            _ => it,
        })?);
        if twin.is_some() {
            built.checks.iter_mut().for_each(|it| *it += ", as built for this machine");
        }
        Ok(built)
    }

    fn compile(
        &self,
        flags: &[String],
        output: &str,
        prepared: &Value,
        worker: &mut Worker,
        progress: &mut Progress,
    ) -> Result<()> {
        let program = prepared["program"].as_str().unwrap_or_default();
        let mut arguments = [&[program.to_owned(), format!("-o={output}")], flags].concat();
        let archives = prepared["weights"].as_object().into_iter().flatten();
        for (scope, file) in archives.filter(|it| it.0 != PARAMETERS) {
            arguments.push(format!(
                "--iree-parameter-import={scope}={}",
                file.as_str().unwrap_or_default()
            ));
            arguments.push(format!("--iree-parameter-import-maximum-size={}", i64::MAX));
        }
        tracing::debug!(?arguments, "iree-compile");
        let request =
            json!({"step": "compile", "folder": worker::path(self.folder), "arguments": arguments});
        if worker.ask(&request, progress)? == true {
            return Ok(());
        }
        let mut log = Vec::new();
        fs::File::open(self.folder.join("compiler.log"))?
            .take(MOST_LOG_BYTES)
            .read_to_end(&mut log)?;
        let _ = fs::remove_file(self.folder.join(output));
        Err(diagnostics::summarise(&String::from_utf8_lossy(&log), &strings(&prepared["subjects"])))
    }
}
