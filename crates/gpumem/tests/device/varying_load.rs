//! Many threads make, grow, pin and drop arrays of every size, beside a service that is called all the while.

use std::thread;
use std::time::{Duration, Instant};

use gpumem::live::Requests;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(30);
/// How many arrays each thread keeps.
const KEPT: usize = 6;

#[derive(Clone, Copy)]
struct Load {
    threads: usize,
    rounds: usize,
    steps: usize,
    /// The largest array has two to this power bytes.
    largest: u32,
}

#[test]
#[ignore = "it is sized for a card at full speed"]
fn sixteen_threads_vary_their_sizes_beside_a_service() -> Result<()> {
    run(Load { threads: 16, rounds: 8, steps: 1500, largest: 24 })
}

#[test]
fn three_threads_vary_their_sizes_beside_a_service() -> Result<()> {
    run(Load { threads: 3, rounds: 2, steps: 30, largest: 20 })
}

/// Every byte of it holds one value.
enum Kept {
    Device(DeviceArray<u8>),
    Mapped(MappedArray<u8>),
    Growable(GrowableArray<u8>),
}

impl Kept {
    fn new(stream: &Stream, rng: &mut fastrand::Rng, len: usize, value: u8) -> Result<Self> {
        Ok(match rng.usize(..5) {
            0 | 1 => Self::Device(DeviceArray::filled(stream, len, value)?),
            2 => Self::Mapped(MappedArray::filled(stream, len, value)?),
            3 => Self::Mapped(MappedArray::pin(&stream.device(), vec![value; len])?),
            _ => {
                let mut array = GrowableArray::with_max_len(&stream.device(), 2 * len)?;
                [len / 3, 2 * len, len].into_iter().try_for_each(|len| array.resize(stream, len, value))?;
                array.shrink_to_fit()?;
                Self::Growable(array)
            }
        })
    }

    fn bytes(&mut self) -> &mut Slice<u8> {
        match self {
            Self::Device(array) => array,
            Self::Mapped(array) => array,
            Self::Growable(array) => array,
        }
    }
}

/// Checks each array before dropping it, and then drops it with a write still queued.
fn work(stream: &Stream, load: Load, seed: u64) -> Result<()> {
    let (mut rng, mut kept) = (fastrand::Rng::with_seed(seed), Vec::<(Kept, u8)>::new());
    for _ in 0..load.steps {
        if kept.len() == KEPT {
            let (mut array, value) = kept.swap_remove(rng.usize(..KEPT));
            let len = array.bytes().len();
            for start in [0, rng.usize(..len), len - 1] {
                let some = array.bytes().slice(start..len.min(start + 4096)).to_vec()?;
                assert!(some.iter().all(|&byte| byte == value), "seed {seed}: at {start} of {len}");
            }
            array.bytes().fill(stream, 0)?;
        }
        let (len, value) = ((f64::from(load.largest) * rng.f64()).exp2() as usize, rng.u8(1..));
        kept.push((Kept::new(stream, &mut rng, len, value)?, value));
    }
    stream.synchronize()
}

fn run(load: Load) -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let module = gpu.load(include_str!("cuda/decide.ptx"))?;
    // SAFETY: it has this signature, and each worker is one thread.
    let triple = unsafe { module.kernel::<(Requests<u32, u32>,)>("triple") }?;
    let streams = (0..load.threads).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    let budget = 8 << load.largest;
    // The most that the threads' arrays can have at once. Anything that leaked would pass it in a round or two.
    let most = 2 * budget + ((load.threads * KEPT) << load.largest) + 32 * MIB;
    gpu.set_cache_budget(MemoryKind::Device, budget);
    gpu.set_cache_budget(MemoryKind::Mapped, budget);
    let mut service = Service::start(&triple, Shape::grid(1).block(1), PATIENCE, |requests| (requests,))?;
    let before = gpu.memory_stats()?;
    for round in 0..load.rounds {
        let (start, mut calls) = (Instant::now(), 0);
        thread::scope(|scope| {
            let seeded = streams.iter().zip((round * load.threads) as u64..);
            let workers: Vec<_> =
                seeded.map(|(stream, seed)| scope.spawn(move || work(stream, load, seed))).collect();
            while !workers.iter().all(|worker| worker.is_finished()) {
                let number = service.send(calls)?;
                assert_eq!(service.recv_timeout(PATIENCE)?, Some((number, calls.wrapping_mul(3))));
                calls += 1;
            }
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        let MemoryStats { device, mapped, .. } = gpu.memory_stats()?;
        println!("Round {round}: {:?}, {calls} calls; device {device:?}, mapped {mapped:?}", start.elapsed());
        assert_eq!((device.in_use, mapped.in_use), (before.device.in_use, before.mapped.in_use));
        assert!(device.held <= most && mapped.held <= most);
    }
    service.shutdown()?;
    a.synchronize()?;
    gpu.set_cache_budget(MemoryKind::Device, 256 * MIB);
    gpu.set_cache_budget(MemoryKind::Mapped, 1024 * MIB);
    gpu.trim_all()
}
