# Score given weights:  ignite-cls eval configs/imagenet_eval.yml
# For a test split, add a Test dataset and pass --split test.
Global:
  output_dir: output/imagenet_eval
  class_list_path: null  # the 1,000 folder names in index order; needed if the data lacks some classes

Architecture:
  name: "timm:resnet18.a1_in1k"
  pretrained: true  # or the path of a weights file

Eval:
  dataset: {name: ImageFolder, data_dir: data/imagenet/val}
  batch_norm: stored  # batch: each batch's own statistics; recalibrate: estimate them again first
