# A small CTC recogniser, trained on rendered strings. It needs no download and no GPU.
# For your own crops, replace the two datasets and the dictionary: see docs/text.md.
Global:
  output_dir: output/openrec
  epoch_num: 4
  max_text_length: 25
  character_dict_path: null  # digits and lower-case letters
  grad_clip_val: 10
  use_ema: true
  all_ema: false  # the loss gate
  print_batch_step: 100

Architecture:
  in_channels: 1
  Encoder: {name: SmallTextEncoder}
  Decoder: {name: CTCDecoder}

Optimizer: {name: ConvMuon, lr: 6e-3, weight_decay: 0.05, filter_bias_and_bn: true}
LRScheduler: {name: LinearLR, warmup_epoch: 0.2}

Train:
  dataset:
    name: SyntheticText
    num_samples: 9600
    min_length: 3
    transforms:
      - RecTVResize: {image_shape: [32, 128], padding: false}
  loader: {batch_size_per_card: 32}

Eval:
  dataset: {name: SyntheticText, num_samples: 1000, min_length: 3}  # strings that training never sees
