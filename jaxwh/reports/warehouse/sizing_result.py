"""The result of sizing a fleet, and its summary in words."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from jaxwh.core.files import check_output, writing
from jaxwh.core.setting_rules import rules_of
from jaxwh.envs.warehouse.orders.dispatch import Dispatcher
from jaxwh.reports.conditions import Conditions
from jaxwh.reports.outputs import PAGE, check_saved_as
from jaxwh.reports.warehouse.fleet_search import Limit
from jaxwh.reports.warehouse.order_measures import OrdersAssessment
from jaxwh.runs.run import Run

_NEARLY_FULL = 0.9


class Shifts(NamedTuple):
    """The lengths of the parts of a shift, in simulated minutes."""

    warm_up_minutes: float  # the first part, which is discarded
    minutes: float  # the part that is measured
    # Each shift's warm-up is extended by up to this much. With equal warm-ups, a small fleet would
    # be at the same point of an order in every shift, so its count would always round the same way.
    stagger_minutes: float = 0.0


@dataclasses.dataclass(frozen=True, repr=False)
class Answer:
    """How many robots are needed under one policy.

    Attributes:
        name: the policy's name.
        orders_per_hour: the rate to meet, or 0 if there is none.
        robots_needed: the smallest fleet that meets the rate, or None.
        limit: what keeps every fleet from meeting the rate, if the search has found that none does.
        capacity: for each size that was tried, its measures when an order is always waiting.
        service: for the smallest fleets that meet the rate, their measures at that rate.
        run: the policy, in an env with room for `robots_needed`, or else for the largest size.
    """

    name: str
    orders_per_hour: float
    robots_needed: int | None
    limit: Limit | None
    capacity: dict[int, OrdersAssessment]
    service: dict[int, OrdersAssessment]
    run: Run

    def __repr__(self) -> str:
        return f"<{self.name}: {self.sentence}>"

    @property
    def sentence(self) -> str:
        """The answer in one sentence."""
        rates = {n: x.figures["orders_per_hour"].value for n, x in self.capacity.items()}
        best, wanted = (
            max(rates, key=rates.__getitem__),
            f"{self.orders_per_hour:,g} orders an hour",
        )
        most = f"{rates[best]:,.0f} orders an hour, with {counted(best, 'robot')}"
        if size := self.robots_needed:
            need = f"You need {counted(size, 'robot')} for {wanted}"
            if size > 1 and size - 1 not in rates:
                need = f"The smallest of these fleets that meets {wanted} has {size} robots"
            lead = self.service[size].figures["mean_lead_seconds"].value
            # When the rate is this close to capacity, the queue is still growing as a shift ends.
            least = "at least " * (self.orders_per_hour > _NEARLY_FULL * rates[size])
            takes = f", and an order then takes {least}{lead:,.0f} s on average" * (lead > 0)
            return f"{need}: that fleet can complete {rates[size]:,.0f} an hour{takes}."
        if self.limit:
            return f"No fleet can meet {wanted}, because {self.limit.text}; the best is {most}."
        if not self.orders_per_hour:
            return f"There is no order rate to meet; the best is {most}."
        if rates[best] > self.orders_per_hour:
            return f"{counted(best, 'robot')} may meet {wanted}; to be sure, raise --episodes."
        return f"None of these fleets meets {wanted}; the best is {most}."


@dataclasses.dataclass(frozen=True, repr=False)
class Sizing:
    """The result of `jaxwh.size_fleet`.

    Attributes:
        answers: an `Answer` for each policy.
        capacity_shifts: the lengths of the shifts in which an order is always waiting.
        service_shifts: the lengths of the shifts in which orders arrive at the given rate.
        seed: the seed of the shifts.
        stops: whether each policy ran under the protective stop.
        conditions: the world that all the policies share, and how their observations and rewards
            differ.
    """

    answers: list[Answer]
    capacity_shifts: Shifts
    service_shifts: Shifts
    seed: int
    stops: list[bool]
    conditions: Conditions

    def __repr__(self) -> str:
        return f"<{'; '.join(f'{x.name}: {x.sentence}' for x in self.answers)}>"

    @property
    def robots_needed(self) -> int | None:
        """The smallest fleet that meets the order rate under the first policy, or None."""
        return self.answers[0].robots_needed

    @property
    def names(self) -> list[str]:
        """The policies' names."""
        return [answer.name for answer in self.answers]

    @property
    def env(self) -> Any:
        """The first policy's env, without wrappers."""
        return self.answers[0].run.env.unwrapped

    @property
    def params(self) -> Any:
        """That env's params."""
        return self.answers[0].run.params

    @property
    def assumptions(self) -> list[str]:
        """The assumptions behind the results, as sentences."""
        env, params, work = self.env, self.params, self.env.site.work
        times = sorted({params.handling_scale * x.handling_seconds for x in work.stations})
        handling = f"{times[0]:g}" + (f" to {times[-1]:g}" if len(times) > 1 else "")
        source = f"from {env.work}" if env.work else "by default, since there is no work file"
        floor = env.map or f"the first floor of layouts={env.layouts}"
        flows = "follow the given flows" if work.flows else "use all pairs of stations equally"
        names = {dispatcher: repr(name) for name, dispatcher in Dispatcher.named.items()}
        battery, shifts, robot = work.battery, self.capacity_shifts, env.robot_model.name
        stop = "on" if all(self.stops) else "on for some policies" if any(self.stops) else "off"
        people = counted(env.num_pedestrians + env.num_roamers, "person", "people")
        charging = (
            f"A battery lasts {battery.life_hours:g} h and charges in {battery.charge_hours:g} h, "
            f"at {counted(len(work.chargers), 'charger')}."
        )
        sentences = [
            f"The floor is {floor}, with {people} and {counted(env.num_forklifts, 'forklift')}.",
            f"There are {len(work.stations)} stations, with {handling} s of handling ({source}).",
            f"An order is a pick, a loaded trip and a drop, and orders {flows}.",
            f"The robot is {robot!r}, with a top speed of {params.top_speed:g} m/s, and the "
            f"dispatcher is {names.get(env.dispatcher, 'your own')}.",
            charging if work.chargers else "The robots never charge.",
            f"A robot that collides stays in place for {params.recovery_seconds:g} s, and the "
            f"protective stop is {stop}.",
            f"Capacity is measured with an order always waiting, for {shifts.minutes:g} min after "
            f"a warm-up of {shifts.warm_up_minutes:g} min.",
        ]
        if any(answer.service for answer in self.answers):
            shifts = self.service_shifts
            sentences.append(
                f"Lead times are measured with orders that arrive at random, for "
                f"{shifts.minutes:g} min after a warm-up of {shifts.warm_up_minutes:g} min."
            )
        return sentences

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Save the curves, a congestion map and the assumptions as a PNG at `path`."""
        from jaxwh.reports.warehouse.sizing_plot import draw  # Matplotlib is slow to import

        check_saved_as(Path(path), ".png")
        check_output(Path(path), rules_of(self.env).input_files())
        with writing(Path(path)) as file:
            draw(self).savefig(file, format="png", dpi=90)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Save a page with the answer, the assumptions, the curves, a map and a clip at `path`."""
        from jaxwh.reports.warehouse.sizing_report import save  # Matplotlib is slow to import

        check_saved_as(Path(path), *PAGE)
        check_output(Path(path), rules_of(self.env).input_files())
        save(self, Path(path))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a `count` with its `noun`, or with the `plural`, which by default adds an s."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
