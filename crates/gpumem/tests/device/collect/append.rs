use super::*;

fn sorted<T: Element + Ord>(buffer: &AppendBuffer<T>) -> Result<Vec<T>> {
    let mut values = buffer.filled()?.to_vec()?;
    values.sort();
    Ok(values)
}

#[test]
fn every_push_arrives_once_and_an_overflow_says_how_much_is_needed() -> Result<()> {
    let rig = Rig::new()?;
    let push = kernel::<(u32, Append<[u8; 3]>)>(&rig.gpu, ARENA_PTX, "push_colours")?;
    let colours = (0..1000_u32).flat_map(|i| vec![[i as u8, (i >> 8) as u8, 0]; i as usize % 4]);
    let mut expected: Vec<_> = colours.collect();
    expected.sort();

    let mut buffer = AppendBuffer::new(&rig.a, 1499)?;
    assert!(buffer.filled()?.is_empty());
    rig.stall(&rig.b).and(push.launch(&rig.b, 1000, (1000, &mut buffer)))?;
    fails!(buffer.filled(), ErrorKind::Overflow { needed: 4500, capacity: 4497, .. });
    buffer.build(&rig.a, |buffer| push.launch(&rig.a, 1000, (1000, buffer)))?;
    assert_eq!(sorted(&buffer)?, expected);

    push.launch(&rig.b, 1, (2, &mut buffer))?;
    assert_eq!(buffer.filled()?.host()?[1500..], [[1, 0, 0]]);
    buffer.clear(&rig.c)?;
    assert!(buffer.filled()?.is_empty() && buffer.capacity() >= 1500);
    Ok(())
}

#[test]
fn a_small_number_of_elements_gets_exactly_that_many_threads() -> Result<()> {
    let rig = Rig::new()?;
    let count_threads = kernel::<(Append<u32>,)>(&rig.gpu, ARENA_PTX, "push_rank")?;
    for (elements, threads) in [(1, 1), (255, 255), (257, 512)] {
        let mut ranks = AppendBuffer::new(&rig.a, 512)?;
        count_threads.launch(&rig.a, elements, (&mut ranks,))?;
        assert_eq!(sorted(&ranks)?, (0..threads).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn a_closure_can_fail_with_an_error_of_its_own() -> Result<()> {
    use std::error::Error as _;
    let rig = Rig::new()?;
    let error = AppendBuffer::<u8>::new(&rig.a, 1)?
        .build(&rig.a, |_| "x".parse::<u8>().map(drop).map_err(Error::other))
        .unwrap_err();
    assert!(error.source().is_some_and(|cause| cause.is::<std::num::ParseIntError>()), "{error}");
    Ok(())
}

#[test]
fn a_warp_can_push_to_two_buffers_and_a_kernel_can_read_the_result() -> Result<()> {
    let (rig, mut values) = (Rig::new()?, random::<u32>(2000));
    let partition = kernel::<(In<u32>, Append<u32>, Append<u32>)>(&rig.gpu, ARENA_PTX, "partition")?;
    let (mut even, mut odd) = (AppendBuffer::new(&rig.a, 4000)?, AppendBuffer::new(&rig.a, 2000)?);
    partition.launch(&rig.a, 2000, (&DeviceArray::from_slice(&rig.a, &values)?, &mut even, &mut odd))?;
    values.sort();
    let expected: (Vec<u32>, Vec<u32>) = values.iter().partition(|&value| value % 2 == 0);
    assert_eq!((sorted(&even)?, sorted(&odd)?), expected);

    let mut again = AppendBuffer::new(&rig.a, 2000)?;
    partition.launch(&rig.b, 2000, (odd.filled()?, &mut even, &mut again))?;
    assert_eq!((sorted(&even)?, sorted(&again)?), expected);
    Ok(())
}
