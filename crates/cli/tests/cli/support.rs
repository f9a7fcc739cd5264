//! A scratch folder to run programs in, and PTX to give them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cubin::Cubin;
use sass::Inst;

pub const WARPAS: &str = env!("CARGO_BIN_EXE_warpas");
pub const TOOLS: &str = env!("CARGO_BIN_EXE_warpas-tools");

pub const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";

/// A kernel that copies a word, adding 1.
pub fn kernel(name: &str) -> String {
    body(name, "", "ld.global.u32 %r0, [%a];\nadd.u32 %r0, %r0, 1;\nst.global.u32 [%a+4], %r0;")
}

/// A kernel with the pointer `%a` and registers `%r0` to `%r99` and `%f0` to `%f3`. `code` starts on its third line.
pub fn body(name: &str, directives: &str, code: &str) -> String {
    format!(
        ".visible .entry {name}(.param .u64 p) {directives} {{\n\
         .reg .b64 %a; .reg .b32 %r<100>; .reg .f32 %f<4>; ld.param.u64 %a, [p];\n{code}\nret;\n}}\n"
    )
}

/// A kernel named `greedy` that has 100 values live at once.
pub fn greedy(directives: &str) -> String {
    let loads = (0..100).map(|index| format!("ld.volatile.global.u32 %r{index}, [%a];\n"));
    let stores = (0..100).map(|index| format!("st.volatile.global.u32 [%a], %r{index};\n"));
    HEADER.to_owned() + &body("greedy", directives, &loads.chain(stores).collect::<String>())
}

/// One of NVIDIA's tools, from `PATH`. Without it a test says what it leaves out, and in CI it fails.
pub fn nvidia(name: &str) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&search).map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{name} is not on PATH");
        // Straight to the stream, since the harness hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "not checked: what needs NVIDIA's {name}, which is not on PATH");
    }
    found
}

/// Runs `test` with warpas, and with ptxas if it is there. The folder has `k.ptx`, with a kernel `k`.
pub fn with_both(test: impl Fn(&Folder)) {
    for assembler in [Some(PathBuf::from(WARPAS)), nvidia("ptxas")].into_iter().flatten() {
        test(&Folder { assembler, ..Folder::new() });
    }
}

pub struct Folder {
    directory: tempfile::TempDir,
    assembler: PathBuf,
}

#[derive(Debug)]
pub struct Outcome {
    command: String,
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Folder {
    /// Has `k.ptx`, with a kernel `k`.
    pub fn new() -> Self {
        let folder = Self { directory: tempfile::tempdir().unwrap(), assembler: WARPAS.into() };
        folder.write("k.ptx", HEADER.to_owned() + &kernel("k"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn cubin(&self, name: &str) -> Cubin {
        Cubin::read(&self.read(name)).unwrap()
    }

    /// Runs the assembler, with the words of `line` as arguments.
    pub fn assemble(&self, line: &str) -> Outcome {
        self.run(&self.assembler, line)
    }

    /// Assembles `ptx` with the given options, which must work without a word.
    #[track_caller]
    pub fn compile(&self, ptx: &str, options: &str) -> Cubin {
        self.write("in.ptx", ptx);
        self.assemble(&format!("{options} in.ptx -o out.cubin")).said_nothing();
        self.cubin("out.cubin")
    }

    pub fn run(&self, program: impl AsRef<Path>, line: &str) -> Outcome {
        self.run_with(program, &line.split_whitespace().collect::<Vec<_>>(), b"")
    }

    pub fn pipe(&self, args: &[&str], stdin: &[u8]) -> Outcome {
        self.run_with(&self.assembler, args, stdin)
    }

    pub fn run_with(&self, program: impl AsRef<Path>, args: &[&str], stdin: &[u8]) -> Outcome {
        let mut command = Command::new(program.as_ref());
        command.args(args).current_dir(self.directory.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = spawn(&mut command);
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Outcome { command: format!("{command:?}"), code: output.status.code(), stdout: output.stdout, stderr }
    }
}

/// A program that a test has just written is busy for as long as another thread's child holds it open.
fn spawn(command: &mut Command) -> std::process::Child {
    loop {
        match command.spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => std::thread::yield_now(),
            child => return child.unwrap(),
        }
    }
}

impl Outcome {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}{}", self.command, self.text(), self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{} does not say {words:?}:\n{}", self.command, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.text().contains(words), "{} does not print {words:?}:\n{}", self.command, self.text());
        self
    }

    #[track_caller]
    pub fn said_nothing(self) -> Self {
        assert_eq!(self.stderr, "", "{}", self.command);
        self.exits(0)
    }

    #[track_caller]
    pub fn warns(self, words: &str) -> Self {
        self.exits(0).says("warning : ").says(words)
    }

    #[track_caller]
    pub fn fails(self, words: &str) -> Self {
        self.exits(255).says(words)
    }
}

/// The instructions of the cubin's first function.
pub fn instructions(cubin: &Cubin) -> Vec<Inst> {
    let decode = |(word, offset)| sass_encoders::decode(cubin.target, word, offset).unwrap();
    cubin.functions[0].words().zip((0..).step_by(16)).map(decode).collect()
}

/// As UTF-8, UTF-16LE and UTF-16BE.
pub fn with_byte_order_marks(text: &str) -> [Vec<u8>; 3] {
    let marked = format!("\u{feff}{text}");
    let [little, big] =
        [u16::to_le_bytes, u16::to_be_bytes].map(|order| marked.encode_utf16().flat_map(order).collect());
    [marked.into(), little, big]
}
