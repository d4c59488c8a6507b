//! `cargo xtask test-gpu`. It always makes a bundle, so that here and elsewhere run the same script.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::bundle::{self, Program};

const SANITIZER: &str = "compute-sanitizer --error-exitcode 1 --target-processes all --launch-timeout 0";
const TRACK_POOLS: &str = "--track-stream-ordered-races all";
/// These are sanitized without [`TRACK_POOLS`], which does not see that a graph's branches and bodies
/// are ordered with its stream.
const GRAPH_TESTS: [&str; 2] = ["graphs::", "launches::neighbours::"];
/// Each of these groups runs in a process of its own. After a cooperative launch any resident kernel counts as crowding the
/// card, so later tests would never see it uncrowded. What is forgotten stays in the device's statistics.
const APART: [&str; 2] = ["launches::", "forgotten::"];

/// A part of the load test's name. It takes minutes, so it runs only when asked for.
const LOAD_TEST: &str = "sixteen_threads";

/// PyTorch brings NCCL, but under a name and in a folder where cudarc does not look.
const FIND_NCCL: &str = r#"nccl=$(python3 -c 'import nvidia.nccl; print(*nvidia.nccl.__path__)') &&
    ln -sf "$nccl/lib/libnccl.so.2" "$here/libnccl.so"
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here"
"#;

/// In `crates/gpumem-plugins/tests`.
const PYTHON_TESTS: [&str; 2] = ["test_dlpack.py", "test_worker.py"];

const RUINS_CAPTURES: &str =
    "they load modules or record graphs during a capture, which then fails under the sanitizer";

/// Tests that cannot run under compute-sanitizer, by a part of their name, and why.
const NOT_SANITIZED: &[(&str, &str)] = &[
    ("overlap::", "they need two streams at work at once, and the sanitizer runs one kernel at a time"),
    ("heap_size::", "they start child processes, which hang under the sanitizer"),
    ("are_traced", "it starts a child process, which hangs under the sanitizer"),
    ("a_subscriber_", "they start child processes, which hang under the sanitizer"),
    ("bounded::", "they hold one stream while others work, and the sanitizer runs one kernel at a time"),
    ("varying_load::", "they work beside a service, and the sanitizer runs one kernel at a time"),
    ("a_missing_compiler", "it starts a child process, which hangs under the sanitizer"),
    (
        "random_programs::",
        "they hold one stream while others work, and the sanitizer runs one kernel at a time",
    ),
    ("a_billion_records", "it is sized for a card at full speed"),
    ("a_hundred_thousand", "it is sized for a card at full speed"),
    ("thousands_of_", "they are sized for a card at full speed"),
    ("source::cache::", "they start child processes, which hang under the sanitizer"),
    ("from_nvcc", "it starts a child process, which hangs under the sanitizer"),
    ("processes::", "they start child processes, which hang under the sanitizer"),
    ("idle_helpers", "it starts a child process, which hangs under the sanitizer"),
    ("no_call_disturbs", RUINS_CAPTURES),
    ("a_device_opens_and_closes_during_a_capture", RUINS_CAPTURES),
    ("and_growth_leave_a_capture_alone", RUINS_CAPTURES),
    ("faults::", "they fault on purpose"),
    ("rejected_by_the_driver", "they make a driver call fail on purpose, which the sanitizer reports"),
    (
        "binaries::",
        "a binary's parameters are counted by asking until the driver refuses, which the sanitizer reports",
    ),
];

#[derive(clap::Args)]
pub struct Options {
    /// Runs under compute-sanitizer. A bundle's script also takes this flag.
    #[arg(long)]
    sanitize: bool,
    /// Also runs the load test, unless under the sanitizer. A bundle's script also takes this flag.
    #[arg(long)]
    load: bool,
    /// Also runs the examples and tests with OpenGL and Vulkan, unless under the sanitizer. A bundle's script also takes this flag.
    #[arg(long)]
    graphics: bool,
    /// Writes the programs and a `run` script to this folder, instead of running them.
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Runs only the tests with one of these in their names. `examples` and `python` name those parts.
    #[arg(conflicts_with = "bundle")]
    names: Vec<String>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let mut programs = bundle::build(shell, &["--package", "gpumem", "--test", "device", "--examples"])?;
    programs.extend(bundle::build(shell, &["--package", "gpumem-plugins", "--examples"])?);
    let mut graphics = Vec::new();
    if options.graphics || options.bundle.is_some() {
        graphics =
            bundle::build(shell, &["--package", "gpumem-graphics", "--test", "graphics", "--examples"])?;
    }
    let commands = commands(&programs, &graphics, options)?;
    programs.extend(graphics);
    let folder = options.bundle.clone().unwrap_or_else(|| shell.current_dir().join("target/test-gpu"));
    let script = bundle::write(shell, &folder, &programs, &commands)?;
    for name in PYTHON_TESTS {
        shell.copy_file(format!("crates/gpumem-plugins/tests/{name}"), script.with_file_name(name))?;
    }
    if options.bundle.is_none() {
        cmd!(shell, "{script}").args(&options.names).run()?;
    }
    Ok(())
}

