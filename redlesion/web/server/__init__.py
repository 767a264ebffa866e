"""The HTTP layer: access middleware, sessions and file routes."""
