"""The processes of `demur serve`: the socket, the workers and their supervisor."""
