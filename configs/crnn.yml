# CRNN: a residual network and a two-layer LSTM, on label files.
_BASE_: [repsvtr.yml]

Global: {output_dir: output/crnn}

Architecture:
  Encoder: {name: ResNet_ASTER}
  Decoder: {svtr_encoder: null}

Train:
  dataset:
    transforms:
      - PARSeqAugPIL:
      - RecTVResize: {image_shape: [32, 128], padding: false}
