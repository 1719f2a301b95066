"""The parametric face generator (Kortylewski et al., section 3).

`config` holds the settings. `scene_sampler` draws a `Scene` from them for each picture, `people` draws its person, and
`scene_setup` turns both into a mesh, a camera and a light for `renderer`. `dataset` offers the faces in memory, and
`generate` writes them to files. `basel` reads and writes the formats of the original generator.
"""
