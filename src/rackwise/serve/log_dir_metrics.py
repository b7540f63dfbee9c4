"""The metrics of each log dir. What is unknown is absent, never zero."""

from collections.abc import Iterator

from rackwise.serve.traffic_metrics import Sample
from rackwise.survey import Survey

LOG_DIR_METRICS = {
    "log_dir_size_bytes": ("gauge", "Of its file system; only for the first of the dirs that share one."),
    "log_dir_free_bytes": ("gauge", "What is free on its file system; only for the first dir on one."),
    "log_dir_fill_ratio": ("gauge", "The part of its file system that is used; only for the first dir on one."),
    "log_dir_replicas": ("gauge", "Replicas in the log dir, or still assigned to it if it has failed."),
    "log_dir_logs_bytes": ("gauge", "The size of those replicas."),
    "log_dir_future_replicas": ("gauge", "Replicas that the broker is copying into it from another of its log dirs."),
    "log_dir_failed": ("gauge", "1 if the log dir is offline."),
    "log_dir_cordoned": ("gauge", "1 if the log dir is cordoned."),
    "broker_log_dirs_uneven": ("gauge", "1 if the broker's log dirs are unevenly full."),
}


def log_dir_samples(survey: Survey) -> Iterator[Sample]:
    racks, uneven = {b.id: b.rack or "" for b in survey.brokers}, {each.broker for each in survey.log_dirs.uneven}
    for broker, dirs in survey.log_dirs.by_broker.items():
        labels = {"broker": str(broker), "rack": racks[broker]}
        working = [each for each in dirs if not each.failed]
        if all(each.bytes is not None for each in working) or all(each.percent is not None for each in working):
            yield "broker_log_dirs_uneven", labels, broker in uneven
        for each in dirs:
            counted = each.file_system == each.path
            values = {
                "log_dir_size_bytes": each.total_bytes if counted else None,
                "log_dir_free_bytes": each.free_bytes if counted else None,
                "log_dir_fill_ratio": round(each.percent / 100, 3) if counted and each.percent is not None else None,
                "log_dir_replicas": each.replicas,
                "log_dir_logs_bytes": each.bytes,
                "log_dir_future_replicas": each.future_replicas,
                "log_dir_failed": each.failed,
                "log_dir_cordoned": each.cordoned,
            }
            yield from ((name, labels | {"path": each.path}, n) for name, n in values.items() if n is not None)
