//! Writes launch files. Modules and the contents of buffers are named by a hash, so that each is stored once.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use emulator::launch::{self, Buffer, Parameter};
use interpose::protocol::Launch;
use sass::Target;
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use super::source::Source;

const DATA: &str = "data";
/// A mangled name can be longer than a file's may be.
const NAME_LETTERS: usize = 80;
const DEFAULT_STACK_BYTES: u32 = 1024;

pub struct Folder {
    root: PathBuf,
    most_bytes: u64,
    bytes: u64,
    /// The files in [`DATA`], and the launch files in lower case.
    data: HashSet<String>,
    launches: HashSet<String>,
}

pub struct Recording<'a> {
    pub launch: &'a Launch,
    pub source: &'a Source,
    pub target: Option<Target>,
    pub stack_bytes: u32,
    pub snapshot: Snapshot,
}

/// The files that a launch file names.
#[derive(Default)]
struct Attachments<'a>(BTreeMap<String, &'a [u8]>);

impl<'a> Attachments<'a> {
    fn add(&mut self, bytes: &'a [u8], extension: &str) -> String {
        let name = format!(
            "{DATA}/{:016x}.{extension}",
            BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes)
        );
        self.0.insert(name.clone(), bytes);
        name
    }
}

impl Folder {
    pub fn create(root: &Path, most_bytes: u64) -> Result<Self> {
        let entries = std::fs::create_dir_all(root).and_then(|()| root.read_dir());
        let mut entries = entries.with_context(|| format!("cannot make the folder {}", root.display()))?;
        ensure!(
            entries.next().is_none(),
            "{} is not empty; give each recording a folder of its own",
            root.display()
        );
        Ok(Self { root: root.into(), most_bytes, bytes: 0, data: HashSet::new(), launches: HashSet::new() })
    }

    pub fn launches(&self) -> usize {
        self.launches.len()
    }

    pub fn describe(&self) -> String {
        let (count, megabytes) = (self.launches(), self.bytes as f64 / f64::from(1 << 20));
        let ending = if count == 1 { "" } else { "es" };
        format!("recorded {count} launch{ending} in {} ({megabytes:.1} MiB)", self.root.display())
    }

    /// False if there is no room for it.
    pub fn add(&mut self, recording: &Recording) -> Result<bool> {
        let mut attachments = Attachments::default();
        let text = launch_file(recording, &mut attachments);
        attachments.0.retain(|name, _| !self.data.contains(name));
        let size = (text.len() + attachments.0.values().map(|bytes| bytes.len()).sum::<usize>()) as u64;
        if size > self.most_bytes - self.bytes {
            return Ok(false);
        }
        for (name, bytes) in attachments.0 {
            self.write(&name, bytes)?;
            self.data.insert(name);
        }
        let name = self.unused_name(&recording.launch.kernel);
        self.write(&name, text.as_bytes())?;
        self.launches.insert(name.to_lowercase());
        self.bytes += size;
        Ok(true)
    }

    fn unused_name(&self, kernel: &str) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        let stem: String = kernel.chars().take(NAME_LETTERS).map(plain).collect();
        let (mut name, mut number) = (format!("{stem}.json"), 1);
        while self.launches.contains(&name.to_lowercase()) {
            number += 1;
            name = format!("{stem}-{number}.json");
        }
        name
    }

    /// Whole or not at all.
    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(name);
        let write = || {
            std::fs::create_dir_all(self.root.join(DATA))?;
            let mut file =
                tempfile::Builder::new().make_in(&self.root, |path| std::fs::File::create_new(path))?;
            file.write_all(bytes)?;
            anyhow::Ok(file.persist(&path)?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A line for each field, parameter and buffer.
fn launch_file<'a>(recording: &'a Recording, attachments: &mut Attachments<'a>) -> String {
    let Recording { launch: Launch { kernel, shape, .. }, source, target, stack_bytes, snapshot } = recording;
    let fields = [
        ("version", json!(launch::VERSION)),
        ("kind", json!("bench")),
        ("entry", json!(kernel)),
        ("ptx", json!(attachments.add(source.ptx.as_bytes(), "ptx"))),
        ("target", json!(target.map(Target::name))),
        ("max_registers", json!(source.max_registers)),
        ("fmad", json!(source.is_unfused.then_some(false))),
        ("grid", json!(shape.grid)),
        ("block", json!(shape.block)),
        ("cluster", json!(shape.cluster.filter(|cluster| !cluster.contains(&0)))),
        ("cooperative", json!(shape.cooperative.then_some(true))),
        ("shared_bytes", json!(shape.shared_bytes)),
        ("stack_bytes", json!(Some(stack_bytes).filter(|&&bytes| bytes > DEFAULT_STACK_BYTES))),
    ];
    let fields = fields.iter().filter(|(_, value)| !value.is_null());
    let fields: String = fields.map(|(name, value)| format!("  \"{name}\": {value},\n")).collect();
    let list =
        |items: Vec<Value>| items.iter().map(|item| format!("\n    {item}")).collect::<Vec<_>>().join(",");
    let parameters = list(snapshot.parameters.iter().map(parameter).collect());
    let buffers = list(snapshot.buffers.iter().map(|each| buffer(each, attachments)).collect());
    format!("{{\n{fields}  \"params\": [{parameters}\n  ],\n  \"buffers\": [{buffers}\n  ]\n}}\n")
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn parameter(Parameter { bytes, pointers }: &Parameter) -> Value {
    if let ([only], 8) = (&pointers[..], bytes.len()) {
        return json!({"buffer": only.buffer, "offset": only.offset});
    }
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    without_nulls(json!({"hex": hex, "pointers": Some(pointers).filter(|it| !it.is_empty())}))
}

fn buffer<'a>(buffer: &'a Buffer, attachments: &mut Attachments<'a>) -> Value {
    let Buffer { initial, variable, adjoins, pointers, .. } = buffer;
    without_nulls(json!({
        "bytes": initial.len(),
        "compare": "auto",
        "init": shortest_form(initial).map(|bytes| attachments.add(bytes, "bin")),
        "variable": variable,
        "adjoins": adjoins.then_some(true),
        "pointers": Some(pointers).filter(|it| !it.is_empty()),
    }))
}

/// A launch file repeats contents that are too short, and has zeros for none.
fn shortest_form(bytes: &[u8]) -> Option<&[u8]> {
    const PERIOD: usize = 4096;
    let repeats = bytes.len() > PERIOD && bytes[PERIOD..] == bytes[..bytes.len() - PERIOD];
    Some(if repeats { &bytes[..PERIOD] } else { bytes }).filter(|bytes| bytes.iter().any(|&byte| byte != 0))
}
