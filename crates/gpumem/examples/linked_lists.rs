//! A kernel splits text into a linked list of words for each line: once with `malloc`, and once with an
//! arena. Both arrive on the host in the same form.

use bytemuck::{Pod, Zeroable};
use gpumem::collect::{Arena, HostArena, Link};
use gpumem::heap::{self, HeapPtr};
use gpumem::{Device, DeviceArray, In, InOut, OpenOptions, Result};

/// Lincoln's address at Gettysburg, 1863.
const TEXT: &str = include_str!("gettysburg.txt");

/// The kernels' `Word`, and also their `HeapWord`, with a link where that has a pointer.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Word {
    start: u32,
    len: u32,
    next: Link<Word>,
}

fn main() -> Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open_with(0, OpenOptions::default().heap_size(32 << 20))?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/linked_lists.ptx"))?;
    // SAFETY: they have these signatures, and check every index.
    let (with_malloc, with_arena) = unsafe {
        (
            module.kernel::<(In<u8>, In<u32>, InOut<HeapPtr<Word>>)>("with_malloc")?,
            module.kernel::<(In<u8>, In<u32>, Arena<Link<Word>>)>("with_arena")?,
        )
    };
    let ends = TEXT.match_indices('\n').map(|(at, _)| at as u32 + 1);
    let line_starts = DeviceArray::from_slice(&stream, &[0].into_iter().chain(ends).collect::<Vec<_>>())?;
    let (text, lines) = (DeviceArray::from_slice(&stream, TEXT.as_bytes())?, line_starts.len() - 1);

    let mut heads = DeviceArray::zeros(&stream, lines)?;
    with_malloc.launch(&stream, lines, (&text, &line_starts, &mut heads))?;
    // SAFETY: that launch, which wrote `heads`, left lists of words from `malloc` that nothing else uses.
    let exported = unsafe {
        let exported = heap::export_linked(&stream, &heads, |word| [&word.next])?;
        heap::free_linked(&stream, &mut heads, |word| [&word.next])?;
        exported
    };
    check("malloc", &exported.download()?)?;

    // Too small at first: `build` grows it and launches again.
    let mut arena = Arena::new(&stream, lines, 100)?;
    arena.build(&stream, |arena| with_arena.launch(&stream, lines, (&text, &line_starts, arena)))?;
    check("an arena", &arena.download()?)
}

fn check(how: &str, lists: &HostArena<Link<Word>>) -> Result<()> {
    let spell = |word: Result<&Word>| word.map(|word| &TEXT[word.start as usize..][..word.len as usize]);
    let lines = lists.roots().iter().map(|&head| lists.list(head, |word| word.next).map(spell).collect());
    let lines: Vec<Vec<&str>> = lines.collect::<Result<_>>()?;
    println!("With {how}: {} words in {} lines, from {:?}", lines.concat().len(), lines.len(), lines[0]);

    let split =
        |line: &'static str| line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    assert_eq!(lines, TEXT.lines().map(|line| split(line).collect::<Vec<_>>()).collect::<Vec<_>>());
    Ok(())
}
