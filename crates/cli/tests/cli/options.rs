//! Each option acts, is safe to ignore, or is refused.

use sass::{Mod, Op};

use crate::support::*;

fn simple() -> String {
    HEADER.to_owned() + &kernel("k")
}

#[test]
fn entry_keeps_the_named_kernels() {
    with_both(|folder| {
        let cubin = folder.compile(&format!("{HEADER}{}", ["a", "b", "c"].map(kernel).concat()), "-e a,c");
        assert_eq!(["a", "b", "c"].map(|name| cubin.kernel(name).is_some()), [true, false, true]);
        folder.assemble("-e d in.ptx").fails("Unknown function d");
    });
}

#[test]
fn a_string_is_an_input() {
    with_both(|folder| {
        folder.pipe(&["-ias", &format!("{HEADER}.visible .entry inline() {{ ret; }}")], b"").said_nothing();
        assert!(folder.cubin("elf.o").kernel("inline").is_some());
    });
}

#[test]
fn fmad_and_level_0_keep_the_multiplication_apart() {
    let code = "ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%a];\nmul.f32 %f0, %f0, %f1;\n\
                add.f32 %f0, %f0, %f2;\nst.global.f32 [%a], %f0;";
    with_both(|folder| {
        let fuses = |options| {
            let cubin = folder.compile(&(HEADER.to_owned() + &body("k", "", code)), options);
            instructions(&cubin).iter().any(|inst| inst.op == Op::FFMA)
        };
        assert_eq!(["", "-O1", "--fmad=false", "-O0"].map(fuses), [true, true, false, false]);
    });
}

#[test]
fn register_limits_follow_the_options() {
    with_both(|folder| {
        let limit = |directives, options| {
            let kernel =
                folder.compile(&greedy(directives), &format!("-arch=sm_90 {options}")).functions.remove(0);
            assert!(kernel.registers <= kernel.register_limit.unwrap().into());
            (kernel.register_limit.unwrap(), kernel.launch.max_threads.map(|shape| shape[0]))
        };
        assert_eq!(limit("", "-maxrregcount 40"), (40, None));
        assert_eq!(limit("", "-maxrregcount archmin"), (32, None));
        assert_eq!(limit("", "-maxntid 512 -minnctapersm 2"), (64, Some(512)));
        assert_eq!(limit(".maxntid 288", "-maxntid 512"), (168, Some(288)));
        assert_eq!(limit(".maxntid 288", "-maxntid 512 --override-directive-values"), (128, Some(512)));
        assert_eq!(limit(".reqntid 160 .minnctapersm 3", ""), (128, None));
        assert_eq!(limit(".maxnreg 50", "-maxrregcount 32"), (50, None));
        assert_eq!(limit(".maxnreg 100 .maxntid 256 .minnctapersm 4", ""), (64, Some(256)));
    });
}

#[test]
fn device_functions_have_a_limit_of_their_own() {
    with_both(|folder| {
        let function = greedy("").replace(".entry", ".func");
        let registers = |options| folder.compile(&function, options).functions[0].registers;
        assert!(registers("-c") > 100 && registers("-c -maxrregcount 64") <= 64);
        assert!(registers("-c -maxrregcount 64 -func-maxrregcount 40") <= 40);
        folder.assemble("-func-maxrregcount 40 k.ptx").warns("device-function-maxrregcount");
    });
}

#[test]
fn cache_operators_reach_the_accesses() {
    with_both(|folder| {
        // Whether the load and the store go past L1, and whether they stream.
        let operators = |operator: &str, options: &str| {
            let code = format!("ld.global{operator}.u32 %r0, [%a];\nst.global{operator}.u32 [%a+4], %r0;");
            let cubin = folder
                .compile(&(HEADER.to_owned() + &body("k", "", &code)), &format!("-arch=sm_90 {options}"));
            let accesses =
                instructions(&cubin).into_iter().filter(|inst| matches!(inst.op, Op::LDG | Op::STG));
            accesses.map(|inst| (inst.has(Mod::STRONG), inst.has(Mod::EF))).collect::<Vec<_>>()
        };
        let (plain, past_l1, streaming) = ((false, false), (true, false), (false, true));
        assert_eq!(operators("", "-dlcm=cg"), [past_l1, plain]);
        assert_eq!(operators("", "-dscm=cs"), [plain, streaming]);
        assert_eq!(operators(".cs", "-dlcm=cg -dscm=cg"), [streaming, streaming]);
        assert_eq!(operators(".cs", "-flcm=cg -fscm=cg"), [past_l1, past_l1]);
        folder.assemble("-dlcm=zz k.ptx").fails("zz");
    });
}

