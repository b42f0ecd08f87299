# CIFAR-10 with a ResNet-50 at 224 x 224 and plain SGD, for a GPU.
_BASE_: [cifar10.yml]

Global: {output_dir: output/cifar10_resnet50, device: gpu, epoch_num: 20}
Architecture: {name: "torchvision:resnet50", pretrained: true, input_size: 224}
Optimizer: {name: SGD, lr: 1e-3, momentum: 0.9, weight_decay: 5e-4}
LRScheduler: {name: CosineAnnealingLR}
Loss: {label_smoothing: 0}

Train:
  dataset:
    transforms:
      - RandomHorizontalFlip:
      - Resize:
      - Normalize:  # as the pretrained model expects
  loader: {batch_size_per_card: 64}
