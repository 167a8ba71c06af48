"""From a data file to a model file: reading, fitting and assessing."""
