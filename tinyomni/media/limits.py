"""What one file may ask of a decoder. Each limit is well above what archives hold."""

MAX_IMAGE_PIXELS = 500_000_000
MAX_FRAME_PIXELS = 150_000_000  # 16K video
MAX_PAGES = 10_000
MAX_DURATION_S = 100 * 3600
MAX_DECODER_BYTES = 8 * 2**30
MAX_STALL_S = 300.0
