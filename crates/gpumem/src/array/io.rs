//! Reading and writing files, readers and writers.

use std::fs::File;
use std::io::{Read, Write};

use gpumem_core::{Doing, Result};

use super::element::Element;
use super::slice::Slice;

impl<T: Element> Slice<T> {
    /// Fills the elements with the file's bytes from byte `offset` on.
    ///
    /// This is the quickest way to load an array. Several threads read the file, through a few pinned buffers for
    /// a device array and in place for the other kinds, so the host never holds a second copy. The call first
    /// waits for the operations that use these elements, and has finished when it returns.
    ///
    /// The bytes are taken as they are, in the host's byte order. The file's cursor is not used. It stays where
    /// it is, except on Windows.
    ///
    /// ```
    /// # let simulator = gpumem::sim::Simulator::new(Default::default());
    /// # let stream = simulator.open(0)?.stream()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("weights.bin");
    /// // A header of 8 bytes, and then three floats.
    /// std::fs::write(&path, [b"weights:", gpumem::bytemuck::cast_slice(&[0.5_f32, 1.5, 2.5])].concat())?;
    ///
    /// let mut weights = gpumem::DeviceArray::<f32>::unfilled(&stream, 3)?;
    /// weights.read_from_file(&std::fs::File::open(&path)?, 8)?;
    /// assert_eq!(weights.to_vec()?, [0.5, 1.5, 2.5]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the file is too short or cannot be read. The error says how many bytes from
    /// the start have been filled, and the rest are unspecified. Also
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the range would end beyond `i64::MAX`,
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of the elements is in the way,
    /// or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the elements.
    #[doc(alias("cuFileRead", "pread", "read_exact_at"))]
    pub fn read_from_file(&mut self, file: &File, offset: u64) -> Result<()> {
        self.about(self.buffer().read_from_file(self.span.bytes(), (file, offset), None))
            .doing(READING_A_FILE)
    }

    /// Like [`read_from_file`](Self::read_from_file), and tells `progress` how many bytes are done.
    ///
    /// `progress` runs on this thread, at most once for every 4 MiB, and a last time with the total when all has
    /// succeeded. It can stop the transfer by returning an error, such as [`Error::other`](crate::Error::other).
    /// Until the transfer ends the elements are locked as by a mutable host view, so a graph or a kernel that
    /// uses them fails with [`Locked`](crate::ErrorKind::Locked), on any thread.
    ///
    /// ```
    /// # let simulator = gpumem::sim::Simulator::new(Default::default());
    /// # let stream = simulator.open(0)?.stream()?;
    /// # let file = tempfile::tempfile()?;
    /// # file.set_len(1000)?;
    /// let mut array = gpumem::DeviceArray::<u8>::unfilled(&stream, 1000)?;
    /// array.read_from_file_with_progress(&file, 0, |bytes| {
    ///     println!("{}%", 100 * bytes / 1000);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`read_from_file`](Self::read_from_file), and any that `progress` returns. The bytes that it was
    /// told of have then been filled.
    pub fn read_from_file_with_progress(
        &mut self,
        file: &File,
        offset: u64,
        mut progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let read = self.buffer().read_from_file(self.span.bytes(), (file, offset), Some(&mut progress));
        self.about(read).doing(READING_A_FILE)
    }

    /// Waits for the operations that write these elements, and writes their bytes to the file from byte `offset` on.
    ///
    /// The file grows as needed, and keeps its other bytes. Several threads write it, through a few pinned buffers
    /// for a device array and in place for the other kinds. Call [`File::sync_all`] afterwards if the data must
    /// be on the disk. The file's cursor is not used. It stays where it is, except on Windows.
    ///
    /// ```
    /// # let simulator = gpumem::sim::Simulator::new(Default::default());
    /// # let stream = simulator.open(0)?.stream()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("result.bin");
    /// let result = gpumem::DeviceArray::from_slice(&stream, &[1_u8, 2, 3, 4])?;
    /// result.slice(1..).write_to_file(&std::fs::File::create(&path)?, 0)?;
    /// assert_eq!(std::fs::read(&path)?, [2, 3, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be written. The error says how many bytes from the start
    /// have been written, and some of the rest may have been too. Also
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the range would end beyond `i64::MAX` or, on Unix, the
    /// file is open for appending, [`Locked`](crate::ErrorKind::Locked) if a mutable view, a loan or a lease has
    /// the elements, or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is writing them.
    #[doc(alias("cuFileWrite", "pwrite", "write_all_at"))]
    pub fn write_to_file(&self, file: &File, offset: u64) -> Result<()> {
        self.about(self.buffer().write_to_file(self.span.bytes(), (file, offset), None)).doing(WRITING_A_FILE)
    }

