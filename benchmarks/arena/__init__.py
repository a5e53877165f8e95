"""Simulated rooms in which guards are scored on loops stopped and work lost."""
