"""C2F-DAN, which finds a face's occlusions and inpaints them (Hörmann, chapter 4). Values run from -1 to 1."""
