//! Libraries that are not a working driver, built here and found as the system would find them.

use std::process::Command;

use gpumem_sys::*;

use crate::support::*;

macro_rules! required_names {
    (required { $($since:tt $name:ident $arguments:tt;)* } optional $optional:tt) => {
        const REQUIRED: &[&str] = &[$(stringify!($name)),*];
    };
}
with_entry_points!(required_names);

/// Opens a device in a process whose `libcuda.so.1` has these symbols, which all return `result`.
fn with_library(symbols: &[&str], result: CUresult, test: impl FnOnce() -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    if !is_own_process() {
        let define = |name| format!("#[no_mangle] extern \"C\" fn {name}() -> u32 {{ {} }}\n", result.0);
        std::fs::write(folder.path().join("stub.rs"), symbols.iter().map(define).collect::<String>())
            .unwrap();
        let options = ["--crate-type=cdylib", "--cap-lints=allow", "-o", "libcuda.so.1", "stub.rs"];
        assert!(Command::new("rustc").args(options).current_dir(&folder).status().unwrap().success());
    }
    in_own_process(&[("LD_LIBRARY_PATH", folder.path().to_str().unwrap())], test);
}

fn the_file() -> String {
    std::env::var("LD_LIBRARY_PATH").unwrap() + "/libcuda.so.1"
}

#[test]
fn the_toolkits_stub_is_named_with_its_path() {
    with_library(REQUIRED, CUDA_ERROR_STUB_LIBRARY, || {
        let message = fails!(Device::open(0), ErrorKind::NoDriver { .. });
        assert!(message.contains(&the_file()) && message.contains("stub"), "{message}");
        Ok(())
    });
}

#[test]
fn a_driver_without_a_card_is_named_with_its_path() {
    with_library(REQUIRED, CUDA_ERROR_NO_DEVICE, || {
        fails!(Device::open(0), ErrorKind::NoDevice { origin, count: 0, .. } if *origin == the_file());
        Ok(())
    });
}

#[test]
fn a_missing_entry_point_is_named() {
    with_library(&REQUIRED[..1], CUDA_SUCCESS, || {
        let message = fails!(Device::open(0), ErrorKind::NoDriver { .. });
        assert!(message.contains(&the_file()) && message.contains(REQUIRED[1]), "{message}");
        Ok(())
    });
}

#[test]
fn every_name_that_was_tried_is_listed() {
    // SAFETY: neither file exists.
    let message = unsafe { Libcuda::load_from(&["absent-1.so", "absent-2.so"]) }.unwrap_err().to_string();
    assert!(message.contains("absent-1.so") && message.contains("absent-2.so"), "{message}");
}