fn commands(programs: &[Program], with_graphics: &[Program], options: &Options) -> Result<String> {
    let Options { sanitize, load, graphics, .. } = options;
    // With this variable set, nothing falls back to the simulator.
    let mut script = format!(
        "export GPUMEM_DRIVER=cuda\nsanitize={sanitize} load={load} graphics={graphics} under= skips= limit=480\n"
    );
    script += "export GPUMEM_CACHE_DIR=\"${GPUMEM_CACHE_DIR:-$here/cache}\"\n";
    // Time on a card is often scarce, so one run shows every failure.
    script += "failed=\nstep() { \"$@\" || failed=\"$failed\n    $*\"; }\n";
    script += "while :; do\n";
    script += "    case ${1-} in --sanitize) sanitize=true ;; --load) load=true ;; --graphics) graphics=true ;; *) break ;; esac\n";
    script += "    shift\ndone\n";
    script += "names=\" $* \"\nwanted() { case $names in '  ' | *\" $1 \"*) ;; *) return 1 ;; esac; }\n";
    writeln!(script, "case \"$*\" in *{LOAD_TEST}*) load=true ;; esac")?;
    // Its figures are wanted even if it passes. glibc counts what its threads' caches hold as given out.
    script +=
        "if $load; then limit=840; export RUST_TEST_NOCAPTURE=1 GLIBC_TUNABLES=glibc.malloc.tcache_count=0\n";
    writeln!(script, "else skips='--skip {LOAD_TEST}'; fi")?;
    writeln!(script, "if $sanitize; then\n    under='{SANITIZER} {TRACK_POOLS}'")?;
    for (part, reason) in NOT_SANITIZED {
        writeln!(script, "    skips=\"$skips --skip {part}\"\n    echo \"Left out, because {reason}:\"")?;
        writeln!(script, "    \"$here/device\" --list --format terse {part} | sed 's/^/    /; s/: test$//'")?;
    }
    let graphs = GRAPH_TESTS.join(" ");
    writeln!(
        script,
        "    ! wanted graphs:: || step timeout 120 {SANITIZER} \"$here/device\" --test-threads 1 $skips {graphs}"
    )?;
    writeln!(script, "    skips=\"$skips --skip {}\"\nfi", GRAPH_TESTS.join(" --skip "))?;
    script += FIND_NCCL;
    script += "if wanted examples; then\n";
    for Program { name, .. } in programs.iter().filter(|program| program.is_example) {
        let run = format!("echo 'Example {name}:'\nstep timeout 120 $under \"$here/{name}\"");
        if bundle::HAVE_A_CHILD.contains(&name.as_str()) {
            let reason = "echo 'Left out, because a child process hangs under the sanitizer:";
            writeln!(script, "if $sanitize; then {reason} {name}'; else\n{run}\nfi")?;
        } else {
            writeln!(script, "{run}")?;
        }
    }
    script += "fi\nif $graphics && $sanitize; then echo 'Left out, because the sanitizer does not see OpenGL or Vulkan: graphics'\n";
    script += "elif $graphics; then :\n";
    for Program { name, is_example, .. } in with_graphics {
        let arguments = if *is_example { "" } else { "--test-threads 1 \"$@\"" };
        writeln!(
            script,
            "    echo 'With graphics, {name}:'\n    step env -C \"$here\" timeout 240 ./{name} {arguments}"
        )?;
    }
    script += "fi\n";
    // One at a time: the tests share the card's statistics, and loading a module waits for every kernel.
    script += "device() { step timeout $limit $under \"$here/device\" --test-threads 1 --include-ignored $skips \"$@\"; }\n";
    writeln!(
        script,
        "device --skip {} \"$@\"\nfor group in {}; do",
        APART.join(" --skip "),
        APART.join(" ")
    )?;
    script += "    tests=$(\"$here/device\" --list --format terse $skips \"$@\" | sed -n \"/$group/s/: test$//p\")\n";
    script += "    [ -z \"$tests\" ] || device --exact $tests\ndone\n";
    script +=
        "if $sanitize; then echo 'Left out, because most of their work is not ours: the Python tests'\n";
    script += "elif wanted python; then\n";
    for name in PYTHON_TESTS {
        writeln!(script, "    step timeout 240 python3 \"$here/{name}\" --verbose")?;
    }
    script += "fi\n[ -z \"$failed\" ] || { echo \"These failed:$failed\"; exit 1; }\n";
    Ok(script)
}
