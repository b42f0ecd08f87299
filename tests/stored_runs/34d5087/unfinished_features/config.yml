# Written by ignite_cls: this run's settings, defaults included. It is a valid config.
format_version: 1
Global: {output_dir: 34d5087/unfinished_features, epoch_num: 3, seed: 48, device: auto, use_amp: false, amp_dtype: null,
  accumulation_steps: 1, grad_clip_val: 0, use_sync_bn: false, channels_last: true, compile: false, deterministic: false,
  use_ema: false, all_ema: true, eval_batch_step: null, eval_epoch_step: 1, eval_at_start: false, save_epoch_step: null,
  save_iter_step: null, print_batch_step: 50, log_smooth_window: 20, cal_metric_during_train: false, use_tensorboard: false,
  pretrained_model: null, pretrained_dict_path: null, checkpoints: null, class_list_path: null, character_dict_path: null,
  use_space_char: false, max_text_length: 25, right_to_left: null, encoding: null, max_lost_share: 0.2, task: null,
  tag_separator: null, feature_views: 2, feature_cache_dir: null}
Architecture: {name: 'hf:dino', input_size: 28, pretrained: true}
Optimizer: {lr: 0.01, name: AdamW}
LRScheduler: {name: CosineAnnealingLR}
Loss: {name: CrossEntropyLoss}
PostProcess: {}
Metric: {main_indicator: acc}
Train:
  dataset: {name: ImageFolder, data_dir: data/plates/train}
  loader: {batch_size_per_card: 4, shuffle: true, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
Eval:
  dataset: {name: ImageFolder, data_dir: data/plates/val}
  loader: {batch_size_per_card: 64, shuffle: false, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
  split: null
  folds: null
  fold: null
  sets: null
  batch_norm: stored
  recalibration_batches: 100
Test:
  dataset: null
  loader: {batch_size_per_card: 64, shuffle: false, drop_last: false, num_workers: null, pin_memory: null, min_ratio: 1,
    max_ratio: 10}
  sampler: null
Handlers:
  freeze: {all_but: head, until_epoch: 2}
  time_limit: {seconds: 0.0001}
