import time
from unittest.mock import Mock

import pytest
import torch

from sweep.worker.measuring.clock import elapsed_ms


@pytest.mark.parametrize(("between_events", "expected"), [(7.0, 7.0), (1.0, 5.0)])
def test_calls_take_at_least_the_time_to_issue_them(monkeypatch, between_events, expected):
    calls = []
    monkeypatch.setattr(time, "perf_counter", lambda: len(calls) / 1e3)
    event = Mock(**{"elapsed_time.return_value": between_events})
    monkeypatch.setattr(torch, "cuda", Mock(**{"Event.return_value": event}))
    assert elapsed_ms(lambda: calls.append(None), 5, torch.device("cuda")) == expected
