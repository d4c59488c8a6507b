//! Serves a toy language model under a memory limit. Its weights are parts of one allocation, and each sequence has
//! a cache that grows in place by one row for each token.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;

use gpumem::{
    Device, DeviceArray, Error, ErrorKind, GrowableArray, In, InOut, Kernel, MappedArray, MemoryKind, Result,
    Stream, bytemuck,
};

const VOCABULARY: usize = 251;
const KEY_LEN: usize = 8;
/// 512 KiB for each token, as in a real model. To suit the simulator, the kernels use only a key at the row's start.
const ROW_LEN: usize = 128 << 10;
const MOST_TOKENS: usize = 4096;
/// Less than the sequences need together.
const LIMIT: usize = 11 << 20;

type Embed = Kernel<(In<u8>, In<u32>, u32, InOut<u32>)>;
type Attend = Kernel<(In<u32>, u32, u32, InOut<u32>)>;

struct Model {
    embeddings: DeviceArray<u8>,
    gains: DeviceArray<u32>,
    embed: Embed,
    attend: Attend,
}

struct Sequence {
    tokens: Vec<u32>,
    wanted: usize,
    cache: GrowableArray<u32>,
}

fn main() -> Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    let stream = gpu.stream()?;
    println!("Running on {}", gpu.info().name);
    gpu.set_memory_limit(MemoryKind::Device, Some(LIMIT));

    let embeddings: Vec<u8> = (0..VOCABULARY * KEY_LEN).map(|i| (i * i % 241) as u8).collect();
    let gains: Vec<u32> = (1..).step_by(2).take(KEY_LEN).collect();
    let file = tempfile::NamedTempFile::new().map_err(Error::other)?;
    save(file.path(), &embeddings, &gains).map_err(Error::other)?;
    let model = Model::load(&stream, file.path())?;

    let (mut running, mut waiting) = (VecDeque::new(), VecDeque::new());
    for (first, wanted) in [(7, 12), (20, 4), (33, 10), (100, 7)] {
        let cache = GrowableArray::with_max_len(&gpu, MOST_TOKENS * ROW_LEN)?.with_label("cache");
        running.push_back(Sequence { tokens: vec![first], wanted, cache });
    }
    while let Some(mut sequence) = running.pop_front() {
        match model.step(&stream, &mut sequence) {
            Ok(()) if sequence.tokens.len() < sequence.wanted => running.push_back(sequence),
            Ok(()) => {
                println!("Finished {:?}", sequence.tokens);
                assert_eq!(sequence.tokens, on_cpu(&embeddings, &gains, sequence.tokens[0], sequence.wanted));
                running.extend(waiting.pop_front());
            }
            // It makes room for the others, and builds its cache again when one of them has finished.
            Err(error) if matches!(error.kind(), ErrorKind::OverLimit { .. }) && !running.is_empty() => {
                println!("Paused {:?}", sequence.tokens);
                sequence.cache.clear();
                sequence.cache.shrink_to_fit()?;
                waiting.push_back(sequence);
            }
            Err(error) => return Err(error),
        }
    }

    let peak = gpu.memory_stats()?.device.peak;
    println!("At most {peak} bytes were in use, of {LIMIT}");
    assert!(waiting.is_empty() && peak <= LIMIT);
    Ok(())
}

/// Each tensor starts at a multiple of 256 bytes.
fn save(path: &Path, embeddings: &[u8], gains: &[u32]) -> std::io::Result<()> {
    let mut bytes = embeddings.to_vec();
    bytes.resize(bytes.len().next_multiple_of(256), 0);
    bytes.extend_from_slice(bytemuck::cast_slice(gains));
    std::fs::write(path, bytes)
}

impl Model {
    fn load(stream: &Stream, path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::other)?;
        let bytes = file.metadata().map_err(Error::other)?.len() as usize;
        let mut weights = DeviceArray::<u8>::unfilled(stream, bytes)?.with_label("weights");
        weights.read_from_file(&file, 0)?;
        let mut parts = weights.into_parts();
        let embeddings = parts.take(VOCABULARY * KEY_LEN)?;
        parts.align_to(256)?;
        let gains = parts.take(KEY_LEN)?;

        let module = stream.device().load(include_str!("cuda/kv_cache.ptx"))?;
        // SAFETY: the kernels have these signatures, and check every index.
        let (embed, attend) = unsafe { (module.kernel("embed")?, module.kernel("attend")?) };
        Ok(Self { embeddings, gains, embed, attend })
    }

    /// Caches the tokens that have no row yet, and chooses the next one.
    fn step(&self, stream: &Stream, Sequence { tokens, cache, .. }: &mut Sequence) -> Result<()> {
        for &token in &tokens[cache.len() / ROW_LEN..] {
            let end = cache.len();
            cache.resize_unfilled(end + ROW_LEN)?;
            self.embed.launch(
                stream,
                KEY_LEN,
                (&self.embeddings, &self.gains, token, cache.slice_mut(end..)),
            )?;
        }
        let mut score = MappedArray::zeros(stream, 1)?;
        self.attend.launch(stream, tokens.len(), (&*cache, ROW_LEN as u32, KEY_LEN as u32, &mut score))?;
        tokens.push(score.host()?[0] % VOCABULARY as u32);
        Ok(())
    }
}

fn on_cpu(embeddings: &[u8], gains: &[u32], first: u32, wanted: usize) -> Vec<u32> {
    let key = |token: u32| {
        embeddings[token as usize * KEY_LEN..].iter().zip(gains).map(|(&value, gain)| u32::from(value) * gain)
    };
    let mut tokens = vec![first];
    while let Some(&last) = tokens.last().filter(|_| tokens.len() < wanted) {
        let products = tokens.iter().flat_map(|&token| key(token).zip(key(last)).map(|(a, b)| a * b));
        tokens.push(products.fold(0, u32::wrapping_add) % VOCABULARY as u32);
    }
    tokens
}