#[test]
fn warnings_can_be_asked_for_and_hidden() {
    let code = ".local .f64 l[8];\n.reg .f64 %d;\n.reg .b64 %l;\nld.f64 %d, [%a];\nadd.f64 %d, %d, %d;\n\
                cvta.local.u64 %l, l;\nst.f64 [%l], %d;\nst.u64 [%a], %l;";
    with_both(|folder| {
        folder.write("in.ptx", HEADER.to_owned() + &body("k", "", code));
        folder.assemble("in.ptx --suppress-stack-size-warning --warn-on-spills").said_nothing();
        folder
            .assemble("in.ptx -warn-lmem-usage")
            .warns("Local memory used for function 'k', size of stack frame: 64");
        folder
            .assemble("in.ptx -warn-double-usage")
            .warns("line 10; warning : Program is doing double precision");
        folder.assemble("in.ptx -warn-double-usage -w").said_nothing();
        folder.assemble("in.ptx -warn-double-usage --warning-as-error").fails("line 10; error   : ");
    });
}

#[test]
fn the_versions_are_listed() {
    with_both(|folder| {
        let text = folder.assemble("--list-version").said_nothing().prints("6.5\n7.0\n").text();
        assert_eq!((text.lines().count(), text.lines().last()), (49, Some("9.5")));
    });
}

#[test]
fn the_architectures_are_listed() {
    assert_eq!(Folder::new().assemble("--list-arch").said_nothing().text(), "75\n80\n86\n87\n88\n89\n90\n");
}

