//! Turns a call's arguments into the VM's values, and the VM's values into its results.

use std::collections::{BTreeMap, HashMap};

use halvik_base::{Result, ensure, error};
use halvik_hal::{Buffer, BufferView, CopyWhen, Device, Fence};
use halvik_vm as vm;
use smallvec::SmallVec;

use super::borrowed::{Borrowed, Passing};
use crate::control::Control;
use crate::hal_module::objects::{BufferObject, FenceObject, ViewObject};
use crate::{Tensor, Value};

/// How deeply a result's lists may nest; a list can hold itself.
const MOST_NESTING: usize = 64;

/// Up to here, searching a call's tensors costs less than indexing them.
const FEW_TENSORS: usize = 32;

/// What is known of one call's tensors.
#[derive(Default)]
pub(crate) struct Tensors {
    /// Its arguments, and then its results.
    pub(crate) all: SmallVec<[Tensor; 6]>,
    /// The end of earlier work on the arguments that is queued ahead of the call's, and may fail.
    pub(crate) unfinished: Fence,
    /// The arguments that the function must not change, by the allocation that it has of each.
    pub(crate) borrowed: BTreeMap<usize, Borrowed>,
    /// For each allocation among the first `indexed` tensors, where its first one is.
    by_allocation: BTreeMap<usize, usize>,
    indexed: usize,
}

impl Tensors {
    /// The first that is in the same allocation as `buffer`.
    fn sharing(&mut self, buffer: &Buffer) -> Option<&Tensor> {
        if self.all.len() <= FEW_TENSORS {
            return self.all.iter().find(|it| it.view().buffer().shares_allocation(buffer));
        }
        for (at, tensor) in (self.indexed..).zip(&self.all[self.indexed..]) {
            self.by_allocation.entry(tensor.view().buffer().allocation_id()).or_insert(at);
        }
        self.indexed = self.all.len();
        self.by_allocation.get(&buffer.allocation_id()).map(|&at| &self.all[at])
    }

    /// Has later work on them come after what an interrupted call has left running.
    pub(crate) fn outlast(&self, abandoned: &Fence) {
        if abandoned.is_under_way() {
            self.all.iter().for_each(|tensor| tensor.hold_until(abandoned));
        }
    }
}

impl Value {
    /// Reads an argument of a native function, in a context with these devices.
    pub fn from_vm(value: &vm::Value, devices: &[Device]) -> Result<Self> {
        Self::raise(value, devices, &mut Tensors::default(), 0)
    }

    /// Makes a result for a native function, in a context with these devices.
    pub fn to_vm(&self, devices: &[Device]) -> Result<vm::Value> {
        let (mut tensors, control) = (Tensors::default(), Control::default());
        let value = self.lower((0, Passing::Reference), devices, &mut tensors, &control)?;
        control.wait(&tensors.unfinished).map(|()| value)
    }

    /// Makes the VM's value, in order after earlier work on its tensors, and notes those. It is
    /// all or part of `argument`.
    pub(crate) fn lower(
        &self,
        argument: (usize, Passing),
        devices: &[Device],
        tensors: &mut Tensors,
        control: &Control,
    ) -> Result<vm::Value> {
        Ok(match self {
            Self::I32(number) => (*number).into(),
            Self::I64(number) => (*number).into(),
            Self::F32(number) => (*number).into(),
            Self::F64(number) => (*number).into(),
            Self::Tensor(tensor) => {
                ensure!(
                    devices.contains(tensor.device()),
                    InvalidArgument,
                    "the tensor is on another device ({}) than the context's; copy it with `to_device`",
                    tensor.device().uri()
                );
                let tensor = tensor.for_binding(control, &mut tensors.unfinished)?;
                let mut view = tensor.view().clone();
                if let Some(borrowed) = Borrowed::new(argument.0, argument.1, &tensor)? {
                    view = borrowed.view()?;
                    tensors.borrowed.insert(view.buffer().allocation_id(), borrowed);
                }
                tensors.all.push(tensor);
                ViewObject(view).into()
            }
            Self::Buffer(buffer) => BufferObject(buffer.clone()).into(),
            Self::Fence(fence) => FenceObject(fence.clone()).into(),
            Self::List(items) => {
                let list = vm::List::new();
                items.iter().try_for_each(|item| {
                    list.push(item.lower(argument, devices, tensors, control)?)
                })?;
                list.into()
            }
            Self::Object(object) => object.clone().into(),
            Self::Null => vm::Value::NULL,
        })
    }

