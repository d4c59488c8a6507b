//! Full streams, and thousands of views, loans and steps.

use crate::support::*;

fn one_thread() -> Shape {
    Shape::grid(1).block(1)
}

mod graphs {
    use super::*;

    #[test]
    fn each_of_many_views_and_loans_locks_exactly_its_own_range() -> Result<()> {
        let Rig { gpu, a, add, .. } = &Rig::new()?;
        let (x, mut y) = (MappedArray::<u32>::ones(a, 4000)?, DeviceArray::<u32>::zeros(a, 1)?);
        let mut read_at = |at: usize| Graph::record(gpu, |g| g.launch(add, 1, (x.slice(at..=at), &mut y, 0)));
        let reads = [read_at(0)?, read_at(1)?];
        drop(y);
        let mut x = x;
        let mut chunks = Vec::from_iter(x.chunks_mut(1)?);
        let (mut views, mut loans) = (Vec::new(), Vec::new());
        for (at, chunk) in chunks.iter_mut().enumerate() {
            match at % 4 {
                0 => views.push(chunk.host_mut()?),
                2 => loans.push(chunk.lend_mut(a)?),
                _ => {}
            }
        }
        fails!(reads[0].replay(a), ErrorKind::Locked);
        reads[1].replay(a)?;
        drop(views.remove(0));
        reads[0].replay(a)?;
        drop((views, loans));
        drop(chunks);
        x.fill(a, 2)?;
        assert_eq!(x.to_vec()?, [2; 4000]);
        Ok(())
    }

    /// Whichever tile a layer writes last, every tile of the next layer must see it.
    #[test]
    fn layers_of_tiles_follow_the_whole_layer_before() -> Result<()> {
        const TILES: usize = 100;
        let Rig { gpu, a, add, .. } = &Rig::new()?;
        let (mut x, mut y) = (DeviceArray::<u32>::zeros(a, TILES)?, DeviceArray::zeros(a, TILES)?);
        let graph = Graph::record(gpu, |g| {
            (0..4).try_for_each(|_| {
                for at in (0..TILES).rev() {
                    g.launch(add, one_thread(), (&x, y.slice_mut(at..=at), 1 + at as u32))?;
                }
                std::mem::swap(&mut x, &mut y);
                Ok(())
            })
        })?;
        graph.replay(a).and(graph.replay(a))?;
        assert_eq!(x.to_vec()?, Vec::from_iter(8..8 + TILES as u32));
        Ok(())
    }
}

/// Each of these ends by opening its gate, which asserts that nothing has waited for the full stream.
mod overlap {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;
    use std::time::Duration;

    use super::*;

    /// More than a stream holds.
    const LAUNCHES: usize = 1200;

    /// Runs `check` while another thread is blocked in one of its calls of `launch`, because stream `a` is full.
    fn while_full(
        rig: &Rig,
        before: impl FnOnce() -> Result<()>,
        mut launch: impl FnMut() -> Result<()> + Send,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (gate, begun) = (rig.hold(&rig.a)?, AtomicUsize::new(0));
        before()?;
        thread::scope(|scope| {
            let filler = scope.spawn(|| {
                (0..LAUNCHES).try_for_each(|_| {
                    begun.fetch_add(1, SeqCst);
                    launch()
                })
            });
            let mut seen = 0;
            while (std::mem::replace(&mut seen, begun.load(SeqCst)) != seen || seen < 500)
                && !filler.is_finished()
            {
                thread::sleep(Duration::from_millis(100));
            }
            assert!(!filler.is_finished(), "the stream has not filled up");
            check().and(gate.open()).and(filler.join().unwrap())
        })
    }

    #[test]
    fn a_blocked_launch_keeps_nobody_off_the_bytes_that_it_does_not_write() -> Result<()> {
        let rig @ Rig { a, b, add, .. } = &Rig::new()?;
        let (x, mut y, mut z) =
            (DeviceArray::ones(a, 1)?, DeviceArray::zeros(b, 2)?, DeviceArray::zeros(b, 1)?);
        let (mut first, mut second) = y.split_at_mut(1)?;
        let launch = || add.launch(a, one_thread(), (&x, &mut first, 1));
        drop(second.host()?);
        while_full(
            rig,
            || Ok(()),
            launch,
            || {
                add.launch(b, one_thread(), (&x, &mut z, 2))?;
                pollster::block_on(b.synchronize_async())?;
                second.host_mut()?[0] = 7;
                assert_eq!((x.host()?[0], z.host()?[0]), (1, 3));
                Ok(())
            },
        )?;
        assert_eq!(y.to_vec()?, [2, 7]);
        Ok(())
    }

    #[test]
    fn polls_and_timeouts_do_not_wait_for_a_blocked_launch() -> Result<()> {
        let rig @ Rig { a, add, .. } = &Rig::new()?;
        let (x, mut y) = (DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, 1)?);
        let (early, replies) = (MappedArray::<u32>::ones(a, 1)?, std::cell::OnceCell::new());
        let fetch = || (0..30).map(|_| x.fetch::<1>(a, 0)).collect::<Result<Vec<_>>>();
        let launch = || add.launch(a, one_thread(), (&x, &mut y, 1));
        while_full(
            rig,
            || fetch().map(|all| _ = replies.set(all)),
            launch,
            || {
                for _ in 0..200 {
                    fails!(
                        Reply::wait_any_timeout(replies.get().unwrap(), Duration::ZERO),
                        ErrorKind::TimedOut
                    );
                    fails!(a.synchronize_timeout(Duration::ZERO), ErrorKind::TimedOut);
                }
                // This was written on the full stream, but before it was held.
                assert_eq!(*early.host()?, [1]);
                Ok(())
            },
        )
    }

    #[test]
    fn a_loan_to_a_full_stream_ends_at_once() -> Result<()> {
        let rig @ Rig { a, add, .. } = &Rig::new()?;
        let (x, mut y, mut lent) =
            (DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, 1)?, MappedArray::<u32>::ones(a, 1)?);
        let loan = lent.lend_mut(a)?;
        while_full(rig, || Ok(()), || add.launch(a, one_thread(), (&x, &mut y, 1)), || loan.end())?;
        assert_eq!(*lent.host()?, [1]);
        Ok(())
    }

    #[test]
    fn what_conflicts_with_a_blocked_launch_follows_it_and_holds_up_nobody_else() -> Result<()> {
        let rig @ Rig { gpu, a, b, add, .. } = &Rig::new()?;
        let (x, mut y, mut z) =
            (DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
        let copy = Graph::record(gpu, |g| g.launch(add, one_thread(), (&y, &mut z, 0)))?;
        let mut count = 0;
        let launch = || {
            count += 1;
            add.launch(a, one_thread(), (&x, &mut y, count))
        };
        thread::scope(|scope| {
            let mut follower = None;
            while_full(
                rig,
                || Ok(()),
                launch,
                || {
                    follower = Some(scope.spawn(|| copy.replay(b)));
                    thread::sleep(Duration::from_millis(50));
                    DeviceArray::<u32>::ones(b, 5000)?.to_vec().map(drop)
                },
            )?;
            follower.unwrap().join().unwrap()
        })?;
        assert!(z.to_vec()?[0] > 500);
        Ok(())
    }
}
