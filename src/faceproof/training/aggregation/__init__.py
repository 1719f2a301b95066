"""Train PIFAN to fuse the frames of a clip into one face (Hörmann, chapter 6)."""
