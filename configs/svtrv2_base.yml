# SVTRv2-base: the tiny recipe with a wider and deeper encoder.
_BASE_: [svtrv2_tiny.yml]

Global: {output_dir: output/svtrv2_base}

Architecture:
  Encoder:
    dims: [128, 256, 384]
    depths: [6, 6, 6]
    num_heads: [4, 8, 12]
    mixer:
      - [Conv, Conv, Conv, Conv, Conv, Conv]
      - [Conv, Conv, FGlobal, Global, Global, Global]
      - [Global, Global, Global, Global, Global, Global]
