"""Handlers and metrics for any Ignite project. They know nothing of this trainer's configs, tasks or models."""

from .auroc import AUROC
from .checkpoint import ModelCheckpoint
from .class_scores import F1, BalancedAccuracy, ConfusionMatrix, Precision, Recall, TopKAccuracy
from .detection_scores import AveragePrecision, EqualErrorRate
from .early_stopping import EarlyStopping
from .ema import ModelEMA
from .errors import DataError, TrainingError
from .evaluation import Evaluation
from .events import STAGES, StepEvents, before_forward, before_update, on_evaluation, on_step_end
from .freeze import Freeze
from .gradient_clip import GradientClip
from .lr_schedule import LRSchedule
from .metrics_file import MetricsFile
from .mixup import Mixup
from .non_finite_guard import NonFiniteGuard
from .progress import Progress
from .run_state import veto_update
from .run_summary import RunSummary
from .signals import StopOnSignal
from .skipped_samples import SkippedSamples
from .stopping import request_stop
from .tensorboard_log import TensorBoard
from .text_scores import TextScores
from .time_limit import TimeLimit
from .training_metric import TrainingMetric

__all__ = [
    "AUROC",
    "F1",
    "STAGES",
    "AveragePrecision",
    "BalancedAccuracy",
    "ConfusionMatrix",
    "DataError",
    "EarlyStopping",
    "EqualErrorRate",
    "Evaluation",
    "Freeze",
    "GradientClip",
    "LRSchedule",
    "MetricsFile",
    "Mixup",
    "ModelCheckpoint",
    "ModelEMA",
    "NonFiniteGuard",
    "Precision",
    "Progress",
    "Recall",
    "RunSummary",
    "SkippedSamples",
    "StepEvents",
    "StopOnSignal",
    "TensorBoard",
    "TextScores",
    "TimeLimit",
    "TopKAccuracy",
    "TrainingError",
    "TrainingMetric",
    "before_forward",
    "before_update",
    "on_evaluation",
    "on_step_end",
    "request_stop",
    "veto_update",
]
