"""The labels, number formats and footnotes of the warehouse's metrics in HTML reports."""

from jaxwh.envs.warehouse.types import Hit
from jaxwh.reports.warehouse import contacts, odometer

_INDENT = "\N{EM SPACE}"
_KINDS = Hit.FORKLIFT, Hit.ROBOT, Hit.RACK, Hit.PALLET, Hit.WALL, Hit.KEEPOUT
ROWS = {  # each metric's label and format
    "orders_per_hour": ("Orders an hour", ",.0f"),
    "mean_lead_seconds": ("Mean lead time, s", ",.0f"),
    "p95_lead_seconds": ("95th percentile of lead time, s", ",.0f"),
    "mean_orders_open": ("Mean number of open orders", ",.1f"),
    "robot_utilisation": ("Robots' time with an order", ".1%"),
    "charging_rate": ("Robots' time lost to charging", ".1%"),
    "queueing_rate": ("Robots' time in a station's queue", ".1%"),
    "deliveries_per_hour": ("Deliveries an hour", ",.0f"),
    "delivery_rate": ("Delivered", ".1%"),
    "collision_rate": ("Collided", ".1%"),
    "pedestrian_collision_rate": (f"{_INDENT}with a pedestrian", ".1%"),
    "drove_into_person_rate": (f"{_INDENT * 2}driving towards them", ".1%"),
    "walked_into_rate": (f"{_INDENT * 2}not driving towards them", ".1%"),
    **{f"{x.name.lower()}_collision_rate": (f"{_INDENT}with a {x.noun}", ".1%") for x in _KINDS},
    "collided_moving_rate": (f"{_INDENT}while moving", ".1%"),
    "run_into_rate": (f"{_INDENT}hit while stationary", ".1%"),
    "collisions_per_hour": ("Collisions an hour", ".1f"),
    **{
        f"{x.name.lower()}_collisions_per_hour": (f"{_INDENT}with a {x.noun}", ".2f")
        for x in (Hit.PEDESTRIAN, *_KINDS)
    },
    "deadlocks_per_hour": ("Deadlocks an hour", ".2f"),
    "jams_per_hour": ("Jams an hour", ".2f"),
    "waiting_rate": ("Robots' time spent waiting", ".1%"),
    "deadlock_rate": ("Robots' time lost to deadlock", ".1%"),
    "out_of_service_rate": ("Robots' time out of service", ".1%"),
    "timeout_rate": ("Timed out", ".1%"),
    "seconds_to_deliver": ("Seconds to deliver", ".1f"),
    "spl": ("Success weighted by path length", ".3f"),
    "mean_return": ("Return", ".1f"),
    "collisions_per_100km": ("Collisions per 100 km", ",.0f"),
    "people_hit_per_100km": ("People hit per 100 km", ",.0f"),
    "people_driven_into_per_100km": (f"{_INDENT}driving towards them", ",.0f"),
    "impact_speed": ("Speed at impact, m/s", ".2f"),
    "near_misses": ("Near misses per episode", ".2f"),
    "least_distance_to_person": ("Minimum distance to a person, m", ".2f"),
    "seconds_near_people": (f"Seconds within {odometer.PERSONAL_SPACE} m of a person", ".2f"),
    "rms_acceleration": ("RMS acceleration, m/s²", ".2f"),
    "rms_jerk": ("RMS jerk, m/s³", ".1f"),
    "rms_turn_acceleration": ("RMS angular acceleration, rad/s²", ".2f"),
}
DRIVING_INTO = (
    "A robot is driving towards a person if its own motion closes the gap at over "
    f"{contacts.CLOSING_SPEED} m/s."
)
NEAR_MISS = (
    f"A near miss is passing within {odometer.NEAR_MISS_GAP} m of a person at over "
    f"{odometer.NEAR_MISS_SPEED} m/s."
)
