//! Lists the files that the fixtures need to run, for `src/fixtures.rs` to embed.

use std::io::Result;
use std::path::Path;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=fixtures");
    let mut names = Vec::new();
    for (folder, endings) in [("", &[".json", ".ptx"][..]), ("expected/", &[""])] {
        for entry in Path::new("fixtures").join(folder).read_dir()? {
            let name = format!("{folder}{}", entry?.file_name().display());
            names.extend(endings.iter().any(|ending| name.ends_with(ending)).then_some(name));
        }
    }
    names.sort();
    let entry = |name: &String| {
        format!(
            "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/fixtures/\", {name:?}))),\n"
        )
    };
    let list = Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("fixtures.rs");
    std::fs::write(list, format!("&[\n{}]", names.iter().map(entry).collect::<String>()))
}
