"""The interface of every detector, and the loop that drives one through time. Imports no numpy.

A detector holds settings and never changes. All that it learns is in a state, which the caller owns.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from ebbline_baselines.terms import STATE_VERSION


class Versioned(Protocol):
    @property
    def version(self) -> int:
        """The `STATE_VERSION` of the code that made it."""


class Timed(Protocol):
    @property
    def period(self) -> int:
        """The period that was observed. The one after it has the next number."""


LearnedState = TypeVar("LearnedState", bound=Versioned, contravariant=True)
Observed = TypeVar("Observed", bound=Timed, contravariant=True)
Forecast = TypeVar("Forecast")
Detection = TypeVar("Detection", covariant=True)


class Detector(Protocol[LearnedState, Observed, Forecast, Detection]):
    """An online anomaly detector, which tests each observation before it trains on it (prequential evaluation)."""

    def predict(self, state: LearnedState, period: int, /) -> Forecast:
        """Return what the past leads one to expect of a period. The state is left as it was."""

    def update(self, state: LearnedState, forecast: Forecast, observation: Observed, /) -> Detection:
        """Judge the observation against the forecast, learn from it by changing the state, and return the result."""


def detect(
    detector: Detector[LearnedState, Observed, Forecast, Detection],
    state: LearnedState,
    observations: Iterable[Observed],
) -> Iterator[Detection]:
    """Yield a detection for each observation, oldest first. Between two of them the state may be saved."""
    if state.version != STATE_VERSION:
        raise ValueError(f"the state has version {state.version}, and this detector needs {STATE_VERSION}")
    for observation in observations:
        forecast = detector.predict(state, observation.period)
        yield detector.update(state, forecast, observation)
