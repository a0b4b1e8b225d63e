//! zstd. `perf record -z` spreads one frame over all COMPRESSED records, and never closes it.

#[cfg(not(feature = "zstd"))]
pub use absent::{Decompressor, compress};
#[cfg(feature = "zstd")]
pub use present::{Decompressor, compress};

/// For a build without zstd.
#[cfg(not(feature = "zstd"))]
mod absent {
    use crate::file::input::Window;
    use perfev_core::error::{Error, Result};

    pub fn compress(_bytes: &[u8]) -> Vec<u8> {
        unreachable!("a writer refuses to compress in this build")
    }

    /// Refuses compressed data.
    #[derive(Default)]
    pub struct Decompressor {}

    impl Decompressor {
        pub fn feed(&mut self, _compressed: &[u8]) -> Result<()> {
            Err(Error::left_out("zstd").within("the recording was compressed by `perf record -z`"))
        }

        pub fn withheld(&self) -> u64 {
            0
        }

        pub fn decompress(&mut self, _out: &mut Window, _input_ended: bool) -> Result<bool> {
            Ok(false)
        }
    }
}

/// For a build with zstd. The layouts are those of RFC 8878.
#[cfg(feature = "zstd")]
mod present {
    use crate::file::input::Window;
    use perfev_core::error::{Error, Result};
    use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
    use std::io::Read;

    /// That of zstd's highest level.
    const MAX_WINDOW_BYTES: u64 = 128 << 20;
    const LONGEST_FRAME_HEADER: usize = 18;
    /// Within a frame's header.
    const WINDOW_DESCRIPTOR_AT: usize = 5;
    const BLOCK_HEADER_BYTES: usize = 3;
    /// An empty last block, and four zeros in case the frame has a checksum.
    const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

    /// The frame that is being decoded.
    struct Frame {
        decoder: Box<FrameDecoder>,
        window_bytes: u64,
    }

    /// Takes the payloads of COMPRESSED records, and gives the bytes that they hold.
    #[derive(Default)]
    pub struct Decompressor {
        compressed: Window,
        frame: Option<Frame>,
    }

    /// One whole frame.
    pub fn compress(bytes: &[u8]) -> Vec<u8> {
        ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
    }

    fn corrupt<Cause>(_: Cause) -> Error {
        Error::format("the recording's compressed data is corrupt")
    }

    fn window_bytes(descriptor: u8) -> u64 {
        const MIN_WINDOW_LOG: u8 = 10;
        let exponent = descriptor >> 3;
        let mantissa = descriptor & 0b111;
        let base = 1u64 << (MIN_WINDOW_LOG + exponent);
        base + base / 8 * u64::from(mantissa)
    }

    fn starts_with_whole_block(bytes: &[u8]) -> bool {
        const RLE_BLOCK: u32 = 1;
        let Some(&[low, middle, high]) = bytes.first_chunk::<BLOCK_HEADER_BYTES>() else { return false };
        let header = u32::from_le_bytes([low, middle, high, 0]);
        let block_type = header >> 1 & 0b11;
        let block_size = header as usize >> 3;
        let content_len = if block_type == RLE_BLOCK { 1 } else { block_size };
        BLOCK_HEADER_BYTES + content_len <= bytes.len()
    }

    impl Decompressor {
        pub fn feed(&mut self, compressed: &[u8]) -> Result<()> {
            self.compressed.extend_with(compressed.len(), |into| {
                into.copy_from_slice(compressed);
                Ok(compressed.len())
            })?;
            Ok(())
        }

        /// At most this much is decoded but not yet given out, as the decoder holds back its window.
        pub fn withheld(&self) -> u64 {
            self.frame.as_ref().map_or(0, |frame| frame.window_bytes)
        }

        /// Decodes only one block, so that a small file cannot fill memory. False if that needs more input.
        pub fn decompress(&mut self, out: &mut Window, input_ended: bool) -> Result<bool> {
            let Some(Frame { decoder, .. }) = &mut self.frame else { return self.start_frame(input_ended) };
            let mut input = self.compressed.get();
            let before = input.len();
            if starts_with_whole_block(input) {
                decoder.decode_blocks(&mut input, BlockDecodingStrategy::UptoBlocks(1)).map_err(corrupt)?;
                self.compressed.consume(before - input.len());
            } else if input_ended {
                // Closing the frame makes the decoder give out its window. Any part of a block is dropped.
                decoder.decode_blocks(&END_OF_FRAME[..], BlockDecodingStrategy::All).map_err(corrupt)?;
                self.compressed.consume(before);
            } else {
                return Ok(false);
            }
            out.extend_with(decoder.can_collect(), |into| {
                decoder.read_exact(into).map_err(corrupt)?;
                Ok(into.len())
            })?;
            if decoder.is_finished() {
                self.frame = None;
            }
            Ok(true)
        }

        /// Reads a frame's header. False if that needs more input.
        fn start_frame(&mut self, input_ended: bool) -> Result<bool> {
            let mut input = self.compressed.get();
            let before = input.len();
            if before < if input_ended { WINDOW_DESCRIPTOR_AT + 1 } else { LONGEST_FRAME_HEADER } {
                return Ok(false);
            }
            let window_bytes = window_bytes(input[WINDOW_DESCRIPTOR_AT]);
            let mut decoder = Box::new(FrameDecoder::new());
            decoder.set_max_window_size(MAX_WINDOW_BYTES);
            decoder.init(&mut input).map_err(corrupt)?;
            self.compressed.consume(before - input.len());
            self.frame = Some(Frame { decoder, window_bytes });
            Ok(true)
        }
    }
}
