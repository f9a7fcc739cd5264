//! The mock runs code as the emulator's strict mode does, so a stall that is too short gives wrong results.

use serde_json::json;

use crate::folder_with_driver;
use crate::support::{Folder, Outcome, TOOLS};

fn self_test(folder: &Folder, number: u32, options: &[&str]) -> Outcome {
    folder.on_gpu(&[&[&format!("WARPAS_MOCK_SM={number}"), TOOLS, "self-test"], options].concat())
}

#[test]
fn a_sample_of_each_suite_passes_for_the_card_that_is_there() {
    let folder = folder_with_driver();
    let sample = ["--only", "in 24 registers", "--only", "popc", "--only", "seed", "--programs", "4"];
    for (number, target) in [(75, "sm_75"), (87, "sm_87"), (89, "sm_89"), (90, "sm_90a")] {
        self_test(&folder, number, &sample).exits(0).prints("the report is in warpas-self-test.json");
        let report = folder.json("warpas-self-test.json");
        assert_eq!([&report["version"], &report["target"]], [&json!(1), &json!(target)]);
        assert_eq!(report["findings"], json!({}));
        assert_eq!(report["suites"]["programs"]["passed"], 4);
        for suite in ["fixtures", "distances", "forms"] {
            assert!(report["suites"][suite]["passed"].as_u64() > Some(0), "{report}");
        }
    }
}

#[test]
fn a_cut_distance_fails_and_is_named() {
    let folder = folder_with_driver();
    let probe = ["--only", "distances: dp4a", "-o", "report.json"];
    self_test(&folder, 75, &probe).exits(0);
    self_test(&folder, 75, &[&probe[..], &["--cut", "1"]].concat()).exits(1).prints("FAILED distances: dp4a");
    let report = folder.json("report.json");
    let (_, finding) = report["findings"].as_object().unwrap().iter().next().unwrap();
    assert!(finding["failed"].as_str().unwrap().starts_with("wrong after `"), "{report}");
    assert_eq!([&report["cut"], &report["suites"]["distances"]["passed"]], [1, 0]);
}

#[test]
fn it_does_not_pass_without_running_anything() {
    let folder = folder_with_driver();
    self_test(&folder, 89, &["--only", "no such thing"]).exits(255).says("no check has such a name");
    self_test(&folder, 75, &["--only", "forms: redux"]).exits(255).says("none of these checks is for sm_75");
    self_test(&folder, 120, &[]).exits(255).says("no target runs on compute capability 12.0");
    self_test(&folder, 89, &["-o", "absent/report.json"]).exits(255).says("cannot write absent/report.json");
}
