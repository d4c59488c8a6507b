use super::*;

#[test]
fn a_kernel_that_follows_a_corrupt_link_traps() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        let (sum, mut host): (SumLists, _) =
            (kernel(&rig.gpu, ARENA_PTX, "sum_lists")?, HostArena::new(&rig.gpu, 1)?);
        host.roots_mut()[0] = host.alloc(Node { value: 1, next: bytemuck::cast(1_u64 << 40) })?;
        let mut sums = DeviceArray::zeros(&rig.a, 1)?;
        sum.launch(&rig.a, 1, (&Arena::from_host(&rig.a, &host, 0)?, &mut sums))?;
        fails!(sums.to_vec(), ErrorKind::Fault { out_of_bounds: Some(at), .. } if at.index == 1 << 40);
        Ok(())
    });
}
