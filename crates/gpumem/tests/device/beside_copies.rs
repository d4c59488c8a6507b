//! Work that meets another thread's copy to or from a Rust slice. The borrow checker cannot see a graph's
//! arrays or a module's globals, so only the run-time locks keep the two apart.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::*;

/// Calls `work` at least 200 times, and until `readers` threads that download the array without a pause have
/// got 200 results meanwhile. Each result must be whole: all its elements are equal.
fn beside_downloads(array: &Slice<u32>, readers: usize, mut work: impl FnMut() -> Result<()>) -> Result<()> {
    let (is_done, downloads) = (&AtomicBool::new(false), &AtomicUsize::new(0));
    let read = move || {
        while !is_done.load(Ordering::Relaxed) {
            let values = array.to_vec()?;
            assert!(values.iter().all(|&value| value == values[0]), "a download was torn");
            downloads.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let readers: Vec<_> = (0..readers).map(|_| scope.spawn(read)).collect();
        let (start, mut turns, mut outcome) = (Instant::now(), 0, Ok(()));
        let is_starved = || start.elapsed() > Duration::from_secs(60);
        while outcome.is_ok() && !is_starved() && turns.min(downloads.load(Ordering::Relaxed)) < 200 {
            (outcome, turns) = (work(), turns + 1);
        }
        is_done.store(true, Ordering::Relaxed);
        assert!(!is_starved(), "{turns} turns and {downloads:?} downloads");
        readers.into_iter().map(|reader| reader.join().unwrap()).fold(outcome, Result::and)
    })
}

fn a_replay_waits_for_a_download<K: Kind>() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::zeros(a, 16)?, DeviceArray::zeros(a, 16)?);
    let graph = Graph::record(gpu, |g| g.launch(add, 16, (&x, &mut y, 1)).and(g.copy(&mut x, &y)))?;
    let mut replays = 0;
    for readers in [1, 3] {
        beside_downloads(&x, readers, || graph.replay(a).map(|()| replays += 1))?;
    }
    assert_eq!(x.to_vec()?, [replays; 16]);
    Ok(())
}

for_each_kind!(a_replay_waits_for_a_download);

#[test]
fn a_launch_waits_for_a_download_of_a_bound_global() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (module, x, mut launches) = (gpu.load(PTX)?, DeviceArray::<u32>::ones(a, 1)?, 0);
    // SAFETY: the kernel has this signature, suits any values, and only reads the weights.
    let (weigh, mut weights, total) = unsafe {
        (module.kernel::<(In<u32>,)>("weigh")?, module.constant("weights")?, module.global::<u32>("total")?)
    };
    weights.fill(a, 1_u32)?;
    beside_downloads(&total, 2, || weigh.launch(a, 1, (&x,)).map(|()| launches += 1))?;
    assert_eq!(total.to_vec()?, [5 + launches]);
    Ok(())
}

#[test]
fn a_spawn_waits_for_a_download() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let mut x = DeviceArray::<u32>::zeros(a, 4 * MIB)?;
    let graph = Graph::record(gpu, |g| g.fill(&mut x.slice_mut(..4), 1))?;
    thread::scope(|scope| {
        // A download that comes second is refused, as any that would wait for a spawned kernel is.
        let reader = scope.spawn(|| (0..20).filter_map(|_| x.to_vec().err()).collect::<Vec<_>>());
        while !reader.is_finished() {
            graph.spawn()?.join()?;
        }
        assert!(reader.join().unwrap().iter().all(|error| matches!(error.kind(), ErrorKind::Busy { .. })));
        Ok(())
    })
}

#[test]
fn a_replay_waits_for_an_upload() -> Result<()> {
    let Rig { a, b, gpu, .. } = &Rig::new()?;
    let (mut x, mut y) = (DeviceArray::<u32>::zeros(a, 16)?, MappedArray::zeros(a, 16)?);
    let graph = Graph::record(gpu, |g| g.copy(&mut y, &x))?;
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..300).try_for_each(|value| x.copy_from_slice(b, &[value; 16])));
        while !writer.is_finished() {
            let values = graph.replay(a).and_then(|()| y.to_vec())?;
            assert_eq!(values, [values[0]; 16]);
        }
        writer.join().unwrap()
    })
}
