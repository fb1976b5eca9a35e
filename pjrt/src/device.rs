//! The process's one client: its devices, their memories and their compilers.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::{env, thread};

use halvik::compile::{Compiler, Python};
use halvik::hal::Features;
use halvik::{Canceller, DeviceUri, LoadOptions, Module, Registry};
use halvik_base::{Result, ensure, error, fork};
use parking_lot::Mutex;

use crate::queue::{Job, Queue};

pub(crate) const MEMORY_KINDS: [&str; 3] = ["device", "pinned_host", "unpinned_host"];

/// What the program that loads the plugin knows, and PJRT has no way to say.
#[derive(Default)]
pub struct Host {
    /// The drivers, if they aren't the usual ones.
    pub registry: Option<Registry>,
    /// The interpreter that has the compiler.
    pub python: Option<Python>,
    /// Whether the user has yet to ask for Halvik. JAX makes a client of every plugin that is
    /// installed, so nothing is then started until it is used.
    pub is_standing_by: bool,
}

static HOST: Mutex<Option<Host>> = Mutex::new(None);
static CLIENT: OnceLock<Client> = OnceLock::new();

/// Takes effect if no client has been made yet.
pub fn configure(host: Host) {
    *HOST.lock() = Some(host);
}

/// Stops the work that is queued, and waits for its end. No driver may be running at exit.
pub fn finish() {
    let Some(client) = CLIENT.get().filter(|it| it.check_process().is_ok()) else { return };
    client.canceller.cancel();
    let queues = std::mem::take(&mut *client.queues.lock());
    queues.into_iter().flatten().for_each(Queue::finish);
}

pub(crate) struct Client {
    pub(crate) devices: Vec<&'static Device>,
    pub(crate) memories: Vec<&'static Memory>,
    pub(crate) canceller: Canceller,
    /// One lock for all, so that every device has the programs that it shares in the same order.
    queues: Mutex<Vec<Option<Queue>>>,
    load: LoadOptions,
    python: Option<Python>,
    /// It holds the host's memories of a device that has memory of its own.
    host: OnceLock<Result<halvik::Device>>,
    /// The [`fork::generation`] that made it.
    generation: u32,
}

pub(crate) struct Device {
    pub(crate) id: c_int,
    pub(crate) kind: String,
    pub(crate) text: String,
    /// `None` for the best one.
    uri: Option<String>,
    opened: OnceLock<Result<halvik::Device>>,
    /// Each has its own, since a compiler that stays loaded serves one target.
    compiler: Mutex<Option<Compiler>>,
}

pub(crate) struct Memory {
    pub(crate) id: c_int,
    pub(crate) device: [&'static Device; 1],
    pub(crate) text: String,
}

impl Client {
    /// Makes it, unless it has been made.
    pub(crate) fn create() -> Result<&'static Self> {
        let mut host = HOST.lock();
        if let Some(client) = CLIENT.get() {
            return Ok(client);
        }
        let host = host.get_or_insert_default();
        let client = Self::new(host)?;
        let client = CLIENT.get_or_init(|| client);
        if !host.is_standing_by {
            // Its error comes again with the first program.
            let start = || client.devices[0].with_compiler(Compiler::start_for_pjrt);
            thread::Builder::new()
                .name("halvik-pjrt-start".into())
                .spawn(fork::thread_body(start))?;
        }
        Ok(client)
    }

    fn new(host: &Host) -> Result<Self> {
        let load =
            LoadOptions::new().registry(host.registry.clone().unwrap_or_else(halvik::drivers));
        let named = env::var_os("HALVIK_DEVICE").unwrap_or_default();
        let mut uris = uris(&named.to_string_lossy()).map_err(|it| it.context("HALVIK_DEVICE"))?;
        if uris.is_empty() {
            uris.push(None);
        }
        let device = |(id, uri): (c_int, Option<String>)| {
            let opened = (!host.is_standing_by).then(|| open(&load, uri.as_deref())).transpose()?;
            let shown =
                opened.as_ref().map(halvik::Device::uri).or(uri.as_deref()).unwrap_or("best");
            Ok(&*Box::leak(Box::new(Device {
                id,
                kind: opened.as_ref().map_or(shown, |it| &it.info().name).to_owned(),
                text: format!("HalvikDevice(id={id}, uri={shown})"),
                uri,
                opened: opened.map_or_else(OnceLock::new, |it| Ok(it).into()),
                compiler: Mutex::default(),
            })))
        };
        let devices = (0..).zip(uris).map(device).collect::<Result<Vec<_>>>()?;
        let pairs = devices.iter().flat_map(|device| MEMORY_KINDS.map(|kind| (*device, kind)));
        let memories = (0..).zip(pairs).map(|(id, (device, kind))| {
            let text = format!("HalvikMemory(id={id}, kind={kind})");
            &*Box::leak(Box::new(Memory { id, device: [device], text }))
        });
        Ok(Self {
            memories: memories.collect(),
            queues: Mutex::new(devices.iter().map(|_| None).collect()),
            devices,
            canceller: Canceller::new(),
            load,
            python: host.python.clone(),
            host: OnceLock::new(),
            generation: fork::watch(),
        })
    }

