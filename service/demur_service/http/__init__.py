"""The routes. They decode a request for the engine, and encode its answer."""