#[test]
fn every_option_that_ptxas_lists_is_known() {
    let Some(ptxas) = nvidia("ptxas") else { return };
    let folder = Folder::new();
    let (ours, theirs) = (folder.assemble("--help").text(), folder.run(ptxas, "--help").text());
    let names: Vec<_> = theirs
        .lines()
        .filter(|line| line.starts_with("--"))
        .flat_map(|line| line.split(' ').next())
        .collect();
    let unknown: Vec<_> =
        names.iter().filter(|name| !ours.split_whitespace().any(|word| word == **name)).collect();
    assert!(names.len() > 40 && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn constants_can_be_kept_out_of_the_bank() {
    let code = ".reg .f64 %d;\nld.global.f64 %d, [%a];\nmul.f64 %d, %d, 0.1;\nst.global.f64 [%a], %d;";
    let (folder, ptx) = (Folder::new(), HEADER.to_owned() + &body("k", "", code));
    let bank = |options| folder.compile(&ptx, options).functions.remove(0).tables.bytes;
    assert_eq!(bank(""), 0.1f64.to_le_bytes());
    assert!(bank("--disable-optimizer-constants").is_empty());
}

#[test]
fn ignored_options_change_nothing() {
    let ignored = "--Ofast-compile=max --allow-expensive-optimizations=false --register-usage-level=3 \
        -split-compile=2 -split-compile=2 --compiler-annotations --optimize-float-atomics --dont-merge-basicblocks \
        --return-at-end --g-tensor-memory-access-check --gno-tensor-memory-access-check \
        --suppress-async-bulk-multicast-advisory-warning --suppress-double-demote-warning \
        --suppress-sparse-mma-advisory-info --regAllocOptLevel=2 --apply-controls k.ptx \
        --enable-func-clone-sc=true --gno-fabric-access-check --suppress-position-independent-code-warning -jobserver \
        --position-independent-code=true --legacy-bar-warp-wide-behavior --device-stack-protector=false -m64";
    let folder = Folder::new();
    assert_eq!(folder.compile(&simple(), ignored), folder.compile(&simple(), ""));
    assert_eq!(folder.compile(&simple(), "-c -pic=true"), folder.compile(&simple(), "-c"));
    folder.assemble("--Ofast-compile=most k.ptx").fails("Invalid value 'most'");
}

#[test]
fn promises_that_cannot_be_kept_are_refused() {
    let folder = Folder::new();
    let refused = [
        "--sanitize=memcheck",
        "--compile-as-tools-patch",
        "--extensible-whole-program",
        "--preserve-relocs",
        "--sp-bounds-check",
        "--make-errors-visible-at-exit",
        "--device-stack-protector=true",
        "--position-independent-code=true -c --cuda-release=13.0",
    ];
    for option in refused {
        let name = option[2..].split('=').next().unwrap();
        folder.assemble(&format!("{option} k.ptx")).fails("is not supported by warpas").says(name);
    }
    folder.write("old.ptx", simple().replace("sm_75", "sm_60"));
    folder.assemble("--legacy-bar-warp-wide-behavior old.ptx").fails("is not supported by warpas");
    assert!(!folder.path("elf.o").exists());
}

#[test]
fn the_bytes_do_not_depend_on_threads_or_names() {
    let folder = Folder::new();
    let copies = (0..12).map(|index| greedy("")[HEADER.len()..].replace("greedy", &format!("k{index}")));
    let ptx = HEADER.to_owned() + &copies.collect::<String>();
    let alone = folder.compile(&ptx, "-maxrregcount=48 -split-compile=1");
    assert!(alone.functions.iter().all(|kernel| kernel.code == alone.functions[0].code));
    folder.write("renamed.ptx", &ptx);
    folder.assemble("-maxrregcount=48 -split-compile=5 -v renamed.ptx").exits(0);
    assert!(folder.read("elf.o") == folder.read("out.cubin"));
}

#[test]
fn passes_can_be_dumped_timed_and_skipped() {
    let folder = Folder::new();
    let dumps = folder.assemble("k.ptx --dump-after=simplify,encode --verify-each").said_nothing();
    let dumps = dumps.prints("// after simplify\nkernel k").prints("// after encode\nk:").prints("EXIT");
    assert!(!dumps.text().contains("after select"));
    let times =
        folder.assemble("k.ptx --time-passes --skip=order").exits(0).says("  allocate\n").says("  total\n");
    assert!(!times.stderr.contains("  order"));
    let hidden = "number-machine combine hoist-machine uniform rematerialise speculate layout reorder scoreboards stalls reuse";
    let dumps = folder.assemble("k.ptx --dump-after=all").exits(0).text();
    for pass in hidden.split_whitespace() {
        assert!(times.stderr.contains(&format!("  {pass}\n")), "{pass}");
        assert!(dumps.contains(&format!("// after {pass}\nk")), "{pass}");
    }
    folder.assemble("k.ptx --skip=allocate").fails("Value 'allocate' is not defined for option 'skip'");
    let stalls = |options| -> u32 {
        instructions(&folder.compile(&simple(), options))
            .iter()
            .map(|inst| u32::from(inst.control.stall))
            .sum()
    };
    assert!(stalls("--serialize") > stalls(""));
}

#[test]
fn completions_and_manual_pages_cover_both_programs() {
    let folder = Folder::new();
    folder.run(TOOLS, "manual share").said_nothing();
    let text = |name: &str| String::from_utf8(folder.read(&format!("share/{name}"))).unwrap();
    assert!(
        text("man/man1/warpas.1").contains("maxrregcount")
            && text("man/man1/warpas-tools-exec.1").contains("strict")
    );
    assert!(
        text("zsh/site-functions/_warpas").contains("sm_90a")
            && text("fish/vendor_completions.d/warpas-tools.fish").contains("tune")
    );
    let script = ". share/bash-completion/completions/warpas; COMP_WORDS=(warpas --maxr); COMP_CWORD=1
                  _warpas warpas --maxr warpas; echo $COMPREPLY";
    folder.run_with("bash", &["-c", script], b"").prints("--maxrregcount\n");
}
