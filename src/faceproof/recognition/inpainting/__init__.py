"""The inpainting stage, which fills in what occludes a face."""
