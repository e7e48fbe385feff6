"""The engines by name. A new engine is a folder and a row. The settings read this, so it imports nothing."""

# Each class has a method `create`, which takes a `contract.Surroundings`.
ENGINES = {
    "native": "tierdown.engines.native.engine:NativeEngine",
    "pi": "tierdown.engines.pi.engine:PiEngine",
}
