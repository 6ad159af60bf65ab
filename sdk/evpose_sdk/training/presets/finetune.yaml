# The shipped detector on your own recordings. Simulated ones are mixed in, so that it forgets less.
init: default
out: runs/finetune
steps: 2048
learning_rate: 3.0e-4
simulated_share: 0.3
