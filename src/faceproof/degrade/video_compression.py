"""What H.264 does to a clip. It predicts each frame from its neighbours, so a sharp one among blurred ones suffers."""

from collections.abc import Sequence

import numpy as np


def compressed(frames: Sequence[np.ndarray], rate_factor: float) -> list[np.ndarray]:
    """Encode and decode RGB uint8 frames of one size. The rate factor is x264's: 23 by default, and higher is worse."""
    import av

    height, width = frames[0].shape[:2]
    encoder, decoder = av.VideoCodecContext.create("libx264", "w"), av.VideoCodecContext.create("h264", "r")
    encoder.height, encoder.width = height + height % 2, width + width % 2  # Colours are stored for 2×2 pixels.
    encoder.pix_fmt, encoder.options = "yuv420p", {"crf": f"{rate_factor:.1f}", "preset": "veryfast"}
    encoder.thread_count = decoder.thread_count = 1  # The result would otherwise depend on the machine.
    padding = ((0, height % 2), (0, width % 2), (0, 0))
    pictures = [av.VideoFrame.from_ndarray(np.pad(frame, padding, "edge"), format="rgb24") for frame in frames]
    packets = [packet for picture in (*pictures, None) for packet in encoder.encode(picture)]
    decoded = (picture for packet in (*packets, None) for picture in decoder.decode(packet))
    return [np.ascontiguousarray(picture.to_ndarray(format="rgb24")[:height, :width]) for picture in decoded]
