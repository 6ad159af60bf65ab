# The first paper's recipe.
model: point-transformer
out: runs/point-transformer
epochs: 30
batch_size: 32
optimiser: adam
learning_rate: 1.0e-4
schedule: steps
average_weights: false
