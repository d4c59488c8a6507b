//! Runs three worlds of Conway's Life in one kernel, and shows them in the terminal through snapshots.

use std::io::{IsTerminal, stdout};

use gpumem::live::{Publisher, snapshots};
use gpumem::{Device, DeviceArray, In, Shape};

/// This matches `cuda/snapshots.cu`.
const SIDE: usize = 24;
const WORLDS: usize = 3;
const CELLS: usize = WORLDS * SIDE * SIDE;
const GENERATIONS: u32 = 80;

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/snapshots.ptx"))?;
    // SAFETY: `life` has this signature. With this block it stays inside its shared memory, and it traps
    // unless it has one thread for each cell of a frame. Every thread publishes the same numbers.
    let life =
        unsafe { module.kernel::<(In<u8>, u32, u32, Publisher<u8>)>("life")?.fix_block([SIDE, SIDE])? };

    let mut random = fastrand::Rng::with_seed(1);
    let soup: Vec<u8> = (0..CELLS).map(|_| u8::from(random.u8(..3) == 0)).collect();
    let start = DeviceArray::from_slice(&stream, &soup)?;
    let expected: Vec<_> =
        std::iter::successors(Some(soup), |cells| Some(step(cells))).take(GENERATIONS as usize + 1).collect();

    let is_watched = stdout().is_terminal();
    let pause_ms = if is_watched { 20 } else { 0 };
    let (publisher, mut frames) = snapshots::<u8>(&stream, CELLS)?;
    let running = life.spawn(Shape::grid(WORLDS), (&start, GENERATIONS, pause_ms, publisher))?;

    // Which frames arrive depends on timing, but each is whole, and the final one always does.
    let mut seen = Vec::new();
    while let Some(frame) = frames.latest()? {
        assert_eq!(*frame, expected[frame.number() as usize]);
        if is_watched {
            if !seen.is_empty() {
                print!("\x1b[{}A", SIDE / 2 + 1); // back up to the top of the last picture
            }
            println!("{}Generation {}", picture(&frame), frame.number());
        }
        seen.push(frame.number());
    }
    running.join()?;

    assert_eq!(seen.last(), Some(&GENERATIONS.into()));
    println!(
        "Saw {} of {} frames, the final one included, and all match the CPU's",
        seen.len(),
        expected.len()
    );
    Ok(())
}

fn index(world: usize, x: usize, y: usize) -> usize {
    (world * SIDE + y % SIDE) * SIDE + x % SIDE
}

/// The next generation, on the CPU.
fn step(cells: &[u8]) -> Vec<u8> {
    let next = |i: usize| {
        let (world, x, y) = (i / (SIDE * SIDE), i % SIDE, i / SIDE % SIDE);
        let square: u8 =
            (0..9).map(|n| cells[index(world, x + SIDE - 1 + n % 3, y + SIDE - 1 + n / 3)]).sum();
        u8::from(matches!((cells[i], square - cells[i]), (1, 2) | (_, 3)))
    };
    (0..CELLS).map(next).collect()
}

/// The worlds side by side, with two rows of cells to a line.
fn picture(cells: &[u8]) -> String {
    let mut text = String::new();
    for y in (0..SIDE).step_by(2) {
        for world in 0..WORLDS {
            text.push('│');
            for x in 0..SIDE {
                let (upper, lower) = (cells[index(world, x, y)], cells[index(world, x, y + 1)]);
                text.push([' ', '▀', '▄', '█'][usize::from(upper + 2 * lower)]);
            }
        }
        text.push_str("│\n");
    }
    text
}
