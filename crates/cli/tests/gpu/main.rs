//! The tools that need a GPU, end to end, on a mock driver whose GPU is the emulator.

#![cfg(target_os = "linux")]

mod compare;
mod exec;
mod record;
mod self_test;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod tune;

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use support::{Folder, Outcome, TOOLS};

/// Has the mock in `driver/`, under both of the driver's names.
fn folder_with_driver() -> Folder {
    let (folder, mock) =
        (Folder::new(), std::env::current_exe().unwrap().with_file_name("libwarpas_mock_driver.so"));
    assert!(mock.is_file(), "{} was not built", mock.display());
    std::fs::create_dir(folder.path("driver")).unwrap();
    for name in ["driver/libcuda.so", "driver/libcuda.so.1"] {
        std::os::unix::fs::symlink(&mock, folder.path(name)).unwrap();
    }
    folder
}

const SCALED: &str = "scale 1555 2555 35 45\n";

/// Has `./program`, and `kernels.ptx` for it.
fn folder_with_program() -> Folder {
    let folder = folder_with_driver();
    folder.write("program.c", include_str!("program.c"));
    folder.write("kernels.ptx", include_str!("kernels.ptx"));
    folder.run("cc", "-std=gnu11 program.c -o program -Ldriver -l:libcuda.so.1 -ldl").exits(0);
    folder
}

impl Folder {
    /// Runs a command that finds the mock as its driver.
    fn on_gpu(&self, words: &[&str]) -> Outcome {
        let search = format!("LD_LIBRARY_PATH={}", self.path("driver").display());
        self.run_with("env", &[&[search.as_str()], words].concat(), b"")
    }

    fn tools(&self, line: &str) -> Outcome {
        self.on_gpu(&[TOOLS].into_iter().chain(line.split_whitespace()).collect::<Vec<_>>())
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    fn script(&self, name: &str, commands: &str) {
        self.write(name, format!("#!/bin/sh\n{commands}\n"));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
}
