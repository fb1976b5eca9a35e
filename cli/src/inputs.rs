//! Reads the values of `--input` and `--expected_output`, in the syntax of `iree-run-module`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use halvik::compile::Example;
use halvik::{Array, Device, Element, ElementType, Result, Tensor, Value, ValueType};
use halvik_base::{bail, ensure};
use os_str_bytes::OsStrBytesExt;

use crate::array_files::{ArrayFiles, reader_of};

enum Form {
    /// A number with no type: it takes that of its parameter.
    Number(String),
    Array(Array),
    /// `&4xf32`: bytes for the function to put a result in.
    Storage(Array),
    /// `(null)` or `(ignored)`.
    Nothing,
}

/// One value from the command line.
pub struct Input {
    /// What to call it in an error.
    label: String,
    /// The name before its `=`.
    name: Option<String>,
    /// The name that an archive has for it.
    member: Option<String>,
    form: Form,
}

/// Reads each of `texts`, which are the values of the flag named `what`.
pub fn read(what: &str, texts: &[impl AsRef<OsStr>]) -> Result<Vec<Input>> {
    read_all(what, texts, false)
}

/// Reads a function's arguments, of which each may begin with `NAME=`.
pub fn read_arguments(texts: &[impl AsRef<OsStr>]) -> Result<Vec<Input>> {
    read_all("input", texts, true)
}

/// What comes before the first `=` is a name if a whole value follows, and it isn't a type.
fn split_name(text: &OsStr) -> Option<(Option<String>, &OsStr)> {
    let (name, value) = text.split_once('=')?;
    let (name, value) = (name.to_str()?.trim(), trimmed(value));
    let is_shaped = name.starts_with(|it: char| it.is_ascii_digit()) && name.contains('x');
    let is_type = is_shaped || Array::parse_type(name).is_ok();
    let is_named = if value.starts_with('@') || value.starts_with('+') {
        !is_type
    } else {
        value.contains('=')
    };
    (is_named && !name.starts_with(['@', '+', '*', '&'])).then(|| (Some(name.to_owned()), value))
}

fn read_all(what: &str, texts: &[impl AsRef<OsStr>], takes_names: bool) -> Result<Vec<Input>> {
    let (mut files, mut inputs) = (Files::default(), Vec::new());
    for value in texts.iter().map(AsRef::as_ref) {
        let text = value.to_string_lossy();
        let shown: String = text.chars().take(60).collect();
        let more = if shown.len() < text.len() { "..." } else { "" };
        let label =
            format!("{what} {} ({}{more})", inputs.len(), shown.replace(char::is_control, " "));
        let (name, value) =
            split_name(trimmed(value)).filter(|_| takes_names).unwrap_or((None, value));
        let forms = files.parse(trimmed(value)).map_err(|error| error.context(&label))?;
        let input =
            |(member, form)| Input { label: label.clone(), name: name.clone(), member, form };
        inputs.extend(forms.into_iter().map(input));
    }
    files.arrays.check_used_up()?;
    files.raw.into_iter().try_for_each(|(path, reader)| check_used_up(&path, reader))?;
    Ok(inputs)
}

impl Input {
    /// The input that it is for. An archive's names count only for a function that has names.
    pub fn name(&self, has_names: bool) -> Option<&String> {
        self.name.as_ref().or(self.member.as_ref().filter(|_| has_names))
    }

    /// It, for the check of a new module.
    pub fn to_example(&self) -> Result<Example> {
        let array = self.array().map_err(|error| error.context(&self.label))?;
        let (shape, element_type) = (array.shape().to_vec(), array.element_type());
        Ok(Example {
            name: self.name(true).cloned(),
            shape,
            element_type,
            bytes: array.bytes().to_vec(),
        })
    }

    /// The argument for a parameter of this kind.
    pub fn to_value(&self, kind: ValueType, device: &Device) -> Result<Value> {
        let value = || match (kind, &self.form) {
            (ValueType::Ref, Form::Nothing) => Ok(Value::Null),
            (ValueType::Ref, Form::Storage(array)) => {
                Ok(Value::Buffer(Tensor::from_array(device, array)?.view().buffer().clone()))
            }
            (ValueType::Ref, _) => Ok(Tensor::from_array(device, self.array()?)?.into()),
            (ValueType::I32, _) => self.scalar().map(Value::I32),
            (ValueType::I64, _) => self.scalar().map(Value::I64),
            (ValueType::F32, _) => self.scalar().map(Value::F32),
            (ValueType::F64, _) => self.scalar().map(Value::F64),
        };
        value().map_err(|error| error.context(&self.label))
    }

    /// Whether, as an expected output, it admits any result.
    pub fn is_ignored(&self) -> bool {
        matches!(self.form, Form::Nothing)
    }

    /// What a result whose elements have this type is expected to be.
    pub fn to_expected(&self, element_type: ElementType) -> Result<Array> {
        let array = match &self.form {
            Form::Number(text) => format!("{element_type}={text}").parse(),
            _ => self.array().cloned(),
        };
        array.map_err(|error| error.context(&self.label))
    }

