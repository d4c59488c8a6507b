//! Searches for amicable pairs, and prints each as it is found, through a channel from the kernel.

use gpumem::Device;
use gpumem::live::{ToHost, channel_to_host};

/// The smaller number of a pair is below this.
const LIMIT: u32 = 15_000;

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/stream_results.ptx"))?;
    // SAFETY: `find_pairs` has this signature, its `Pair` is two `u32`s, and it writes only by `send`.
    let find_pairs = unsafe { module.kernel::<(u32, ToHost<[u32; 2]>)>("find_pairs")? };

    // There is no need to guess the number of hits: a sender waits for room.
    let (to_host, mut hits) = channel_to_host::<[u32; 2]>(&stream, 4)?;
    let running = find_pairs.spawn(2048, (LIMIT, to_host))?;

    let mut found = Vec::new();
    // This ends when the kernel has ended and every record is taken.
    for hit in hits.iter() {
        let [smaller, larger] = hit?;
        println!("{smaller} and {larger} are amicable");
        found.push([smaller, larger]);
    }
    running.join()?;

    found.sort_unstable(); // different threads' records come in any order
    assert_eq!(found, pairs_on_the_cpu());
    println!("The CPU finds the same {} pairs", found.len());
    Ok(())
}

fn pairs_on_the_cpu() -> Vec<[u32; 2]> {
    let divisor_sum = |n: u32| -> u32 {
        let small = (2..=n.isqrt()).filter(|&d| n.is_multiple_of(d));
        1 + small.map(|d| if d * d == n { d } else { d + n / d }).sum::<u32>()
    };
    (2..LIMIT).map(|n| [n, divisor_sum(n)]).filter(|&[n, m]| n < m && divisor_sum(m) == n).collect()
}
