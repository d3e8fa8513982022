# DeepFM on the clicks of Criteo Labs' 2014 Display Advertising Challenge.
#
# Get the "Kaggle Display Advertising dataset" from Criteo AI Lab (ailab.criteo.com), under
# Criteo's terms, and unpack its train.txt into examples/data/criteo/. Then:
#
#     build/sheaf train examples/criteo.yaml --workers 2 --servers 2 --out run
data:
  train: data/criteo/train.txt
  valid_fraction: 0.1
  columns: [label, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
            C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
            C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
  label: label
  numeric: [I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13]
  numeric_transform: log1p
  categorical: [C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
                C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
model: {type: deepfm, embedding_dim: 8, hidden: [128, 64]}
loss: bce
optimizer: {type: adagrad, lr: 0.05, initial_accumulator: 0.01}
train: {batch: 512, epochs: 1}
