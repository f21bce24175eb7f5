"""How a time is printed."""


def shown(seconds):
    unit, scale = next(
        u for u in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * u[1] >= 1 or u[1] > 1e3
    )
    return f"{seconds * scale:.3g} {unit}"


def row(name, *seconds):
    print(f"| {name} | {' | '.join(map(shown, seconds))} |", flush=True)
