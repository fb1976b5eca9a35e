//! Says what a file that is no module is instead, and what to do with it.

/// Text and protobuf have no magic number, so this much is examined.
const SAMPLE: usize = 4096;

/// A kind of file that a module can be compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// An ONNX model.
    Onnx,
    /// MLIR, as text or as bytecode.
    Mlir,
}

impl SourceKind {
    /// That of a file that starts with these bytes.
    pub fn of(file: &[u8]) -> Option<Self> {
        let head = &file[..file.len().min(SAMPLE)];
        let is_assembly = has(head, "vm.module @") && has(head, "^bb0:") && has(head, " version ");
        match head {
            [b'M', b'L', 0xEF, b'R', ..] => Some(Self::Mlir),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..]
            | [_, _, _, _, _, _, _, _, b'I', b'R', b'E', b'E', ..] => None,
            // A protobuf that opens with a small IR version and then another of a model's fields.
            [0x08, 1..=31, 0x12 | 0x1A | 0x22 | 0x28 | 0x32 | 0x3A | 0x42, ..] => Some(Self::Onnx),
            _ if is_text(head) && !is_assembly => {
                MLIR_WORDS.iter().any(|word| has(head, word)).then_some(Self::Mlir)
            }
            _ => None,
        }
    }
}

fn has(head: &[u8], text: &str) -> bool {
    head.windows(text.len()).any(|window| window == text.as_bytes())
}

fn is_text(head: &[u8]) -> bool {
    head.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
}

/// Completes "expected a compiled module, found …". `name` is the file's, for commands.
pub fn describe(file: &[u8], name: &str) -> String {
    let name = shlex::try_quote(name).unwrap_or_default();
    let source =
        |kind: &str| format!("{kind}, which is source; compile it first:\n  halvik compile {name}");
    let weights =
        |kind: &str| format!("{kind}, which holds weights and no program; give it as parameters");

    let head = &file[..file.len().min(SAMPLE)];
    let (has, is_text, kind) = (|text| has(head, text), is_text(head), SourceKind::of(head));
    match head {
        [] => "an empty file".to_owned(),
        _ if kind == Some(SourceKind::Onnx) => source("an ONNX model"),
        _ if kind.is_some() => source(if is_text { "MLIR text" } else { "MLIR bytecode" }),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            "a NumPy array (.npy); give it as an input".to_owned()
        }
        [b'I', b'R', b'P', b'A', ..] => weights("an IRPA parameter archive"),
        [b'G', b'G', b'U', b'F', ..] => weights("a GGUF file"),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => weights("a safetensors file"),
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            format!(
                "a TensorFlow Lite model; import and compile it first:\n  iree-import-tflite \
                 {name} -o model.mlir\n  halvik compile model.mlir"
            )
        }
        [_, _, _, _, b'I', b'R', b'E', b'E', ..] => {
            "a module without its size prefix; compile it again".to_owned()
        }
        [0x7F, b'E', b'L', b'F', ..] => "a native program or library (ELF)".to_owned(),
        [0x03, 0x02, 0x23, 0x07, ..] => "a SPIR-V shader".to_owned(),
        [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] | [0xFD, b'7', b'z', b'X', b'Z', ..] => {
            "a compressed file; unpack it first".to_owned()
        }
        [b'P', b'K', 3, 4, ..] if has(".npy") => {
            "NumPy arrays (.npz); give them as inputs".to_owned()
        }
        [b'P', b'K', 3, 4, ..] if has("data.pkl") => {
            "a PyTorch file; load the model in Python, and give it to `halvik.compile`".to_owned()
        }
        [b'P', b'K', 3, 4, ..] => {
            "a zip archive that does not start with one; a module cannot be repacked".to_owned()
        }
        _ if is_text && has("git-lfs.github.com") => {
            "a Git LFS pointer; fetch the file with `git lfs pull`".to_owned()
        }
        _ if is_text && has("vm.module @") && has("^bb0:") && has(" version ") => {
            format!("VM assembly; assemble it first:\n  iree-as-module {name} --output=model.vmfb")
        }
        _ if head.len() < 12 => format!("only {} bytes; the file may be cut off", head.len()),
        _ if is_text => "text".to_owned(),
        _ => format!("an unknown kind of file that starts with {:02X?}", &head[..12]),
    }
}

const MLIR_WORDS: [&str; 7] =
    [".func", "module {", "module @", "module attributes", "builtin.module", "affine_map<", "#loc"];
