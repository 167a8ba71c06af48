"""Errors that a user can act on. Each message names its cause."""


class DemurError(Exception):
    """The base of every error that Demur raises on purpose."""


class DataError(DemurError, ValueError):
    """A data file, a table or a choice of columns can't be used."""


class SettingsError(DemurError, ValueError):
    """An option or a configuration file is invalid."""


class InstanceError(DemurError, ValueError):
    """An instance doesn't fit the model. The message never repeats a value."""


class ModelFileError(DemurError):
    """A model file can't be read or written."""


class DeviceError(DemurError):
    """The device that was asked for can't run the model."""


class TrainingError(DemurError):
    """Training or export did not give a model that can be trusted."""


class ConversionError(TrainingError):
    """A user's own model can't be converted to ONNX, or answers differently once it is."""


class CertificationError(DemurError):
    """The calibration rows don't support the guarantee that was asked for."""


class StoreError(DemurError):
    """A store can't be opened, read or written."""


class FeedbackError(DemurError, ValueError):
    """Labels don't fit the stored predictions, so none was kept."""


class MissingExtraError(DemurError, ImportError):
    """An optional part of Demur isn't installed."""
