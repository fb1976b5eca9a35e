//! What a function expects of its arguments and promises of its results, as far as it says.

use halvik::hal::ElementKind;
use halvik::vm::{Export, Parameter};
use halvik::{ElementType, ValueType};
use serde_json::Value as Json;

/// The form of one value.
#[derive(Clone, Debug)]
pub enum Form {
    /// Whatever its Python type suggests.
    Any,
    /// Anything but a number.
    Object,
    Integer(ElementType),
    Float(ElementType),
    Array(ElementType),
    List(Vec<Form>),
    Tuple(Vec<Form>),
    Dict(Vec<(String, Form)>),
    /// A list of any length.
    Each(Box<Form>),
}

impl From<ValueType> for Form {
    fn from(kind: ValueType) -> Self {
        match kind {
            ValueType::I32 => Self::Integer(ElementType::I32),
            ValueType::I64 => Self::Integer(ElementType::I64),
            ValueType::F32 => Self::Float(ElementType::F32),
            ValueType::F64 => Self::Float(ElementType::F64),
            ValueType::Ref => Self::Object,
        }
    }
}

impl Form {
    fn scalar(name: &str) -> Option<Self> {
        let element_type: ElementType =
            name.parse().ok().filter(|it: &ElementType| it.bits() <= 64)?;
        match element_type.kind() {
            ElementKind::Float => Some(Self::Float(element_type)),
            ElementKind::Complex | ElementKind::Opaque => None,
            _ => Some(Self::Integer(element_type)),
        }
    }

    fn parse(json: &Json) -> Option<Self> {
        let (tag, rest) = match json {
            Json::Null => return Some(Self::Any),
            Json::String(name) => return Self::scalar(name),
            _ => json.as_array()?.split_first()?,
        };
        let items = || rest.iter().map(Self::parse).collect::<Option<_>>();
        let entry =
            |pair: &Json| Some((pair.get(0)?.as_str()?.to_owned(), Self::parse(pair.get(1)?)?));
        Some(match tag.as_str()? {
            "ndarray" => Self::Array(rest.first()?.as_str()?.parse().ok()?),
            "slist" => Self::List(items()?),
            "stuple" => Self::Tuple(items()?),
            "sdict" => Self::Dict(rest.iter().map(entry).collect::<Option<_>>()?),
            "py_homogeneous_list" => Self::Each(Self::parse(rest.first()?)?.into()),
            _ => return None,
        })
    }
}

/// The forms in a function's `iree.abi` attribute.
pub struct Reflection {
    /// Each with its keyword, if it has one.
    pub arguments: Vec<(Option<String>, Form)>,
    pub results: Vec<Form>,
}

impl Reflection {
    pub fn parse(text: &str) -> Option<Self> {
        let json: Json = serde_json::from_str(text).ok()?;
        let argument = |json: &Json| match json.get(0).and_then(Json::as_str) {
            Some("named") => {
                Some((Some(json.get(1)?.as_str()?.to_owned()), Form::parse(json.get(2)?)?))
            }
            _ => Some((None, Form::parse(json)?)),
        };
        Some(Self {
            arguments: json.get("a")?.as_array()?.iter().map(argument).collect::<Option<_>>()?,
            results: json.get("r")?.as_array()?.iter().map(Form::parse).collect::<Option<_>>()?,
        })
    }
}

/// The form of each parameter in the calling convention. That widens every integer and drops its
/// sign, so the declaration is asked too.
pub fn parameters(export: &Export) -> Vec<Form> {
    let declaration = export.attributes().get("iree.abi.declaration").unwrap_or_default();
    let declared = |index: usize| {
        let (_, rest) = declaration.split_once(&format!("%input{index}: "))?;
        Form::scalar(rest.split([',', ' ', ')']).next()?)
    };
    let form = |(index, parameter): (usize, &Parameter)| match (parameter, declared(index)) {
        (Parameter::Value(ValueType::I32), Some(Form::Integer(it))) if it.bits() <= 32 => {
            Form::Integer(it)
        }
        (Parameter::Value(ValueType::I64), Some(Form::Integer(it))) if it.bits() == 64 => {
            Form::Integer(it)
        }
        (Parameter::Value(kind), _) => (*kind).into(),
        (Parameter::Span(_), _) => Form::Any,
    };
    export.signature().parameters().iter().enumerate().map(form).collect()
}
