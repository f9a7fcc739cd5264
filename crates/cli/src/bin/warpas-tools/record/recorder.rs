//! Picks the launches to record, and keeps account of those that could not be.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use interpose::Program;
use interpose::protocol::{Event, Interest, Launch, Shape};

use super::Choice;
use super::folder::{Folder, Recording};
use super::interface::Interface;
use super::snapshot::Snapshot;
use super::source::Source;

const CAPTURED: &str = "it was launched only into a CUDA graph";
const NAMES_SHOWN: usize = 8;
const NAME_LETTERS: usize = 100;

pub struct Recorder<'a> {
    choice: &'a Choice,
    folder: Folder,
    /// By the hash of the image.
    sources: HashMap<u64, Result<Source, String>>,
    /// By that hash and the name.
    kernels: HashMap<(Option<u64>, String), Kernel>,
    has_seen_graph: bool,
    /// A failure to write ends the recording, and lets the program run on.
    failure: Option<anyhow::Error>,
}

#[derive(Default)]
struct Kernel {
    launches: u64,
    /// Those that were tried.
    shapes: HashSet<Shape>,
    was_captured: bool,
    /// Why a launch was not recorded.
    reasons: BTreeSet<String>,
}

impl Choice {
    fn takes(&self, name: &str) -> bool {
        let any_in = |parts: &[String]| parts.iter().any(|part| name.contains(part));
        (self.only.is_empty() || any_in(&self.only)) && !any_in(&self.skip)
    }
}

impl<'a> Recorder<'a> {
    pub fn new(choice: &'a Choice, folder: Folder) -> Self {
        Self {
            choice,
            folder,
            sources: HashMap::new(),
            kernels: HashMap::new(),
            has_seen_graph: false,
            failure: None,
        }
    }

    pub fn handle(&mut self, event: Event, program: &mut Program) -> Interest {
        let Event::Launch(launch) = event else {
            self.has_seen_graph = true;
            return Interest::None;
        };
        let key = (launch.image, launch.kernel.clone());
        let (kernel, shapes) = (self.kernels.entry(key.clone()).or_default(), self.choice.shapes as usize);
        if !self.choice.takes(&launch.kernel) || self.failure.is_some() || kernel.shapes.len() == shapes {
            return Interest::None;
        } else if launch.is_captured {
            kernel.was_captured = true;
            return Interest::Uncaptured;
        } else if launch.shape.grid.contains(&0) || launch.shape.block.contains(&0) {
            kernel.reasons.insert("its grid or its block is empty, which the driver refuses".into());
            return Interest::All;
        }
        kernel.launches += 1;
        if kernel.launches <= self.choice.after {
            return Interest::All;
        }
        let is_new = kernel.shapes.insert(launch.shape);
        let interest = if kernel.shapes.len() == shapes { Interest::None } else { Interest::OtherShapes };
        if is_new && let Err(reason) = self.record(&launch, program) {
            self.kernels.entry(key).or_default().reasons.insert(reason);
        }
        interest
    }

    fn record(&mut self, launch: &Launch, program: &mut Program) -> Result<(), String> {
        let image = launch.image.ok_or("its code was loaded in a way that the recorder does not see")?;
        let context = program.synchronize()?;
        let source = self.sources.entry(image).or_insert_with(|| Source::of(&program.image()?, context.sm));
        let source = source.as_ref().map_err(String::clone)?;
        let interface = Interface::of(source, &launch.kernel, context.sm)?;
        let snapshot = Snapshot::take(program, &interface, self.choice.max_launch_size)?;
        let recording = Recording {
            launch,
            source,
            target: interface.oldest_target,
            stack_bytes: context.stack_bytes,
            snapshot,
        };
        match self.folder.add(&recording) {
            Ok(true) => Ok(()),
            Ok(false) => Err("the folder would exceed --max-size".into()),
            Err(error) => {
                self.failure = Some(error);
                Err("its files could not be written".into())
            }
        }
    }

    pub fn summary(&self) -> String {
        let mut missed: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for ((_, name), kernel) in &self.kernels {
            let untried = match kernel {
                Kernel { shapes, .. } if !shapes.is_empty() => None,
                Kernel { launches: 1.., .. } => Some("it had no launch beyond those of --after"),
                Kernel { was_captured: true, .. } => Some(CAPTURED),
                _ if !self.choice.takes(name) => Some("--only or --skip leaves it out"),
                _ => None,
            };
            for reason in kernel.reasons.iter().map(String::as_str).chain(untried) {
                missed.entry(reason).or_default().insert(name);
            }
        }
        let mut text = format!("warpas-tools: {}\n", self.folder.describe());
        if self.kernels.is_empty() && !self.has_seen_graph {
            text += "the command launched no kernel, or kept LD_PRELOAD from the program that did\n";
        }
        for (reason, names) in missed {
            text += &format!("not recorded, since {reason}:\n");
            for name in names.iter().take(NAMES_SHOWN) {
                let cut = name.floor_char_boundary(NAME_LETTERS);
                text += &format!("  {}{}\n", &name[..cut], if cut < name.len() { "..." } else { "" });
            }
            if names.len() > NAMES_SHOWN {
                text += &format!("  and {} more\n", names.len() - NAMES_SHOWN);
            }
        }
        if self.has_seen_graph {
            text += "the program launched CUDA graphs, whose kernels are recorded only where they also run alone\n";
        }
        text
    }

    /// How many launches were recorded.
    pub fn finish(self) -> Result<usize> {
        self.failure.map_or(Ok(self.folder.launches()), Err)
    }
}
