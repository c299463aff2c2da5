"""Oracles, sample data and stand-ins that tests share."""