    /// Like [`write_to_file`](Self::write_to_file), and tells `progress` how many bytes are done.
    ///
    /// `progress` runs on this thread, at most once for every 4 MiB, and a last time with the total when all has
    /// succeeded. It can stop the transfer by returning an error, such as [`Error::other`](crate::Error::other).
    /// Until the transfer ends the elements are locked as by a host view, so a graph or a kernel that writes them
    /// fails with [`Locked`](crate::ErrorKind::Locked), on any thread.
    ///
    /// # Errors
    /// Those of [`write_to_file`](Self::write_to_file), and any that `progress` returns. The bytes that it was
    /// told of have then been written.
    pub fn write_to_file_with_progress(
        &self,
        file: &File,
        offset: u64,
        mut progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let write = self.buffer().write_to_file(self.span.bytes(), (file, offset), Some(&mut progress));
        self.about(write).doing(WRITING_A_FILE)
    }

    /// Fills the elements from a reader, such as a socket or a decompressor, as [`Read::read_exact`] would.
    ///
    /// For a file, [`read_from_file`](Self::read_from_file) is quicker. This waits for the operations that use
    /// these elements, and then calls the reader on this thread for up to 2 MiB at a time, so the reader needs no
    /// buffer, and a wrapper around it can report progress. Meanwhile the elements are locked as by a mutable
    /// host view. Pass `&mut reader` to go on reading afterwards.
    ///
    /// ```
    /// # let simulator = gpumem::sim::Simulator::new(Default::default());
    /// # let stream = simulator.open(0)?.stream()?;
    /// let mut reader = &[1_u8, 2, 3, 4, 5][..];
    /// let mut array = gpumem::DeviceArray::<u8>::unfilled(&stream, 3)?;
    /// array.read_from(&mut reader)?;
    /// assert_eq!((array.to_vec()?, reader), (vec![1, 2, 3], &[4, 5][..]));
    /// # Ok::<(), gpumem::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the reader ends early or fails, other than with `Interrupted`. The error
    /// says how many bytes from the start have been filled, which is all that the reader gave. Also
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of the elements is in the way,
    /// or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the elements.
    pub fn read_from(&mut self, mut reader: impl Read) -> Result<()> {
        self.about(self.buffer().read_from(self.span.bytes(), &mut reader)).doing("reading into an array")
    }

    /// Writes the elements' bytes to a writer, as [`Write::write_all`] would. It does not flush.
    ///
    /// For a file, prefer [`write_to_file`](Self::write_to_file). This waits for the operations that write these
    /// elements, and then calls the writer on this thread with up to 2 MiB at a time, so a wrapper around it can
    /// report progress. Meanwhile the elements are locked as by a host view.
    ///
    /// ```
    /// # let simulator = gpumem::sim::Simulator::new(Default::default());
    /// # let stream = simulator.open(0)?.stream()?;
    /// let mut message = b"data:".to_vec();
    /// gpumem::DeviceArray::from_slice(&stream, b"abc")?.write_to(&mut message)?;
    /// assert_eq!(message, b"data:abc");
    /// # Ok::<(), gpumem::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the writer takes no more or fails, other than with `Interrupted`. The error
    /// says how many bytes it took. Also [`Locked`](crate::ErrorKind::Locked) if a mutable view, a loan or a lease
    /// has the elements, or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is writing them.
    pub fn write_to(&self, mut writer: impl Write) -> Result<()> {
        self.about(self.buffer().write_to(self.span.bytes(), &mut writer)).doing("writing an array out")
    }
}

const READING_A_FILE: &str = "reading a file into an array";
const WRITING_A_FILE: &str = "writing an array to a file";
