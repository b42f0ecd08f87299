# Real against fake, sized for small images such as CIFAKE's. For photographs, change the model:
#   -o Architecture='{name: "timm:resnet50.a1_in1k", pretrained: true}' Optimizer.lr=2e-4
# For "path label" lists, give each dataset {name: SimpleDataSet, label_file_list: [FILE]},
# and name the "name index" file in Global.class_list_path.
Global:
  output_dir: output/deepfake
  epoch_num: 8
  use_amp: true
  use_sync_bn: true

Architecture: {name: small_cnn, widths: [24, 48, 128], depth: [1, 2, 2]}
Optimizer: {name: AdamW, lr: 4e-3, weight_decay: 0.05, filter_bias_and_bn: true}
LRScheduler: {name: CosineAnnealingLR, warmup_epoch: 0.5, min_lr: 1e-5}

Metric:
  main_indicator: auroc
  positive_class: FAKE
  target_fpr: null  # the threshold is chosen for the best F1, or for this false-positive rate

Handlers:
  ema: {decay: 0.99}

Train:
  dataset:
    name: ImageFolder
    data_dir: data/cifake/train
    transforms:
      - JPEG: {quality: [70, 100], p: 0.2}
      - RandomHorizontalFlip:

# This set chooses the best model and the threshold. To keep it as a test set instead: -o Eval.split=0.1
Eval:
  dataset: {name: ImageFolder, data_dir: data/cifake/test}
