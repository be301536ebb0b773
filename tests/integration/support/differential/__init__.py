"""Random scripts, and what a staged run of one may leave at its destination."""
