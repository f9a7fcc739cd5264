//! Inputs, outputs and the syntax of the command line. What `with_both` checks, ptxas does too.

use sass::Target;

use crate::support::*;

fn with_header(version: &str, target: &str) -> String {
    format!(".version {version}\n.target {target}\n.address_size 64\n{}", kernel("k"))
}

#[test]
fn the_output_has_a_default_name_and_a_dash_is_a_name() {
    with_both(|folder| {
        folder.assemble("k.ptx").said_nothing();
        folder.assemble("k.ptx -o -").said_nothing();
        assert!(folder.cubin("elf.o").kernel("k").is_some() && folder.cubin("-").kernel("k").is_some());
    });
}

#[cfg(unix)]
#[test]
fn the_output_may_be_a_device() {
    with_both(|folder| {
        let piped = folder.assemble("k.ptx -o /dev/stdout").said_nothing();
        assert!(cubin::Cubin::read(&piped.stdout).unwrap().kernel("k").is_some());
        folder.assemble("k.ptx -o /dev/null").said_nothing();
        assert!(!std::fs::metadata("/dev/null").unwrap().is_file());
    });
}

#[test]
fn a_failure_leaves_the_output_alone() {
    with_both(|folder| {
        folder.write("bad.ptx", HEADER.to_owned() + &body("k", "", "mov.u32 %r0, %nope;"));
        folder.write("old.cubin", "precious");
        folder.assemble("bad.ptx -o old.cubin").exits(255);
        folder.assemble("bad.ptx -o new.cubin").exits(255);
        assert_eq!(folder.read("old.cubin"), b"precious");
        assert!(!folder.path("new.cubin").exists());
    });
}

/// A limit on the size of files stands in for a full disk.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_the_output_alone() {
    let folder = Folder::new();
    folder.write("old.cubin", "precious");
    for output in ["old.cubin", "new.cubin"] {
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" k.ptx -o {output}");
        folder.run_with("sh", &["-c", &script, WARPAS], b"").fails("could not be written");
    }
    assert_eq!(folder.read("old.cubin"), b"precious");
    assert!(!folder.path("new.cubin").exists());
}

#[test]
fn a_handle_opened_beforehand_sees_the_output() {
    with_both(|folder| {
        folder.write("out", vec![b'x'; 100_000]);
        let mut handle = std::fs::File::open(folder.path("out")).unwrap();
        folder.assemble("k.ptx -o out").said_nothing();
        let mut bytes = Vec::new();
        std::io::Read::read_to_end(&mut handle, &mut bytes).unwrap();
        assert!(bytes.starts_with(b"\x7fELF") && bytes.len() < 100_000);
    });
}

#[test]
fn the_output_may_be_the_input() {
    with_both(|folder| {
        folder.assemble("-o k.ptx k.ptx").said_nothing();
        assert!(folder.cubin("k.ptx").kernel("k").is_some());
    });
}

#[test]
fn missing_files_are_named() {
    with_both(|folder| {
        folder.assemble("absent.ptx").fails("Input file 'absent.ptx' could not be opened");
        folder.assemble("k.ptx -o absent/out").fails("Output file 'absent/out' could not be opened");
    });
}

#[test]
fn the_default_target_is_sm_75() {
    with_both(|folder| {
        assert_eq!(folder.compile(&with_header("8.0", "sm_70"), "").target, Target::Sm75);
        folder.write("in.ptx", with_header("8.0", "sm_80"));
        folder.assemble("in.ptx").exits(255);
    });
    let folder = Folder::new();
    folder.write("in.ptx", with_header("8.0", "sm_80"));
    folder.assemble("in.ptx").fails("sm_80").says("sm_75");
}

#[test]
fn the_target_directive_is_a_lower_bound() {
    with_both(|folder| {
        assert_eq!(folder.compile(&with_header("3.2", "sm_30"), "-arch=sm_90").target, Target::Sm90);
        assert_eq!(folder.compile(&with_header("8.0", "sm_80"), "-arch=sm_90a").target, Target::Sm90a);
        for (target, arch) in [("sm_89", "sm_86"), ("sm_90a", "sm_90")] {
            folder.write("in.ptx", with_header("8.0", target));
            folder.assemble(&format!("-arch={arch} in.ptx")).fails("fatal   : ");
        }
    });
}

#[test]
fn a_virtual_architecture_only_checks() {
    with_both(|folder| {
        folder.write("extern.ptx", format!("{HEADER}.extern .func f();\n{}", body("k", "", "call f;")));
        folder.write("bad.ptx", HEADER.to_owned() + &body("k", "", "mov.u32 %r0, %nope;"));
        folder.write("new.ptx", with_header("8.0", "sm_90"));
        for line in
            ["-arch=compute_90 -m64 k.ptx", "-arch=lto_90 k.ptx -o elf.o", "-arch=compute_90a extern.ptx"]
        {
            folder.assemble(line).said_nothing();
        }
        folder.assemble("-arch=compute_90 bad.ptx").fails("line 6; error");
        folder.assemble("-arch=compute_80 new.ptx").exits(255);
        assert!(!folder.path("elf.o").exists());
    });
}

