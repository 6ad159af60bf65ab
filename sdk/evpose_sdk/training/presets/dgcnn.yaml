# The first paper's recipe.
model: dgcnn
out: runs/dgcnn
epochs: 30
batch_size: 32
optimiser: adam
learning_rate: 1.0e-4
schedule: steps
average_weights: false
