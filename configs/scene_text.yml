# A recogniser for photographs, from nothing, on a CPU: rendered words mixed with a few real crops.
# It reads digits and letters, ignoring case. docs/performance.md lists the font packages it was measured with.
Global:
  output_dir: output/scene_text
  epoch_num: 6
  use_amp: true  # only where bfloat16 is fast
  grad_clip_val: 10
  save_epoch_step: null
  print_batch_step: 200

Architecture:
  in_channels: 1
  Encoder:
    name: SmallTextEncoder
    widths: [16, 48, 96]
    depths: [0, 1, 1]
    out_channels: 160
    context: 3
    unify_polarity: true

Optimizer: {name: ConvMuon, lr: 5e-3, weight_decay: 0.08, momentum: 0.95, filter_bias_and_bn: true}
LRScheduler: {name: LinearLR, warmup_epoch: 0.25}
Metric: {is_filter: true, main_indicator: norm_edit_dis}  # steadier than acc on a few hundred crops

Train:
  dataset:
    name: MixedDataSet
    samples_per_epoch: 76800
    sources:
      rendered:
        name: SyntheticText
        weight: 0.9
        style: scene
        num_samples: 210000
        fonts: [/usr/share/fonts]
        words: [/usr/share/dict/words]
        max_length: 8
      real:
        name: SimpleDataSet
        weight: 0.1
        label_file_list: [data/iiit5k/train.txt]
        augment:
          - SceneAug:
    transforms:
      - RecTVResize: {image_shape: [32, 96], padding: false}
  loader: {batch_size_per_card: 128, num_workers: 1}

Eval: {split: 0.1}  # of the real crops