#[test]
fn the_version_must_know_the_target() {
    with_both(|folder| {
        folder.write("in.ptx", with_header("6.3", "sm_90"));
        folder.assemble("-arch=sm_90 in.ptx").fails("error   : ");
    });
}

#[test]
fn a_newer_minor_version_is_accepted() {
    let folder = Folder::new();
    assert!(folder.compile(&with_header("9.4", "sm_75"), "").kernel("k").is_some());
}

#[test]
fn addresses_have_64_bits() {
    with_both(|folder| {
        let header = ".version 8.0\n.target sm_75\n";
        folder.write("in.ptx", format!("{header}.address_size 32\n.entry k() {{ ret; }}"));
        folder.assemble("in.ptx").exits(255);
        folder.assemble("-m32 k.ptx").fails("Value '32' is not defined for option 'machine'");
        assert!(folder.compile(&format!("{header}{}", kernel("k")), "").kernel("k").is_some());
    });
}

#[test]
fn line_ends_make_no_difference() {
    with_both(|folder| {
        let ptx = HEADER.to_owned() + &kernel("k");
        assert_eq!(folder.compile(&ptx.replace('\n', "\r\n"), ""), folder.compile(&ptx, ""));
    });
}

#[test]
fn marks_nuls_and_foreign_comments_make_no_difference() {
    let (folder, ptx) = (Folder::new(), HEADER.to_owned() + &kernel("k"));
    let variants: [Vec<u8>; 5] = [
        format!("\u{feff}{ptx}").into(),
        format!("{ptx}\0").into(),
        ptx.replace('\n', "\r\n").into(),
        ptx.replace("ret;", "ret; // größe").into(),
        [ptx.as_bytes(), b"// Latin-1: \xe9\n"].concat(),
    ];
    for options in ["", "-lineinfo"] {
        folder.assemble(&format!("{options} k.ptx -o clean")).said_nothing();
        for variant in &variants {
            folder.write("in.ptx", variant);
            folder.assemble(&format!("{options} in.ptx")).said_nothing();
            assert!(folder.read("elf.o") == folder.read("clean"), "{}", variant.escape_ascii());
        }
    }
}

#[test]
fn ptx_and_options_are_read_in_the_encodings_of_windows() {
    let (folder, ptx) = (Folder::new(), HEADER.to_owned() + &kernel("k") + "// größe\n");
    folder.assemble("-arch=sm_86 k.ptx -o clean").said_nothing();
    let texts = with_byte_order_marks(&ptx.replace('\n', "\r\n"));
    for (text, options) in texts.iter().zip(with_byte_order_marks("-arch=sm_86\r\n")) {
        folder.write("in.ptx", text);
        folder.write("options", options);
        folder.assemble("-optf options in.ptx").said_nothing();
        assert!(folder.read("elf.o") == folder.read("clean"));
    }
    folder.write("in.ptx", &texts[1][2..]);
    folder.assemble("in.ptx").fails("UTF-16 with no byte order mark");
}

#[test]
fn lone_carriage_returns_and_banners_are_named() {
    let (folder, ptx) = (Folder::new(), HEADER.to_owned() + &kernel("k"));
    let banner = "\nFatbin ptx code:\n================\narch = sm_75\ncode version = [8,0]\n\n";
    for (text, line, cause) in [
        (format!("// made by hand\n{ptx}").replace('\n', "\r"), 1, "lone carriage return"),
        // Valid PTX, in which the comment swallows the addition.
        (ptx.replace("[%a];\n", "[%a]; // load\r"), 6, "lone carriage return"),
        (format!("{banner}{ptx}"), 2, "banner from cuobjdump"),
    ] {
        folder.write("in.ptx", text);
        folder.assemble("k.ptx in.ptx").fails(cause).says(&format!("in.ptx, line {line}; fatal"));
    }
    let doubled = ptx.replace("[%a];", "[%a]; // load").replace('\n', "\r\r\n");
    assert_eq!(folder.compile(&doubled, ""), folder.compile(&ptx, ""));
}

#[test]
fn the_input_may_be_piped() {
    with_both(|folder| {
        for name in if cfg!(unix) { &["-", "/dev/stdin"][..] } else { &["-"] } {
            folder.pipe(&["-c", name], (HEADER.to_owned() + &kernel("piped")).as_bytes()).said_nothing();
            assert!(folder.cubin("elf.o").kernel("piped").is_some());
        }
    });
}

#[test]
fn several_inputs_make_one_module() {
    with_both(|folder| {
        folder.write("j.ptx", HEADER.to_owned() + &kernel("j"));
        folder.assemble("k.ptx j.ptx").said_nothing();
        assert_eq!(folder.cubin("elf.o").kernels().count(), 2);
        folder.assemble("k.ptx k.ptx").fails("Duplicate definition of function 'k'");
        folder.assemble("k.ptx,j.ptx").fails("Input file 'k.ptx,j.ptx' could not be opened");
    });
}

