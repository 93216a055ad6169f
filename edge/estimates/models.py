"""The models of one station, read, checked and built once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from edge.estimates.cards import Model, read_model
from firmware_bridge import UserError

T = TypeVar("T")
OFF = "none"


class ModelKind(Generic[T]):
    """One MODEL of `opstate-train`, as the estimator that uses it declares it."""

    def __init__(self, name: str, default: str | None, build: Callable[[Model], T], signal: str | None = None) -> None:
        self.name = name
        self.default = default  # the shipped model that serves unless the settings name another
        self.build = build  # raises UserError, and checks the feature definition
        self.signal = signal  # "eeg" or "gaze" where the model is of no use without that signal


class Loaded(NamedTuple):
    built: Any
    model: Model


class ModelRegistry:
    def __init__(
        self,
        kinds: Collection[ModelKind[Any]],
        chosen: Mapping[str, str],
        allow: Collection[str],
        signals: Collection[str],
    ) -> None:
        self.loaded: dict[str, Loaded] = {}
        self.withheld: dict[str, str] = {}  # kind -> why it gives `no_model`
        for kind in kinds:
            name = chosen.get(kind.name, kind.default)
            if name is None or name == OFF:
                self.withheld[kind.name] = f"no {kind.name} model is set; train one and name it under [models]"
            elif kind.name in chosen or kind.signal is None or kind.signal in signals:
                self._load(kind, name, allow)

    def get(self, kind: ModelKind[T]) -> T | None:
        """The built model, or None where `withheld` says why or the station lacks its signal."""
        loaded = self.loaded.get(kind.name)
        return loaded.built if loaded else None

    def labels(self) -> dict[str, str | None]:
        """For each kind, the model in use, or None where it is withheld."""
        return {**dict.fromkeys(self.withheld), **{kind: loaded.model.label for kind, loaded in self.loaded.items()}}

    def _load(self, kind: ModelKind[Any], name: str, allow: Collection[str]) -> None:
        model = read_model(name)
        if model.card.kind != kind.name:
            raise UserError(f"[models] {kind.name} names {name}, which is a {model.card.kind} model")
        doubt = model.doubt()
        if doubt and name not in allow and model.card.name not in allow:
            self.withheld[kind.name] = (
                f'{model.card.name} {doubt}; to use it, add "{model.card.name}" to [models] allow'
            )
            return
        try:
            self.loaded[kind.name] = Loaded(kind.build(model), model)
        except (KeyError, ValueError) as error:
            raise UserError(f"{name} is not a usable {kind.name} model ({error}); train it again") from None
