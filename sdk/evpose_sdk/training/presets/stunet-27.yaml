# The second paper's recipe.
model: stunet
options: {frames: 27}
out: runs/stunet-27
epochs: 100
batch_size: 1024
optimiser: amsgrad
learning_rate: 1.0e-3
schedule: exponential
average_weights: false
chunk_steps: 8
mixed_chunks: 1
