use warpas_build::Target;

fn main() {
    warpas_build::assemble(["kernels/saxpy.ptx"], [Target::Sm75, Target::Sm80, Target::Sm89, Target::Sm90]);
}
