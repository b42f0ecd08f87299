"""Configs with the components and keys of OpenOCR's 14 stock ones, at small widths."""

import copy

TEXT = {"character_dict_path": "./tools/utils/EN_symbol_dict.txt", "use_space_char": False}
LABELS = TEXT | {"max_text_length": 25}
KEEP = {"KeepKeys": {"keep_keys": ["image", "label", "length"]}}


def two33(**options):
    mixer = [["Conv"], ["Conv", "FGlobal"], ["Global"]]
    base = {
        "name": "SVTRv2LNConvTwo33",
        "use_pos_embed": False,
        "out_channels": 32,
        "dims": [16, 32, 32],
        "depths": [1, 2, 1],
    }
    base |= {
        "num_heads": [1, 2, 2],
        "mixer": mixer,
        "local_k": [[5, 5], [5, 5], [-1, -1]],
        "sub_k": [[1, 1], [2, 1], [-1, -1]],
    }
    return base | {"last_stage": False, "feat2d": True} | options


def svtr(**options):
    base = {"name": "SVTRNet", "img_size": [32, 128], "out_char_num": 32, "out_channels": 32, "patch_merging": "Conv"}
    base |= {
        "embed_dim": [16, 32, 32],
        "depth": [1, 1, 1],
        "num_heads": [1, 2, 2],
        "mixer": ["Conv", "Local", "Global"],
    }
    return base | {"local_mixer": [[5, 5]] * 3, "last_stage": True, "prenorm": True} | options


CTC, RCTC = {"name": "CTCDecoder"}, {"name": "RCTCDecoder"}
NECK = CTC | {"svtr_encoder": {"dims": 32, "depth": 1, "hidden_dims": 32, "kernel_size": [1, 3], "use_guide": True}}
NRTR = {
    "name": "NRTRDecoder",
    "num_encoder_layers": -1,
    "beam_size": 0,
    "num_decoder_layers": 1,
    "nhead": 2,
    "max_len": 25,
}
SMTR = {"name": "SMTRDecoder", "num_layer": 1, "ds": True, "max_len": 25, "next_mode": True, "sub_str_len": 5}
GUIDED = {"name": "GTCDecoder", "infer_gtc": True, "detach": False, "gtc_decoder": NRTR, "ctc_decoder": RCTC}
CHINESE = {
    "kernel_sizes": [[5], [5, 5], [-1]],
    "num_convs": [[1], [1, 1], [-1]],
    "sub_k": [[2, 1], [2, 1], [-1, -1]],
    "pope_bias": True,
}

STOCK = {
    "svtrv2_ch": (two33(**CHINESE), NECK, "files"),
    "svtrv2_ctc": (two33(last_stage=True, feat2d=False), CTC, "multi-size"),
    "svtrv2_rctc": (two33(dims=[32, 32, 64]), RCTC, "multi-size"),
    "svtrv2_small_rctc": (two33(dims=[16, 32, 64]), RCTC, "multi-size"),
    "svtrv2_tiny_rctc": (two33(), RCTC, "multi-size"),
    "crnn_ctc": ({"name": "ResNet_ASTER"}, CTC, "lmdb"),
    "crnn_ctc_long": ({"name": "ResNet_ASTER"}, CTC, "long"),
    "svtr_base_ctc": (svtr(), CTC, "lmdb"),
    "svtr_base_rctc": (svtr(last_stage=False, feature2d=True), RCTC, "lmdb"),
    "repsvtr_ch": ({"name": "RepSVTREncoder"}, NECK, "files"),
    "svtr_base_nrtr": (svtr(last_stage=False), NRTR, "lmdb"),
    "svtrv2_nrtr": (svtr(last_stage=False), NRTR, "multi-size"),
    "svtrv2_lnconv_nrtr_gtc": (two33(), GUIDED, "arrays"),
    "svtrv2_smtr_gtc_rctc_infer": (two33(), GUIDED | {"infer_gtc": False, "gtc_decoder": SMTR}, "multi-size"),
}


