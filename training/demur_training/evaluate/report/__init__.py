"""The HTML page on which a team signs a model off."""
