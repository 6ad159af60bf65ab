# The shipped streaming lifter. Its data comes from evpose-data tracks.
model: stunet-causal
out: runs/lifter
steps: 8192
batch_size: 32
learning_rate: 5.0e-3
workers: 0
chunk_steps: 16
mixed_chunks: 1
val_samples: 768
