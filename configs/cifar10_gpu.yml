# CIFAR-10 on one GPU, aiming at 94% from all 50,000 training images. It has never run on a GPU.
# The images stay on the device, where the crops and flips are drawn.
_BASE_: [cifar10.yml]

Global:
  output_dir: output/cifar10_gpu
  device: gpu
  epoch_num: 20
  eval_epoch_step: null
  save_epoch_step: null
  # reduce-overhead adds CUDA graphs. Compiling takes longer than this run, so it pays only for more epochs or runs.
  compile: false

Architecture: {widths: [64, 256, 256], depth: 3, padding: 1}
Optimizer: {lr: 0.03, weight_decay: 0.15}
LRScheduler: {warmup_epoch: 1}
Loss: {label_smoothing: 0.2}

Train:
  dataset:
    transforms:
      - RandomCrop: {size: 32, padding: 2, padding_mode: reflect}
      - AlternatingFlip:
      - Normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
  loader: {batch_size_per_card: 500, drop_last: true}

Eval:
  loader: {batch_size_per_card: 2000}
