"""A small site for the tests of `WarehouseOrders-v0`."""

ORDERS = "WarehouseOrders-v0"
EMPTY = {"num_pedestrians": 0, "num_forklifts": 0}
# Two rooms, 18 m by 9 m in all, joined by a corridor that is 1 m wide and 4 m long.
ROOMS = "\n".join(["......." + ("...." if row == 4 else "####") + "......." for row in range(9)])
STATIONS = [
    {"name": name, "at": at, "role": role, "handling_seconds": 4}
    for name, at, role in (
        ("a", [1.5, 2], "pick"),
        ("b", [1.5, 7], "pick"),
        ("c", [16.5, 2], "drop"),
        ("d", [16.5, 7], "drop"),
    )
]
WORK = {
    "stations": STATIONS,
    "chargers": [{"at": [5.5, 8]}],
    "battery": {"life_hours": 0.25, "charge_hours": 0.03, "charge_below": 0.5, "charge_to": 0.9},
    "speed_limits": [{"area": [[12, 0], [14, 9]], "max_speed": 0.6}],
}
