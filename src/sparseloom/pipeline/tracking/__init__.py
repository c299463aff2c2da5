"""Replay what jobs recorded into MLflow. Jobs never talk to it themselves."""