#[test]
fn a_header_alone_is_a_module_and_nothing_is_not() {
    with_both(|folder| {
        for arch in ["-arch=sm_75", "-arch=sm_90"] {
            assert!(folder.compile(HEADER, arch).functions.is_empty());
        }
        folder.write("empty.ptx", "");
        folder.assemble("empty.ptx").fails("fatal   : ");
    });
}

#[test]
fn only_an_object_may_call_an_undefined_function() {
    with_both(|folder| {
        let object =
            folder.compile(&format!("{HEADER}.extern .func f();\n{}", body("k", "", "call f;")), "-c");
        assert!(object.relocatable && object.externs.iter().any(|external| external.name == "f"));
        folder.assemble("in.ptx").fails("ptxas fatal   : Unresolved extern function 'f'");
    });
}

#[test]
fn an_options_file_holds_words() {
    with_both(|folder| {
        folder.write("options", "-arch sm_86\n  -o \"with space.cubin\"\n");
        folder.assemble("--options-file options k.ptx").said_nothing();
        assert_eq!(folder.cubin("with space.cubin").target, Target::Sm86);
        folder.assemble("@options").fails("Input file '@options' could not be opened");
    });
    let folder = Folder::new();
    folder.write("loop", "-optf loop");
    folder.assemble("-optf loop k.ptx").fails("options files");
}

#[test]
fn options_are_spelled_as_for_ptxas() {
    with_both(|folder| {
        for line in
            ["-arch=sm_80 k.ptx", "-arch sm_80 k.ptx", "k.ptx --gpu-name sm_80", "k.ptx --gpu-name=sm_80"]
        {
            folder.assemble(line).said_nothing();
            assert_eq!(folder.cubin("elf.o").target, Target::Sm80);
        }
        for option in ["-O2", "--opt-level 2", "-O4", "-O5", "--fmad false", "-fmad=true"] {
            folder.assemble(&format!("{option} k.ptx")).said_nothing();
        }
        folder.assemble("-O 2 k.ptx").fails("Input file '2' could not be opened");
        folder.assemble("--verb k.ptx").fails("Unknown option '-verb'");
        folder.assemble("-verbose k.ptx").fails("Unknown option 'verbose'");
        folder.assemble("--fmad 0 k.ptx").fails("'0': expected true or false");
        folder.assemble("k.ptx -arch").fails("argument expected after '-arch'");
        folder.assemble("-v=true k.ptx").fails("no argument expected after '-v'");
    });
    Folder::new().assemble("--maxregcount=32 k.ptx").fails("did you mean --maxrregcount?");
}

#[test]
fn of_a_repeated_option_the_last_wins() {
    with_both(|folder| {
        folder.assemble("-arch=sm_80 -arch=sm_80 k.ptx").said_nothing();
        folder
            .assemble("-arch=sm_80 -arch=sm_86 k.ptx")
            .warns("incompatible redefinition for option 'gpu-name'");
        assert_eq!(folder.cubin("elf.o").target, Target::Sm86);
    });
}

#[test]
fn debugging_excludes_optimisation() {
    with_both(|folder| {
        folder.assemble("-g -O3 k.ptx").fails("ptxas fatal   : Optimized debugging not supported");
        folder.assemble("-g -lineinfo k.ptx").warns("ignoring --generate-line-info");
        folder.write("in.ptx", with_header("8.0", "sm_75, debug"));
        folder.assemble("in.ptx").fails("error   : ");
    });
}

#[test]
fn launch_bounds_overrule_maxrregcount() {
    with_both(|folder| {
        for bounds in [".maxntid 1024", ".reqntid 256 .minnctapersm 4"] {
            let registers = |options| folder.compile(&greedy(bounds), options).functions[0].registers;
            assert!((33..=64).contains(&registers("-maxrregcount=32")));
            assert!(registers("-maxrregcount=32 --override-directive-values") <= 32);
        }
    });
}

#[test]
fn an_impossible_maxrregcount_warns() {
    with_both(|folder| {
        folder.write("in.ptx", greedy(""));
        folder.assemble("-maxrregcount=8 in.ptx").warns("register count of 8 to lower bound of 24");
        assert!((9..=24).contains(&folder.cubin("elf.o").functions[0].registers));
        folder.assemble("-maxrregcount=300 in.ptx").warns("Too big maxrregcount value specified 300");
        assert!(folder.cubin("elf.o").functions[0].registers > 100);
        folder.assemble("-maxrregcount=300 in.ptx -Werror -o strict").fails("error   : Too big maxrregcount");
        assert!(!folder.path("strict").exists());
    });
}

#[test]
fn limits_of_the_hardware_are_errors() {
    with_both(|folder| {
        let shared = body("k", "", ".shared .b8 s[50000];\nst.shared.u8 [s], 1;");
        folder.write("in.ptx", format!("{HEADER}.const .b8 c[70000];\n{shared}"));
        let outcome = folder.assemble("in.ptx").fails("uses too much shared data (0xc350 bytes, 0xc000 max)");
        outcome.says("uses too much global constant data (0x11170 bytes, 0x10000 max)");
    });
}
