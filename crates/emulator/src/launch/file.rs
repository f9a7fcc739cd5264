//! Reads launch files. docs/emulator.md describes the format.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Buffer, Comparison, Element, Launch, Parameter, Pointer};

/// The newest version of the format. A file that states none has version 1.
pub const VERSION: u32 = 2;
const MAX_FILE_BYTES: u64 = 256 << 20;
/// Of all buffers together.
pub const MAX_BUFFER_BYTES: u64 = 2 << 30;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct LaunchError {
    path: PathBuf,
    problem: String,
}

/// Read first, since a later version may have any other fields.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LaunchFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    kind: Option<Kind>,
    ptx: Option<PathBuf>,
    entry: String,
    target: Option<String>,
    grid: Value,
    block: Value,
    cluster: Option<Value>,
    #[serde(default)]
    cooperative: bool,
    #[serde(default)]
    shared_bytes: u32,
    #[serde(default)]
    stack_bytes: u32,
    max_registers: Option<u32>,
    fmad: Option<bool>,
    #[serde(default)]
    params: Vec<Value>,
    #[serde(default)]
    buffers: Vec<BufferFile>,
    prints: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Check,
    Bench,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawParameter {
    hex: String,
    #[serde(default)]
    pointers: Vec<Pointer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BufferFile {
    #[serde(rename = "type", default)]
    element: Element,
    bytes: Option<u64>,
    count: Option<u64>,
    init: Option<Value>,
    expect: Option<Value>,
    compare: Option<String>,
    tolerance: Option<f64>,
    variable: Option<String>,
    #[serde(default)]
    adjoins: bool,
    #[serde(default)]
    pointers: Vec<Pointer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Progression {
    start: f64,
    step: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Random {
    seed: u64,
    /// From the first up to, and not including, the second. Without it every bit is random.
    range: Option<[f64; 2]>,
}

impl Launch {
    pub fn read(path: &Path) -> Result<Self, LaunchError> {
        Self::read_with(path, Self::parse)
    }

    /// All but the parameters and the buffers, which may be large.
    pub fn read_outline(path: &Path) -> Result<Self, LaunchError> {
        Self::read_with(path, |json, folder| {
            LaunchFile { params: Vec::new(), buffers: Vec::new(), ..LaunchFile::parse(json)? }.build(folder)
        })
    }

    fn read_with(path: &Path, parse: fn(&[u8], &Path) -> Result<Self, String>) -> Result<Self, LaunchError> {
        let read = || {
            let text = read_at_most(path, MAX_FILE_BYTES + 1).map_err(|error| error.to_string())?;
            if text.len() as u64 > MAX_FILE_BYTES {
                return Err(format!("a launch file has at most {MAX_FILE_BYTES} bytes"));
            }
            parse(&text, path.parent().unwrap_or(Path::new("")))
        };
        read().map_err(|problem| LaunchError { path: path.into(), problem })
    }

    /// The names of files in `json` are relative to `folder`.
    pub fn parse(json: &[u8], folder: &Path) -> Result<Self, String> {
        LaunchFile::parse(json)?.build(folder)
    }
}

impl LaunchFile {
    fn parse(json: &[u8]) -> Result<Self, String> {
        let (json, _, is_malformed) = encoding_rs::UTF_8.decode(json);
        if is_malformed {
            return Err("the text is neither UTF-8 nor UTF-16 with a byte order mark".into());
        }
        if let Ok(Versioned { version: Some(version) }) = serde_json::from_str(&json)
            && !(1..=VERSION).contains(&version)
        {
            return Err(format!("it has version {version}, and this release reads 1 to {VERSION}"));
        }
        serde_json::from_str(&json).map_err(|error| describe(&error, &json))
    }

    fn build(self, folder: &Path) -> Result<Launch, String> {
        let (mut room, count) = (MAX_BUFFER_BYTES, self.buffers.len());
        let buffers = self.buffers.iter().enumerate().map(|(index, buffer)| {
            let follows_allocation = self.buffers[..index].last().is_some_and(|last| last.variable.is_none());
            let built = match buffer.adjoins && !(follows_allocation && buffer.variable.is_none()) {
                true => Err("`adjoins` needs a buffer before it, and neither may be a variable".into()),
                false => buffer.build(folder, count, &mut room),
            };
            built.map_err(|problem| format!("buffer {index}: {problem}"))
        });
        let parameters = self.params.iter().enumerate().map(|(index, value)| {
            parameter(value, count).map_err(|problem| format!("parameter {index}: {problem}"))
        });
        let target = |name: &str| sass::Target::from_name(name).ok_or(format!("unknown target `{name}`"));
        Ok(Launch {
            ptx: self.ptx.map(|name| folder.join(name)),
            target: self.target.as_deref().map(target).transpose()?,
            is_benchmark: self.kind == Some(Kind::Bench),
            grid: shape("grid", &self.grid)?,
            block: shape("block", &self.block)?,
            cluster: self.cluster.map(|value| shape("cluster", &value)).transpose()?,
            cooperative: self.cooperative,
            shared_bytes: self.shared_bytes,
            stack_bytes: self.stack_bytes,
            max_registers: self.max_registers,
            is_unfused: self.fmad == Some(false),
            parameters: parameters.collect::<Result<_, _>>()?,
            buffers: buffers.collect::<Result<_, _>>()?,
            entry: self.entry,
            prints: self.prints,
        })
    }
}

/// A syntax error also shows the text, which is often a comment or a bare NaN.
fn describe(error: &serde_json::Error, json: &str) -> String {
    const SHOWN_BYTES: usize = 24;
    let Some(line) = json.lines().nth(error.line().saturating_sub(1)).filter(|_| error.is_syntax()) else {
        return error.to_string();
    };
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    format!("{:?} is not JSON: {error}", &rest[..rest.floor_char_boundary(SHOWN_BYTES)])
}

fn read_at_most(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    T::deserialize(value).map_err(|error| error.to_string())
}

fn shape(field: &str, value: &Value) -> Result<[u32; 3], String> {
    let sizes = typed(value).or_else(|_| typed(value).map(|size| vec![size])).unwrap_or(Vec::<u32>::new());
    match sizes.len() {
        1..=3 if !sizes.contains(&0) => Ok([0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))),
        _ => Err(format!("`{field}` is a positive number, or a list of up to three")),
    }
}

fn parameter(value: &Value, buffer_count: usize) -> Result<Parameter, String> {
    let parameter = if value.get("hex").is_some() {
        let RawParameter { hex, pointers } = typed(value)?;
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8);
        let bytes = hex.as_bytes().chunks(2).map(byte).collect::<Option<_>>();
        Parameter { bytes: bytes.ok_or("`hex` is two hexadecimal digits for each byte")?, pointers }
    } else if value.get("buffer").is_some() {
        Parameter { bytes: vec![0; 8], pointers: vec![typed(value)?] }
    } else {
        let only_field =
            value.as_object().filter(|fields| fields.len() == 1).and_then(|one| one.iter().next());
        let (element, values) = only_field
            .and_then(|(name, values)| Some((Element::from_name(name)?, values)))
            .ok_or(r#"expected a form such as {"f32": 1.5}, {"buffer": 0} or {"hex": "00ff"}"#)?;
        Parameter { bytes: listed(element, values)?, pointers: Vec::new() }
    };
    check_pointers(&parameter.pointers, parameter.bytes.len(), buffer_count)?;
    Ok(parameter)
}

fn check_pointers(pointers: &[Pointer], size: usize, buffer_count: usize) -> Result<(), String> {
    for pointer in pointers {
        if pointer.buffer >= buffer_count {
            return Err(format!("there is no buffer {}", pointer.buffer));
        } else if pointer.at.saturating_add(8) > size {
            return Err(format!("a pointer at byte {} does not fit", pointer.at));
        }
    }
    Ok(())
}

/// The bytes of one value, or of a list of them.
fn listed(element: Element, values: &Value) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
        bytes.extend(&element.parse(value)?.to_le_bytes()[..element.size()]);
    }
    Ok(bytes)
}

