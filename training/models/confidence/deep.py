"""The Conv1D+LSTM of Ganitano (2019), on the wave itself. Importing this needs torch."""

from __future__ import annotations

import copy
import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from firmware_bridge.chunks import Floats
from training.export import OPSET, PARITY_ROWS, checked_onnx
from training.models.confidence.classifiers import Labels

FILTERS = 16
HIDDEN = 32
BATCH = 32
PASSES = 8
LEAST_STEPS = 100  # a small study is passed over more often
VALIDATE_EVERY = 6  # every sixth row, to choose the pass at which to stop


class _Network(nn.Module):
    """Two convolutions, an LSTM and a linear layer."""

    def __init__(self, samples: int, spread: Floats) -> None:
        super().__init__()
        self.samples = samples
        self.register_buffer("spread", torch.as_tensor(spread)[:, None])
        self.convolutions = nn.Sequential(
            nn.Conv1d(len(spread), FILTERS, 5, stride=2),
            nn.BatchNorm1d(FILTERS),
            nn.ReLU(),
            nn.Conv1d(FILTERS, FILTERS, 5, stride=3),
            nn.BatchNorm1d(FILTERS),
            nn.ReLU(),
            nn.Dropout(0.25),
        )
        self.lstm = nn.LSTM(FILTERS, HIDDEN, batch_first=True)
        self.decide = nn.Linear(HIDDEN, 2)

    def forward(self, table: torch.Tensor) -> torch.Tensor:
        waves = table.reshape(-1, len(self.spread), self.samples) / self.spread
        states, _ = self.lstm(self.convolutions(waves).transpose(1, 2))
        return self.decide(states.mean(dim=1))


class ConvLstm:
    """The fitted network. Each row of its table is waves of `samples` laid end to end, which are its channels."""

    def __init__(self, table: Floats, labels: Labels, seed: int, samples: int) -> None:
        torch.set_num_threads(1)  # the folds have the cores, and one thread is repeatable
        torch.manual_seed(seed)
        network = _Network(samples, table.reshape(len(table), -1, samples).std(axis=(0, 2)) + 1e-3)
        _fit(network, torch.tensor(table), torch.tensor(labels))
        self._network = nn.Sequential(network, nn.Softmax(dim=1)).eval()

    def predict_proba(self, table: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(self._network(torch.tensor(table)))

    def onnx(self, table: Floats) -> bytes:
        rows, content = table[:PARITY_ROWS], io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the newer exporter needs another package, and writes two files
            torch.onnx.export(
                self._network,
                (torch.tensor(rows[:1]),),
                content,
                input_names=["wave"],
                output_names=["probabilities"],
                dynamic_axes={"wave": {0: "rows"}, "probabilities": {0: "rows"}},
                opset_version=OPSET,
                dynamo=False,
            )
        return checked_onnx(onnx.load_from_string(content.getvalue()), [rows], self.predict_proba(rows))


def _fit(network: _Network, table: torch.Tensor, labels: torch.Tensor) -> None:
    rows = torch.arange(len(labels))
    held, train = rows[rows % VALIDATE_EVERY == 0], rows[rows % VALIDATE_EVERY != 0]
    loss = nn.CrossEntropyLoss(weight=len(labels) / (2 * torch.bincount(labels)))
    optimiser = torch.optim.RMSprop(network.parameters(), lr=2e-3, alpha=0.9, weight_decay=1e-3)
    batches = max(1, len(train) // BATCH)
    least, best = float("inf"), network.state_dict()
    for _ in range(max(PASSES, LEAST_STEPS // batches)):
        network.train()
        for batch in train[torch.randperm(len(train))].tensor_split(batches):
            optimiser.zero_grad()
            loss(network(table[batch]), labels[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            error = float(loss(network.eval()(table[held]), labels[held]))
        if error < least:
            least, best = error, copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
