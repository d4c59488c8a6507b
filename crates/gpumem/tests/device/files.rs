//! Transfers between arrays and files, readers and writers.

use std::error::Error as _;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tempfile::NamedTempFile;

use crate::support::*;

for_each_kind!(
    a_range_of_a_file_fills_a_view,
    a_view_is_written_into_the_middle_of_a_file,
    readers_and_writers_may_be_slow_and_interrupted,
    a_short_input_leaves_a_complete_prefix,
    a_failure_keeps_its_cause,
    transfers_follow_earlier_work,
    progress_rises_to_the_total_and_can_stop_a_transfer,
    a_users_code_that_uses_the_array_gets_an_error_and_does_not_hang,
    a_panic_in_a_users_code_leaves_the_array_usable,
);

/// Around the edges of pieces and chunks, and more than a transfer's buffers hold on a small host.
const LENGTHS: [usize; 6] = [0, 1, 300_001, 2 * MIB, 2 * MIB + 1, 13 * MIB + 7];

fn file_with(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    file
}

/// How far a transfer got, and the kind of its source.
#[track_caller]
fn stop(outcome: Result<()>) -> (usize, io::ErrorKind) {
    let error = outcome.unwrap_err();
    let ErrorKind::Io { done, .. } = error.kind() else { panic!("{error}") };
    (*done, error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind())
}

/// Calls its closure before each read or write, which may fail the call or shorten it.
struct Hooked<T, F>(T, F);

impl<T: Read, F: FnMut() -> io::Result<usize>> Read for Hooked<T, F> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let len = self.1()?.min(to.len());
        self.0.read(&mut to[..len])
    }
}

impl<T: Write, F: FnMut() -> io::Result<usize>> Write for Hooked<T, F> {
    fn write(&mut self, from: &[u8]) -> io::Result<usize> {
        self.0.write(&from[..self.1()?.min(from.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        unreachable!("gpumem does not flush")
    }
}

fn a_range_of_a_file_fills_a_view<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    for len in LENGTHS {
        let data = random::<u8>(len + 9);
        let (mut file, mut array) = (file_with(&data), Array::<u8, K>::zeros(a, len + 2)?);
        array.slice_mut(1..1 + len).read_from_file(file.as_file(), 5)?;
        assert!(array.to_vec()? == [&[0], &data[5..5 + len], &[0]].concat(), "{len} bytes");
        assert!(cfg!(windows) || file.stream_position().unwrap() == 0);
    }
    Ok(())
}

fn a_view_is_written_into_the_middle_of_a_file<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    for len in LENGTHS.map(|bytes| bytes.div_ceil(4)) {
        let (data, file) = (random::<u32>(len + 1), file_with(&vec![7; 4 * len + 5]));
        Array::<u32, K>::from_slice(a, &data)?.slice(1..).write_to_file(file.as_file(), 3)?;
        let expected = [&[7; 3], bytemuck::cast_slice::<u32, u8>(&data[1..]), &[7; 2]].concat();
        assert!(fs::read(&file).unwrap() == expected, "{len} elements");
    }
    Ok(())
}

fn readers_and_writers_may_be_slow_and_interrupted<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let fitful = || {
        if fastrand::bool() { Ok(fastrand::usize(1..MIB)) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    for len in LENGTHS {
        let (data, mut array, mut back) = (random::<u8>(len + 3), Array::<u8, K>::zeros(a, len)?, Vec::new());
        let mut rest = &data[..];
        array.read_from(Hooked(&mut rest, fitful))?;
        assert!(array.to_vec()? == data[..len] && rest.len() == 3, "{len} bytes");
        array.write_to(Hooked(&mut back, fitful))?;
        assert!(back == data[..len], "{len} bytes");
    }
    Ok(())
}

fn a_short_input_leaves_a_complete_prefix<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let mut array = Array::<u8, K>::zeros(a, 14 * MIB)?;
    for len in LENGTHS {
        let data = random::<u8>(len + 1);
        assert_eq!(
            stop(array.read_from_file(file_with(&data).as_file(), 1)),
            (len, io::ErrorKind::UnexpectedEof)
        );
        assert!(array.slice(..len).to_vec()? == data[1..], "{len} bytes");
        assert_eq!(stop(array.read_from(&data[..len])), (len, io::ErrorKind::UnexpectedEof));
        assert!(array.slice(..len).to_vec()? == data[..len], "{len} bytes");

        let mut room = vec![0; len];
        assert_eq!(stop(array.write_to(&mut room[..])), (len, io::ErrorKind::WriteZero));
        assert!(room == data[..len], "{len} bytes");
    }
    Ok(())
}

fn a_failure_keeps_its_cause<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut array, file) = (Array::<u8, K>::zeros(a, 5 * MIB)?.with_label("weights"), file_with(&[]));
    assert_eq!(stop(array.write_to_file(&File::open(&file).unwrap(), 0)).0, 0);
    assert_eq!(stop(array.read_from_file(&File::create(&file).unwrap(), 0)).0, 0);

    let broken = || Hooked(io::empty(), || Err(io::ErrorKind::ConnectionReset.into()));
    let outcome = array.read_from(io::repeat(1).take(3_000_000).chain(broken()));
    let message = fails!(outcome.clone(), ErrorKind::Io { len, .. } if *len == 5 * MIB);
    assert!(message.contains("`weights`") && message.contains("3000000 of 5242880"), "{message}");
    assert_eq!(stop(outcome), (3_000_000, io::ErrorKind::ConnectionReset));
    assert_eq!(stop(array.write_to(broken())), (0, io::ErrorKind::ConnectionReset));
    Ok(())
}

