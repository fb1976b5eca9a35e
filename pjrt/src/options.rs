//! The few fields of XLA's compile options that say where a program runs.

use halvik_base::{Result, ensure, error};
use prost::Message;

/// `CompileOptionsProto`
#[derive(Message)]
struct CompileOptions {
    #[prost(message, tag = "3")]
    build: Option<BuildOptions>,
}

/// `ExecutableBuildOptionsProto`
#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(message, tag = "9")]
    assignment: Option<Assignment>,
}

/// `DeviceAssignmentProto`
#[derive(Clone, Message)]
pub(crate) struct Assignment {
    #[prost(int32, tag = "1")]
    replica_count: i32,
    #[prost(int32, tag = "2")]
    partition_count: i32,
    #[prost(message, repeated, tag = "3")]
    partitions: Vec<Partition>,
}

#[derive(Clone, Message)]
struct Partition {
    /// The device of each of its replicas.
    #[prost(int64, repeated, tag = "1")]
    devices: Vec<i64>,
}

impl Assignment {
    /// The one in serialised options, or else the first devices in order.
    pub(crate) fn of(options: &[u8]) -> Result<Self> {
        let options = CompileOptions::decode(options)
            .map_err(|cause| error!(InvalidArgument, "the compile options are damaged: {cause}"))?;
        let BuildOptions { replicas, partitions, assignment } = options.build.unwrap_or_default();
        ensure!(replicas <= 1, Unimplemented, "a program has one replica, and this has {replicas}");
        let count = partitions.clamp(1, 1 << 16);
        Ok(assignment.unwrap_or_else(|| Self {
            replica_count: 1,
            partition_count: count as i32,
            partitions: (0..count).map(|it| Partition { devices: vec![it] }).collect(),
        }))
    }

    /// The id of each partition's device.
    pub(crate) fn devices(&self) -> impl Iterator<Item = i64> {
        self.partitions.iter().flat_map(|it| it.devices.iter().copied())
    }
}
