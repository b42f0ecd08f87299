# CIFAR-10 on a CPU in a few minutes. cifar10_resnet50.yml is the classic recipe for a GPU.
Global:
  output_dir: output/cifar10
  epoch_num: 6
  use_amp: true  # only where bfloat16 is fast

Architecture: {name: small_cnn, depth: [1, 2, 2], padding: [0, 0, 1, 1, 0], mirror: true}

# For SGD: -o Optimizer='{name: SGD, lr: 0.2, momentum: 0.9, nesterov: true, weight_decay: 1e-3}'
Optimizer: {name: ConvMuon, lr: 0.025, momentum: 0.8, ns_steps: 4, weight_decay: 0.12, filter_bias_and_bn: true}
LRScheduler: {name: LinearLR, warmup_epoch: 0.6}
Loss: {label_smoothing: 0.1}
Metric: {every_batches: null}  # a number also logs the scores so far during an evaluation

Train:
  dataset:
    name: CIFAR10
    data_dir: data
    download: false
    transforms:
      - RandomCrop: {size: 32, padding: 1, padding_mode: reflect}
      - Resize:  # to Architecture.input_size, where that is set
      - AlternatingFlip:
      - Normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
  loader: {batch_size_per_card: 128}

Eval:
  dataset: {name: CIFAR10, data_dir: data, download: false}
  loader: {batch_size_per_card: 256}