fn transfers_follow_earlier_work<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let (mut array, file, mut written) = (Array::<u8, K>::zeros(a, 100)?, file_with(&[]), Vec::new());
    rig.stall(a).and(array.fill(a, 1)).and(array.write_to_file(file.as_file(), 0))?;
    rig.stall(a).and(array.fill(a, 2)).and(array.write_to(&mut written))?;
    assert_eq!(written, [2; 100]);

    rig.stall(a)?;
    let before = DeviceArray::from_array(a, &array)?;
    array.read_from_file(file.as_file(), 0)?;
    rig.stall(a)?;
    let between = DeviceArray::from_array(a, &array)?;
    array.read_from(io::repeat(3))?;
    assert_eq!([before.to_vec()?, between.to_vec()?, array.to_vec()?], [[2; 100], [1; 100], [3; 100]]);
    Ok(())
}

fn progress_rises_to_the_total_and_can_stop_a_transfer<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let data = random::<u8>(60 * MIB + 1);
    let (from, to, mut array) = (file_with(&data), file_with(&[]), Array::<u8, K>::zeros(a, data.len())?);
    let mut last = 0;
    let outcome = array.read_from_file_with_progress(from.as_file(), 0, |bytes| {
        last = bytes;
        // Time enough for the other threads to finish, if they could run ahead.
        std::thread::sleep(std::time::Duration::from_millis(200));
        Err(Error::other("enough"))
    });
    fails!(outcome, ErrorKind::Other { .. });
    assert!(last >= 4 * MIB && array.slice(..last).to_vec()? == data[..last]);
    assert!(array.slice(59 * MIB..).to_vec()? == [0; MIB + 1], "it went on to the end");

    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    array.read_from_file_with_progress(from.as_file(), 0, |bytes| {
        reads.push(bytes);
        Ok(())
    })?;
    array.write_to_file_with_progress(to.as_file(), 0, |bytes| {
        writes.push(bytes);
        Ok(())
    })?;
    assert!(fs::read(&to).unwrap() == data);
    for reports in [reads, writes] {
        assert!(reports.is_sorted_by(|a, b| a < b) && reports.last() == Some(&data.len()), "{reports:?}");
        assert!((2..=17).contains(&reports.len()), "{reports:?}");
    }
    Ok(())
}

