# Written by ignite_cls: this run's settings, defaults included. It is a valid config.
format_version: 1
Global: {output_dir: run, epoch_num: 1, seed: 48, device: auto, use_amp: false, amp_dtype: null, accumulation_steps: 1,
  grad_clip_val: 10, use_sync_bn: false, channels_last: true, compile: false, deterministic: false, use_ema: true,
  all_ema: false, eval_batch_step: null, eval_epoch_step: 1, eval_at_start: false, save_epoch_step: null, save_iter_step: null,
  print_batch_step: 100, log_smooth_window: 20, cal_metric_during_train: false, use_tensorboard: true, pretrained_model: null,
  pretrained_dict_path: null, checkpoints: null, class_list_path: null, character_dict_path: null, use_space_char: false,
  max_text_length: 25, right_to_left: null, encoding: null, max_lost_share: 0.2}
Architecture:
  in_channels: 1
  Encoder:
    name: SmallTextEncoder
    widths: [2, 2, 2]
    out_channels: 4
    context: 0
  Decoder: {name: CTCDecoder, out_channels: 37}
Optimizer: {name: ConvMuon, lr: 0.006, weight_decay: 0.05, filter_bias_and_bn: true}
LRScheduler: {name: LinearLR, warmup_epoch: 0.2}
Loss: {name: CTCLoss}
PostProcess: {name: CTCLabelDecode}
Metric: {main_indicator: acc}
Train:
  dataset:
    name: SyntheticText
    num_samples: 64
    min_length: 3
    transforms:
    - RecTVResize:
        image_shape: [32, 128]
        padding: false
  loader: {batch_size_per_card: 32, shuffle: true, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
Eval:
  dataset: {name: SyntheticText, num_samples: 8, min_length: 3}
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
Handlers: {}