def _split(kind, encode, label_file, database, is_training):
    on_arrays = kind == "arrays" or (kind == "files" and not is_training)
    ops = [
        {"DecodeImage": {"img_mode": "BGR", "channel_first": False}}
        if on_arrays
        else {"DecodeImagePIL": {"img_mode": "RGB"}}
    ]
    ops += [{"PARSeqAug" if on_arrays else "PARSeqAugPIL": None}] * is_training + [encode]
    split = {"loader": {"shuffle": is_training, "batch_size_per_card": 3, "drop_last": is_training, "num_workers": 0}}
    if kind == "files":
        ops += [
            {"RecTVResize" if is_training else "RecDynamicResize": {"image_shape": [48, 192], "padding": is_training}}
        ]
        dataset = {"name": "SimpleDataSet", "data_dir": str(label_file.parent), "label_file_list": [str(label_file)]}
    elif kind == "lmdb":
        ops += [{"RecTVResize": {"image_shape": [32, 128], "padding": False}}]
        dataset = {"name": "LMDBDataSet", "data_dir": str(database)}
    else:
        name = "RatioDataSet" if on_arrays else "RatioDataSetTVResize"
        dataset = {"name": name, "ds_width": True, "padding": False, "data_dir_list": [str(database)]}
        if kind == "long":
            dataset["base_shape"] = [[32, 32], [64, 32], [96, 32], [128, 32]]
        split["loader"]["max_ratio"] = 20 if kind == "long" else 4
        split["sampler"] = {
            "name": "RatioSampler",
            "scales": [[128, 32]],
            "first_bs": 3,
            "fix_bs": False,
            "divided_factor": [4, 16],
            "is_training": is_training,
        }
    return split | {"dataset": dataset | {"transforms": [*ops, KEEP]}}


def stock_config(name, label_file, database):
    encoder, decoder, kind = STOCK[name]
    scheme = "GTC" if decoder is GUIDED else "AR" if decoder is NRTR else "CTC"
    extras = {
        "GTC": (
            {"gtc_label_encode": {"name": "ARLabelEncode"}},
            {"gtc_label_decode": {"name": "ARLabelDecode"}},
            {"gtc_loss": {"name": "ARLoss"}},
        ),
        "AR": ({}, {}, {}),
        "CTC": ({}, {}, {"zero_infinity": True}),
    }[scheme]
    encode = {f"{scheme}LabelEncode": LABELS | extras[0]}
    settings = {"device": "gpu", "epoch_num": 1, "log_smooth_window": 20, "print_batch_step": 10, "output_dir": "run"}
    settings |= {
        "save_epoch_step": [15, 1],
        "eval_batch_step": [0, 500],
        "eval_epoch_step": [0, 1],
        "cal_metric_during_train": True,
    }
    settings |= {
        "pretrained_model": None,
        "checkpoints": None,
        "use_tensorboard": False,
        "infer_img": None,
        "distributed": True,
    }
    settings |= {"save_res_path": "./predicts.txt", "use_amp": kind == "multi-size", "project_name": name, **LABELS}
    schedule = {"name": "CosineAnnealingLR"} if kind == "files" else {"name": "OneCycleLR", "cycle_momentum": False}
    config = {
        "Global": settings,
        "Optimizer": {
            "name": "Adam" if kind == "files" else "AdamW",
            "lr": 0.0005,
            "weight_decay": 0.05,
            "filter_bias_and_bn": True,
        },
        "LRScheduler": schedule | {"warmup_epoch": 0.5},
        "Architecture": {
            "model_type": "rec",
            "algorithm": name,
            "in_channels": 3,
            "Transform": None,
            "Encoder": encoder,
            "Decoder": decoder,
        },
        "Loss": {"name": f"{scheme}Loss", **extras[2]},
        "PostProcess": {"name": f"{scheme}LabelDecode", **TEXT, **extras[1]},
        "Metric": {
            "name": "RecGTCMetric" if scheme == "GTC" else "RecMetric",
            "main_indicator": "acc",
            "is_filter": True,
        },
        "Train": _split(kind, encode, label_file, database, is_training=True),
        "Eval": _split(kind, encode, label_file, database, is_training=False),
    }
    return copy.deepcopy(config)