impl BufferFile {
    fn build(&self, folder: &Path, buffer_count: usize, room: &mut u64) -> Result<Buffer, String> {
        let longest_list = [&self.init, &self.expect].into_iter().flatten().filter_map(Value::as_array);
        let count = self.count.or(longest_list.map(|list| list.len() as u64).max());
        let size = self.bytes.or(count.map(|count| count.saturating_mul(self.element.size() as u64)));
        let size = size.ok_or("give its size as `count` or `bytes`")?;
        *room =
            room.checked_sub(size).ok_or(format!("buffers have at most {MAX_BUFFER_BYTES} bytes in all"))?;
        check_pointers(&self.pointers, size as usize, buffer_count)?;
        let contents = |value: &Value| self.contents(value, size as usize, folder);
        let tolerance = self.tolerance.unwrap_or(0.0);
        let comparison = match self.compare.as_deref() {
            None if self.tolerance.is_some() && self.element.is_float() => {
                Comparison::Within { element: self.element, tolerance }
            }
            None if self.tolerance.is_some() => return Err("a tolerance needs a float type".into()),
            None | Some("exact") => Comparison::Exact,
            Some("auto") => Comparison::Auto,
            Some("scratch") => Comparison::Scratch,
            Some(name) => match Element::from_name(name).filter(|element| element.is_float()) {
                Some(element) => Comparison::Within { element, tolerance },
                None => {
                    return Err(format!("`compare` is exact, auto, scratch or a float type, not `{name}`"));
                }
            },
        };
        Ok(Buffer {
            initial: self.init.as_ref().map_or_else(|| Ok(vec![0; size as usize]), contents)?,
            expected: self.expect.as_ref().map(contents).transpose()?,
            comparison,
            element: self.element,
            variable: self.variable.clone(),
            adjoins: self.adjoins,
            pointers: self.pointers.clone(),
        })
    }

    fn contents(&self, value: &Value, size: usize, folder: &Path) -> Result<Vec<u8>, String> {
        let element = self.element;
        let generate = |next: &mut dyn FnMut(usize) -> u64| {
            let elements = (0..size.div_ceil(element.size())).map(next);
            elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(element.size())).collect()
        };
        let mut bytes: Vec<u8> = match value {
            Value::String(name) => {
                read_at_most(&folder.join(name), size as u64).map_err(|error| format!("{name}: {error}"))?
            }
            Value::Object(fields) if fields.contains_key("seed") => {
                let Random { mut seed, range } = typed(value)?;
                generate(&mut |_| {
                    let bits = split_mix(&mut seed);
                    let fraction = (bits >> 11) as f64 / (1u64 << 53) as f64;
                    range.map_or(bits, |[low, high]| element.encode(low + (high - low) * fraction))
                })
            }
            Value::Object(_) => {
                let Progression { start, step } = typed(value)?;
                generate(&mut |index| element.encode(start + step * index as f64))
            }
            _ => listed(element, value)?,
        };
        if bytes.is_empty() && size > 0 {
            return Err("its contents are empty".into());
        }
        while bytes.len() < size {
            bytes.extend_from_within(..bytes.len().min(size - bytes.len()));
        }
        bytes.truncate(size);
        Ok(bytes)
    }
}

/// SplitMix64. It is part of the file format, so it cannot be left to a library that may change.
fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}
