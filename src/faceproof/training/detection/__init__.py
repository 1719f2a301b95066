"""Fine-tune MTCNN to find degraded and occluded faces, without labels."""
