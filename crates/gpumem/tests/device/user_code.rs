//! A user's code that could run inside one of our calls: a thread pool's jobs, a `tracing` subscriber, a waker,
//! and an owner's destructor. Each may take a lock of the user's, or call gpumem again.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use crate::support::*;

/// Runs `work` on a thread of its own, so that a deadlock fails the test and does not hang it.
#[track_caller]
fn without_hanging<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(Duration::from_secs(60)).expect("it hung or panicked")
}

#[test]
fn a_large_copy_runs_none_of_its_callers_rayon_jobs() -> Result<()> {
    const JOBS: usize = 64;
    let Rig { a, .. } = &Rig::new()?;
    let array = Mutex::new(DeviceArray::<u8>::ones(a, 16 * MIB)?);
    let results = without_hanging(move || {
        let (pool, results) =
            (rayon_core::ThreadPoolBuilder::new().num_threads(4).build(), AtomicUsize::new(0));
        pool.unwrap().scope(|scope| {
            for _ in 0..JOBS {
                scope.spawn(|_| {
                    let values = array.lock().unwrap().to_vec().unwrap();
                    results.fetch_add(usize::from(values[16 * MIB - 1]), Ordering::Relaxed);
                });
            }
        });
        results.into_inner()
    });
    assert_eq!(results, JOBS);
    Ok(())
}

#[test]
fn a_subscriber_runs_under_none_of_our_locks() {
    // Whether a place is traced is cached for the process.
    in_own_process(&[], || {
        let rig @ Rig { a, gpu, .. } = &Rig::new()?;
        let (device, events) = (gpu.clone(), Arc::new(AtomicUsize::new(0)));
        let seen = events.clone();
        // Like a subscriber that needs Python's lock, it waits for another thread that is calling gpumem.
        let writer = move || {
            let device = device.clone();
            without_hanging(move || device.load(SAMPLE_PTX).map(drop)).unwrap();
            seen.fetch_add(1, Ordering::Relaxed);
            std::io::sink()
        };
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(writer);
        tracing::subscriber::with_default(subscriber.finish(), || {
            let mut array = MappedArray::<u8>::unfilled(a, 1234)?;
            Graph::record(gpu, |g| g.fill(&mut array, 1))?.replay(a)?;
            rig.stall(a).and(array.fill(a, 1)).and(array.host().map(drop))?;
            drop(array);
            gpu.trim()
        })?;
        assert!(events.load(Ordering::Relaxed) >= 4);
        Ok(())
    });
}

/// Tries to close a device when it is dropped, which takes the device's own threads into account.
struct Closes(Device, mpsc::Sender<Result<()>>);

impl Wake for Closes {
    fn wake(self: Arc<Self>) {}
}

impl Drop for Closes {
    fn drop(&mut self) {
        _ = self.1.send(self.0.clone().close());
    }
}

#[test]
fn an_owners_destructor_may_call_gpumem() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (memory, (sender, receiver)) = (DeviceArray::<u32>::zeros(a, 4)?, mpsc::channel());
    let (address, owner) = (memory.device_address(), (Closes(gpu.clone(), sender), memory));
    // SAFETY: the owner keeps it alive, and only its fill on this stream has used it.
    drop(unsafe { DeviceArray::<u32>::from_raw(a, address, 4, owner) }?);
    fails!(receiver.recv_timeout(Duration::from_secs(20)).expect("it hung"), ErrorKind::InvalidInput { .. });
    Ok(())
}

#[test]
fn a_wakers_destructor_may_call_gpumem() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (sender, receiver) = mpsc::channel();
    // The watcher's thread has the last reference only if the future is dropped in the middle of a probe.
    for _ in 0..20 {
        rig.stall_for(a, Duration::from_millis(20))?;
        let waker = Waker::from(Arc::new(Closes(gpu.clone(), sender.clone())));
        {
            let future = pin!(a.synchronize_async());
            _ = future.poll(&mut Context::from_waker(&waker));
            drop(waker);
            thread::sleep(Duration::from_millis(2));
        }
        let outcome = receiver.recv_timeout(Duration::from_secs(20)).expect("it hung");
        fails!(outcome, ErrorKind::InvalidInput { .. });
    }
    Ok(())
}

#[test]
fn a_subscriber_may_wait_for_a_replay_on_the_array_that_is_being_copied() {
    in_own_process(&[], || {
        let Rig { a, gpu, .. } = &Rig::new()?;
        let mut array = DeviceArray::<u8>::ones(a, 1000)?;
        let replay = Arc::new((Graph::record(gpu, |g| g.fill(&mut array, 2))?, gpu.stream()?));
        let writer = move || {
            let replay = replay.clone();
            without_hanging(move || replay.0.replay(&replay.1)).unwrap();
            std::io::sink()
        };
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(writer);
        let first = tracing::subscriber::with_default(subscriber.finish(), || array.to_vec())?;
        assert_eq!((first, array.to_vec()?), (vec![1; 1000], vec![2; 1000]));
        Ok(())
    });
}