    fn array(&self) -> Result<&Array> {
        match &self.form {
            Form::Array(array) => Ok(array),
            Form::Number(text) => bail!(
                InvalidArgument,
                "expected a tensor, found a bare number; give its shape and type, as in f32={text} or 4xi32={text}"
            ),
            Form::Storage(_) | Form::Nothing => bail!(InvalidArgument, "expected a value here"),
        }
    }

    fn scalar<T: Element>(&self) -> Result<T> {
        let array = match &self.form {
            Form::Number(text) => &format!("{}={text}", T::TYPE).parse()?,
            _ => self.array()?,
        };
        let found = array.type_name();
        ensure!(
            array.shape().is_empty(),
            InvalidArgument,
            "expected one {}, found {found}",
            T::TYPE
        );
        Ok(array.to_vec::<T>()?[0])
    }
}

/// A value may name a file, and so need not be Unicode.
fn trimmed(value: &OsStr) -> &OsStr {
    let text = value.to_string_lossy();
    let (start, end) = (text.len() - text.trim_start().len(), text.len() - text.trim_end().len());
    value.index(start..(value.len() - end).max(start))
}

type Readers = BTreeMap<PathBuf, BufReader<File>>;

/// The files that have been opened, since `+file` goes on where the last read of it ended.
#[derive(Default)]
struct Files {
    arrays: ArrayFiles,
    raw: Readers,
}

impl Files {
    fn parse(&mut self, value: &OsStr) -> Result<Vec<(Option<String>, Form)>> {
        let (text, rest) = (&*value.to_string_lossy(), || Path::new(value.index(1..)));
        let is_number = |text: &str| {
            let digits = text.trim_start_matches(['+', '-']);
            text.parse::<f64>().is_ok()
                || ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text))
                || digits.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16).is_ok())
        };
        let form = match text.chars().next() {
            _ if text.is_empty() => {
                bail!(InvalidArgument, "it is empty; expected a value, such as 4xf32=1")
            }
            _ if matches!(text, "(null)" | "(ignored)") => Form::Nothing,
            _ if is_number(text) => Form::Number(text.to_owned()),
            Some(mode @ ('@' | '+')) => Form::Array(self.arrays.one(rest(), mode == '@')?),
            Some('*') => {
                let all = self.arrays.rest(rest())?.into_iter();
                return Ok(all.map(|(name, array)| (name, Form::Array(array))).collect());
            }
            Some('&') => Form::Storage(self.typed(rest().as_os_str())?),
            _ if Path::new(value).is_file() && text.parse::<Array>().is_err() => {
                bail!(InvalidArgument, "to read a file, put @ before its name: @{text}")
            }
            _ => Form::Array(self.typed(value)?),
        };
        Ok(vec![(None, form)])
    }

    /// `2xf32=1 2`, `2xf32=@raw.bin` or `2xf32=+raw.bin`.
    fn typed(&mut self, text: &OsStr) -> Result<Array> {
        let file = text.split_once('=').and_then(|(kind, rest)| {
            let rest = trimmed(rest);
            let goes_on = rest.strip_prefix('+').filter(|path| Path::new(path).exists());
            Some((kind, Path::new(rest.strip_prefix('@').or(goes_on)?), goes_on.is_none()))
        });
        let Some((kind, path, rewind)) = file else { return text.to_string_lossy().parse() };
        let (shape, element_type) = Array::parse_type(&kind.to_string_lossy())?;
        if rewind && let Some(earlier) = self.raw.remove(path) {
            check_used_up(path, earlier)?;
        }
        let reader = open(&mut self.raw, path, rewind)?;
        let found = match reader.fill_buf()? {
            _ if !rewind => None,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some("a .npy"),
            [b'P', b'K', 3, 4, ..]
                if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npz")) =>
            {
                Some("an .npz")
            }
            _ => None,
        };
        if let Some(found) = found {
            let path = path.display();
            bail!(
                InvalidArgument,
                "expected raw bytes, found {found} file, which has its own type; give it as @{path}"
            );
        }
        let mut bytes = Vec::new();
        reader.take(element_type.dense_size(&shape).unwrap_or(0)).read_to_end(&mut bytes)?;
        Array::from_bytes(&shape, element_type, bytes)
    }
}

fn open<'a>(
    readers: &'a mut Readers,
    path: &Path,
    rewind: bool,
) -> Result<&'a mut BufReader<File>> {
    if rewind || !readers.contains_key(path) {
        readers.insert(path.to_owned(), reader_of(path)?);
    }
    Ok(readers.get_mut(path).expect("it was there, or has just been put there"))
}

/// Bytes left over in a raw file mean that its type or shape was given wrongly.
fn check_used_up(path: &Path, mut reader: BufReader<File>) -> Result<()> {
    let metadata = reader.get_ref().metadata()?;
    ensure!(
        !metadata.is_file() || reader.fill_buf()?.is_empty(),
        InvalidArgument,
        "{} has {} bytes, but the type given for it takes only {}",
        path.display(),
        metadata.len(),
        std::io::Seek::stream_position(&mut reader)?
    );
    Ok(())
}