    pub(crate) fn get() -> &'static Self {
        CLIENT.get().expect("whatever asks for it was made by it")
    }

    pub(crate) fn device(&self, id: i64) -> Result<&'static Device> {
        let found = usize::try_from(id).ok().and_then(|it| self.devices.get(it));
        found.copied().ok_or_else(|| {
            error!(InvalidArgument, "there is no device {id}, but only {}", self.devices.len())
        })
    }

    /// A child of a fork has none of its threads, and shares its compilers' pipes.
    fn check_process(&self) -> Result<()> {
        let is_ours = self.generation == fork::generation();
        ensure!(is_ours, FailedPrecondition, "JAX can't go on in a process that was forked");
        Ok(())
    }

    /// Has each job run on its device's thread, after those that are there.
    pub(crate) fn push(
        &self,
        jobs: impl IntoIterator<Item = (&'static Device, Job)>,
    ) -> Result<()> {
        self.check_process()?;
        let mut queues = self.queues.lock();
        ensure!(!queues.is_empty(), Cancelled, "the process is ending");
        jobs.into_iter().try_for_each(|(device, job)| {
            let slot = &mut queues[device.id as usize];
            let queue = slot.take().map_or_else(Queue::start, Ok)?;
            slot.insert(queue).push(job)
        })
    }
}

/// Commas or spaces part them.
fn uris(list: &str) -> Result<Vec<Option<String>>> {
    let words = list.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty());
    words.map(|it| it.parse::<DeviceUri>().map(|_| Some(it.to_owned()))).collect()
}

fn open(load: &LoadOptions, uri: Option<&str>) -> Result<halvik::Device> {
    Ok(uri.into_iter().fold(load.clone(), LoadOptions::device).with_open_devices()?.1.remove(0))
}

impl Device {
    pub(crate) fn open(&self) -> Result<&halvik::Device> {
        let opened = self.opened.get_or_init(|| open(&Client::get().load, self.uri.as_deref()));
        opened.as_ref().map_err(Clone::clone)
    }

    /// One of each kind.
    pub(crate) fn memories(&self) -> &'static [&'static Memory] {
        &Client::get().memories[self.id as usize * MEMORY_KINDS.len()..][..MEMORY_KINDS.len()]
    }

    pub(crate) fn compile(&self, program: &[u8]) -> Result<Module> {
        let device = self.open()?;
        let plugins = Client::get().load.plugins_of(std::slice::from_ref(device));
        self.with_compiler(|it| it.compile_for_pjrt(program, device, &plugins))
    }

    fn with_compiler<T>(&self, work: impl FnOnce(&mut Compiler) -> Result<T>) -> Result<T> {
        Client::get().check_process()?;
        let mut slot = self.compiler.lock();
        let compiler =
            slot.take().map_or_else(|| Compiler::new(Client::get().python.clone()), Ok)?;
        work(slot.insert(compiler))
    }
}

impl Memory {
    /// Its place in [`MEMORY_KINDS`].
    pub(crate) fn kind(&self) -> usize {
        self.id as usize % MEMORY_KINDS.len()
    }

    /// The device whose buffers it is made of.
    pub(crate) fn holder(&self) -> Result<&'static halvik::Device> {
        let (device, client) = (self.device[0].open()?, Client::get());
        if self.kind() == 0 || has_host_memory(device) {
            return Ok(device);
        }
        let host = client.host.get_or_init(|| open(&client.load, Some("local-sync")));
        host.as_ref().map_err(Clone::clone)
    }
}

pub(crate) fn has_host_memory(device: &halvik::Device) -> bool {
    device.info().features.contains(Features::HOST_MEMORY)
}
