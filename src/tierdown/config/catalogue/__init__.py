"""The models that exist: Pi's snapshot, the user's models.json, and the updates of both."""
