# scikit-learn's 8 x 8 digits. It needs no download and finishes in seconds.
Global: {output_dir: output/digits, epoch_num: 5}
Architecture: {name: small_cnn, in_channels: 1, widths: [32, 64]}
Optimizer: {lr: 5e-3}
Train:
  dataset: {name: Digits}
  loader: {batch_size_per_card: 32}
Eval:
  dataset: {name: Digits}
