# SVTRv2-tiny on multi-size data, for a GPU. Make the databases with: ignite-cls pack LABEL_FILE --out DIR
Global:
  output_dir: output/svtrv2_tiny
  device: gpu
  epoch_num: 20
  use_amp: true
  character_dict_path: EN_symbol_dict.txt  # built in: digits, letters and ASCII punctuation

Architecture:
  Encoder: {name: SVTRv2LNConvTwo33, use_pos_embed: false, feat2d: true}
  Decoder: {name: RCTCDecoder}

Optimizer: {name: AdamW, lr: 6e-4, weight_decay: 0.05, filter_bias_and_bn: true}
LRScheduler: {name: CosineAnnealingLR, warmup_epoch: 1.5}
Metric: {is_filter: true}

Train:
  dataset:
    name: RatioDataSetTVResize
    data_dir_list: [data/lmdb/train]
    padding: false
    transforms:
      - PARSeqAugPIL:
  sampler: {name: RatioSampler, first_bs: 256}
  loader: {max_ratio: 4}

Eval:
  dataset: {name: RatioDataSetTVResize, data_dir_list: [data/lmdb/val], padding: false}
  loader: {max_ratio: 4}
