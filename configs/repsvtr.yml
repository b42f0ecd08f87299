# RepSVTR, the mobile recogniser, on label files. Export folds its branches into plain convolutions.
_BASE_: [svtrv2_tiny.yml]

Global: {output_dir: output/repsvtr, use_space_char: true}

Architecture:
  Encoder: {name: RepSVTREncoder}
  Decoder:
    name: CTCDecoder
    svtr_encoder: {dims: 256, hidden_dims: 256, kernel_size: [1, 3]}

Metric: {is_filter: false}

Train:
  dataset:
    name: SimpleDataSet
    label_file_list: [data/train.txt]
    transforms:
      - PARSeqAugPIL:
      - RecTVResize: {image_shape: [48, 320]}
  sampler: null
  loader: {batch_size_per_card: 128}

Eval:
  dataset: {name: SimpleDataSet, label_file_list: [data/val.txt]}
