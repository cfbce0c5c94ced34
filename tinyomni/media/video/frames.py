"""A decoded video frame as a viewer sees it: upright, in ordinary colours, and without the combing of two fields."""

import math
from collections import defaultdict
from fractions import Fraction

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from tinyomni.media.hdr import HLG, PQ, tone_map


class Renderer:
    def __init__(self) -> None:
        self.scalers: dict[bool, VideoReformatter] = defaultdict(VideoReformatter)  # slow to set up, quick to use
        self.orientation: tuple[int, bool] | None = None

    def __call__(self, frame: av.VideoFrame, width: int, height: int, rough: bool) -> np.ndarray:
        turns, is_mirrored = self.orientation = self.orientation or orientation(frame)
        size = (height, width) if turns % 2 else (width, height)
        pixels = self._scale(_one_field(frame) if frame.interlaced_frame and not rough else frame, *size, rough)
        return np.rot90(pixels[::-1] if is_mirrored else pixels, turns)

    def _scale(self, frame: av.VideoFrame, width: int, height: int, rough: bool) -> np.ndarray:
        is_hdr = frame.color_trc in (PQ, HLG)
        layout, method = "rgb48le" if is_hdr else "rgb24", "POINT" if rough else "BICUBIC"
        scaled = self.scalers[rough].reformat(frame, width, height, layout, interpolation=method, threads=1)
        return tone_map(scaled.to_ndarray() / np.float32(65535), frame.color_trc) if is_hdr else scaled.to_ndarray()


def _one_field(frame: av.VideoFrame) -> av.VideoFrame:
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """Quarter turns to the left, and whether the frame is turned upside down in a mirror before them."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 0, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return round(math.degrees(math.atan2(-b, a)) / 90), a * d < b * c
