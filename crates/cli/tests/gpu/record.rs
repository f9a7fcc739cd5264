//! Records `program.c`, and runs the recordings in the emulator and under `compare`.

use serde_json::json;

use crate::support::{Folder, Outcome, TOOLS, WARPAS, nvidia};
use crate::{SCALED, folder_with_program};

fn launches(folder: &Folder, name: &str) -> Vec<String> {
    let names =
        folder.path(name).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        names.filter(|name| name != "data").map(|name| name.replace(".json", "")).collect();
    names.sort();
    names
}

/// Runs a recorded launch in the emulator, from the recorded PTX.
fn emulate(folder: &Folder, launch: &str, buffer: usize) -> Outcome {
    let (within, file) = (launch.split_once('/').unwrap().0, format!("{launch}.json"));
    let ptx = format!("{within}/{}", folder.json(&file)["ptx"].as_str().unwrap());
    folder.assemble(&format!("-arch=sm_90 {ptx} -o recorded.cubin")).exits(0);
    folder.run(TOOLS, &format!("run {file} --cubin recorded.cubin --print {buffer}")).exits(0)
}

#[track_caller]
fn records_everything(folder: &Folder, arguments: &str) {
    let alone = folder
        .on_gpu(&["sh", "-c", &format!("./program {arguments}")])
        .exits(0)
        .prints(SCALED)
        .prints(" 4321\n");
    let outcome = folder
        .tools(&format!("record -o out -- ./program {arguments}"))
        .exits(0)
        .says("recorded 3 launches in out")
        .says("only into a CUDA graph:\n  in_graph\n")
        .says("depend on the assembler:\n  indirect\n")
        .says("is empty, which the driver refuses:\n  scale\n")
        .says("textures or surfaces:\n  textured\n")
        .says("the program launched CUDA graphs");
    assert_eq!(outcome.text(), alone.text());
    assert_eq!(launches(folder, "out"), ["scale", "span", "walk"]);
    emulate(folder, "out/scale", 0).prints("buffer 0[0]: 15 25 3 4\n");
    emulate(folder, "out/walk", 1).prints("buffer 1[0]: 0 0 1 4321\n");
    emulate(folder, "out/span", 0).prints("buffer 0[0]: 512 0 0");
}

#[test]
fn ptx_is_recorded_with_its_variables_and_pointers() {
    let folder = folder_with_program();
    records_everything(&folder, "linked kernels.ptx");
    let buffers = folder.json("out/scale.json")["buffers"].take();
    let variables: Vec<_> =
        buffers.as_array().unwrap().iter().filter_map(|it| it["variable"].as_str()).collect();
    assert_eq!(variables, ["factor", "bias"]);

    let reference = nvidia("ptxas").map_or(WARPAS.into(), |path| path.display().to_string());
    let compared = folder.tools(&format!("compare out --ptxas {reference} --variant=-O0")).exits(0);
    assert!(
        !compared.prints("warpas: 3 identical").prints("-O0: 3 identical").text().contains("writes nothing")
    );
}

#[test]
fn a_cubin_gives_its_ptx_only_with_line_tables() {
    for assembler in [Some(WARPAS.into()), nvidia("ptxas")].into_iter().flatten() {
        let folder = folder_with_program();
        folder.run(&assembler, "-arch=sm_90 -lineinfo kernels.ptx -o lines.cubin").exits(0);
        records_everything(&folder, "opened lines.cubin");
        folder.run(&assembler, "-arch=sm_90 kernels.ptx -o plain.cubin").exits(0);
        folder
            .tools("record -o none -- ./program linked plain.cubin")
            .exits(1)
            .prints(SCALED)
            .says("only under -lineinfo");
    }
}

#[test]
fn a_fat_binary_gives_its_compressed_ptx_and_options() {
    let (folder, Some(nvcc)) = (folder_with_program(), nvidia("nvcc")) else { return };
    let options = "-arch=sm_90 -Xfatbin=-compress-all -maxrregcount=40 -fmad=false";
    folder.run(&nvcc, &format!("-fatbin {options} kernels.ptx -o both.fatbin")).exits(0);
    assert!(!folder.read("both.fatbin").windows(17).any(|text| text == b".address_size 64\n"));
    records_everything(&folder, "runtime both.fatbin");
    let launch = folder.json("out/scale.json");
    assert_eq!((&launch["max_registers"], &launch["fmad"]), (&json!(40), &json!(false)));

    folder.tools("record -o linked -- ./program rdc both.fatbin").exits(1).says("(-rdc)");
    folder.run(&nvcc, "-fatbin -gencode=arch=compute_90,code=sm_90 kernels.ptx -o bare.fatbin").exits(0);
    folder.tools("record -o bare -- ./program runtime bare.fatbin").exits(1).says("has no PTX for this GPU");
}

#[test]
fn options_pick_launches_and_bound_the_size() {
    let folder = folder_with_program();
    let record =
        |options| folder.tools(&format!("record {options} -- ./program linked kernels.ptx")).prints(SCALED);
    record("-o shapes --only sca,walk --skip walk --shapes 5")
        .exits(0)
        .says("--only or --skip leaves it out:\n  in_graph\n");
    assert_eq!(launches(&folder, "shapes"), ["scale", "scale-2"]);
    emulate(&folder, "shapes/scale-2", 0).prints("1555 2555 35 45");
    record("-o second --after 1").exits(0).says("beyond those of --after:\n  indirect\n  span\n");
    emulate(&folder, "second/scale", 0).prints("155 255 3 4");
    record("-o small --max-launch-size 1000").exits(0).says("exceed --max-launch-size:\n  span\n");
    assert_eq!(launches(&folder, "small"), ["scale", "walk"]);
    record("-o full --max-size 1K").exits(1).says("would exceed --max-size:\n  scale\n");
    assert_eq!(folder.path("full").read_dir().unwrap().count(), 0);
}

#[test]
fn the_command_may_be_a_script_and_decides_the_exit_code() {
    let folder = folder_with_program();
    folder.script("twice", "./program linked kernels.ptx & ./program opened kernels.ptx; wait; exit 7");
    folder.tools("record -o out -- ./twice").exits(7).says("recorded 3 launches");
    folder.script("ended", "./program linked kernels.ptx; kill -TERM $PPID; exec sleep 100");
    folder.tools("record -o part -- ./ended").exits(143).says("recorded 3 launches");

    folder.tools("record -o out -- true").fails("out is not empty");
    folder.tools("record -o none -- true").exits(1).says("launched no kernel");
    folder.tools("record -o none -- ./missing").fails("cannot run ./missing");
    folder.tools("record -o none --max-size lots -- true").fails("a whole number of bytes");
}
