# A pretrained model on your own folders, with one subfolder for each class. It needs the timm extra.
Global: {output_dir: output/finetune, epoch_num: 6}
Architecture: {name: "timm:resnet18.a1_in1k", pretrained: true}
Optimizer: {name: AdamW, lr: 5e-4, weight_decay: 0.05, filter_bias_and_bn: true}
LRScheduler: {name: CosineAnnealingLR, warmup_epoch: 0.5}

Train:
  dataset: {name: ImageFolder, data_dir: data/hymenoptera/train}
  loader: {batch_size_per_card: 16}

Eval:
  dataset: {name: ImageFolder, data_dir: data/hymenoptera/val}
