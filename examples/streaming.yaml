# Trains on each file that appears in inbox/. examples/streaming.sh feeds and serves it.
data:
  train: inbox
  follow: true
  label: clicked
  categorical: [user, item, site]
  numeric: [price]
  numeric_transform: log1p
model: {type: deepfm, embedding_dim: 8, hidden: [32]}
optimizer: {type: adagrad, lr: 0.05, initial_accumulator: 0.001}
tables: {evict_after: 100000}
train: {batch: 500, log_every: 20, checkpoint_every: 1s}
