"""C2F-DAN, which finds what covers a face and fills it in (Hörmann, chapter 4). Pictures run from -1 to 1."""
