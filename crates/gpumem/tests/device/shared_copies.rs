//! Copies to and from a `Vec` that share the helper threads, the side streams and the bus.

use std::thread;

use crate::support::*;

#[test]
fn many_threads_copies_are_each_exact() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    thread::scope(|scope| {
        let copy = |len| {
            let mut array = DeviceArray::unfilled(a, len)?;
            (0..3).try_for_each(|_| {
                let data = random::<u8>(len);
                array.copy_from_slice(a, &data)?;
                assert!(array.to_vec()? == data, "{len} bytes");
                Ok(())
            })
        };
        let lengths = [9, MIB, MIB + 1, 3 * MIB - 1, 4 * MIB, 9 * MIB + 5, 17 * MIB, 70 * MIB + 3];
        lengths.map(|len| scope.spawn(move || copy(len))).into_iter().try_for_each(|it| it.join().unwrap())
    })
}

#[cfg(target_os = "linux")]
#[test]
fn idle_helpers_use_no_processor_time() {
    /// The helpers' time in user and kernel mode, in clock ticks.
    fn ticks() -> u64 {
        let stat = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("stat")).ok();
        let stats = std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(stat);
        let times = |stat: String| stat.split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum::<u64>();
        stats.filter(|stat| stat.contains("(gpumem-copy-")).map(times).sum()
    }
    in_own_process(&[], || {
        let Rig { a, .. } = &Rig::new()?;
        DeviceArray::from_slice(a, &vec![1_u8; 32 * MIB])?;
        thread::sleep(std::time::Duration::from_millis(200));
        let before = ticks();
        thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(ticks(), before);
        Ok(())
    });
}
