//! The files are nvcc's, made as `fatbins/fill.cu` says.

use warpas_cubin::Cubin;
use warpas_cubin::fatbin::{self, Kind};

const LZ4: &[u8] = include_bytes!("fatbins/lz4.fatbin");
const GROUPED: &[u8] = include_bytes!("fatbins/grouped.fatbin");
const OBJECT: &[u8] = include_bytes!("fatbins/fill.o");

#[test]
fn every_packing_gives_both_cubins_and_both_texts() {
    for file in [LZ4, GROUPED, OBJECT] {
        let mut seen = Vec::new();
        for entry in fatbin::entries(file).unwrap() {
            let (contents, target) = (entry.contents().unwrap(), entry.target_name());
            if entry.kind == Kind::Ptx {
                let text = str::from_utf8(&contents).unwrap();
                assert!(text.contains(&format!(".target {target}\n")) && text.trim_end().ends_with('}'));
            } else {
                let cubin = Cubin::read(&contents).unwrap();
                assert_eq!((cubin.target.to_string(), &*cubin.functions[0].name), (target.clone(), "fill"));
            }
            seen.push(format!("{:?} {target}", entry.kind));
        }
        seen.sort();
        assert_eq!(seen, ["Cubin sm_89", "Cubin sm_90a", "Ptx sm_89", "Ptx sm_90a"]);
    }
}

#[test]
fn modules_are_numbered_through_sections_and_archives() {
    let modules =
        |file: &[u8]| fatbin::entries(file).unwrap().iter().map(|each| each.module).collect::<Vec<_>>();
    assert_eq!(fatbin::length(&LZ4[..fatbin::HEADER_BYTES]), Some(LZ4.len()));
    assert_eq!(modules(&[LZ4, &[0; 24], GROUPED].concat()), [0, 0, 0, 0, 1, 1, 1, 1]);
    let header = format!("{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", "fill.o/", 0, 0, 0, 644, OBJECT.len());
    let member = [header.as_bytes(), OBJECT].concat();
    assert_eq!(modules(&[b"!<arch>\n", &member[..], &member[..]].concat()), [0, 0, 0, 0, 1, 1, 1, 1]);
}

#[test]
fn damage_gives_an_error() {
    for file in [LZ4, GROUPED] {
        assert!((0..file.len()).all(|length| fatbin::entries(&file[..length]).is_err()));
        for place in 0..file.len().min(600) {
            let mut damaged = file.to_vec();
            damaged[place] ^= 0xff;
            fatbin::entries(&damaged).into_iter().flatten().for_each(|entry| drop(entry.contents()));
        }
    }
    let mut huge = LZ4.to_vec();
    huge[fatbin::HEADER_BYTES + 0x3d] = 1;
    assert!(matches!(fatbin::entries(&huge).unwrap()[0].contents(), Err(fatbin::Error::TooLarge(_))));
}
