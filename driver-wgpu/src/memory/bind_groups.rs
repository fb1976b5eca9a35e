//! Bind groups and their layouts, cached: the host pools buffers, so the same ones keep recurring.

use std::collections::hash_map::Entry;
use std::num::NonZeroU64;
use std::sync::Arc;

use halvik_driver_api::Result;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Buffer;
use crate::gpu::Gpu;

/// The cache starts afresh after this many bind groups: far more than a large model has, and a few
/// megabytes of descriptors.
const CAPACITY: usize = 16_384;

/// A range that wgpu can bind: aligned, not empty, and within the adapter's limit.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) buffer: &'a Buffer,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

/// The buffer id, offset and size of each view.
type Key = Arc<[u64]>;

#[derive(Default)]
pub(crate) struct BindGroups {
    /// Every kernel has one group of writable storage buffers, so their number is all that differs.
    layouts: FxHashMap<usize, wgpu::BindGroupLayout>,
    groups: FxHashMap<Key, wgpu::BindGroup>,
    /// The keys that name each buffer; some may have left `groups` with another of their buffers.
    users: FxHashMap<u64, Vec<Key>>,
    /// Counts forgotten groups too, which bounds `users` as well.
    made: usize,
}

impl BindGroups {
    /// The group that binds `views`, in order.
    pub(crate) fn get(&mut self, gpu: &Gpu, views: &[View<'_>]) -> Result<wgpu::BindGroup> {
        let words = |view: &View<'_>| [view.buffer.id, view.offset, view.size];
        let key: SmallVec<[u64; 32]> = views.iter().flat_map(words).collect();
        if let Some(known) = self.groups.get(&key[..]) {
            return Ok(known.clone());
        }

        let entries: Vec<_> = std::iter::zip(0.., views)
            .map(|(binding, view)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer: &view.buffer.raw,
                    offset: view.offset,
                    size: NonZeroU64::new(view.size),
                }),
            })
            .collect();
        let layout = match self.layouts.entry(views.len()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(gpu.storage_layout(views.len())?),
        };
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let group = gpu.checked(|| gpu.device.create_bind_group(&descriptor))?;

        if self.made == CAPACITY {
            self.clear();
        }
        self.made += 1;
        let key = Key::from(&key[..]);
        for view in views {
            self.users.entry(view.buffer.id).or_default().push(key.clone());
        }
        self.groups.insert(key, group.clone());
        Ok(group)
    }

    /// Drops every group that binds a buffer.
    pub(crate) fn forget(&mut self, buffer: u64) {
        for key in self.users.remove(&buffer).unwrap_or_default() {
            self.groups.remove(&key);
        }
    }

    /// Replaces every cached group with one that fits no kernel.
    #[cfg(test)]
    pub(crate) fn spoil(&mut self, gpu: &Gpu) {
        let empty = self.get(gpu, &[]).unwrap();
        self.groups.values_mut().for_each(|group| *group = empty.clone());
    }

    pub(crate) fn clear(&mut self) {
        self.groups.clear();
        self.users.clear();
        self.made = 0;
    }
}