    /// Reads the VM's value, and adds its tensors to `tensors`. One that shares memory with a
    /// tensor already there also shares its order of work.
    pub(crate) fn raise(
        value: &vm::Value,
        devices: &[Device],
        tensors: &mut Tensors,
        depth: usize,
    ) -> Result<Self> {
        let object = match value {
            vm::Value::I32(number) => return Ok(Self::I32(*number)),
            vm::Value::I64(number) => return Ok(Self::I64(*number)),
            vm::Value::F32(number) => return Ok(Self::F32(*number)),
            vm::Value::F64(number) => return Ok(Self::F64(*number)),
            vm::Value::Ref(object) => object,
        };
        Ok(if let Some(ViewObject(view)) = object.downcast() {
            let borrowed = tensors.borrowed.get(&view.buffer().allocation_id());
            let (unchanged, is_argument) =
                (borrowed.and_then(|it| it.unchanged(view)), borrowed.is_some());
            let tensor = match (unchanged, tensors.sharing(view.buffer())) {
                (Some(argument), _) => argument?,
                (None, Some(alias)) => alias.alias(view.clone()),
                (None, None) => {
                    Tensor::on_one_of(devices, apart(view, is_argument)?).ok_or_else(|| {
                        error!(InvalidArgument, "a result is on none of the context's devices")
                    })?
                }
            };
            tensors.all.push(tensor.clone());
            Self::Tensor(tensor)
        } else if let Some(BufferObject(buffer)) = object.downcast() {
            Self::Buffer(buffer.clone())
        } else if let Some(FenceObject(fence)) = object.downcast() {
            Self::Fence(fence.clone())
        } else if let Some(list) = object.downcast::<vm::List>() {
            if depth == 0 {
                count_elements(list, 0, &mut HashMap::new())?;
            }
            check_nesting(depth)?;
            let items = list.to_vec();
            let items = items.iter().map(|item| Self::raise(item, devices, tensors, depth + 1));
            Self::List(items.collect::<Result<_>>()?)
        } else if object.is_null() {
            Self::Null
        } else {
            Self::Object(object.clone())
        })
    }
}

fn check_nesting(depth: usize) -> Result<()> {
    ensure!(depth < MOST_NESTING, OutOfRange, "a result's lists nest over {MOST_NESTING} deep");
    Ok(())
}

/// The elements of a copy of `list`. Lists can share lists, so a few can stand for any number.
fn count_elements(
    list: &vm::List,
    depth: usize,
    known: &mut HashMap<*const vm::List, usize>,
) -> Result<usize> {
    if let Some(&count) = known.get(&std::ptr::from_ref(list)) {
        return Ok(count);
    }
    check_nesting(depth)?;
    let (mut count, most) = (list.len(), vm::limits::LIST_LENGTH);
    for item in (0..count).filter_map(|index| list.get(index).ok()) {
        count += item.downcast().map_or(Ok(0), |it| count_elements(it, depth + 1, known))?;
        ensure!(count <= most, ResourceExhausted, "a result's lists have over {most} elements");
    }
    known.insert(list, count);
    Ok(count)
}

/// A result, which if it is one of the module's constants can be changed without changing that.
fn apart(view: &BufferView, is_argument: bool) -> Result<BufferView> {
    if is_argument || !view.buffer().is_copy_on_write() {
        return Ok(view.clone());
    }
    let own = view.buffer().copy_on_write(CopyWhen::MaybeWritten)?;
    BufferView::new(own, view.shape(), view.element_type())
}
