//! What a driver asks of prepared code, and how it must then bind that code.

use std::ops::Range;

use halvik_base::{Result, bail, ensure};

use super::{BufferKind, Kernel};

/// The name of the entry point of all prepared code.
pub const ENTRY_POINT: &str = "main";

/// The immediate words that [`Options::workgroup_base`] adds.
pub const GRID_WORDS: u32 = 6;
/// The group whose binding 0 holds the immediates, with [`Options::immediates_in_buffer`].
pub const IMMEDIATES_GROUP: u32 = 1;
/// The most immediate words of any prepared code.
pub const MAX_IMMEDIATE_WORDS: u32 = super::MAX_CONSTANTS + GRID_WORDS;
/// The greatest offset alignment that an adapter may ask for.
const WINDOW_ALIGNMENT: u64 = 256;
/// The most windows of one binding. Each repeats every access to it.
const MAX_WINDOWS: u64 = 64;

/// How to prepare a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// Declares every slot as a writable storage buffer.
    pub all_writable: bool,
    /// Adds six immediate words after the constants. The first three are added to the workgroup id,
    /// and so move the global invocation id. The last three are what the kernel sees as the number
    /// of workgroups; a zero there stands for the number that was really dispatched. So six zeros
    /// change nothing, which suits an indirect dispatch.
    pub workgroup_base: bool,
    /// Declares the immediates as a struct of 32-bit words, whatever their type in the source.
    /// [`workgroup_base`](Self::workgroup_base) does that too.
    pub plain_immediates: bool,
    /// Declares those words as a uniform buffer in [`IMMEDIATES_GROUP`], for a device that has too
    /// few immediates.
    pub immediates_in_buffer: bool,
    /// The bindings to take as several slots, from [`Kernel::windows`].
    pub windows: Windows,
    /// For Vulkan, whether the device can keep infinities, NaN and -0 in floats of 16, 32 and 64 bits.
    pub special_floats: [bool; 3],
}

/// Code, and how to bind it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prepared<Code> {
    /// The code.
    pub code: Code,
    /// Its interface.
    pub layout: Layout,
}

/// The interface of prepared code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Layout {
    /// The buffers of group 0, by binding number.
    pub slots: Vec<Slot>,
    /// The number of 32-bit immediates: the constants, then any words of the workgroup base.
    pub immediate_words: u32,
}

/// One buffer variable of prepared code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Slot {
    /// The position, in [`Kernel::bindings`], of the binding that goes here.
    pub binding: usize,
    /// How it is declared.
    pub kind: BufferKind,
    /// Whether it is declared writable.
    pub writable: bool,
    /// The size of its type, counting one element of a runtime-sized array. wgpu refuses to bind
    /// less. An empty tensor, or one that ends inside an element, is shorter and needs padding.
    pub min_length: u64,
    offset: u64,
    max_length: u64,
}

impl Slot {
    /// The bytes to bind, of a binding that is `length` long. That is all of them, unless the slot
    /// is a window (its start is then a multiple of 256) or its type has a fixed size.
    pub fn range(&self, length: u64) -> Range<u64> {
        self.offset.min(length)..self.offset.saturating_add(self.max_length).min(length)
    }
}

/// A buffer variable of the source.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    /// Its id in SPIR-V. In naga IR, its binding number is the view's position.
    pub(crate) variable: u32,
    pub(crate) binding: usize,
    pub(crate) kind: BufferKind,
    pub(crate) writable: bool,
    /// The size of its type, counting one element of a runtime-sized array.
    pub(crate) size: u64,
    /// The array that it ends in, if it does.
    pub(crate) tail: Option<Tail>,
}

/// The array at the end of a buffer variable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tail {
    pub(crate) offset: u64,
    /// Never zero.
    pub(crate) stride: u64,
    pub(crate) runtime_sized: bool,
}

/// Which of a kernel's buffers are taken as several windows. It is only good for the kernel that
/// planned it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Windows(Vec<Split>);

/// One variable as windows of the same type. Window `n` starts `n * elements` elements in, so an
/// index `i` becomes `i % elements` in window `i / elements`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    /// The position of the variable among the kernel's views.
    view: usize,
    pub(crate) elements: u32,
    pub(crate) count: u32,
}

impl Windows {
    /// Whether every binding fits in one slot.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn of(&self, view: usize) -> Option<Split> {
        self.0.iter().copied().find(|split| split.view == view)
    }

    pub(crate) fn plan(views: &[View], lengths: &[u64], limit: u64) -> Result<Self> {
        let mut splits = Vec::new();
        for (position, view) in views.iter().enumerate() {
            let binding = view.binding;
            let Some(&length) = lengths.get(binding) else {
                bail!(InvalidArgument, "no length was given for binding {binding}");
            };
            let length = length.min(view.max_length());
            if length <= limit {
                continue;
            }
            // A power of two, so that every window starts at an offset that can be bound.
            let fitted = view.tail.filter(|_| view.kind == BufferKind::Storage).and_then(|tail| {
                let most = limit.checked_sub(tail.offset)? / tail.stride;
                let elements = 1u64 << most.checked_ilog2()?.min(31);
                let step = elements * tail.stride;
                let count = (length - tail.offset).div_ceil(step);
                step.is_multiple_of(WINDOW_ALIGNMENT).then_some((elements, count))
            });
            let Some((elements, count)) = fitted else {
                bail!(
                    ResourceExhausted,
                    "binding {binding} has {length} bytes, over the device's limit of {limit}, and \
                     can't be split: it must be a storage buffer that ends in an array of small elements"
                );
            };
            ensure!(
                count <= MAX_WINDOWS && elements * count <= 1 << 32,
                ResourceExhausted,
                "binding {binding} has {length} bytes, too many to reach with 32-bit indices \
                 through {MAX_WINDOWS} windows of at most {limit} bytes"
            );
            let (elements, count) = (elements as u32, count as u32);
            splits.push(Split { view: position, elements, count });
        }
        Ok(Self(splits))
    }
}

impl View {
    /// The bytes that the kernel can reach.
    fn max_length(&self) -> u64 {
        if self.tail.is_some_and(|tail| tail.runtime_sized) { u64::MAX } else { self.size }
    }
}

impl Layout {
    /// Gives each view its slots: one, or one for each window, in the order of the views.
    pub(crate) fn new(kernel: &Kernel, options: &Options) -> Self {
        let mut slots = Vec::new();
        for (position, view) in kernel.views.iter().enumerate() {
            let whole = Slot {
                binding: view.binding,
                kind: if options.all_writable { BufferKind::Storage } else { view.kind },
                writable: options.all_writable || view.writable,
                min_length: view.size,
                offset: 0,
                max_length: view.max_length(),
            };
            let Some((split, tail)) = options.windows.of(position).zip(view.tail) else {
                slots.push(whole);
                continue;
            };
            let step = u64::from(split.elements) * tail.stride;
            slots.extend((0..u64::from(split.count)).map(|window| Slot {
                min_length: tail.offset + tail.stride,
                offset: window * step,
                max_length: tail.offset + step,
                ..whole
            }));
        }
        let grid = if options.workgroup_base { GRID_WORDS } else { 0 };
        Self { slots, immediate_words: kernel.constant_count + grid }
    }
}
