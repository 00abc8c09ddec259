"""Keeps one model's vitals in step with every other process's.

A lesson takes effect here at once. It is then taught again to the chart in the store, so that
lessons from different processes add up.
"""

import logging
from dataclasses import replace

from model_layer.failover import now
from model_layer.failover.chart import Chart
from model_layer.failover.health import Lesson, Vitals
from model_layer.failover.limits import Limits

from ..logs import redact
from .courier import Courier
from .topic import Entry, Topic

log = logging.getLogger(__name__)

_STALE_SECONDS = 360  # a little over the longest pause between probes
_NEWS_SECONDS = 60  # what was learned alone before that is not worth overruling the others for
_LONGEST_ILLNESS = 500  # characters


class DatedChart(Entry):
    chart: Chart
    drawn: float


class SharedVitals(Topic[DatedChart]):
    def __init__(self, courier: Courier, spec: str, strikes: int, probes: Limits) -> None:
        super().__init__(DatedChart)
        self.spec = spec
        self.vitals = Vitals(strikes)
        self.vitals.probes, self.vitals.pass_on = probes, self._pass_on
        self._courier = courier
        self._strikes = strikes
        self._lessons: list[Lesson] = []
        self._drafted: list[Lesson] = []
        self._detached = False

    def detach(self) -> None:
        self._detached, self._lessons = True, []
        self.vitals.probes, self.vitals.pass_on = Limits(concurrency=1), lambda _: None

    def carry_on_alone(self) -> None:
        if self._lessons:
            self._lessons = [self._all_we_know()]

    def _pass_on(self, lesson: Lesson) -> None:
        if self._courier.in_touch:
            self._lessons.append(lesson)
        else:
            self._lessons = [self._all_we_know()]
        self._courier.hurry()

    def _draft(self) -> DatedChart | None:
        self._drafted = list(self._lessons)
        if not self._lessons:
            return None
        chart = self._merged()
        illness = chart.illness and _fit_to_store(chart.illness)
        return DatedChart(chart=replace(chart, illness=illness), drawn=self._courier.time)

    def _settle(self, *, accepted: bool, changed: bool) -> None:
        if self._detached:
            return
        vitals, was_ill = self.vitals, self.vitals.illness
        if accepted:
            self._lessons = [lesson for lesson in self._lessons if lesson not in self._drafted]
        if changed and not self._entry:  # the store has lost it
            self._lessons = [self._all_we_know()]
        if changed or vitals.reason_to_rest:  # which may have gone stale
            vitals.adopt(self._merged())
        if vitals.illness and not was_ill:
            log.info("%s is ill, as other calls have found: %s", self.spec, vitals.illness)
        if vitals.needs_probes:
            for care in vitals.carers:
                care()

    def _merged(self) -> Chart:
        merged = Vitals(self._strikes)
        if self._entry:
            age = self._courier.time - self._entry.drawn
            merged.adopt(self._entry.chart, max(0, age))
            if abs(age) > _STALE_SECONDS:
                merged.forgive()
        for lesson in self._lessons:
            lesson(merged)
        return merged.chart()

    def _all_we_know(self) -> Lesson:
        """Stands for any number of lessons, and expires, since the store may be away for long."""
        chart, drawn = self.vitals.chart(), now()

        def overrule(vitals: Vitals) -> None:
            if (age := now() - drawn) < _NEWS_SECONDS:
                vitals.adopt(chart, age)

        return overrule


def _fit_to_store(illness: str) -> str:
    """It quotes a provider's error, which may quote the key."""
    return redact(illness)[:_LONGEST_ILLNESS].encode(errors="replace").decode()
