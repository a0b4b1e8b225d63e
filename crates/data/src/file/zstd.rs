//! The records of `perf record -z`: one zstd frame, spread over COMPRESSED records and never closed.

use super::input::Window;
use perfev_core::error::{Error, Result};

#[cfg(feature = "zstd")]
pub use decoder::Inflater;

#[cfg(not(feature = "zstd"))]
#[derive(Default)]
pub struct Inflater;

#[cfg(not(feature = "zstd"))]
impl Inflater {
    pub fn feed(&mut self, _compressed: &[u8]) -> Result<()> {
        Err(Error::left_out("zstd").within("the recording was compressed by `perf record -z`"))
    }

    pub fn inflate(&mut self, _out: &mut Window, _is_last: bool) -> Result<bool> {
        Ok(false)
    }

    pub fn withheld(&self) -> u64 {
        0
    }
}

#[cfg(feature = "zstd")]
mod decoder {
    use super::{Error, Result, Window};
    use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
    use std::io::Read;

    /// That of zstd's highest level.
    const MAX_WINDOW_BYTES: u64 = 128 << 20;
    const LONGEST_FRAME_HEADER: usize = 18;
    const EMPTY_LAST_BLOCK: [u8; 3] = [1, 0, 0];

    #[derive(Default)]
    pub struct Inflater {
        compressed: Window,
        /// With its window's size.
        frame: Option<(Box<FrameDecoder>, u64)>,
    }

    fn corrupt<T>(_: T) -> Error {
        Error::format("the recording's compressed data is corrupt")
    }

    /// The length of the block that `bytes` starts with, if it is there whole.
    fn whole_block(bytes: &[u8]) -> Option<usize> {
        const REPEATED_BYTE: u32 = 1;
        let &[low, middle, high] = bytes.first_chunk()?;
        let header = u32::from_le_bytes([low, middle, high, 0]);
        Some(3 + if header >> 1 & 3 == REPEATED_BYTE { 1 } else { header as usize >> 3 })
            .filter(|&len| len <= bytes.len())
    }

    impl Inflater {
        pub fn feed(&mut self, compressed: &[u8]) -> Result<()> {
            self.compressed
                .extend_with(compressed.len(), |room| {
                    Ok((room.copy_from_slice(compressed), compressed.len()).1)
                })
                .map(drop)
        }

        /// At most this much is decoded but not yet given out: the decoder keeps its window to itself.
        pub fn withheld(&self) -> u64 {
            self.frame.as_ref().map_or(0, |frame| frame.1)
        }

        /// Decodes one block, so that a small file cannot fill memory. False if that needs more input.
        pub fn inflate(&mut self, out: &mut Window, is_last: bool) -> Result<bool> {
            let mut input = self.compressed.get();
            let before = input.len();
            let Some((frame, _)) = &mut self.frame else {
                if before < LONGEST_FRAME_HEADER {
                    return Ok(false);
                }
                let base = 1u64 << (10 + (input[5] >> 3));
                let (mut frame, window) =
                    (Box::new(FrameDecoder::new()), base + base / 8 * u64::from(input[5] & 7));
                frame.set_max_window_size(MAX_WINDOW_BYTES);
                frame.init(&mut input).map_err(corrupt)?;
                self.compressed.consume(before - input.len());
                self.frame = Some((frame, window));
                return Ok(true);
            };
            match whole_block(input) {
                Some(_) => {
                    frame.decode_blocks(&mut input, BlockDecodingStrategy::UptoBlocks(1)).map_err(corrupt)?
                }
                // Closing the frame makes the decoder give up its window. The zeros stand in for a checksum.
                None if is_last => frame
                    .decode_blocks(EMPTY_LAST_BLOCK.chain(&[0; 4][..]), BlockDecodingStrategy::All)
                    .map_err(corrupt)?,
                None => return Ok(false),
            };
            self.compressed.consume(if is_last && input.len() == before {
                before
            } else {
                before - input.len()
            });
            out.extend_with(frame.can_collect(), |room| {
                frame.read_exact(room).map(|()| room.len()).map_err(corrupt)
            })?;
            self.frame.take_if(|(frame, _)| frame.is_finished());
            Ok(true)
        }
    }
}
