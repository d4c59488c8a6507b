//! The chores that compile kernels with gpumem itself. `cargo xtask` passes them on to this program, so that the
//! others need not build gpumem a second time.

mod compat;
mod kernels;
mod sim_speed;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    SimSpeed,
    Kernels(kernels::Options),
    Compat(compat::Options),
}

fn main() -> anyhow::Result<()> {
    let shell = xtask::shell()?;
    match Task::parse() {
        Task::SimSpeed => sim_speed::run(&shell),
        Task::Kernels(options) => kernels::run(&shell, &options),
        Task::Compat(options) => compat::run(&shell, &options),
    }
}
