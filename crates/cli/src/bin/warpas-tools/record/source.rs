//! Finds the PTX in an image that a program gave the driver.

use cubin::Cubin;
use cubin::fatbin::{self, Entry, Kind};
use interpose::protocol::Image;

use crate::modules::entries_for;

/// Under `-lineinfo` a cubin holds the lines of its PTX here, each ended by a zero, without the debug directives.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

/// A module, and the options of ptxas that decide what its kernels compute and where they fit.
#[derive(Default)]
pub struct Source {
    pub ptx: String,
    pub max_registers: Option<u32>,
    pub is_unfused: bool,
}

impl Source {
    /// For a GPU of compute capability `sm`. The error says why there is no PTX.
    pub fn of(image: &Image, sm: u32) -> Result<Self, String> {
        let bytes = &image.bytes[..];
        if image.is_linked {
            Err("it was linked from relocatable device code (-rdc), and a launch file holds one module of PTX".into())
        } else if bytes.starts_with(&fatbin::MAGIC) {
            Self::in_fat_binary(bytes, sm)
        } else if bytes.starts_with(b"\x7fELF") {
            Self::in_cubin(bytes).ok_or("it came as a cubin, which holds its PTX only under -lineinfo".into())
        } else {
            Ok(Self::text(bytes))
        }
    }

    fn text(bytes: &[u8]) -> Self {
        Self { ptx: String::from_utf8_lossy(bytes).trim_end_matches('\0').into(), ..Self::default() }
    }

    fn in_cubin(bytes: &[u8]) -> Option<Self> {
        let section =
            Cubin::read(bytes).ok()?.debug_sections.into_iter().find(|it| it.name == PTX_SECTION)?;
        Some(Self {
            ptx: String::from_utf8_lossy(&section.data.bytes).replace('\0', "\n"),
            ..Self::default()
        })
    }

    /// The code for the newest target that the GPU takes, as the driver would choose.
    fn in_fat_binary(bytes: &[u8], sm: u32) -> Result<Self, String> {
        let entries = entries_for(bytes, sm)?;
        let source = |entry: &Entry| match entry.kind {
            Kind::Ptx => Some(Self::text(&entry.contents().ok()?).with_options(entry.options)),
            Kind::Cubin if entry.sm / 10 == sm / 10 => Self::in_cubin(&entry.contents().ok()?),
            _ => None,
        };
        let missing =
            || format!("its fat binary has no PTX for this GPU, which nvcc -arch=sm_{sm} would add");
        entries.iter().find_map(source).ok_or_else(missing)
    }

    fn with_options(self, options: &str) -> Self {
        let words: Vec<_> = options.split([' ', '=', ',']).filter(|word| !word.is_empty()).collect();
        let value =
            |name| words.windows(2).rfind(|pair| pair[0].trim_start_matches('-') == name).map(|pair| pair[1]);
        let max_registers = value("maxrregcount").and_then(|count| count.parse().ok());
        Self { max_registers, is_unfused: value("fmad") == Some("false"), ..self }
    }
}
