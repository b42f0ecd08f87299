# Written by ignite_cls: this run's settings, defaults included. It is a valid config.
format_version: 1
Global: {output_dir: 6f38c2d/unfinished_text, epoch_num: 3, seed: 48, device: auto, use_amp: false, amp_dtype: null,
  accumulation_steps: 1, grad_clip_val: 0, use_sync_bn: false, channels_last: true, compile: false, deterministic: false,
  use_ema: false, all_ema: true, eval_batch_step: null, eval_epoch_step: 1, eval_at_start: false, save_epoch_step: null,
  save_iter_step: null, print_batch_step: 50, log_smooth_window: 20, cal_metric_during_train: false, use_tensorboard: false,
  pretrained_model: null, pretrained_dict_path: null, checkpoints: null, class_list_path: null, character_dict_path: null,
  use_space_char: false, max_text_length: 25, right_to_left: null, encoding: null, max_lost_share: 0.2}
Architecture:
  in_channels: 1
  Encoder:
    name: SmallTextEncoder
    widths: [8, 8, 16]
    depths: [0, 0, 0]
    out_channels: 16
  Decoder: {name: CTCDecoder, out_channels: 37}
Optimizer: {lr: 0.01, name: AdamW}
LRScheduler: {name: CosineAnnealingLR}
Loss: {name: CTCLoss}
PostProcess: {name: CTCLabelDecode}
Metric: {main_indicator: acc}
Train:
  dataset:
    name: SimpleDataSet
    label_file_list: [data/words.txt]
  loader: {batch_size_per_card: 4, shuffle: true, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
Eval:
  dataset:
    name: SimpleDataSet
    label_file_list: [data/words.txt]
  loader: {batch_size_per_card: 64, shuffle: false, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
  split: null
  sets: null
  batch_norm: stored
  recalibration_batches: 100
Test:
  dataset: null
  loader: {batch_size_per_card: 64, shuffle: false, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
Handlers:
  time_limit: {seconds: 0.0001}
