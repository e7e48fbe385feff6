"""Ways in. Fronts call `tierdown.api`, never each other, and hold no policy."""
