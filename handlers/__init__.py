"""Handlers and metrics for any Ignite project. They know nothing of this trainer's configs, tasks or models."""

from .checkpoint import ModelCheckpoint
from .core.errors import DataError, TrainingError
from .core.evaluators import on_evaluation
from .core.events import STAGES, StepEvents, before_forward, before_update, on_step_end
from .core.handler import attach_all
from .core.loss_terms import ForwardPass, add_loss_term, with_loss_terms
from .core.run_state import log_value, publish_average, veto_update
from .core.stopping import request_stop
from .early_stopping import EarlyStopping
from .ema import ModelEMA
from .evaluation import Evaluation
from .freeze import Freeze
from .gradient_clip import GradientClip
from .lr_schedule import LRSchedule
from .metrics.auroc import AUROC
from .metrics.class_scores import F1, BalancedAccuracy, ConfusionMatrix, Precision, Recall, TopKAccuracy
from .metrics.detection_scores import AveragePrecision, EqualErrorRate
from .metrics.text_scores import TextScores
from .metrics_file import MetricsFile
from .mixup import Mixup
from .non_finite_guard import NonFiniteGuard
from .progress import Progress
from .resumable_loader import ResumableLoader
from .run_summary import RunSummary
from .signals import StopOnSignal
from .skipped_samples import SkippedSamples
from .tensorboard_log import TensorBoard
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
    "ForwardPass",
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
    "ResumableLoader",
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
    "add_loss_term",
    "attach_all",
    "before_forward",
    "before_update",
    "log_value",
    "on_evaluation",
    "on_step_end",
    "publish_average",
    "request_stop",
    "veto_update",
    "with_loss_terms",
]
