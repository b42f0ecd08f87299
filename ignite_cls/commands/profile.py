"""Measure a model's parameters, FLOPs, latency and memory; with --data, its loader too."""

from __future__ import annotations

import argparse

from ..errors import UserError
from .options import add_config, add_json, add_trust, config_of, positive, print_json, target_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, "MODEL|CONFIG", "a .pth or .onnx file, or a config")
    parser.add_argument("--data", action="store_true", help="time a config's training loader against its step")
    parser.add_argument("--batch-size", type=positive, default=8, metavar="N", help="for the latency (default: 8)")
    parser.add_argument("--runs", type=positive, default=20, metavar="N", help="timed batches (default: 20)")
    add_json(parser)
    add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    target = target_of(arguments)
    from ..diagnostics.profiling import profile_data, profile_model
    from ..experiment.build import build_experiment
    from ..experiment.loading import is_config, open_model
    from ..experiment.trained_model import TrainedModel

    if arguments.data and not is_config(target):
        raise UserError("--data needs a config. A run's folder has one: config.yml.")
    if arguments.data:
        experiment = build_experiment(config_of(arguments))
        trained = TrainedModel(experiment.task, experiment.runtime, experiment.model, experiment.pipelines.evaluation)
    else:
        trained = open_model(target, arguments.overrides, arguments.trust_code, needs_weights=False)
    result = profile_model(trained, arguments.batch_size, arguments.runs)
    if arguments.data:
        result |= profile_data(experiment, arguments.runs)
    if arguments.json:
        print_json(result)
        return
    print(f"Parameters   {result['parameters']:,}")
    print(f"FLOPs        {result['flops'] / 1e9:.4g} G for one image of {' x '.join(map(str, result['input_shape']))}")
    print(
        f"Latency      median {result['latency_median_ms']:.2f} ms, p95 {result['latency_p95_ms']:.2f} ms, "
        f"at batch {result['batch_size']} on {result['device']}"
    )
    print(f"Peak memory  {result['peak_memory_mb']:.1f} MiB ({result['peak_memory_of']})")
    if arguments.data:
        print(
            f"Loader       {result['loader_samples_per_s']:,.0f} samples/s alone, with {result['num_workers']} workers"
        )
        print(f"Model        {result['model_samples_per_s']:,.0f} samples/s in training")
        advice = " Raise num_workers, or set the dataset's cache_dir." if result["bottleneck"] == "loader" else ""
        print(f"The {result['bottleneck']} is the bottleneck.{advice}")
