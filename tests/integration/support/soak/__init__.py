"""The parts of test_soak.py: what its jobs do, what befalls them, and what must hold afterwards."""
