"""tierdown as a toolset for a pydantic-ai agent."""
