"""The other servers. They run in environments of their own, so nothing here imports Demur."""
