"""The Pi engine: each child is a Pi session, so it runs with whatever login and tools Pi has."""
