"""torchmetrics classes that are exact across batches and ranks. They need the extra `torch`."""

from rankgauge.torch.classes import (
    AUC,
    XAUC,
    GroupedAUC,
    GroupedXAUC,
    MetricSet,
    NormalizedEntropy,
    RecallAtK,
    SingleMetric,
    UniqueRatio,
)
from rankgauge.torch.config import from_config
from rankgauge.torch.smoothing import DecayAUC, TrainMetricWrapper

__all__ = [
    "AUC",
    "XAUC",
    "DecayAUC",
    "GroupedAUC",
    "GroupedXAUC",
    "MetricSet",
    "NormalizedEntropy",
    "RecallAtK",
    "SingleMetric",
    "TrainMetricWrapper",
    "UniqueRatio",
    "from_config",
]
