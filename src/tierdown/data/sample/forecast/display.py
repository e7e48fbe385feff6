"""Words for a temperature."""


def degrees(celsius: float, units: str) -> str:
    return f"{celsius:.0f} °C" if units == "metric" else f"{celsius * 9 / 5 + 32:.0f} °F"