fn a_users_code_that_uses_the_array_gets_an_error_and_does_not_hang<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (mut array, file) = (Array::<u8, K>::zeros(a, 60 * MIB)?, file_with(&[]));
    let (graph, other) =
        (Graph::record(gpu, |g| g.fill(&mut array.slice_mut(..4), 1))?, random::<u8>(3 * MIB));
    let replay = || {
        fails!(graph.replay(a), ErrorKind::Locked);
        Ok(usize::MAX)
    };
    array.slice_mut(..100).read_from(Hooked(io::repeat(2), replay))?;
    array.slice(..100).write_to(Hooked(io::sink(), replay))?;

    let progress = |_| {
        assert!(DeviceArray::from_slice(a, &other)?.to_vec()? == other);
        graph.replay(a)
    };
    fails!(array.write_to_file_with_progress(file.as_file(), 0, progress), ErrorKind::Locked);
    file.as_file().set_len(array.len() as u64).unwrap();
    fails!(array.read_from_file_with_progress(file.as_file(), 0, progress), ErrorKind::Locked);
    graph.replay(a)
}

fn a_panic_in_a_users_code_leaves_the_array_usable<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut array, file) = (Array::<u8, K>::zeros(a, 16 * MIB)?, file_with(&vec![1; 16 * MIB]));
    let panics = || Hooked(io::empty(), || panic!("on purpose"));
    type Transfer<'a> = &'a dyn Fn(&mut Slice<u8>) -> Result<()>;
    let transfers: [Transfer; 4] = [
        &|array| array.read_from(io::repeat(1).take(5_000_000).chain(panics())),
        &|array| array.write_to(panics()),
        &|array| array.read_from_file_with_progress(file.as_file(), 0, |_| panic!("on purpose")),
        &|array| array.write_to_file_with_progress(file.as_file(), 0, |_| panic!("on purpose")),
    ];
    for (value, transfer) in (2..).zip(transfers) {
        assert!(catch_unwind(AssertUnwindSafe(|| transfer(&mut array))).is_err());
        array.fill(a, value)?;
        assert!(array.to_vec()? == vec![value; 16 * MIB]);
    }
    Ok(())
}

#[test]
fn a_reader_that_claims_too_much_is_an_error() -> Result<()> {
    struct Boasts;
    impl Read for Boasts {
        fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
            Ok(to.len() + 1)
        }
    }
    let Rig { a, .. } = &Rig::new()?;
    assert_eq!(stop(DeviceArray::<u8>::zeros(a, 9)?.read_from(Boasts)), (0, io::ErrorKind::InvalidData));
    Ok(())
}

#[test]
fn impossible_offsets_and_appending_are_refused() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut array, file) = (DeviceArray::<u8>::zeros(a, 9)?, file_with(b"kept"));
    for offset in [u64::MAX, i64::MAX as u64] {
        fails!(array.read_from_file(file.as_file(), offset), ErrorKind::InvalidInput { .. });
        fails!(array.write_to_file(file.as_file(), offset), ErrorKind::InvalidInput { .. });
    }
    if cfg!(unix) {
        let appending = File::options().append(true).open(&file).unwrap();
        fails!(array.write_to_file(&appending, 0), ErrorKind::InvalidInput { .. });
    }
    assert_eq!(fs::read(&file).unwrap(), b"kept");
    Ok(())
}

#[test]
fn the_host_holds_no_copy_of_the_whole() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (mut array, file) = (DeviceArray::<u8>::unfilled(a, 128 * MIB)?, file_with(&[]));
    let before = gpu.memory_stats()?.staging.cached;
    file.as_file().set_len(array.len() as u64).unwrap();
    array.read_from_file(file.as_file(), 0).and(array.write_to(io::sink()))?;
    assert!(gpu.memory_stats()?.staging.cached - before <= 48 * MIB);
    Ok(())
}
